// Editing the text form, in place of the drawing.

import { button, fill, find, html } from "../viewing/dom.js";
import { lineOf } from "../viewing/listings.js";
import { state, watch } from "../viewing/state.js";
import { ask } from "./dialogs.js";
import { isSaveKey, save } from "./saving.js";
import { Refusal, call } from "./server.js";

const INDENT = "    ";

function indentOnKeys(event) {
  const { value, selectionStart } = event.target;
  const line = value.slice(0, selectionStart).split("\n").at(-1);
  const inserted = { Tab: INDENT, Enter: `\n${line.match(/^ */)[0]}${/:\s*(#.*)?$/.test(line) ? INDENT : ""}` }[
    event.key
  ];
  if (!inserted || event.shiftKey) return;
  event.preventDefault();
  document.execCommand("insertText", false, inserted); // Unlike a new value, this can be undone.
}

function goToLine(area, number) {
  const lines = area.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  area.focus();
  area.setSelectionRange(start + (lines[number - 1]?.search(/\S|$/) ?? 0), start + (lines[number - 1]?.length ?? 0));
  area.scrollTop = (number - 5) * parseFloat(getComputedStyle(area).lineHeight);
}

function openRetyping() {
  const original = state.shown.text;
  let base = original; // The program that the typed text would replace.
  const area = html("textarea", { value: original, spellcheck: false, wrap: "off", "aria-label": "The text form" });
  const problem = html("div");

  function showConflict() {
    const { text } = state.settled;
    const replace = () => ((base = text), accept());
    const message = "Another tab has changed the program since you opened this text. It now reads:";
    fill(
      problem,
      html("p.message.error", { role: "alert" }, message),
      html("pre.result", {}, text),
      button("Replace it with my text", replace),
    );
  }

  /** Resolves to whether the program now has this text. */
  async function accept() {
    if (state.settled.text !== base) return showConflict();
    try {
      const isWanted = () => state.settled.text === base; // Not after the first click of two.
      if (!(await call("retype", { text: area.value }, { isWanted }))) return showConflict();
      dialog.remove();
      return true;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (state.settled.text !== base) return showConflict();
      fill(problem, html("p.message.error", { role: "alert" }, error.message));
      const number = error.message.match(/line (\d+)/)?.[1];
      if (number) goToLine(area, Number(number));
    }
  }

  async function discard() {
    if (area.value === original || (await ask({ title: "Discard the changes to the text?", action: "Discard" })))
      dialog.remove();
  }

  const note = html("span.hint", {}, "A line keeps its element, and its position, by the id in its comment.");
  const buttons = html(
    "div.group.buttons",
    {},
    note,
    html("span.spacer"),
    button("Cancel", discard),
    html("button.primary", { onclick: accept, title: "Ctrl+Enter" }, "Apply"),
  );
  const dialog = html("dialog.card", { id: "retyping" }, html("h2", {}, "The text form"), area, problem, buttons);
  area.onkeydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) ? accept() : indentOnKeys(event);
  dialog.oncancel = (event) => {
    event.preventDefault();
    discard();
  };
  // A browser lets only the first of two cancellations be prevented, so the key is caught before it causes one.
  dialog.addEventListener("keydown", (event) => event.key === "Escape" && dialog.oncancel(event));
  dialog.addEventListener("keydown", async (event) => isSaveKey(event) && (await accept()) && save());
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  goToLine(area, (state.selected && lineOf(state.selected)) || original.trimEnd().split("\n").length);
}

export function startRetyping() {
  const opener = button("Edit text…", openRetyping, { id: "retype" });
  find("listing").append(opener);
  watch(["previewed"], () => (opener.hidden = Boolean(state.previewed)));
}
