// The text form and the generated code, tied to the selection in both directions.

import { ancestors, descendants } from "../drawing/elements.js";
import { button, fill, hint, html } from "./dom.js";
import { drawLines, numbered } from "./lines.js";
import { addTab } from "./panels.js";
import { reveal, state, update } from "./state.js";

/** A memlet or an access node has the place of the statement that it belongs to. */
function idsOf(element) {
  const edge = element.from
    ? element
    : element.parent?.edges?.find((each) => [each.from, each.to].includes(element.key));
  const owner = element.container && edge && state.elements.byKey.get(edge.key.split(":")[0]);
  const top = owner || element;
  const inner = [top, ...descendants(top)].flatMap((each) => each.parts ?? [each]);
  return (element.kind === "range" ? [element, ...descendants(element.parent)] : inner).map((each) => each.id);
}

export const lineOf = (element) =>
  element.parent &&
  idsOf(element)
    .map((id) => state.shown.lines[id])
    .find(Boolean);

/** `owners` has an element's id for some line numbers. */
function drawListing(body, lines, owners, chosenIds, { seeks, isStart = () => false, above = null }) {
  const chosen = new Set(chosenIds.filter((id) => id !== undefined));
  const marked = lines.map((line) => (chosen.has(owners.get(line.number)) ? { ...line, look: "chosen" } : line));
  const sought = seeks ? marked.findIndex((line) => (chosen.size ? line.look : isStart(line))) : -1;
  const onClick = (number) =>
    owners.has(number) && reveal(state.elements.byId.get(owners.get(number)) ?? state.selected);
  drawLines(body, marked, { onClick, sought, above });
}

const selectedIds = () => (state.selected?.parent ? idsOf(state.selected) : []);

function drawText(body, changes) {
  const owners = new Map(Object.entries(state.shown.lines).map(([id, number]) => [number, Number(id)]));
  drawListing(body, numbered(state.shown.text), owners, selectedIds(), { seeks: "selected" in changes });
}

/** The selection if it holds statements, else the outermost loop around it, else itself. */
function nestAround(element) {
  if (!element?.parent) return null;
  if (element.children || element.kind === "range") return element;
  return [...ancestors(element)].findLast((outer) => outer.loops && outer.type === "Loop") ?? element;
}

const codeIn = (line) => line.text.replace(/ {2}\/\/.*/, "");

/** A function's parameters may stand on lines of their own. */
function endOfHead(lines, first) {
  let last = first;
  if (codeIn(lines[first]).endsWith("(")) while (last + 1 < lines.length && /[(,]$/.test(codeIn(lines[last]))) last++;
  return last;
}

/** The lines that are `isOwn`, each in the widest block or function that has no line that `isForeign`. */
function excerpt(lines, isOwn, isForeign) {
  const open = [{ foreign: true, headEnd: -1 }];
  const homes = lines.map((line, at) => {
    const depth = line.text.search(/\S/);
    const closes = /^\s*}/.test(line.text);
    const headEnd = endOfHead(lines, at);
    const opens = codeIn(lines[headEnd]).endsWith("{") && !closes && at > open.at(-1).headEnd;
    if (opens) open.push({ depth, headEnd, parent: open.at(-1) });
    const home = open.at(-1);
    for (const block of open) Object.assign(block, isOwn(line) && { own: true }, isForeign(line) && { foreign: true });
    if (closes && depth === home.depth && !line.text.includes("{")) open.pop();
    return home;
  });
  const isKept = (block) => Boolean(block) && ((block.own && !block.foreign) || isKept(block.parent));
  const kept = lines.filter((line, at) => isOwn(line) || isKept(homes[at]));
  return kept.flatMap((line, at) => (at && kept[at - 1].number + 1 < line.number ? [{ text: "" }, line] : [line]));
}

function drawCode(body, changes) {
  if (!state.code?.source) return fill(body, hint(state.code?.refusal ?? "Generating code…"));
  const { source, heirs } = state.code;
  const [all, owners, nest] = [numbered(source), new Map(state.code.owners), nestAround(state.selected)];
  const inherited = (ids) => ids.map((id) => heirs[id] ?? id);
  const inside = new Set(nest ? inherited(idsOf(nest)) : []);
  const isOwn = ({ number }) => owners.has(number) && inside.has(owners.get(number));
  const own = nest ? excerpt(all, isOwn, (line) => owners.has(line.number) && !isOwn(line)) : [];
  const isExcerpt = own.length > 0 && !state.showsAllCode;
  const toggle = button(isExcerpt ? "Whole file" : "Only this part", () => update({ showsAllCode: isExcerpt }));
  const count = `${own.filter((line) => line.number).length} of ${all.length} lines`;
  drawListing(body, isExcerpt ? own : all, owners, inherited(selectedIds()), {
    seeks: true,
    isStart: (line) => "code" in changes && owners.has(line.number), // The program's own part follows the runtime.
    above:
      own.length > 0 && html("div.excerpt", {}, `${nest.id ? `@${nest.id}` : "The selection"} has ${count}`, toggle),
  });
}

export function startListings() {
  addTab("listing", "Text", ["shown", "selected"], drawText);
  addTab("listing", "Code", ["code", "selected", "showsAllCode"], drawCode);
}
