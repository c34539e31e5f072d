// Saving the program and its recipe, and the warnings before anything is lost.

import { counted } from "../drawing/elements.js";
import { button, find, html } from "../viewing/dom.js";
import { state, watch } from "../viewing/state.js";
import { ask } from "./dialogs.js";
import { hasDrafts, requireValidFields } from "./fields.js";
import { call, notify } from "./server.js";

const FORMAT_NAMES = { dace: "DaCe 2", dace1: "DaCe 1" };

/** Resolves to whether the file was written. */
async function write(name, form) {
  const attempt = (overwrites) => call("save", { name, form, overwrites }, { activity: "Saving", overtakes: true });
  try {
    await attempt(false);
  } catch (error) {
    if (!error.question) throw error;
    const { replaced, losses } = error.question;
    const lead = losses.length > 0 && `Saving as ${FORMAT_NAMES[form] ?? form} loses:`;
    const question = {
      title: replaced ? "Overwrite?" : `Save ${name} with losses?`,
      note: [replaced && `${replaced}.`, lead].filter(Boolean).join(" "),
      items: losses,
      action: replaced ? "Overwrite" : "Save anyway",
      submit: () => attempt(true),
    };
    if (!(await ask(question))) return false;
  }
  notify(`Saved ${name}`);
  return true;
}

async function saveAs() {
  await requireValidFields();
  const { name, form, folder } = state.status.file;
  const options = Object.fromEntries(state.setup.formats.map((each) => [each, FORMAT_NAMES[each] ?? each]));
  const oninput = ({ target }) => {
    const [format, isText] = [target.form.elements.form, target.value.endsWith(".py")];
    if (isText !== (format.value === "text")) format.value = isText ? "text" : form === "text" ? "native" : form;
  };
  return ask({
    title: "Save as",
    fields: [
      { name: "name", value: name || `${state.shown.scene.text}.sdfg`, oninput },
      { name: "form", label: "format", value: form, options },
    ],
    note: `In ${folder}. Only the native format keeps the history, positions, and a program with faults.`,
    action: "Save",
    submit: (values) => write(values.name, values.form),
  });
}

export const isSaveKey = (event) => (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";

export async function save() {
  await requireValidFields();
  const { name, form } = state.status.file;
  return name ? write(name, form) : saveAs();
}

export function exportRecipe() {
  const { versions, at, file } = state.status;
  const edits = versions.slice(0, at + 1).filter((version) => version.kind === "edit").length;
  const caveat = edits ? ` It holds only steps, and leaves out ${counted(edits, "edit")} by hand.` : "";
  return ask({
    title: "Export recipe",
    fields: [{ name: "name", value: `${file.name.split(".")[0] || state.shown.scene.text}.recipe.json` }],
    note: `In ${file.folder}, to be replayed on the program at the start of the history, before these steps.${caveat}`,
    action: "Export",
    submit: (values) => write(values.name, "recipe"),
  });
}

export function startSaving() {
  find("commands").append(
    html("div.group.joined", {}, button("Save", save, { title: "Ctrl+S" }), button("Save as…", saveAs)),
  );
  watch(["status"], ({ status }) => {
    find("name").textContent = status.file.name || "untitled";
    document.title = `${status.isUnsaved ? "• " : ""}${find("name").textContent} – sdfgtool`;
    document.body.classList.toggle("unsaved", status.isUnsaved);
  });
  window.addEventListener("beforeunload", (event) => {
    if (state.status?.isUnsaved || hasDrafts() || find("retyping")) event.preventDefault();
  });
  window.addEventListener("keydown", (event) => {
    if (!isSaveKey(event)) return;
    event.preventDefault();
    if (document.querySelector("dialog")) return;
    (event.shiftKey ? saveAs : save)();
  });
}
