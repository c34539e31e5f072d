// Makes the Properties tab editable. A field goes to the server as soon as it is left.

import { fill, html, menu, row } from "../viewing/dom.js";
import { inspector } from "../viewing/inspector.js";
import { containerKey, select, state } from "../viewing/state.js";
import { renameArgument } from "./arguments.js";
import { renameInConditions } from "./breakpoints.js";
import { Refusal, call } from "./server.js";

const LONG_TEXTS = new Set(["statement", "code", "global_code", "arguments"]);
const TRUTHS = ["false", "true"];
const readOnlyField = inspector.field;
let handingIn = null;

function inputFor(subject, name) {
  const value = subject.properties[name];
  const options = name === "argument" ? TRUTHS : state.setup.choices[subject.type]?.[name];
  if (options) return menu(options, value, { name });
  if (!LONG_TEXTS.has(name)) return html("input", { name, value, spellcheck: false, autocomplete: "off" });
  const rows = Math.min(6, value.split("\n").length + Math.floor(value.length / 36));
  const onkeydown = (event) => {
    if (event.key !== "Enter" || name.endsWith("code")) return;
    event.preventDefault();
    event.target.blur();
  };
  return html("textarea", { name, value, rows, onkeydown, spellcheck: false });
}

function editableField(subject, name) {
  if (!subject.address || state.previewed) return readOnlyField(subject, name);
  const [input, problem] = [inputFor(subject, name), html("div")];
  input.onchange = () => (handingIn = handIn());
  async function handIn() {
    try {
      await call("edit", { action: "change", address: subject.address, name, value: input.value });
      const [old, given] = [name === "name" && subject.address.container, input.value.trim()];
      if (old) renameArgument(old, given), renameInConditions(old, given);
      if (old && !state.selected) select(state.elements.byKey.get(containerKey(given)));
    } catch (error) {
      if (!(error instanceof Refusal) || !input.isConnected) throw error;
      input.classList.add("invalid");
      fill(problem, html("p.message.error", { role: "alert" }, error.message));
    }
  }
  return [row(name, input), problem];
}

/** What was typed last must not be passed over in silence. */
export async function requireValidFields() {
  await handingIn?.catch(() => {});
  const field = document.querySelector("#tab-properties:not([hidden]) .invalid");
  if (!field) return;
  field.focus();
  throw new Refusal({ error: `Correct the field ${field.name} first.` });
}

export function startFields() {
  inspector.field = editableField;
}
