// Talks to the server. Requests go out one at a time, each about the program as the one before it left it.

import { button, fill, find, html } from "../viewing/dom.js";
import { show, state, update } from "../viewing/state.js";

const PATIENCE_MS = 300;
const token = new URLSearchParams(location.search).get("token");
let queue = Promise.resolve();
let isJobRunning = false;

/** A map that survives a reload of this tab. */
export function remembered(name) {
  const key = `${token} ${name}`;
  const entries = new Map(JSON.parse(sessionStorage.getItem(key)));
  window.addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify([...entries])));
  return entries;
}

/** The server has said no, or cannot be reached. */
export class Refusal extends Error {
  constructor(answer) {
    super(answer.error);
    this.question = answer.question;
  }
}

async function post(command, request) {
  const body = JSON.stringify({ ...request, revision: state.status?.revision });
  const response = await fetch(`/${command}`, { method: "POST", headers: { "X-Token": token }, body }).catch(() => {
    throw new Refusal({ error: "The server has ended. The Text tab still has the program." });
  });
  const answer = await response
    .json()
    .catch(() => ({ error: "The server has failed; its terminal says why. Your work is kept." }));
  if (answer.isOutOfDate) await post("state", {});
  if (!response.ok) throw new Refusal(answer);
  if (answer.status) adopt(answer);
  return answer;
}

/** All that was worked out for another program is dropped. */
function adopt({ shown, status }) {
  const stale = { costs: null, code: null, profile: null, debugged: null, outcome: null, comparison: null };
  const results = status.serial === state.status?.serial ? state.previewed?.setAside : stale;
  show(shown, { status, settled: shown, previewed: null, ...results });
}

/**
 * `activity` is shown if the answer takes long. A request that `isWanted` no more by its turn gives null, and one
 * that is a function is made only then. One that `canStop` is a job, which may never end; one that `overtakes` does
 * not wait for that.
 */
export function call(command, request = {}, options = {}) {
  const { activity = "Working", canStop = false, overtakes = false, isWanted = () => true } = options;
  if (overtakes && isJobRunning) return post(command, request);
  const answer = queue.then(async () => {
    if (!isWanted()) return null;
    const timer = setTimeout(() => showActivity(activity, canStop), PATIENCE_MS);
    isJobRunning = canStop;
    try {
      return await post(command, typeof request === "function" ? request() : request);
    } finally {
      isJobRunning = false;
      clearTimeout(timer);
      fill(find("activity"));
    }
  });
  queue = answer.catch(() => {});
  return answer.then(); // The queue has handled `answer`, so nobody would hear of a refusal that the caller ignores.
}

/** A page that is loaded during a job waits for it as the one that started it did. */
export function loadProgram() {
  const loaded = call("state", {}, { activity: "Loading" });
  call("wait", {}, { activity: "Running", canStop: true, isWanted: () => state.status?.job });
  return loaded;
}

function showActivity(activity, canStop) {
  fill(find("activity"), html("i.spinner"), `${activity}…`, canStop && button("Stop", () => post("stop", {})));
}

export function notify(text, kind = "") {
  const note = html(`p.message.card.${kind}`, { onclick: () => note.remove(), role: kind ? "alert" : "status" }, text);
  fill(find("notes"), note);
  setTimeout(() => note.remove(), kind ? 12000 : 3000);
}

/** Fetches a part of the state whenever it is missing and needed. A refusal takes its place. */
export function keepFresh(name, activity, isNeeded) {
  let isUnderWay = false;
  const isWanted = () => state.status && !state[name] && !state.previewed && isNeeded();
  return async function refresh() {
    if (isUnderWay || !isWanted()) return;
    isUnderWay = true;
    const answer = await call(name, {}, { activity, isWanted }).catch((error) => ({ refusal: error.message }));
    isUnderWay = false;
    if (answer) update({ [name]: answer });
  };
}

export function startServer() {
  document
    .querySelector("main")
    .append(html("div.card", { id: "activity", role: "status" }), html("div", { id: "notes" }));
  window.addEventListener("unhandledrejection", (event) => {
    if (!(event.reason instanceof Refusal)) return;
    event.preventDefault();
    notify(event.reason.message, "error");
  });
}
