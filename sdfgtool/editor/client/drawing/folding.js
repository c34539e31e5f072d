// Which elements are expanded before the user has said anything about them.

import { canFold } from "./elements.js";

const SMALL_PROGRAM = 260;
const FULL_SCREEN = 110;
const BARE_SCREEN = 5;
const SMALL_ELEMENT = 30;

/** A large program opens level by level while that fits a screen. Further down, small things open with their parent. */
export function defaultFolding(root) {
  if (root.size <= SMALL_PROGRAM) return () => true;
  const decided = new Map();
  let level = root.children;
  let shown = level.length;
  for (let fits = true; fits && level.length;) {
    const next = level.flatMap((element) => element.children ?? []);
    fits = shown + next.length <= (shown <= BARE_SCREEN ? 4 * FULL_SCREEN : FULL_SCREEN);
    for (const element of level.filter(canFold)) decided.set(element, fits);
    shown += next.length;
    level = next;
  }
  return (element) => element.kind !== "tray" && (decided.get(element) ?? element.size <= SMALL_ELEMENT);
}
