// Works out the chosen overlay, and shows its scale and the symbols that it depends on.

import { counted } from "../drawing/elements.js";
import { Amounts, OVERLAYS, overlayOf, spellAmount, spellSizes } from "../drawing/overlays.js";
import { heatColor } from "../drawing/shapes.js";
import { fill, find, hint, html } from "./dom.js";
import { state, update, watch } from "./state.js";

const valueOf = ([name, typical]) => state.symbols.get(name) ?? state.presumed.get(name) ?? typical;
const symbolValues = () => new Map((state.costs?.symbols ?? []).map((symbol) => [symbol[0], valueOf(symbol)]));
const lengthSymbols = () => (state.costs?.symbols ?? []).filter(([, , isLength]) => isLength);
const negativeLength = () => lengthSymbols().find((symbol) => valueOf(symbol) < 0)?.[0];

function measure() {
  const costs = negativeLength() ? null : state.costs;
  const amounts = new Amounts(costs, symbolValues(), state.profile, state.shown.containers);
  update({ amounts, overlay: state.overlayName ? overlayOf(state.overlayName, amounts, state.elements.root) : null });
}

/** The other lengths stay as they are shown. Left open, they would be chosen anew. */
function symbolField([name, value]) {
  function oninput({ target }) {
    const lengths = new Map(lengthSymbols().map((symbol) => [symbol[0], valueOf(symbol)]));
    const isInteger = (lengths.has(name) ? /^\d{1,15}$/ : /^-?\d{1,15}$/).test(target.value.trim());
    target.classList.toggle("invalid", !isInteger);
    if (isInteger) update({ symbols: new Map([...state.symbols, ...lengths, [name, Number(target.value)]]) });
  }
  return html(
    "label",
    {},
    html("code", { title: name }, name),
    html("input", { name, value, oninput, inputMode: "numeric" }),
  );
}

/** The field that is being typed in is left alone. */
function drawSymbols() {
  const values = state.overlayName === "time" ? new Map() : symbolValues();
  const fields = [...find("symbols").querySelectorAll("input")];
  if (!fields.includes(document.activeElement) || String(fields.map(({ name }) => name)) !== String([...values.keys()]))
    return fill(find("symbols"), [...values].map(symbolField));
  for (const field of fields) if (field !== document.activeElement) field.value = values.get(field.name);
}

function absence() {
  if (state.overlayName !== "time" && negativeLength()) return `The length ${negativeLength()} cannot be negative.`;
  if (state.overlay.total?.value === null) return "The counts depend on the data.";
  if (state.overlayName !== "time")
    return state.costs ? (state.costs.refusal ?? "There is nothing to count.") : "Counting…";
  return state.profile ? "No element of this program was timed." : "Nothing has been measured yet.";
}

const conditions = ({ calls, sizes }) => [`Of ${counted(calls, "call")}`, spellSizes(sizes)].filter(Boolean).join(", ");

function drawScale() {
  find("legend").hidden = !state.overlay;
  if (!state.overlay) return;
  const { name, isEmpty, total } = state.overlay;
  const { title } = OVERLAYS[name];
  const ramp = html("div.ramp");
  ramp.style.background = `linear-gradient(to right, ${[0, 1 / 3, 2 / 3, 1].map(heatColor).join(", ")})`;
  const ends = html("div.ends", {}, html("span", {}, "0"), html("span", {}, "the most among its siblings"));
  const sum = total?.value > 0 && html("span.total", {}, `${spellAmount(name, total)} in all`);
  const note = name === "time" && state.profile && hint(conditions(state.profile));
  fill(find("scale"), html("div.ends", {}, html("b", {}, title), sum), isEmpty ? hint(absence()) : [ramp, ends, note]);
}

export function startLegend() {
  watch(["shown", "costs", "symbols", "presumed", "profile", "overlayName"], () => state.shown && measure());
  watch(["overlay"], drawScale);
  watch(["costs", "overlayName", "symbols", "presumed"], drawSymbols);
}
