// Turns boxes into SVG, as nested arrays of a tag, its attributes and its content. Strings in the content are text.

import { EXIT_BAR } from "./layout.js";
import {
  BAR,
  LINE,
  SLOPE,
  TOGGLE,
  VOLUME,
  partWidth,
  rangeOf,
  scheduleOf,
  titleOf,
  titleWidth,
  widthOf,
} from "./measure.js";

const HEAT = [
  [255, 247, 205],
  [254, 214, 118],
  [253, 169, 92],
  [248, 122, 98],
];
const WIDE = 760; // The corners of a wider frame may be off the screen, so its title and amount are in the middle.
const rounded = (number) => Math.round(number * 10) / 10;
const polygon = (name, ...corners) => ["polygon", { class: name, points: corners.flat().map(rounded).join(" ") }];
const rectangle = (name, x, y, width, height, rx) => ["rect", { class: name, x, y, width: rounded(width), height, rx }];
const textAt = (name, x, y, ...content) => ["text", { class: name, x: rounded(x), y: rounded(y + 4) }, ...content];

/** The overlay's colour at a level from 0 to 1. What is unknown has no level. */
export function heatColor(level) {
  if (level === null) return "rgb(214,218,226)";
  const at = Math.min(Math.floor(level * (HEAT.length - 1)), HEAT.length - 2);
  const blend = level * (HEAT.length - 1) - at;
  return `rgb(${HEAT[at].map((low, channel) => Math.round(low + (HEAT[at + 1][channel] - low) * blend)).join(",")})`;
}

/**
 * `look` has the program's `containers`, and tells an element's further classes (`marks`), its overlay (`heat`),
 * whether a rectangle can be seen (`isInSight`), and whether text can be read (`isLegible`). The parent is at `left`
 * and `top`.
 */
export function drawBox(box, look, left = 0, top = 0) {
  const [x, y, { element }] = [left + box.x, top + box.y, box];
  if (!look.isInSight(x, y, box.width, box.height)) return null;
  const heat = look.heat(element);
  const marks = look.marks(element);
  const classes = [element.kind, box.isOpen ? "expanded" : element.children && "collapsed", ...marks];
  if (element.kind === "access") classes.push(...accessClasses(look.containers[element.container]));
  const [outline, words] = shapeOf(box, look);
  const faces = heat && heat.level !== null ? outline.filter(([, attributes]) => attributes.class === "face") : [];
  for (const [, attributes] of faces) attributes.style = `fill:${heatColor(heat.level)}`;
  if (faces.length) classes.push("hot");
  const own = ["g", { class: classes.filter(Boolean).join(" "), "data-key": element.key }, ...outline];
  if (look.isLegible) own.push(...words);
  const group = ["g", { transform: `translate(${rounded(box.x)} ${rounded(box.y)})` }, own];
  for (const route of box.routes) group.push(drawRoute(route, look));
  for (const child of box.children) group.push(drawBox(child, look, x, y));
  if (look.isLegible) group.push(...box.routes.map((route) => drawLabel(route, look)), ...badges(box, heat, marks));
  return group.filter(Boolean);
}

function accessClasses({ isArgument, properties }) {
  return [isArgument && "argument", !properties.shape && "scalar", `in-${properties.storage}`];
}

/** The outline, and the text on it. */
function shapeOf(box, look) {
  const { element, width: w, height: h } = box;
  const centered = (first) => box.lines.map((line, at) => textAt("centered", w / 2, first + (at + 0.5) * LINE, line));
  switch (element.kind) {
    case "program":
      return [[], []];
    case "access":
    case "open":
      return [
        [["ellipse", { class: "face", cx: rounded(w / 2), cy: h / 2, rx: rounded(w / 2), ry: h / 2 }]],
        centered(7),
      ];
    case "tasklet":
      return [
        [polygon("face", [9, 0], [w - 9, 0], [w, 9], [w, h - 9], [w - 9, h], [9, h], [0, h - 9], [0, 9])],
        centered(8),
      ];
    case "library": {
      const sheet = polygon("face", [0, 0], [w - 12, 0], [w, 12], [w, h], [0, h]);
      const title = element.title ? [textAt("centered title", w / 2, 8 + LINE / 2, element.title)] : [];
      return [
        [sheet, polygon("corner", [w - 12, 0], [w - 12, 12], [w, 12])],
        [...title, ...centered(8 + LINE * title.length)],
      ];
    }
    case "jump":
      return [[rectangle("face", 0, 0, w, h, h / 2)], centered(6)];
    case "assignment":
      return [
        [rectangle("face", 0, 0, w, h, 4)],
        box.lines.map((line, at) => textAt("", 8, 2 + (at + 0.5) * LINE, line)),
      ];
    case "map":
      return mapShape(box, look);
  }
  return regionShape(box);
}

function toggle(box, x, y) {
  const sign = box.isOpen ? `M${x - 4} ${y - 2}l4 4l4 -4` : `M${x - 2} ${y - 4}l4 4l-4 4`;
  return ["g", { class: "toggle" }, rectangle("", x - 9, y - 9, 18, 18, 4), ["path", { d: sign }]];
}

const titleInset = ({ isOpen, element, width }) => (isOpen && width > WIDE ? (width - titleWidth(element)) / 2 : 0);

