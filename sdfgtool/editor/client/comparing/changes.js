// The table of a comparison: a row for each group of nests, with the steps that lead from one side to the other.

import { counted } from "../drawing/elements.js";
import { hint, html } from "../viewing/dom.js";
import { figureHeads, nestRow, spellGain, timedRow } from "./figures.js";

const NESTS_IN_SIGHT = 4;
const CLEAR_GAIN = 1.05;

/** The model leaves out what a caller can spare, but a sum of times must be whole. */
function totalOf(nests) {
  const sum = (name) => nests.reduce((all, each) => all + each[name], 0) || null;
  return { time: nests.every((each) => each.time !== null) ? sum("time") : null, estimate: sum("estimate") };
}

const weightOf = ({ time, estimate }) => time ?? estimate ?? 0;
const weightOfChange = ({ nests }) => Math.max(...nests.map((own) => weightOf(totalOf(own))));
const folded = (summary, ...content) => html("details", {}, html("summary", {}, summary), content);

function gainCell([before, after], measured) {
  const name = before.time && after.time ? "time" : "estimate";
  const ratio = measured ?? (before[name] && after[name] && before[name] / after[name]);
  const look = ratio > CLEAR_GAIN ? "better" : ratio < 1 / CLEAR_GAIN ? "worse" : "";
  const properties = { title: name === "time" ? "Measured" : "Estimated" };
  return html(`td.gain.${ratio ? look : ""}`, properties, ratio && `${name === "time" ? "" : "≈ "}${spellGain(ratio)}`);
}

/** The longest come first. */
function nestsCell(nests, side, onClick, inSight) {
  const rows = nests
    .toSorted((one, other) => weightOf(other) - weightOf(one))
    .map((nest) => nestRow(nest, side, (event) => (event.stopPropagation(), onClick(nest))));
  const count = rows.length <= inSight + 1 && inSight ? rows.length : inSight;
  return html(
    "td",
    {},
    (nests.length > 1 || !inSight) && timedRow("sum", {}, counted(nests.length, "nest"), totalOf(nests), side),
    !nests.length && inSight && hint("none"),
    rows.slice(0, count),
    rows.length > count && folded(count ? `${rows.length - count} more` : "list", rows.slice(count)),
  );
}

/** Steps of one kind share a line. */
function stepsCell(steps, note) {
  const kinds = new Map();
  for (const step of steps) kinds.set(step.split(" ")[0], [...(kinds.get(step.split(" ")[0]) ?? []), step]);
  const line = (step) => html("div.step", { title: step }, step);
  const lines = [...kinds].map(([kind, own]) => {
    if (own.length === 1) return line(own[0]);
    const title = `${kind} × ${own.length}`;
    return own.every((step) => step === kind) ? line(title) : folded(title, own.map(line));
  });
  return html("td.steps", {}, lines, !lines.length && note && hint(note));
}

/** `choose(change, side, nest)` hears of a click. Returns the table, and the row of each change, the weightiest first. */
export function changesTable({ sides, changes, otherSteps, isTraced, speedup }, choose) {
  const rows = new Map();

  function changeRow(change) {
    const inSight = change.isChanged ? NESTS_IN_SIGHT : 0;
    const [before, after] = change.nests.map((nests, at) =>
      nestsCell(nests, sides[at], (nest) => choose(change, at, nest), inSight),
    );
    const note = change.isChanged ? !isTraced && "not recorded" : "unchanged";
    const cells = [before, stepsCell(change.steps, note), after, gainCell(change.nests.map(totalOf))];
    rows.set(change, html(`tr.${change.isChanged ? "change" : "same"}`, { onclick: () => choose(change) }, cells));
    return rows.get(change);
  }

  const changed = changes
    .filter((each) => each.isChanged)
    .sort((one, other) => weightOfChange(other) - weightOfChange(one));
  const same = [0, 1].map((at) => changes.flatMap((each) => (each.isChanged ? [] : each.nests[at])));
  const [first, second] = sides.map((side) => html("th", {}, figureHeads(side.name)));
  const [before, after] = sides.map((side) => html("td", {}, timedRow("sum", {}, "a whole call", side, side)));
  const table = html(
    "table",
    {},
    html("thead", {}, html("tr", {}, first, html("th.steps", {}, "steps"), second, html("th.gain"))),
    html(
      "tbody",
      {},
      html("tr", {}, before, stepsCell(otherSteps), after, gainCell(sides, speedup?.value)),
      changed.map(changeRow),
      same[0].length > 0 && changeRow({ nests: same, steps: [], isChanged: false }),
    ),
  );
  return { table, rows };
}
