// Makes the Properties tab editable. A field goes to the server as soon as it is left.

import { html, menu, row } from "../viewing/dom.js";
import { inspector } from "../viewing/inspector.js";
import { openTab } from "../viewing/panels.js";
import { containerKey, select, state, update, watch } from "../viewing/state.js";
import { Refusal, call } from "./server.js";

const LONG_TEXTS = new Set(["statement", "code", "global_code", "arguments"]);
const TRUTHS = ["false", "true"];
const readOnlyField = inspector.field;
const drafts = new Map(); // What is typed in the selection's fields and not accepted yet. It outlasts a redraw.
let handingIn = null;

export const hasDrafts = () => drafts.size > 0;
const redrawFields = () => update({ drafts });

function inputFor(subject, name, value) {
  const options = name === "argument" ? TRUTHS : state.setup.choices[subject.type]?.[name];
  if (options) return menu(options, value, { name, onchange: handInDrafts });
  if (!LONG_TEXTS.has(name)) return html("input", { name, value, spellcheck: false, autocomplete: "off" });
  const rows = Math.min(6, value.split("\n").length + Math.floor(value.length / 36));
  return html("textarea", { name, value, rows, spellcheck: false });
}

function editableField(subject, name) {
  const { address, properties } = subject;
  if (!address || state.previewed) return readOnlyField(subject, name);
  const key = JSON.stringify([address, name]);
  const { value = properties[name], problem } = drafts.get(key)?.isSent ? {} : (drafts.get(key) ?? {});
  const input = inputFor(subject, name, value);
  input.classList.toggle("invalid", Boolean(problem));
  input.oninput = () => drafts.set(key, { address, name, value: input.value, old: properties[name] });
  // A redraw takes the focus too, but from a field that is gone by then.
  input.onblur = () => queueMicrotask(() => input.isConnected && handInDrafts());
  input.onkeydown = (event) => {
    if (event.key === "Escape" && drafts.delete(key)) redrawFields();
    if (event.key !== "Enter" || name.endsWith("code") || input.matches("select")) return;
    event.preventDefault();
    delete drafts.get(key)?.problem;
    handInDrafts();
  };
  return [row(name, input), problem && html("p.message.error", { role: "alert" }, problem)];
}

async function handIn(key, draft) {
  const { address, name, value, old } = draft;
  draft.isSent = true;
  try {
    if (value !== old) await call("edit", { action: "change", address, name, value });
  } catch (error) {
    if (!(error instanceof Refusal) || drafts.get(key) !== draft) throw error;
    Object.assign(draft, { isSent: false, problem: error.message });
    redrawFields();
    if (state.tabs.right !== "Properties") throw error;
    return;
  }
  if (drafts.get(key) === draft) drafts.delete(key);
  if (value === old) redrawFields();
  if (name === "name" && address.container && !state.selected)
    select(state.elements.byKey.get(containerKey(value.trim())));
}

function handInDrafts() {
  for (const [key, draft] of drafts) {
    if (draft.isSent || draft.problem) continue;
    handingIn = handIn(key, draft);
    handingIn.then(); // Unhandled, so that a refusal which no field shows becomes a note.
  }
}

/** What was typed last must not be passed over in silence. */
export async function requireValidFields() {
  handInDrafts();
  await handingIn?.catch(() => {});
  const refused = [...drafts.values()].find(({ problem }) => problem);
  if (!refused) return;
  openTab("Properties");
  document.querySelector("#tab-properties .invalid")?.focus();
  throw new Refusal({ error: `Correct the field ${refused.name} first.` });
}

export function startFields() {
  inspector.field = editableField;
  let selectedKey;
  watch(["selected"], ({ selected }) => {
    if (selected?.key === selectedKey) return;
    selectedKey = selected?.key;
    handInDrafts();
    if (hasDrafts()) drafts.clear(), redrawFields();
  });
}
