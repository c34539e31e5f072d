// The mouse, touches and keys on the drawing.

import { canFold, descendants } from "../drawing/elements.js";
import { camera, canvas } from "./canvas.js";
import { isTyping } from "./dom.js";
import { isExpanded, select, setExpanded, state } from "./state.js";

const DOUBLE_CLICK_MS = 400;
const CLICK_PIXELS = 4;

/** Each is asked when a drag starts, and may answer with its `move` and `drop`. If none does, the view pans. */
export const dragHandlers = [];

export const elementAt = (node) => state.elements.byKey.get(node?.closest("[data-key]")?.dataset.key);

export function toggleFold(element) {
  canvas.holding(element, () => setExpanded([element], !isExpanded(element)));
}

/** All of the selection, or of the program. */
export function foldAll(isOpen) {
  const top = state.selected?.children ? state.selected : state.elements.root;
  const change = () => setExpanded([top, ...descendants(top)].filter(canFold), isOpen);
  if (top.parent) return canvas.holding(top, change);
  change();
  canvas.fitReadably();
}

let lastClick = {};

// Each click redraws, so the browser would not see a second one on the same node.
function click(event) {
  const element = elementAt(event.target);
  const foldable = element?.kind === "range" ? element.parent : element;
  const isSecond = lastClick.key === element?.key && event.timeStamp - lastClick.time < DOUBLE_CLICK_MS;
  const isToggle = event.target.closest(".toggle");
  lastClick = isSecond || isToggle ? {} : { key: element?.key, time: event.timeStamp };
  if (foldable && canFold(foldable) && (isSecond || isToggle)) toggleFold(foldable);
  else select(element);
}

export const panning = (camera) => ({
  move: (event, before) => camera.pan(event.clientX - before.clientX, event.clientY - before.clientY),
});

function startDrag(down) {
  const element = elementAt(down.target);
  return (down.button === 0 && dragHandlers.map((handler) => handler(element, down)).find(Boolean)) || panning(camera);
}

/** Follows a pressed pointer until it is released. One that has not moved is a click. */
export function track(down, start, onClick) {
  const done = new AbortController();
  const listen = (name, react) => window.addEventListener(name, react, { signal: done.signal });
  let [drag, before] = [null, down];
  listen("pointermove", (event) => {
    if (!drag && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < CLICK_PIXELS) return;
    (drag ??= start(down)).move(event, before);
    before = event;
  });
  for (const name of ["pointerup", "pointercancel"]) {
    listen(name, (event) => {
      done.abort();
      if (drag) drag.drop?.(event);
      else if (name === "pointerup") onClick?.(down);
    });
  }
}

function wheel(event, camera) {
  event.preventDefault();
  const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
  const { left, top } = camera.size;
  if (!event.ctrlKey && !event.metaKey) camera.pan(-across, -down);
  else camera.zoom(Math.exp(-Math.max(-25, Math.min(25, down)) / 100), event.clientX - left, event.clientY - top);
}

/** A drag does what `start` answers, and the wheel pans or zooms. */
export function steer({ screen, camera }, start, onClick) {
  screen.addEventListener("pointerdown", (event) => event.button < 2 && track(event, start, onClick));
  screen.addEventListener("wheel", (event) => wheel(event, camera), { passive: false });
}

const KEYS = {
  "+": () => camera.zoom(1.25),
  "=": () => camera.zoom(1.25),
  "-": () => camera.zoom(0.8),
  f: () => canvas.fitAll(),
  c: () => foldAll(false),
  e: () => foldAll(true),
  Enter: () => state.selected && canFold(state.selected) && toggleFold(state.selected),
  Escape: () => select(null),
  ArrowLeft: () => camera.pan(80, 0),
  ArrowRight: () => camera.pan(-80, 0),
  ArrowUp: () => camera.pan(0, 80),
  ArrowDown: () => camera.pan(0, -80),
};

export function startPointer() {
  steer(canvas, startDrag, click);
  window.addEventListener("keydown", (event) => {
    const isForButton = event.key === "Enter" && event.target.matches("button, summary");
    if (isTyping(event) || isForButton || event.ctrlKey || event.metaKey || event.altKey) return;
    if (Object.hasOwn(KEYS, event.key)) KEYS[event.key]();
  });
}
