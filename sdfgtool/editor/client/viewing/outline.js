// The tabs on the left: the program as a tree, the matches of a search, and the containers.

import { EXIT, canFold, counted, edgesIn, isWrite, summary } from "../drawing/elements.js";
import { fill, heading, hint, html } from "./dom.js";
import { addTab } from "./panels.js";
import { toggleFold } from "./pointer.js";
import { containerKey, containerNamed, isExpanded, reveal, state } from "./state.js";

const MOST_ROWS = 3000;

const namesOf = (edges) => [...new Set(edges.map((edge) => edge.container))].join(", ");

/** The name and the detail of a row. Nests with equal ranges differ in what they write. */
function wordsFor(element, text) {
  const isFolded = canFold(element) && !isExpanded(element);
  const isOutput = (edge) => isWrite(edge) && containerNamed(edge.container)?.properties.shape;
  const leaving = element.kind === "map" && namesOf(element.edges.filter((edge) => edge.to === EXIT));
  const written = element.type === "Loop" && isFolded && !state.query && namesOf(edgesIn(element).filter(isOutput));
  if (leaving) return [leaving, text];
  if (written) return [text.split(" in ")[0], `→ ${written}`];
  const name = text || { assignments: "assignments", state: "block" }[element.kind];
  return [name, isFolded && element.kind === "state" ? summary(element) : ""];
}

export function elementRow(element, depth = 0, twisty = null, text = element.text) {
  const [name, detail] = wordsFor(element, text);
  const isSelected = element.key === state.selected?.key;
  const properties = {
    onclick: () => reveal(element),
    title: detail ? `${name} ${detail}` : name,
    "data-key": element.key,
  };
  const note = detail && html("small", {}, detail);
  const item = html(
    `div.item.${isSelected ? "chosen" : ""}`,
    properties,
    twisty,
    html(`i.swatch.${element.kind}`),
    name,
    note,
  );
  item.style.paddingLeft = `${6 + 11 * depth}px`;
  return item;
}

function* outlineRows(parent, depth) {
  for (const element of parent.children) {
    if (element.container || element.kind === "tray") continue;
    const onclick = (event) => (event.stopPropagation(), toggleFold(element));
    const twisty = canFold(element) ? html("b.twisty", { onclick }, isExpanded(element) ? "▾" : "▸") : html("b.twisty");
    yield elementRow(element, depth, twisty);
    if (canFold(element) && isExpanded(element)) yield* outlineRows(element, depth + 1);
  }
}

function drawOutline(body, changes) {
  const rows = state.query
    ? state.found.slice(0, MOST_ROWS).map((each) => elementRow(each))
    : [...outlineRows(state.elements.root, 0)];
  const count = state.query && heading(state.found.length === 1 ? "1 match" : `${state.found.length} matches`);
  fill(body, count, rows, !state.query && !rows.length && hint("The program is empty."));
  if ("selected" in changes || ("found" in changes && !state.query))
    body.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

function drawData(body) {
  const query = state.query.toLowerCase();
  const all = Object.entries(state.shown.containers).filter(([name]) => name.toLowerCase().includes(query));
  const groups = {
    argument: all.filter(([, each]) => each.isArgument),
    "transient array": all.filter(([, each]) => !each.isArgument && each.properties.shape),
    scalar: all.filter(([, each]) => !each.isArgument && !each.properties.shape),
  };
  const containerRow = ([name, { text }]) => elementRow(state.elements.byKey.get(containerKey(name)), 0, null, text);
  const sections = Object.entries(groups).filter(([, members]) => members.length);
  fill(
    body,
    sections.map(([noun, members]) => [heading(counted(members.length, noun)), members.map(containerRow)]),
  );
}

export function startOutline() {
  addTab("left", "Outline", ["shown", "refolded", "selected", "found"], drawOutline);
  addTab("left", "Data", ["shown", "selected", "found"], drawData);
}
