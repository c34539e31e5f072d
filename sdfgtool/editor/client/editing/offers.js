// The Steps tab: what can be applied to the selection, a form for each, and its preview.

import { counted } from "../drawing/elements.js";
import { button, fill, find, heading, hint, html, menu, row } from "../viewing/dom.js";
import { addTab } from "../viewing/panels.js";
import { mark, select, show, state, update, watch } from "../viewing/state.js";
import { Refusal, call, notify } from "./server.js";

/** A state also stands for what is directly in it. */
function selectionOf(element) {
  if (!element?.parent && !element?.container) return { ids: [] };
  if (element.container) return { ids: [], container: element.container };
  const inner = element.kind === "state" || element.id === undefined ? (element.children ?? []) : [];
  const ids = [element, ...inner].map((each) => each.id);
  return { ids: ids.filter((id) => id !== undefined) };
}

function parameterRow({ name, meaning, kind, choices }, value) {
  const options = kind === "truth" ? ["false", "true"] : choices.length ? choices : null;
  const input = options
    ? menu(options, String(value), { name })
    : html("input", { name, value: value ?? "", spellcheck: false });
  return [row(name, input), html("p.hint.meaning", {}, meaning)];
}

/** What is no number stays text, for the server to refuse in its own words. */
function stepIn(form, { step, fields }) {
  const valueOf = ({ name, kind }) => {
    const text = form.querySelector(`[name="${CSS.escape(name)}"]`).value;
    if (kind === "number") return text.trim() && Number.isFinite(Number(text)) ? Number(text) : text;
    return kind === "truth" ? text === "true" : text;
  };
  return { ...step, parameters: Object.fromEntries(fields.map((field) => [field.name, valueOf(field)])) };
}

/** `stepNow` reads the step from its form. A second click finds another program, and applies nothing. */
async function applyStep(stepNow) {
  const { serial } = state.status;
  const options = { activity: "Applying", isWanted: () => state.status.serial === serial };
  const answer = await call("apply", { step: stepNow() }, options);
  if (answer?.remarks.length) notify(answer.remarks.join("\n"), "warning");
}

async function previewStep(stepNow) {
  const step = stepNow();
  const { shown, changed, diff, remarks } = await call("preview", { step }, { activity: "Trying" });
  const { profile, costs, code } = state;
  const { selected, setAside } = state.previewed ?? { selected: state.selected, setAside: { profile, costs, code } };
  const absent = { refusal: "Apply the step to see this." };
  show(shown, { previewed: { step, stepNow, diff, remarks, selected, setAside }, profile: null, costs: absent, code: absent });
  mark(
    "changed",
    changed.map((id) => state.elements.byId.get(id)?.key),
  );
}

export function endPreview() {
  if (!state.previewed) return;
  const { selected, setAside } = state.previewed;
  show(state.settled, { previewed: null, ...setAside });
  select(state.elements.byKey.get(selected?.key));
}

function offerCard(offer) {
  const [summary, ...details] = offer.description.replaceAll("`", "").split("\n\n");
  const problem = html("div");
  const attempt = (action) => async (event) => {
    event.preventDefault();
    fill(problem);
    await action(() => stepIn(form, offer)).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
      fill(problem, html("p.message.error", { role: "alert" }, error.message));
    });
  };
  const buttons = html(
    "div.group.buttons",
    {},
    html("button", {}, "Preview"),
    html("button.primary", { type: "button", onclick: attempt(applyStep) }, "Apply"),
  );
  const parameters = offer.fields.map((field) => parameterRow(field, offer.step.parameters[field.name]));
  const canRetry = !offer.refusal || offer.fields.length > 0;
  const form = html(
    "form",
    { onsubmit: attempt(previewStep) },
    [offer.refusal && summary, ...details].filter(Boolean).map(hint),
    parameters,
    problem,
    canRetry && buttons,
  );
  const name = html("div.ends", {}, html("b", {}, offer.step.transformation_type), html("small", {}, offer.subject));
  return html(
    `details.offer.${offer.refusal ? "refused" : ""}`,
    { name: "offer", ontoggle: ({ target }) => target.open && target.scrollIntoView({ block: "nearest" }) },
    html("summary", {}, name, offer.refusal ?? summary),
    form,
  );
}

/** For other roles than those offered, and for steps that are not offered without their parameters. */
function typedStep() {
  const field = html("input", { name: "step", placeholder: "LoopTiling :innermost tile_size=8", spellcheck: false });
  const onsubmit = (event) => {
    event.preventDefault();
    previewStep(() => field.value);
  };
  return [
    heading("Any step, as transform -t takes it"),
    html("form.group.typed", { onsubmit }, field, html("button", {}, "Preview")),
  ];
}

function offerList(offers) {
  const subject = state.selected?.parent || state.selected?.container ? "the selection" : "the whole program";
  const [open, refused] = [offers.filter((each) => !each.refusal), offers.filter((each) => each.refusal)];
  return [
    heading(`${counted(open.length, "step")} for ${subject}`),
    open.length ? open.map(offerCard) : hint("None applies here."),
    !state.selected && hint("Select a loop, a map, a node or a container to see its own steps."),
    typedStep(),
    refused.length > 0 && [heading(`${refused.length} refused`), refused.map(offerCard)],
  ];
}

// The forms stay as they are during a preview, and for as long as the selection does.
async function drawSteps(body) {
  const selection = selectionOf(state.selected);
  const topic = JSON.stringify([state.status.serial, selection]);
  if (state.previewed || body.dataset.topic === topic) return;
  body.dataset.topic = topic;
  fill(body, hint("Trying each step…"));
  const isWanted = () => body.dataset.topic === topic;
  const answer = await call("offers", selection, { activity: "Trying each step", isWanted }).catch((error) => ({
    error,
  }));
  if (answer && isWanted()) fill(body, answer.error ? hint(answer.error.message) : offerList(answer.offers));
}

function drawBanner() {
  const { previewed } = state;
  document.body.classList.toggle("previewing", Boolean(previewed));
  if (!previewed) {
    mark("changed", []);
    return fill(find("preview"));
  }
  const apply = html("button.primary", { onclick: () => applyStep(previewed.stepNow) }, "Apply");
  const title = html(
    "div.group",
    {},
    html("b", {}, `Preview of ${previewed.step.transformation_type ?? previewed.step.trim().split(" ")[0]}`),
    html("span.spacer"),
    button("Cancel", endPreview),
    apply,
  );
  const diff = previewed.diff.map((line) => html(`div.${{ "+": "added", "-": "removed" }[line[0]] ?? ""}`, {}, line));
  fill(find("preview"), title, previewed.remarks.map(hint), html("pre", {}, diff));
}

export function startSteps() {
  find("listing").append(html("div", { id: "preview" }));
  addTab("right", "Steps", ["shown", "selected"], drawSteps);
  watch(["previewed"], drawBanner);
  window.addEventListener("keydown", (event) => event.key === "Escape" && endPreview());
}
