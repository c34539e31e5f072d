// The version that the present one is compared with, and the Compare button.

import { closeComparison, startComparison } from "../comparing/comparison.js";
import { button, find, menu, row } from "../viewing/dom.js";
import { presume, state, update, watch } from "../viewing/state.js";
import { givenArguments, settleSizes } from "./arguments.js";
import { requireValidFields } from "./fields.js";
import { endPreview } from "./offers.js";
import { call } from "./server.js";

let rival = null; // A number alone could come to mean another version.

/** Undefined for the original. */
export const rivalNumber = () =>
  rival && state.status.versions[rival.number]?.label === rival.label ? rival.number : undefined;

function pickRival(number) {
  const isSame = number === rivalNumber();
  rival = number === undefined ? null : { number, label: state.status.versions[number].label };
  update({ rival, comparison: isSame ? state.comparison : null });
}

export function rivalRow() {
  const { versions } = state.status;
  const options = { original: "the original", ...versions.map(({ label }, number) => `${number}: ${label}`) };
  const onchange = ({ target: { value } }) => pickRival(value in versions ? Number(value) : undefined);
  return versions.length > 1 && row("compare with", menu(options, rivalNumber() ?? "original", { onchange }));
}

/** Measured times are kept for as long as they are of these two versions at the page's sizes. */
async function compare() {
  await requireValidFields();
  endPreview();
  await settleSizes();
  const sizes = Object.fromEntries([...state.presumed, ...state.symbols]);
  const { comparison } = state;
  if (comparison && Object.entries(comparison.sizes).every(([name, size]) => sizes[name] === size)) {
    return update({ isComparing: true });
  }
  const answer = await call("compare", { against: rivalNumber(), arguments: givenArguments() }, { activity: "Comparing" });
  presume(answer.sizes);
  update({ comparison: answer, isComparing: true });
}

export function compareWith(number) {
  pickRival(number);
  return compare();
}

export function startComparing() {
  startComparison("Profile measures both.");
  const toggle = button("Compare", () => (state.isComparing ? closeComparison() : compare()), {
    title: "Show this version beside the original, or the one picked under History",
  });
  find("commands").append(toggle);
  watch(["status"], ({ status }) => (toggle.disabled = status.versions.length < 2));
  watch(["tabs"], closeComparison);
}
