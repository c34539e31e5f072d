// The panes around the drawing, with their tabs. A tab is drawn only while it is in front.

import { button, fill, find, html } from "./dom.js";
import { track } from "./pointer.js";
import { state, update, watch } from "./state.js";

const panes = new Map();

/** `draw(body, changes)` fills the tab, and runs again when one of the `watched` parts of the state changes. */
export function addTab(pane, name, watched, draw) {
  const body = html("div.body", { id: `tab-${name.toLowerCase()}`, role: "tabpanel", hidden: true });
  const tab = button(name, () => openTab(name), { role: "tab" });
  let missed = {};
  panes.set(name, pane);
  state.tabs[pane] ??= name;
  find(pane).querySelector("nav").append(tab);
  find(pane).append(body);
  watch([...watched, "tabs"], (changes) => {
    const wasHidden = body.hidden;
    body.hidden = state.tabs[pane] !== name;
    tab.setAttribute("aria-selected", !body.hidden);
    missed = { ...missed, ...changes };
    if (body.hidden || !state.shown || !(wasHidden || watched.some((each) => each in changes))) return;
    const pending = missed;
    missed = {};
    draw(body, pending);
  });
  return tab;
}

export const openTab = (name) => update({ tabs: { ...state.tabs, [panes.get(name)]: name } });

/** Replaces the content, and keeps the focus and the selection in the field of the same name. */
export function refill(body, ...content) {
  const { name, selectionStart, selectionEnd } = body.contains(document.activeElement) ? document.activeElement : {};
  fill(body, content);
  const field = name && body.querySelector(`[name="${CSS.escape(name)}"]`);
  if (!field) return;
  field.focus();
  field.setSelectionRange?.(selectionStart, selectionEnd);
}

export function startSplitters() {
  const sizes = {
    left: (event) => event.clientX,
    right: (event) => innerWidth - event.clientX,
    listing: (event) => innerHeight - event.clientY,
  };
  for (const [name, sizeAt] of Object.entries(sizes)) {
    const move = (event) => document.body.style.setProperty(`--${name}`, `${Math.max(0, sizeAt(event))}px`);
    find(`split-${name}`).onpointerdown = (event) => {
      event.preventDefault();
      track(event, () => ({ move }));
    };
  }
}
