// Adding, moving and deleting elements and containers.

import { ancestors, isOperation } from "../drawing/elements.js";
import { button, html, isTyping } from "../viewing/dom.js";
import { inspector } from "../viewing/inspector.js";
import { containerKey, reveal, select, state, update, watch } from "../viewing/state.js";
import { breakpointButton } from "./breakpoints.js";
import { ask } from "./dialogs.js";
import { call } from "./server.js";
import { connectButton, memletsAt } from "./wiring.js";

const sendEdit = (action, request) => call("edit", { action, ...request });
const CONDITION = { name: "condition", placeholder: "k < N" };

/** The statements that an element stands for. A block that only the drawing has stands for those in it. */
function statementsOf(element) {
  if (element.id !== undefined) return [element];
  return element.kind === "tray" ? [] : (element.children ?? []).flatMap(statementsOf);
}

/** New things go into the selection if it can hold them, and else after it. */
function placeFor(element) {
  const holder = element?.parent && [element, ...ancestors(element)].find((each) => statementsOf(each).length);
  if (!holder) return { id: state.elements.root.id, where: "into" };
  if (holder.id === undefined) return { id: statementsOf(holder).at(-1).id, where: "after" };
  return {
    id: holder.parts?.at(-1).id ?? holder.id,
    where: holder.children || holder.kind === "range" ? "into" : "after",
  };
}

function rangeFields() {
  const around = state.selected
    ? [state.selected, ...ancestors(state.selected)].flatMap((each) => each.parts ?? [each])
    : [];
  const counter = [..."ijklmn"].find((name) => !around.some((each) => each.properties?.var === name));
  const size = Object.values(state.shown.containers)
    .map((each) => each.properties.shape.split(",")[0])
    .find((extent) => /^\w/.test(extent));
  return [
    { name: "var", label: "variable", value: counter },
    { name: "start", value: "0" },
    { name: "stop", value: size },
    { name: "step", value: "1" },
  ];
}

const ELEMENT_FORMS = {
  Tasklet: () => ({
    kind: "tasklet",
    fields: [{ name: "statement", placeholder: "y[i] = a * x[i] + y[i]" }],
    note: "Any assignment of the text form. An unknown name, as in out = 2 * in1, becomes an open connector.",
  }),
  Map: () => ({
    kind: "map",
    fields: rangeFields(),
    note: "Its iterations must be independent. The range leaves out its stop.",
  }),
  Loop: () => ({ kind: "for", fields: rangeFields(), note: "The range leaves out its stop." }),
  While: () => ({ kind: "while", fields: [CONDITION] }),
  If: () => ({ kind: "if", fields: [CONDITION] }),
  Block: () => ({ kind: "block", fields: [{ name: "label" }] }),
  Jump: () => ({ fields: [{ name: "kind", value: "break", options: ["break", "continue", "return"] }] }),
};

async function addElement(request) {
  const { made } = await sendEdit("add", request);
  reveal(state.elements.byId.get(made));
}

function askForElement(name) {
  const { kind, ...form } = ELEMENT_FORMS[name]();
  const place = placeFor(state.selected);
  const anchor = state.elements.byId.get(place.id);
  const title = `Add ${name.toLowerCase()}${anchor.parent ? ` ${place.where} ${anchor.text || anchor.kind}` : ""}`;
  return ask({ ...form, title, action: "Add", submit: (values) => addElement({ kind, ...place, ...values }) });
}

function askForContainer() {
  const fields = [
    { name: "name" },
    { name: "dtype", value: "float64", options: state.setup.choices.Container.dtype },
    { name: "shape", placeholder: "N, M; nothing for a scalar" },
    { name: "argument", label: "role", value: "true", options: { true: "argument", false: "transient" } },
  ];
  async function submit(values) {
    await sendEdit("add_container", values);
    select(state.elements.byKey.get(containerKey(values.name.trim())));
  }
  return ask({
    title: "Add container",
    fields,
    note: "An unknown name in the shape becomes an integer argument.",
    action: "Add",
    submit,
  });
}

function askForBranch({ id }) {
  const submit = (values) => addElement({ kind: "branch", id, ...values });
  return ask({
    title: "Add branch",
    fields: [CONDITION],
    note: "Without a condition, it is the else.",
    action: "Add",
    submit,
  });
}

/** The request that deletes the element, if it can be. An access node goes with its memlets. */
function deletionOf(element) {
  if (element.kind === "container" || element.parent?.kind === "tray") return { container: element.container };
  if (element.container)
    return element.kind !== "open" && memletsAt(element).length > 0 && { memlets: memletsAt(element) };
  return element.parent && statementsOf(element).length > 0 && { ids: statementsOf(element).map((each) => each.id) };
}

const canMove = (element) => element.parent && element.id !== undefined && element.kind !== "branch";

async function moveElement(id, request) {
  await sendEdit("move", { id, ...request });
  update({ cut: null });
  reveal(state.elements.byId.get(id));
}

function actionsFor(element) {
  if (state.previewed) return null;
  const deletion = deletionOf(element);
  const cut = state.cut && state.elements.byKey.get(state.cut);
  const { id: to, where } = placeFor(element);
  const moves = canMove(element) && [
    button("↑", () => moveElement(element.id, { where: "before" }), {
      title: "Run it earlier",
      "aria-label": "Earlier",
    }),
    button("↓", () => moveElement(element.id, { where: "after" }), { title: "Run it later", "aria-label": "Later" }),
    button("Cut", () => update({ cut: cut === element ? null : element.key }), {
      title: "Then select its new place",
      "aria-pressed": cut === element,
    }),
  ];
  const actions = [
    moves && html("div.group.joined", {}, moves),
    cut && cut !== element && !element.container && button(`Paste ${where}`, () => moveElement(cut.id, { to, where })),
    element.kind === "if" && button("Add branch…", () => askForBranch(element)),
    (isOperation(element) || element.kind === "open") && connectButton(element),
    element.parent && element.id !== undefined && breakpointButton(element),
    deletion &&
      button(deletion.memlets ? "Disconnect" : "Delete", () => sendEdit("delete", deletion), { title: "Del" }),
  ].filter(Boolean);
  return actions.length > 0 && html("div.group.actions", {}, actions);
}

export function startBuilding() {
  inspector.actions = actionsFor;
  const adders = Object.keys(ELEMENT_FORMS).map((name) => button(name, () => askForElement(name)));
  const tidy = button("Tidy up", () => call("place"), { title: "Put all that was dragged back" });
  const palette = html(
    "div.group.card",
    { id: "palette" },
    html("span", {}, "Add"),
    button("Container", askForContainer),
    adders,
    tidy,
  );
  const invitation = html(
    "p.hint",
    { id: "invitation" },
    "Add containers and a map, or write the program in the Text tab.",
  );
  document.querySelector("main").append(palette, invitation);
  watch(["shown"], ({ shown }) => {
    tidy.hidden = !Object.keys(shown.positions).length;
    invitation.hidden = shown.scene.children.length > 0;
  });
  window.addEventListener("keydown", (event) => {
    const deletion =
      event.key === "Delete" && !isTyping(event) && !state.previewed && state.selected && deletionOf(state.selected);
    if (deletion) sendEdit("delete", deletion);
  });
}
