// Works out the chosen overlay, and shows its scale and the symbols that it depends on.

import { counted } from "../drawing/elements.js";
import { clipped } from "../drawing/measure.js";
import { Amounts, OVERLAYS, overlayOf, spellAmount } from "../drawing/overlays.js";
import { heatColor } from "../drawing/shapes.js";
import { fill, find, hint, html } from "./dom.js";
import { state, update, watch } from "./state.js";

function symbolValues() {
  const valueOf = ([name, typical]) => [name, state.symbols.get(name) ?? state.profile?.sizes[name] ?? typical];
  return new Map((state.costs?.symbols ?? []).map(valueOf));
}

function measure() {
  const amounts = new Amounts(state.costs, symbolValues(), state.profile);
  update({ amounts, overlay: state.overlayName ? overlayOf(state.overlayName, amounts, state.elements.root) : null });
}

function symbolField([name, value]) {
  function oninput({ target }) {
    const isLowerBound = new Map(state.costs.symbols).get(name) === 1;
    const isInteger = (isLowerBound ? /^-?\d{1,15}$/ : /^\d{1,15}$/).test(target.value.trim());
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

function conditions({ calls, sizes }) {
  const values = Object.entries(sizes).map(([name, value]) => `, ${name}\u00a0=\u00a0${value}`);
  return clipped(`Of ${counted(calls, "call")}${values.join("")}`, 110);
}

function drawScale() {
  find("legend").hidden = !state.overlay;
  if (!state.overlay) return;
  const { name, low, high, total } = state.overlay;
  const { title, spell } = OVERLAYS[name];
  const ramp = html("div.ramp");
  ramp.style.background = `linear-gradient(to right, ${[0, 1 / 3, 2 / 3, 1].map(heatColor).join(", ")})`;
  const ends = html("div.ends", {}, html("span", {}, low ? spell(low) : "0"), html("span", {}, spell(high)));
  const sum = total?.value > 0 && html("span.total", {}, `${spellAmount(name, total)} in all`);
  const note = name === "time" && state.profile && hint(conditions(state.profile));
  fill(find("scale"), html("div.ends", {}, html("b", {}, title), sum), high ? [ramp, ends, note] : hint(absence()));
}

export function startLegend() {
  watch(["shown", "costs", "symbols", "profile", "overlayName"], measure);
  watch(["overlay"], drawScale);
  watch(["costs", "overlayName", "symbols"], ({ symbols }) => {
    if (symbols && find("symbols").contains(document.activeElement)) return;
    fill(find("symbols"), state.overlayName !== "time" && [...symbolValues()].map(symbolField));
  });
}
