// Works out the chosen overlay, and shows its scale and the symbols that it depends on.

import { counted } from "../drawing/elements.js";
import { Amounts, OVERLAYS, overlayOf, spellAmount, spellSizes } from "../drawing/overlays.js";
import { heatColor } from "../drawing/shapes.js";
import { fill, find, hint, html } from "./dom.js";
import { state, update, watch } from "./state.js";

/** The first guess at a size stays for the versions to come, so that their counts can be compared. */
function symbolValues() {
  const { costs, presumed, symbols } = state;
  for (const [name, typical] of costs?.symbols ?? []) if (!presumed.has(name)) presumed.set(name, typical);
  return new Map((costs?.symbols ?? []).map(([name]) => [name, symbols.get(name) ?? presumed.get(name)]));
}

function measure() {
  const amounts = new Amounts(state.costs, symbolValues(), state.profile, state.shown.containers);
  update({ amounts, overlay: state.overlayName ? overlayOf(state.overlayName, amounts, state.elements.root) : null });
}

function symbolField([name, value]) {
  function oninput({ target }) {
    const [, , isExtent] = state.costs.symbols.find(([each]) => each === name);
    const isInteger = (isExtent ? /^\d{1,15}$/ : /^-?\d{1,15}$/).test(target.value.trim());
    target.classList.toggle("invalid", !isInteger);
    if (isInteger) update({ symbols: new Map(state.symbols).set(name, Number(target.value)) });
  }
  return html(
    "label",
    {},
    html("code", { title: name }, name),
    html("input", { name, value, oninput, inputMode: "numeric" }),
  );
}

function absence() {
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
  watch(["costs", "overlayName", "symbols", "presumed"], ({ symbols }) => {
    if (symbols && find("symbols").contains(document.activeElement)) return;
    fill(find("symbols"), state.overlayName !== "time" && [...symbolValues()].map(symbolField));
  });
}
