// The Properties tab: all that is known of the selected element, or of the program.

import { ancestors } from "../drawing/elements.js";
import { OVERLAYS, spellAmount, spellSizes, spellVolume } from "../drawing/overlays.js";
import { fill, heading, hint, html, row } from "./dom.js";
import { faultRow, faultsOf } from "./faults.js";
import { lineOf } from "./listings.js";
import { elementRow } from "./outline.js";
import { addTab, refill } from "./panels.js";
import { containerNamed, state } from "./state.js";

const NAMES = {
  access: "Access node",
  open: "Open connector",
  range: "Map",
  call: "Nested program",
  assignment: "Assignment",
};

/** The editor supplies its own fields, and actions. A `subject` has a `type`, `properties` and an `address`. */
export const inspector = {
  field: (subject, name) => subject.properties[name] !== "" && row(name, html("code", {}, subject.properties[name])),
  actions: () => null,
};

function subjectOf(element) {
  if (element.kind === "program") return { type: "Program", properties: state.shown.properties, address: {} };
  if (element.kind === "memlet") {
    const address = element.owner === undefined ? null : { id: element.owner, position: element.position };
    return { type: "Memlet", properties: { subset: element.text }, address };
  }
  const container = element.container && containerNamed(element.container);
  if (container) {
    const properties = { name: "", argument: String(container.isArgument), ...container.properties };
    return { type: "Container", properties, address: { container: element.container } };
  }
  return { type: element.type, properties: element.properties ?? {}, address: { id: element.id } };
}

function titleRow(element) {
  const kind = NAMES[element.kind] ?? element.title ?? (element.type === "Block" ? "block" : element.kind);
  const id = element.id ?? element.access ?? element.memlet;
  const name = (element.container || element.kind === "program") && html("code", {}, element.container ?? element.text);
  return html(
    "h2",
    {},
    html(`i.swatch.${element.kind}`),
    html("span", {}, kind),
    name,
    id ? html("small", {}, `@${id}`) : null,
  );
}

function factRows(element) {
  const line = lineOf(element);
  const amounts = Object.entries(OVERLAYS).map(([name, { title }]) => {
    const amount = state.amounts?.of(name, element);
    return amount && [title.toLowerCase(), spellAmount(name, amount)];
  });
  const volume = element.from && state.amounts?.volume(element);
  if (volume) amounts.unshift(["volume", spellVolume(volume)]);
  const facts = [
    element.source && ["source", element.source],
    line && ["text form", `line ${line}`],
    ...amounts,
  ].filter(Boolean);
  const sizes = spellSizes(Object.fromEntries(state.amounts?.symbols ?? []));
  const note = sizes && amounts.some(Boolean) && hint(`Over a call, at ${sizes}. An overlay's legend sets these.`);
  return facts.length
    ? [heading("Facts"), facts.map(([name, text]) => row(name, html("span.fact", {}, text))), note]
    : null;
}

function surroundings(element) {
  const around = [...ancestors(element)].filter((outer) => outer.parent && outer.text && outer.key !== element.key);
  return around.length > 0 && [heading("Inside"), around.reverse().map((outer, depth) => elementRow(outer, depth))];
}

/** The operations at the ends of a container's memlets. */
function users({ container, kind }) {
  if (!container || kind === "memlet") return null;
  const { byKey, byId } = state.elements;
  const memlets = [...byKey.values()].filter((each) => each.container === container && each.owner !== undefined);
  const listed = (title, end) => {
    const found = new Set(
      memlets.map((each) => byId.get(each.owner)).filter((own, at) => own?.key === memlets[at][end]),
    );
    return found.size > 0 && [heading(title), [...found].map((each) => elementRow(each))];
  };
  const lists = [listed("Written by", "from"), listed("Read by", "to")];
  return lists.some(Boolean) && html("div.users", {}, lists);
}

// New amounts leave the fields alone, since the user may be typing in one.
function drawProperties(body, changes) {
  const element = state.selected ?? state.elements.root;
  if (Object.keys(changes).every((name) => ["amounts", "overlay"].includes(name)) && body.firstChild) {
    return fill(body.querySelector(".facts"), factRows(element));
  }
  const subject = subjectOf(element);
  const fields = Object.keys(subject.properties).map((name) => inspector.field(subject, name));
  refill(
    body,
    titleRow(element),
    faultsOf(element).map(faultRow),
    inspector.actions(element),
    users(element),
    fields,
    html("div.facts", {}, factRows(element)),
    surroundings(element),
  );
}

export function startInspector() {
  addTab("right", "Properties", ["shown", "selected", "amounts", "breakpoints", "cut", "drafts"], drawProperties);
}
