// Optimizing, running and profiling, and the Run tab with their arguments and outcomes.

import { button, find, heading, hint, html } from "../viewing/dom.js";
import { addTab, openTab, refill } from "../viewing/panels.js";
import { presume, state, update } from "../viewing/state.js";
import { argumentRows, givenArguments } from "./arguments.js";
import { requireValidFields } from "./fields.js";
import { endPreview } from "./offers.js";
import { Refusal, call } from "./server.js";
import { describeTimings } from "./timings.js";
import { rivalNumber, rivalRow } from "./versions.js";

const underWay = new Set();

/** `describe` turns the answer into what the Run tab shows. A double click starts one job. */
function perform(command, activity, describe) {
  if (underWay.has(command)) return;
  underWay.add(command);
  return carryOut(command, activity, describe).finally(() => underWay.delete(command));
}

async function carryOut(command, activity, describe) {
  await requireValidFields();
  endPreview();
  openTab("Run");
  update({ outcome: null });
  try {
    const request = () => ({ arguments: givenArguments(), against: rivalNumber() });
    const answer = await call(command, request, { activity, canStop: true });
    if (answer.sizes) presume(answer.sizes);
    update({ outcome: describe(answer) });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    update({ outcome: html("p.message.error", { role: "alert" }, error.message) });
  }
}

function describeRun({ results, scalars, warnings }) {
  const used = Object.entries(scalars)
    .map(([name, value]) => `${name} = ${value}`)
    .join(", ");
  const arrays = results.map(([name, text]) => [html("code", {}, `${name} =`), html("pre.result", {}, text)]);
  return [
    heading("Results"),
    arrays.length ? arrays : hint("The program writes no argument."),
    warnings.map((warning) => html("p.message.warning", {}, warning)),
    used && hint(`With ${used}`),
  ];
}

function describeProfile(profile) {
  update({ profile, overlayName: "time", comparison: profile.comparison ?? null, isComparing: true });
  return describeTimings(profile);
}

const describeOptimizing = ({ remarks }) => [
  heading("Optimized"),
  remarks.map((remark) => html("p.message", {}, remark)),
];

function drawRun(body) {
  refill(body, state.outcome, rivalRow(), heading("Arguments"), argumentRows());
}

export function startRunning() {
  const buttons = [
    button("Optimize", () => perform("optimize", "Optimizing", describeOptimizing), {
      title: "Find a fast schedule, as steps",
    }),
    button("Run", () => perform("run", "Compiling and running", describeRun), { title: "Call the program once" }),
    button("Profile", () => perform("profile", "Compiling and timing", describeProfile), { title: "Time each nest" }),
  ];
  find("commands").append(html("div.group.joined", { id: "runners" }, buttons));
  addTab("right", "Run", ["status", "outcome", "rival"], drawRun);
}
