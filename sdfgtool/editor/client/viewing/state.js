// All that the page shows. Its parts never call each other to redraw: they watch this.

import { Elements, ancestors } from "../drawing/elements.js";
import { defaultFolding } from "../drawing/folding.js";

export const state = {
  shown: null, // The program as the server describes it.
  elements: null,
  folds: new Map(), // By key, whether the user has expanded an element.
  selected: null,
  query: "",
  found: [],
  hidesAccessNodes: false,
  overlayName: "",
  overlay: null,
  amounts: null,
  symbols: new Map(), // The sizes that the user has given.
  presumed: new Map(), // The others: those that a run would have.
  costs: null,
  profile: null,
  code: null,
  showsAllCode: false,
  comparison: null,
  isComparing: false,
  tabs: {},
  marks: {}, // By class, the keys of the elements that have it.
};

const watchers = [];

export function watch(names, react) {
  watchers.push({ names, react });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { names, react } of watchers) if (names.some((name) => name in changes)) react(changes);
}

export function mark(name, keys) {
  update({ marks: { ...state.marks, [name]: new Set(keys) } });
}

/** Shows a program. What is selected or folded stays so, as far as it is still there. */
export function show(shown, more = {}) {
  const elements = new Elements(shown.scene);
  for (const name of Object.keys(shown.containers)) {
    elements.byKey.set(containerKey(name), { key: containerKey(name), kind: "container", text: name, container: name });
  }
  const selected = elements.byKey.get(state.selected?.key) ?? null;
  update({ shown, elements, selected, isOpenAtFirst: defaultFolding(elements.root), ...more });
}

export const presume = (sizes) => update({ presumed: new Map([...state.presumed, ...Object.entries(sizes)]) });

export const containerKey = (name) => `container ${name}`;
export const containerNamed = (name) =>
  Object.hasOwn(state.shown.containers, name) ? state.shown.containers[name] : null;
export const isExpanded = (element) => state.folds.get(element.key) ?? state.isOpenAtFirst(element);

export function setExpanded(elements, isOpen) {
  const refolded = elements.filter((element) => isExpanded(element) !== isOpen);
  for (const element of refolded) state.folds.set(element.key, isOpen);
  if (refolded.length) update({ refolded });
}

export const select = (element) => update({ selected: element ?? null });

/** Expands what hides the element, and brings it into view. */
export function bringIntoView(element) {
  const drawn = element.kind === "range" ? element.parent : element;
  setExpanded(
    [...ancestors(drawn)].filter((outer) => outer.parent),
    true,
  );
  update({ sought: drawn });
}

export function reveal(element) {
  select(element);
  if (element?.parent) bringIntoView(element);
}
