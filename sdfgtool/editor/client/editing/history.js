// The History tab, undo and redo.

import { button, fill, find, hint, html, isTyping } from "../viewing/dom.js";
import { addTab } from "../viewing/panels.js";
import { state, watch } from "../viewing/state.js";
import { exportRecipe } from "./saving.js";
import { call } from "./server.js";
import { compareWith } from "./versions.js";

const jumpTo = (to) => call("jump", { to });

/** From where the requests before it have led. */
function jumpBy(count) {
  const to = () => state.status.at + count;
  return call("jump", () => ({ to: to() }), { isWanted: () => to() in state.status.versions });
}

const undo = () => jumpBy(-1);
const redo = () => jumpBy(1);

function drawHistory(body) {
  const { versions, at } = state.status;
  const rows = versions.map(({ label, kind }, number) => {
    const look = number === at ? "chosen" : number > at ? "undone" : "";
    const compare = (event) => (event.stopPropagation(), compareWith(number));
    return html(
      `div.item.version.${kind}.${look}`,
      { onclick: () => jumpTo(number), title: label },
      html("span.number", {}, String(number)),
      html("span.label", {}, label),
      number !== at && button("Compare", compare, { "aria-label": `Compare with version ${number}` }),
    );
  });
  const hasSteps = versions.slice(0, at + 1).some((version) => version.kind === "steps");
  fill(
    body,
    html("div.group.actions", {}, button("Export recipe…", exportRecipe, { disabled: !hasSteps })),
    rows,
    versions.length > 1 && hint("Click a line to go there, or point at it to compare it with the present version."),
  );
}

export function startHistory() {
  const buttons = [button("Undo", undo, { title: "Ctrl+Z" }), button("Redo", redo, { title: "Ctrl+Shift+Z" })];
  find("commands").append(html("div.group.joined", {}, buttons));
  addTab("right", "History", ["status"], drawHistory);
  watch(["status"], ({ status }) => {
    buttons[0].disabled = status.at === 0;
    buttons[1].disabled = status.at === status.versions.length - 1;
  });
  const typedIn = new WeakSet(); // A field that has been handed in is drawn anew.
  window.addEventListener("input", (event) => typedIn.add(event.target));
  window.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const hasOwnUndo = event.target.closest("dialog") || (isTyping(event) && typedIn.has(event.target));
    if (hasOwnUndo || !(event.ctrlKey || event.metaKey) || !["y", "z"].includes(key)) return;
    event.preventDefault();
    (key === "y" || event.shiftKey ? redo : undo)();
  });
}
