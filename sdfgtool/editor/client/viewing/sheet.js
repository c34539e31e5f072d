// One drawing with its camera. Only what is near the screen is in the DOM, and only what can be read has text.

import { ancestors, descendants } from "../drawing/elements.js";
import { Layout } from "../drawing/layout.js";
import { drawBox } from "../drawing/shapes.js";
import { Camera, contains } from "./camera.js";
import { fill, svg } from "./dom.js";

const LEGIBLE = 0.2;
const READABLE = 0.85; // Text has 10 pixels.
const TOO_WIDE = 1.5; // Screens.
const CLEAR = 0.75; // Of the screen's height. Below that, the legend and the buttons may hide things.
const SMALLEST_PIXELS = 3;

export class Sheet {
  /** `screen` is an SVG around one group. `lookNow` gives the `containers`, `marks` and `heat` that shapes ask for. */
  constructor(screen, lookNow) {
    Object.assign(this, { screen, lookNow, root: null, layout: null, drawn: null, isAsOpened: true });
    this.camera = new Camera(screen, () => this.follow());
    new ResizeObserver(() => this.redraw()).observe(screen);
  }

  layOut(root, options) {
    Object.assign(this, { root, layout: new Layout(options) });
  }

  follow() {
    const { camera, drawn } = this;
    this.isAsOpened = false;
    this.screen.firstChild.setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.scale})`);
    const isStale = !drawn || !contains(drawn.sight, camera.sight()) || camera.scale > 2 * drawn.scale;
    if (isStale || camera.scale > LEGIBLE !== drawn.scale > LEGIBLE) this.redraw();
  }

  redraw() {
    if (!this.layout) return;
    const [sight, { scale }] = [this.camera.sight(0.75), this.camera];
    this.drawn = { sight, scale };
    const isInSight = (x, y, width, height) =>
      x < sight.x + sight.width &&
      y < sight.y + sight.height &&
      x + width > sight.x &&
      y + height > sight.y &&
      Math.max(width, height) * scale > SMALLEST_PIXELS;
    const drawing = drawBox(this.layout.boxOf(this.root), { ...this.lookNow(), isInSight, isLegible: scale > LEGIBLE });
    fill(this.screen.firstChild, drawing && svg(drawing));
  }

  /** Where the element is in the drawing, or else the nearest one around it that is drawn. */
  areaOf(element) {
    let box = this.layout.boxOf(this.root);
    let [x, y] = [0, 0];
    for (const inner of [element, ...ancestors(element)].reverse().slice(1)) {
      const next = box.children.find((child) => child.element === inner);
      if (!next) break;
      [box, x, y] = [next, x + next.x, y + next.y];
    }
    return { x, y, width: box.width, height: box.height };
  }

  fitAll() {
    this.camera.fit(this.areaOf(this.root));
  }

  /** The maps to collapse if the drawing is much wider than the screen: their outline says more than a part of one. */
  mapsInTheWay() {
    const isTooWide = this.areaOf(this.root).width * READABLE > TOO_WIDE * this.camera.size.width;
    return isTooWide ? [...descendants(this.root)].filter((each) => each.kind === "map") : [];
  }

  /** A long program is shown from its top, and a wide one around the operation that is topmost. */
  fitReadably() {
    const topmost = ({ children }) =>
      children.filter(({ element }) => !element.container).toSorted((one, other) => one.y - other.y)[0];
    let box = this.layout.boxOf(this.root);
    while (topmost(box)) box = topmost(box);
    this.camera.fit(this.areaOf(this.root), READABLE, undefined, this.areaOf(box.element));
    this.isAsOpened = true;
  }

  seek(element, closest = 1) {
    const { camera } = this;
    const area = this.areaOf(element);
    const clear = { ...camera.sight(), height: CLEAR * camera.sight().height };
    if (!contains(clear, area) || camera.scale < READABLE)
      camera.fit(area, READABLE, Math.max(camera.scale, READABLE, closest));
    this.isAsOpened = false;
  }

  /** Makes a change to the layout, while the top of an element stays where it is on the screen. */
  holding(element, change) {
    const before = this.areaOf(element);
    change();
    this.keepInPlace(before, this.areaOf(element));
  }

  keepInPlace(before, after) {
    const across = before.x + before.width / 2 - after.x - after.width / 2;
    this.camera.pan(across * this.camera.scale, (before.y - after.y) * this.camera.scale);
  }
}
