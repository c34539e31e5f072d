// The page that `view` writes: all its data is in it.

import { startComparison } from "./comparing/comparison.js";
import { button, find } from "./viewing/dom.js";
import { startPage } from "./viewing/page.js";
import { show, state, update } from "./viewing/state.js";

const { shown, costs, code, profile, symbols, comparison } = startPage();
find("name").textContent = shown.scene.text;
show(shown, { costs, code, profile, symbols: new Map(Object.entries(symbols)), overlayName: profile ? "time" : "" });
if (comparison) {
  startComparison("For measured times, give --profile a report from “sdfgtool profile A B --depth 2 -o REPORT”.");
  find("commands").append(button("Compare", () => update({ isComparing: !state.isComparing })));
  update({ comparison, isComparing: true });
}
