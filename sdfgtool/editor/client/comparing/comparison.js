// Two versions side by side, in front of the page: the verdict, the table of changes, and both programs.

import { spellSizes } from "../drawing/overlays.js";
import { button, fill, find, html } from "../viewing/dom.js";
import { state, update, watch } from "../viewing/state.js";
import { changesTable } from "./changes.js";
import { verdict } from "./figures.js";
import { VersionPane } from "./pane.js";

let compared = null; // The comparison that is drawn.
export const closeComparison = () => state.isComparing && update({ isComparing: false });

function drawComparison(comparison, howToMeasure) {
  const { sides, changes, warnings, sizes, speedup, isTraced } = comparison;
  const idsIn = (change, at) => change.nests[at].map(({ id }) => id);
  const { table, rows } = changesTable(comparison, choose);

  /** A nest that stays is shown on both sides. Where the user has clicked `inPane`, the view stays as it is. */
  function choose(change, side, nest, inPane = false) {
    for (const [each, row] of rows) row.classList.toggle("chosen", each === change);
    panes.forEach((pane, at) => {
      const ids = idsIn(change, at);
      const own = nest && !change.isChanged ? [ids[idsIn(change, side).indexOf(nest.id)]] : ids;
      pane.choose(own, at !== side ? own : inPane ? [] : [nest.id]);
    });
  }

  function pickIn(at, ids) {
    for (const [change, row] of rows) {
      const nest = change.nests[at].find(({ id }) => ids.includes(id));
      if (!nest) continue;
      row.scrollIntoView({ block: "nearest" });
      return choose(change, at, nest, true);
    }
  }

  const panes = sides.map((side, at) => {
    const changed = changes.flatMap((change) => (change.isChanged ? idsIn(change, at) : []));
    return new VersionPane(side, changed, (ids) => pickIn(at, ids));
  });
  const forms = ["Graphs", "Texts"].map((name, at) => button(name, () => showAs(Boolean(at))));
  function showAs(asText) {
    forms.forEach((form, at) => form.setAttribute("aria-pressed", Boolean(at) === asText));
    for (const pane of panes) pane.draw(asText);
  }
  const notes = [
    Object.keys(sizes).length > 0 && `At ${spellSizes(sizes)}.`.replace("….", "…"),
    !speedup && howToMeasure,
    !isTraced && "No history leads from one to the other, so nests are matched by the arrays that they write.",
  ];
  const summary = html(
    "div",
    {},
    html("b.verdict", {}, verdict(comparison)),
    html("span.hint", {}, notes.filter(Boolean).join(" ")),
  );
  fill(
    find("comparison"),
    html(
      "div.summary",
      {},
      summary,
      html("div.group.joined", {}, forms),
      button("Close", closeComparison, { title: "Esc" }),
    ),
    warnings.map((warning) => html("p.message.warning", {}, warning)),
    html("div.changes", {}, table),
    html(
      "div.panes",
      {},
      panes.map((pane) => pane.node),
    ),
  );
  showAs(false);
  const [first] = rows.keys();
  if (first?.isChanged) choose(first);
}

/** `howToMeasure` is the advice for a comparison that has only estimates. */
export function startComparison(howToMeasure) {
  watch(["comparison", "isComparing"], () => {
    const { comparison } = state;
    state.isComparing &&= Boolean(comparison);
    document.body.classList.toggle("comparing", state.isComparing);
    find("comparison").hidden = !state.isComparing;
    if (state.isComparing && compared !== comparison) drawComparison((compared = comparison), howToMeasure);
  });
  // The keys of the drawing would act on what cannot be seen.
  const guard = (event) => {
    if (!state.isComparing || event.ctrlKey || event.metaKey || event.target.closest("dialog")) return;
    event.stopImmediatePropagation();
    if (event.key === "Escape") closeComparison();
  };
  window.addEventListener("keydown", guard, { capture: true });
}
