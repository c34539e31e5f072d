// How times, ratios and nests are put, in the comparison and in the Run tab.

import { duration } from "../drawing/overlays.js";
import { html } from "../viewing/dom.js";

const threeDigits = (number) => Number(number.toPrecision(3));
export const spellTime = (time) => (time === null ? "" : duration(time));
export const spellGain = (ratio) =>
  ratio >= 1 ? `${threeDigits(ratio)}× faster` : `${threeDigits(1 / ratio)}× slower`;

export function verdict({ speedup, sides: [before, after] }) {
  const claim = (ratio) =>
    `${after.name} is ${threeDigits(Math.max(ratio, 1 / ratio))} times as ${ratio >= 1 ? "fast" : "slow"} as ${before.name}`;
  if (!speedup) {
    const isKnown = before.estimate && after.estimate;
    return isKnown ? `By the estimate, ${claim(before.estimate / after.estimate)}.` : "Nothing has been measured.";
  }
  const { value, low, high } = speedup;
  if (low === null) return `${claim(value)}. The calls were too few for an interval.`;
  const [from, to] = (value >= 1 ? [low, high] : [1 / high, 1 / low]).map(threeDigits);
  const doubt = low <= 1 && high >= 1 ? " So the difference may be noise." : "";
  return `${claim(value)}: between ${from} and ${to}, with 95% confidence.${doubt}`;
}

const figureRow = (name, properties, label, ...figures) =>
  html(
    `div.figures.${name}`,
    properties,
    html("span.label", {}, label),
    figures.map((figure) => html("span", {}, figure)),
  );

export const figureHeads = (label) => figureRow("heads", {}, label, "estimate", "time", "share");

/** `whole` has the times of a call. A share is of its measured time, or else of its estimate. */
export function timedRow(name, properties, label, { estimate, time }, whole) {
  const [part, all] = whole.time === null ? [estimate, whole.estimate] : [time, whole.time];
  const share =
    part === null || !all ? "" : part > 0 && part < 0.005 * all ? "<1%" : `${Math.round((100 * part) / all)}%`;
  return figureRow(name, properties, label, spellTime(estimate), spellTime(time), share);
}

/** What it writes comes first, since the nests of one program often have the same loops. */
export function nestRow(nest, whole, onclick) {
  const { id, what, writes, depth = 0 } = nest;
  const label = [html("small.id", {}, `@${id}`), writes && html("code", {}, writes), html("small", {}, what)];
  const row = timedRow("nest", { onclick, title: [what, writes].filter(Boolean).join(" → ") }, label, nest, whole);
  row.firstChild.style.paddingLeft = `${12 * depth}px`;
  return row;
}
