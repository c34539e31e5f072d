// The sizes of shapes. All text in a drawing has one fixed-width font, so no browser is needed to measure it.

import { summary } from "./elements.js";

const CHARACTER = 7.25;
export const LINE = 16;
export const BAR = 28; // The height of a title, and of a map's entry.
export const SLOPE = 16; // How far a map's entry and exit lean.
export const TOGGLE = 20;
export const VOLUME = 66; // The width that a memlet's volume takes in its label.
const COLUMNS = 52;
const MOST_LINES = 5;

export const widthOf = (...lines) => Math.max(0, ...lines.map((line) => line.length)) * CHARACTER;
export const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
export const titleOf = (element) => clipped(element.text, 96);
export const rangeOf = (part) => clipped(part.text, 72);

/** Breaks at spaces, and outside brackets if it can. */
function wrapped(text) {
  const lines = [];
  for (let rest of text.split("\n").slice(0, MOST_LINES + 1)) {
    while (rest.length > COLUMNS && lines.length <= MOST_LINES) {
      let [depth, outside, anywhere] = [0, 0, 0];
      for (let at = 0; at <= COLUMNS; at++) {
        depth += (rest[at] === "[") - (rest[at] === "]");
        if (rest[at] === " " && at > 8) [anywhere, outside] = [at, depth > 0 ? outside : at];
      }
      const end = outside || anywhere || COLUMNS;
      lines.push(rest.slice(0, end));
      rest = rest.slice(end).trimStart();
    }
    lines.push(rest);
  }
  if (lines.length > MOST_LINES) lines.splice(MOST_LINES - 1, Infinity, `${lines[MOST_LINES - 1].slice(0, COLUMNS)} …`);
  return lines;
}

/** How a map runs, where that is not left to the backend. */
export function scheduleOf(part) {
  return { parallel: "threads", vector: "simd", gpu_device: "grid", gpu_block: "block" }[part.schedule] ?? "";
}

export const partWidth = (part) => widthOf(rangeOf(part)) + 14 + (scheduleOf(part) ? widthOf(scheduleOf(part)) + 4 : 0);

/** The least width of an element that has a title or a map's ranges. */
export function titleWidth(element) {
  if (!element.parts) return widthOf(titleOf(element)) + TOGGLE + 22;
  return element.parts.reduce((sum, part) => sum + partWidth(part), 2 * (SLOPE + TOGGLE));
}

export function leafSize(element) {
  if (element.children) {
    const lines = [clipped(summary(element).replaceAll("\n", " "), COLUMNS + 8)];
    const margin = element.parts ? 2 * SLOPE + 16 : TOGGLE + 22;
    return {
      lines,
      width: Math.max(titleWidth(element), widthOf(...lines) + margin, element.parts ? 0 : 300),
      height: BAR + LINE + 4,
    };
  }
  if (element.container) {
    const lines = [clipped(element.text, 32)];
    return { lines, width: Math.max(52, widthOf(...lines) * 1.08 + 28), height: 30 };
  }
  const lines = wrapped(element.text);
  const [across, down] = { assignment: [16, 4], jump: [36, 12] }[element.kind] ?? [36, 16];
  const width = widthOf(...lines, element.title ?? "") + across;
  return { lines, width, height: (lines.length + Boolean(element.title)) * LINE + down };
}
