// What Profile has found: the two versions with their ratio, the steps between them, and the nests of each.

import { duration } from "../drawing/overlays.js";
import { heading, hint, html } from "../viewing/dom.js";
import { reveal, state } from "../viewing/state.js";

const MOST_NESTS = 40;
const LEAST_SHARE = 0.005;

function verdict({ value, low, high }, [present, earlier]) {
  const [times, from, to] = (value >= 1 ? [value, low, high] : [1 / value, 1 / high, 1 / low]).map((each) =>
    Number(each.toPrecision(3)),
  );
  const text = `${present.name} is ${times} times as ${value >= 1 ? "fast" : "slow"} as ${earlier.name}`;
  const interval = `between ${from} and ${to}, with 95% confidence`;
  return `${text}: ${interval}.${low <= 1 && high >= 1 ? " So the difference may be noise." : ""}`;
}

/** Only the first side is the program on the page. */
function nestTable({ name, median, estimate, nests }, side) {
  const cells = (...texts) => texts.map((text) => html("td", {}, text));
  const estimated = (time) => (time === null ? "" : duration(time));
  const shown = nests.length > MOST_NESTS ? nests.filter(({ share }) => share >= LEAST_SHARE) : nests;
  const rows = shown.map(({ id, title, depth, share, ms, estimate, isChanged }) => {
    const onclick = side ? null : () => reveal(state.elements.byId.get(id));
    const own = cells(`${title} @${id}`, `${Math.round(100 * share)}%`, duration(ms), estimated(estimate));
    own[0].style.paddingLeft = `${12 * depth}px`;
    return html(`tr.${isChanged ? "changed" : ""}`, { onclick, title }, own);
  });
  const head = html(
    "tr",
    {},
    [name, "share", "time", "estimate"].map((text) => html("th", {}, text)),
  );
  return html("table.nests", {}, head, html("tr", {}, cells("a call", "", duration(median), estimated(estimate))), rows);
}

export function describeTimings({ sides, speedup, between, warnings }) {
  const text = speedup ? verdict(speedup, sides) : `The median is ${duration(sides[0].median)}.`;
  return [
    heading("Profile"),
    html("p.message", { id: "verdict" }, text),
    warnings.map((warning) => html("p.message.warning", {}, warning)),
    sides.map(nestTable),
    speedup && hint(`Bold nests differ. Between the two: ${between.join("; ")}.`),
  ];
}
