// Offers the work that an editor left unsaved when it was killed.

import { state, watch } from "../viewing/state.js";
import { ask } from "./dialogs.js";
import { call, notify } from "./server.js";

/** One after the other, until one is recovered or put off. */
export async function offerLeftovers() {
  const { leftovers } = await call("leftovers");
  for (const [at, { key, name, time, isOutdated }] of leftovers.entries()) {
    let isDiscarded = false;
    const older = leftovers.length - at - 1;
    const facts = [
      `An editor ended with unsaved changes to ${name || "an untitled program"}, the last from ${new Date(time * 1000).toLocaleString()}.`,
      isOutdated && "The file has changed since. Recovering leaves it as it is, and Save will ask.",
      older > 0 && "There is older work too, which is kept until you have dealt with this.",
    ];
    await ask({
      title: "Recover unsaved work?",
      note: facts.filter(Boolean).join(" "),
      action: "Recover",
      cancel: "Later",
      submit: () => call("recover", { key }, { activity: "Recovering" }),
      alternative: {
        action: "Discard",
        submit: async () => {
          await call("discard", { key });
          isDiscarded = true;
        },
      },
    });
    if (!isDiscarded) return;
  }
}

export function startRecovering() {
  let told = "";
  watch(["status"], () => {
    const problem = state.status.recoveryProblem;
    if (problem && problem !== told) notify(`Save soon: no recovery file can be kept. ${problem}`, "warning");
    told = problem;
  });
}