function regionShape(box) {
  const { element, width: w, height: h } = box;
  const title = titleOf(element) || (box.isOpen ? "" : { state: "block", assignments: "assignments" }[element.kind]);
  const hasTitle = title && !(box.isOpen && element.kind === "assignments");
  const x = hasTitle ? rounded(titleInset(box)) : 0;
  const words = [toggle(box, x + 14, BAR / 2), ...(hasTitle ? [textAt("title", x + TOGGLE + 8, BAR / 2, title)] : [])];
  if (!box.isOpen) {
    return [
      [rectangle("face", 0, 0, w, h, 7)],
      [...words, textAt("note", TOGGLE + 8, BAR + LINE / 2 - 3, box.lines[0])],
    ];
  }
  const hasBar = !["state", "assignments", "tray"].includes(element.kind);
  const bar = ["path", { class: "face", d: `M0 ${BAR}V7q0 -7 7 -7H${rounded(w - 7)}q7 0 7 7V${BAR}z` }];
  return [[rectangle("ground", 0, 0, w, h, 7), ...(hasBar ? [bar] : [])], words];
}

function mapShape(box, look) {
  const { element, width: w, height: h } = box;
  const words = [toggle(box, rounded(titleInset(box)) + SLOPE + 10, BAR / 2)];
  let x = (w - element.parts.reduce((sum, part) => sum + partWidth(part), 0)) / 2;
  for (const part of element.parts) {
    const schedule = scheduleOf(part) ? [["tspan", { class: "schedule", dx: 6 }, scheduleOf(part)]] : [];
    const marks = element.parts.length > 1 ? look.marks(part) : [];
    const chip = rectangle("", rounded(x + 1), 4, partWidth(part) - 2, BAR - 8, 4);
    const attributes = { class: ["range", ...marks].join(" "), "data-key": part.key };
    words.push(["g", attributes, chip, textAt("title", x + 7, BAR / 2, rangeOf(part), ...schedule)]);
    x += partWidth(part);
  }
  if (!box.isOpen) {
    const hexagon = polygon("face", [SLOPE, 0], [w - SLOPE, 0], [w, h / 2], [w - SLOPE, h], [SLOPE, h], [0, h / 2]);
    return [[hexagon], [...words, textAt("centered note", w / 2, BAR + LINE / 2 - 3, box.lines[0])]];
  }
  const lean = (SLOPE * EXIT_BAR) / BAR;
  const entry = polygon("face", [SLOPE, 0], [w - SLOPE, 0], [w, BAR], [0, BAR]);
  const exit = polygon("face", [0, h - EXIT_BAR], [w, h - EXIT_BAR], [w - lean, h], [lean, h]);
  return [[rectangle("ground", 0, BAR, w, h - BAR - EXIT_BAR, 0), entry, exit], words];
}

function amountPill({ level, text }, x, y, width, height) {
  const pill = rectangle("", rounded(x), rounded(y), width, height, height / 2);
  pill[1].style = `fill:${heatColor(level)}`;
  return ["g", { class: "amount" }, pill, textAt("centered", x + width / 2, y + height / 2 - 0.5, text)];
}

function badges(box, heat, marks) {
  const found = [];
  const repeatsItsContent =
    box.isOpen &&
    ["state", "assignments"].includes(box.element.kind) &&
    (box.element.operations < 2 || box.children.filter((child) => !child.element.container).length < 2);
  if (heat && !repeatsItsContent && !(box.isOpen && heat.level === null)) {
    const width = widthOf(heat.text) * 0.86 + 12;
    const beside = box.element.kind === "assignment";
    const x = rounded(beside ? box.width + 2 : box.width - titleInset(box) - width + (box.isOpen ? -SLOPE : 12));
    const y = beside ? 2 : box.isOpen ? -11 : box.height - 6;
    found.push(amountPill(heat, x, y, width, 16));
  }
  if (marks.includes("breakpoint")) found.push(["circle", { class: "stop-sign", cx: 1, cy: 1, r: 7 }]);
  const fault = ["error", "warning"].find((severity) => marks.includes(severity));
  if (fault) {
    const [x, y] = [rounded(box.width - 3), 3];
    found.push(["g", { class: `fault ${fault}` }, ["circle", { cx: x, cy: y, r: 8 }], textAt("centered", x, y, "!")]);
  }
  return found;
}

function edgeGroup(edge, look, ...content) {
  if (edge.kind !== "memlet") return ["g", { class: `edge ${edge.kind}` }, ...content];
  return ["g", { class: ["edge", edge.kind, ...look.marks(edge)].join(" "), "data-key": edge.key }, ...content];
}

function drawRoute({ edge, points }, look) {
  const tip = points.at(-1);
  const line = [...points.slice(0, -1), { x: tip.x, y: tip.y - 6 }];
  const curves = line.slice(1).map(({ x, y }, at) => {
    const pull = y > line[at].y ? (y - line[at].y) / 2 : x === line[at].x ? 0 : 30;
    return `C${[line[at].x, line[at].y + pull, x, y - pull, x, y].map(rounded).join(" ")}`;
  });
  const d = `M${rounded(line[0].x)} ${rounded(line[0].y)}${curves.join("")}`;
  const head = polygon("head", [tip.x, tip.y], [tip.x - 3.6, tip.y - 7], [tip.x + 3.6, tip.y - 7]);
  const reach = edge.kind === "memlet" && look.isLegible ? [["path", { class: "reach", d }]] : [];
  return edgeGroup(edge, look, ...reach, ["path", { class: "line", d }], head);
}

function drawLabel({ edge, label }, look) {
  if (!label) return null;
  const { x, y, width, height, text, hasVolume } = label;
  const ground = rectangle("", rounded(x - width / 2), rounded(y - height / 2), width, height, 4);
  const heat = hasVolume && look.heat(edge);
  if (!heat) return edgeGroup(edge, look, ground, textAt("centered", x, y - 0.5, text));
  const volume = amountPill(heat, x + width / 2 - VOLUME, y - 7, VOLUME - 2, 14);
  return edgeGroup(edge, look, ground, textAt("centered", x - VOLUME / 2, y - 0.5, text), volume);
}
