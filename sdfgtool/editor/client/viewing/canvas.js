// Keeps the page's own drawing up to date.

import { contains } from "./camera.js";
import { find } from "./dom.js";
import { Sheet } from "./sheet.js";
import { isExpanded, state, watch } from "./state.js";

const FEW_ELEMENTS = 10;
let laidOut = null; // The elements that the sheet has.

function marksOf(element) {
  const { selected, marks } = state;
  const found = Object.keys(marks).filter((name) => marks[name].has(element.key));
  if (element.key === selected?.key) found.push("selected");
  else if (element.container && element.container === selected?.container) found.push("related");
  return found;
}

export const canvas = new Sheet(find("canvas"), () => ({
  containers: state.shown.containers,
  marks: marksOf,
  heat: state.overlay?.heat ?? (() => null),
}));
export const { camera } = canvas;

/** The element follows the pointer also where the frames around it grow. */
export function moveTo(element, offset) {
  const { layout } = canvas;
  const [before, old] = [canvas.areaOf(element), layout.positions[element.key] ?? [0, 0]];
  layout.positions[element.key] = offset;
  layout.forget(element.parent);
  const after = canvas.areaOf(element);
  const [across, down] = [before.x + offset[0] - old[0] - after.x, before.y + offset[1] - old[1] - after.y];
  camera.pan(across * camera.scale, down * camera.scale);
  canvas.redraw();
}

const hasVolumes = () => state.overlayName === "bytes";

function openAnew() {
  for (const map of canvas.mapsInTheWay().filter(({ key }) => !state.folds.has(key))) {
    state.folds.set(map.key, false);
    canvas.layout.forget(map);
  }
  canvas.fitReadably();
}

/**
 * A program that was all in sight, or as it opened, stays so. Of any other, the selection or else the top stays in
 * place, unless little of the program is left.
 */
function showProgram() {
  const { elements, selected, hidesAccessNodes, shown } = state;
  const twin = selected?.parent && laidOut?.byKey.get(selected.key);
  const [before, anchor] = [laidOut?.root, twin].map((element) => element && canvas.areaOf(element));
  const [fewer, more] = [laidOut?.root.size ?? 0, elements.root.size].sort((one, other) => one - other);
  const isAnother = !laidOut || (!anchor && !state.previewed && more > 2 * fewer + FEW_ELEMENTS);
  const staysFitted = before && (contains(camera.sight(), before) || (canvas.isAsOpened && !anchor));
  laidOut = elements;
  canvas.layOut(elements.root, {
    isOpen: isExpanded,
    hidesAccessNodes,
    hasVolumes: hasVolumes(),
    positions: shown.positions,
  });
  const after = canvas.areaOf(elements.root);
  const hasResized = before?.width !== after.width || before.height !== after.height;
  if (isAnother) openAnew();
  else if (hasResized && staysFitted) canvas.fitReadably();
  else if (hasResized || anchor) canvas.keepInPlace(anchor || before, anchor ? canvas.areaOf(selected) : after);
  canvas.redraw();
}

export function startCanvas() {
  watch(["shown", "hidesAccessNodes"], showProgram);
  watch(["overlayName"], () => laidOut && canvas.layout.hasVolumes !== hasVolumes() && showProgram());
  watch(["refolded"], ({ refolded }) => refolded.forEach((element) => canvas.layout.forget(element)));
  watch(["refolded", "selected", "overlay", "marks"], (changes) => "shown" in changes || canvas.redraw());
  watch(["sought"], ({ sought }) => canvas.seek(sought));
}
