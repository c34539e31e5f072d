// Arguments, conditions and watched expressions follow a rename, also through undo, redo and another tab's edits.

import { ancestors } from "../drawing/elements.js";
import { state, watch } from "../viewing/state.js";
import { renameArgument } from "./arguments.js";
import { rewriteConditions } from "./breakpoints.js";
import { rewriteExpressions } from "./debugging.js";

function followRename(old, name, loopId) {
  const renamed = (text) => text.replace(/[\p{L}\p{N}_]+/gu, (word) => (word === old ? name : word));
  const isInLoop = (element) =>
    element && [element, ...ancestors(element)].flatMap((each) => each.parts ?? [each]).some(({ id }) => id === loopId);
  rewriteConditions((text, id) => (loopId === null || isInLoop(state.elements.byId.get(id)) ? renamed(text) : text));
  if (loopId !== null) return;
  rewriteExpressions(renamed);
  renameArgument(old, name);
}

export function startFollowingRenames() {
  let past = null;
  watch(["status"], ({ status }) => {
    const path = status.versions.slice(0, status.at + 1).map(({ renamed }) => renamed);
    const left = past ?? path;
    past = path;
    let fork = 0;
    while (fork < Math.min(left.length, path.length) && String(left[fork]) === String(path[fork])) fork++;
    for (const [old, name, loopId] of left.slice(fork).filter(Boolean).reverse()) followRename(name, old, loopId);
    for (const renamed of path.slice(fork).filter(Boolean)) followRename(...renamed);
  });
}
