// What Profile has found, for the Run tab: the verdict, and the nests of the present version.

import { figureHeads, nestRow, spellTime, timedRow, verdict } from "../comparing/figures.js";
import { heading, hint, html } from "../viewing/dom.js";
import { reveal, state } from "../viewing/state.js";

const MOST_NESTS = 40;
const LEAST_SHARE = 0.005;

export function describeTimings(profile) {
  const { nests, time, warnings, comparison } = profile;
  const shown = nests.length > MOST_NESTS ? nests.filter((nest) => nest.time >= LEAST_SHARE * time) : nests;
  const rows = shown.map((nest) => nestRow(nest, profile, () => reveal(state.elements.byId.get(nest.id))));
  return [
    heading("Profile"),
    html("p.message", { id: "verdict" }, comparison ? verdict(comparison) : `The median is ${spellTime(time)}.`),
    warnings.map((warning) => html("p.message.warning", {}, warning)),
    html(
      "div.nests",
      {},
      figureHeads(`version ${state.status.at}`),
      timedRow("sum", {}, "a whole call", profile, profile),
      rows,
    ),
    shown.length < nests.length && hint(`${nests.length - shown.length} more nests take less than 0.5% each.`),
  ];
}
