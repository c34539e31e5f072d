// Turns elements into nested boxes, each placed relative to its parent. What is collapsed is never laid out.

import { ancestors } from "./elements.js";
import { BAR, SLOPE, TOGGLE, leafSize, titleWidth } from "./measure.js";
import { arrangeGraph, attachRoutes, withoutAccessNodes } from "./routes.js";

const MARGIN = 14;
const ARROW = 26;
export const EXIT_BAR = 16;

export class Layout {
  /**
   * `positions` has, by key, how far the user has moved an element from where it would be. If it `hasVolumes`, the
   * labels of memlets leave room for them.
   */
  constructor({ isOpen, hidesAccessNodes = false, hasVolumes = false, positions = {} }) {
    Object.assign(this, { isOpen, hidesAccessNodes, hasVolumes, positions });
    this.boxes = new Map();
  }

  /** Only this element and those around it are laid out again. */
  forget(element) {
    for (const each of [element, ...ancestors(element)]) this.boxes.delete(each);
  }

  boxOf(element) {
    if (!this.boxes.has(element)) {
      const isOpen = element.kind === "program" || (Boolean(element.children) && this.isOpen(element));
      const shape = isOpen ? this.opened(element) : leafSize(element);
      this.boxes.set(element, { element, isOpen, x: 0, y: 0, children: [], routes: [], ...shape });
    }
    return this.boxes.get(element);
  }

  opened(element) {
    const content = element.edges && this.hidesAccessNodes ? withoutAccessNodes(element) : element;
    const children = content.children.map((child) => this.boxOf(child));
    const isMap = element.kind === "map";
    let routes = [];
    if (element.edges && children.length) routes = arrangeGraph(children, content.edges, isMap, this.hasVolumes);
    else if (element.kind === "if") placeAbreast(children);
    else placeInColumn(children, element.kind === "assignments" ? 0 : ARROW, element.kind === "assignments");
    for (const child of children) {
      const [across, down] = this.positions[child.element.key] ?? [0, 0];
      Object.assign(child, { x: child.x + across, y: child.y + down, isMoved: Boolean(across || down) });
    }
    const size = frame(element, children, routes);
    if (element.edges) attachRoutes(routes, children, BAR, size.height - EXIT_BAR);
    else if (!["if", "assignments"].includes(element.kind)) routes = controlRoutes(children);
    return { ...size, children, routes };
  }
}

function placeInColumn(boxes, gap, isFlushLeft) {
  let y = 0;
  for (const box of boxes) {
    Object.assign(box, { x: isFlushLeft ? 0 : -box.width / 2, y });
    y += box.height + gap;
  }
}

function placeAbreast(boxes) {
  let x = 0;
  for (const box of boxes) {
    Object.assign(box, { x, y: 0 });
    x += box.width + MARGIN;
  }
}

function controlRoutes(boxes) {
  const chain = boxes.filter((box) => box.element.kind !== "tray");
  return chain.slice(1).map((box, at) => {
    const before = chain[at];
    const start = { x: before.x + before.width / 2, y: before.y + before.height };
    return { edge: { kind: "control" }, points: [start, { x: box.x + box.width / 2, y: box.y }] };
  });
}

/** The size of the shape around the content, which is shifted to its place inside. */
function frame(element, children, routes) {
  const labels = routes.map((route) => route.label).filter(Boolean);
  const bends = routes.flatMap((route) => route.bends);
  const extents = [
    ...children.map(({ x, y, width, height }) => [x, y, x + width, y + height]),
    ...labels.map(({ x, y, width, height }) => [x - width / 2, y - height / 2, x + width / 2, y + height / 2]),
    ...bends.map(({ x, y }) => [x, y, x, y]),
  ];
  if (!extents.length) extents.push([0, 0, 120, element.kind === "program" ? 0 : 12]);
  const bound = (pick, side) => extents.reduce((best, extent) => pick(best, extent[side]), extents[0][side]);
  const [left, top, right, bottom] = [bound(Math.min, 0), bound(Math.min, 1), bound(Math.max, 2), bound(Math.max, 3)];
  const hasTitle = element.kind !== "program" && (element.text || element.parts);
  const [side, above, below] = {
    map: [SLOPE, BAR + 12, EXIT_BAR + 14],
    assignments: [TOGGLE, 5, 5],
  }[element.kind] ?? [hasTitle ? MARGIN : TOGGLE + 8, hasTitle ? BAR + (element.edges ? 2 : 12) : MARGIN, MARGIN];
  const least = hasTitle && element.kind !== "assignments" ? titleWidth(element) : 0;
  const width = Math.max(right - left + 2 * side, least);
  const [across, down] = [(width - (right - left)) / 2 - left, above - top];
  for (const point of [...children, ...labels, ...bends]) {
    point.x += across;
    point.y += down;
  }
  for (const child of children) child.band = child.band?.map((y) => y + down);
  return { width, height: bottom - top + above + below };
}
