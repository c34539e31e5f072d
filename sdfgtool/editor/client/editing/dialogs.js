// Forms in front of the page. One stays open, with the reason, until the server accepts it.

import { button, fill, hint, html, menu, row } from "../viewing/dom.js";
import { Refusal } from "./server.js";

/** A field has a `name`, and perhaps a `label`, a `value`, `options`, a `placeholder` and `oninput`. */
function formField({ name, label = name, value = "", options, placeholder = "", oninput = null }) {
  const input = options
    ? menu(options, value, { name })
    : html("input", { name, value, placeholder, oninput, spellcheck: false, autocomplete: "off" });
  return row(label, input);
}

/**
 * Resolves to whether it was accepted. `submit` gets the values, and may return false to keep the form open. `items`
 * are listed after the note. An `alternative` is a second `action` with a `submit` of its own.
 */
export function ask({ title, note, items = [], fields = [], action, submit = () => {}, cancel = "Cancel", alternative }) {
  const problem = html("div");
  const accept = html("button.primary", {}, action);
  const buttons = html(
    "div.group.buttons",
    {},
    button(cancel, () => dialog.close()),
    alternative && button(alternative.action, () => finish(alternative.submit)),
    accept,
  );
  const entries = items.map((item) => html("li", {}, item));
  const text = [note && hint(note), entries.length > 0 && html("ul", {}, entries)];
  const form = html("form", {}, html("h2", {}, title), fields.map(formField), text, problem, buttons);
  const dialog = html("dialog.card", {}, form);
  async function finish(act) {
    accept.disabled = true;
    try {
      if ((await act(Object.fromEntries(new FormData(form)))) !== false) dialog.close("accepted");
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fill(problem, html("p.message.error", { role: "alert" }, error.message));
    } finally {
      accept.disabled = false;
    }
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    finish(submit);
  };
  document.body.append(dialog);
  dialog.showModal();
  form.querySelector("input")?.select();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "accepted");
    };
  });
}
