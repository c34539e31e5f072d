// The values that a call gets. Sizes are the page's own, so the legend and the Run tab show the same ones.

import { hint, html, row } from "../viewing/dom.js";
import { state, update, watch } from "../viewing/state.js";
import { remembered } from "./server.js";

const typed = remembered("arguments");
const WHOLE = /^-?\d{1,15}$/;

/** What the user has given for the arguments that the program still has. */
export const givenArguments = () =>
  Object.fromEntries([...typed].filter(([name]) => state.settled.containers[name]?.isArgument));

/** The old name keeps its value too, for an undo. */
export function renameArgument(old, name) {
  if (typed.has(old)) setArgument(name, typed.get(old));
}

function setArgument(name, text) {
  typed.set(name, text);
  const symbols = new Map(state.symbols);
  if (WHOLE.test(text.trim())) symbols.set(name, Number(text));
  else symbols.delete(name);
  update({ symbols });
}

function argumentRow(name) {
  const { properties } = state.shown.containers[name];
  const placeholder = properties.shape ? `${properties.dtype}[${properties.shape}]` : properties.dtype;
  const oninput = (event) => setArgument(name, event.target.value);
  return row(
    name,
    html("input", { name, placeholder, oninput, value: typed.get(name) ?? "", spellcheck: false, autocomplete: "off" }),
  );
}

export const argumentRows = () => [
  state.shown.properties.arguments.split(", ").filter(Boolean).map(argumentRow),
  hint("An array takes a list, as in [1, 2, 3], or a shape, as in 64x32. The rest is seeded, or comes from --inputs."),
];

export function startArguments() {
  for (const [name, text] of Object.entries(state.setup.arguments)) if (!typed.has(name)) typed.set(name, text);
  const sizes = [...typed].filter(([, text]) => WHOLE.test(text.trim()));
  state.symbols = new Map(sizes.map(([name, text]) => [name, Number(text)]));
  watch(["symbols"], ({ symbols }) => {
    for (const [name, value] of symbols) {
      if (Number(typed.get(name) || NaN) === value) continue;
      typed.set(name, String(value));
      const field = document.querySelector(`#tab-run [name="${CSS.escape(name)}"]`);
      if (field) field.value = value;
    }
  });
}
