// The breakpoints, with their conditions.

import { button, html } from "../viewing/dom.js";
import { elementRow } from "../viewing/outline.js";
import { state, update } from "../viewing/state.js";
import { remembered } from "./server.js";

const conditionsById = remembered("breakpoints");

/** Those on elements that the present version lacks come back with an undo. */
export const breakpoints = () => [...conditionsById].filter(([id]) => state.elements.byId.get(id)?.id === id);

export function rewriteConditions(rewrite) {
  for (const [id, condition] of conditionsById) conditionsById.set(id, rewrite(condition, id));
}

export function toggleBreakpoint({ id }) {
  if (!conditionsById.delete(id)) conditionsById.set(id, "");
  update({ breakpoints: breakpoints() });
}

export function breakpointButton(element) {
  return button("Breakpoint", () => toggleBreakpoint(element), {
    title: "b",
    "aria-pressed": conditionsById.has(element.id),
  });
}

export function breakpointRow([id, condition]) {
  const element = state.elements.byId.get(id);
  const oninput = (event) => conditionsById.set(id, event.target.value.trim());
  const field = html("input", {
    name: `condition ${id}`,
    value: condition,
    placeholder: "if i == 3",
    oninput,
    spellcheck: false,
  });
  return html(
    "div.entry",
    {},
    elementRow(element),
    field,
    button("×", () => toggleBreakpoint(element), { "aria-label": "Remove" }),
  );
}
