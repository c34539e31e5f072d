// The values that a call gets. Sizes are the page's own, so the legend and the Run tab show the same ones.

import { hint, html, row } from "../viewing/dom.js";
import { presume, state, update, watch } from "../viewing/state.js";
import { call, remembered } from "./server.js";

const typed = remembered("arguments");
const WHOLE = /^-?\d{1,15}$/;

/** What the user has given for the arguments that the program still has. */
export const givenArguments = () =>
  Object.fromEntries([...typed].filter(([name]) => state.settled.containers[name]?.isArgument));

export function renameArgument(old, name) {
  const text = typed.get(old) ?? "";
  setArgument(old, "");
  setArgument(name, text);
}

function setArgument(name, text) {
  typed.set(name, text);
  const symbols = new Map(state.symbols);
  if (WHOLE.test(text.trim())) symbols.set(name, Number(text));
  else symbols.delete(name);
  update({ symbols });
}

const fieldOf = (name) => document.querySelector(`#tab-run [name="${CSS.escape(name)}"]`);

let settledFor = "";

/** Asks for the sizes that a run would have. Text that is still being typed leaves them as they are. */
export async function settleSizes() {
  const topic = JSON.stringify([state.status.serial, givenArguments()]);
  if (topic === settledFor) return;
  settledFor = topic;
  const options = { activity: "Choosing sizes", isWanted: () => settledFor === topic };
  const answer = await call("sizes", () => ({ arguments: givenArguments() }), options).catch(() => null);
  if (answer) presume(answer.sizes);
}

function placeholderOf(name) {
  const { shape, dtype } = state.shown.containers[name].properties;
  return shape ? `${dtype}[${shape}]` : (state.presumed.get(name) ?? dtype);
}

function argumentRow(name) {
  const placeholder = placeholderOf(name);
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
      if (fieldOf(name)) fieldOf(name).value = value;
    }
  });
  watch(["presumed"], ({ presumed }) => {
    for (const name of presumed.keys())
      if (fieldOf(name) && state.shown.containers[name]) fieldOf(name).placeholder = placeholderOf(name);
  });
}
