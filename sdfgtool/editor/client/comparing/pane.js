// One version in a comparison, as a graph or as text.

import { Elements, ancestors, canFold } from "../drawing/elements.js";
import { defaultFolding } from "../drawing/folding.js";
import { Amounts, overlayOf } from "../drawing/overlays.js";
import { button, html, svg } from "../viewing/dom.js";
import { drawLines, numbered } from "../viewing/lines.js";
import { panning, steer } from "../viewing/pointer.js";
import { Sheet } from "../viewing/sheet.js";

export class VersionPane {
  /** `changedIds` are those of the nests that differ. `onPick` hears the ids of what is clicked, and of all around it. */
  constructor({ name, shown, times, time }, changedIds, onPick) {
    const elements = new Elements(shown.scene);
    Object.assign(this, { shown, elements, onPick, changed: new Set(changedIds), chosen: new Set(), focus: [] });
    const heat = time === null ? () => null : overlayOf("time", new Amounts(null, null, { times }), elements.root).heat;
    const marks = ({ id, kind }) =>
      kind === "range" ? [] : this.chosen.has(id) ? ["selected"] : this.changed.has(id) ? ["changed"] : [];
    const screen = svg(["svg", { class: "graph", role: "img", "aria-label": `The graph of ${name}` }, ["g", {}]]);
    this.sheet = new Sheet(screen, () => ({ containers: shown.containers, marks, heat }));
    this.folds = new Map();
    const isOpenAtFirst = defaultFolding(elements.root);
    this.sheet.layOut(elements.root, { isOpen: (element) => this.folds.get(element) ?? isOpenAtFirst(element) });
    steer(
      this.sheet,
      () => panning(this.sheet.camera),
      (event) => this.click(event),
    );
    const zoom = html(
      "div.group.joined.corner",
      {},
      button("−", () => this.sheet.camera.zoom(0.8), { "aria-label": `Zoom out of ${name}` }),
      button("Fit", () => this.sheet.fitAll()),
      button("+", () => this.sheet.camera.zoom(1.25), { "aria-label": `Zoom into ${name}` }),
    );
    [this.graph, this.text] = [html("div.drawing", {}, screen, zoom), html("div.body")];
    this.node = html("div.version-pane", {}, html("b.card", {}, name), this.graph, this.text);
  }

  click({ target }) {
    const element = this.elements.byKey.get(target.closest("[data-key]")?.dataset.key);
    if (!element) return;
    if (!target.closest(".toggle") || !canFold(element)) return this.pick(element);
    this.sheet.holding(element, () => this.fold(element, !this.sheet.layout.isOpen(element)));
    this.sheet.redraw();
  }

  pick(element) {
    const around = element ? [element, ...ancestors(element)] : [];
    this.onPick(around.flatMap((each) => each.parts ?? [each]).map(({ id }) => id));
  }

  fold(element, isOpen) {
    this.folds.set(element, isOpen);
    this.sheet.layout.forget(element);
  }

  /** Marks these nests, and goes to the first of those in `focus`. */
  choose(ids, focus) {
    [this.chosen, this.focus] = [new Set(ids), focus.length ? focus : this.focus];
    this.draw(!this.text.hidden, focus.length > 0);
  }

  draw(asText, seeks = true) {
    [this.graph.hidden, this.text.hidden] = [asText, !asText];
    if (asText) return this.drawText(seeks);
    const { sheet } = this;
    if (!sheet.drawn) {
      for (const map of sheet.mapsInTheWay()) this.fold(map, false);
      sheet.fitReadably();
    }
    const sought = (seeks ? this.focus : []).map((id) => this.elements.byId.get(id)).filter(Boolean);
    const nests = sought.map((element) => (element.kind === "range" ? element.parent : element));
    for (const outer of nests.flatMap((nest) => [...ancestors(nest)]))
      if (!sheet.layout.isOpen(outer)) this.fold(outer, true);
    const [topmost] = nests.sort((one, other) => sheet.areaOf(one).y - sheet.areaOf(other).y);
    if (topmost) sheet.seek(topmost, 0);
    sheet.redraw();
  }

  /** A nest's lines are its first, and those indented below that. */
  drawText(seeks) {
    const lines = numbered(this.shown.text);
    const depthOf = (line) => line.text.search(/\S/);
    for (const id of [...this.changed, ...this.chosen].filter((id) => this.shown.lines[id])) {
      const first = this.shown.lines[id] - 1;
      for (let at = first; at === first || (at < lines.length && depthOf(lines[at]) > depthOf(lines[first])); at++) {
        lines[at].look = this.chosen.has(id) ? "chosen" : "changed";
      }
    }
    const owners = new Map(Object.entries(this.shown.lines).map(([id, number]) => [number, Number(id)]));
    const onClick = (number) => this.pick(this.elements.byId.get(owners.get(number)));
    drawLines(this.text, lines, { onClick, sought: seeks ? (this.shown.lines[this.focus[0]] ?? 0) - 1 : -1 });
  }
}
