// What each overlay measures for an element, and where that lies on its scale.

import { descendants, edgesIn, isOperation, isWrite } from "./elements.js";
import { evaluate } from "./formulas.js";
import { clipped } from "./measure.js";

const digits = (number) => String(Number(number.toPrecision(3)));

function withPrefix(number, unit) {
  const power = Math.max(0, Math.min(6, Math.floor(Math.log10(Number(number.toPrecision(3))) / 3)));
  return `${digits(number / 1000 ** power)} ${["", "k", "M", "G", "T", "P", "E"][power]}${unit}`;
}

export function duration(milliseconds) {
  if (milliseconds >= 1000) return `${digits(milliseconds / 1000)} s`;
  if (milliseconds >= 1) return `${digits(milliseconds)} ms`;
  return milliseconds >= 1e-3 ? `${digits(milliseconds * 1e3)} µs` : `${digits(milliseconds * 1e6)} ns`;
}

export const spellVolume = ({ value, isBound }) =>
  value === null ? "unknown" : `${isBound ? "≤ " : ""}${value.toLocaleString("en")} elements`;

export function spellSizes(sizes) {
  const values = Object.entries(sizes).map(([name, value]) => `${name}\u00a0=\u00a0${value}`);
  return clipped(values.join(", "), 100);
}

export const OVERLAYS = {
  operations: { title: "Operations", spell: (number) => withPrefix(number, "FLOP") },
  bytes: { title: "Bytes moved", spell: (number) => withPrefix(number, "B") },
  intensity: { title: "Intensity", spell: (number) => `${digits(number)} FLOP/B` },
  time: { title: "Measured time", spell: duration },
};

function sumOf(amounts) {
  const known = amounts.filter(Boolean);
  if (!known.length) return null;
  const value = known.some((each) => each.value === null) ? null : known.reduce((sum, each) => sum + each.value, 0);
  return { value, isBound: known.some((each) => each.isBound) };
}

/** An amount is `{ value, isBound }`, where the value is null if it is unknown. */
export class Amounts {
  constructor(costs, symbols, profile, containers = {}) {
    Object.assign(this, { costs, symbols, profile, containers, values: new Map() });
  }

  of(name, element) {
    if (element.from) return name === "bytes" ? this.bytesOf(element) : null;
    if (name === "intensity") {
      const [operations, bytes] = [this.of("operations", element), this.of("bytes", element)];
      if (!operations || !bytes || bytes.value === 0) return null;
      const isKnown = operations.value !== null && bytes.value !== null;
      return { value: isKnown ? operations.value / bytes.value : null, isRough: operations.isBound || bytes.isBound };
    }
    const own = name === "time" ? this.time(element) : this.count(name, element);
    if (own || element.container) return own;
    return sumOf((element.children ?? []).map((child) => this.of(name, child)));
  }

  /** The elements that a memlet moves in a call. One at the border of a map has those of all its like inside. */
  volume(memlet) {
    const [ownerKey] = memlet.key.split(":");
    const owner = memlet.kind === "memlet" && memlet.parent.children.find((child) => child.key === ownerKey);
    if (!owner) return null;
    if (!isOperation(owner)) {
      const isLike = (edge) => edge.container === memlet.container && isWrite(edge) === isWrite(memlet);
      const own = edgesIn(owner).filter((edge) => edge.owner !== undefined && !edge.key.endsWith(">"));
      return sumOf(own.filter(isLike).map((edge) => this.volume(edge)));
    }
    const [runs, { elements = 1 }] = [this.count("runs", owner), memlet];
    if (!runs) return null;
    const each = elements === null ? null : evaluate(elements, this.symbols);
    return { value: runs.value === null || each === null ? null : runs.value * each, isBound: runs.isBound };
  }

  /** A scalar lives in a register. */
  bytesOf(memlet) {
    const container = Object.hasOwn(this.containers, memlet.container) && this.containers[memlet.container];
    const volume = container && container.properties.shape && this.volume(memlet);
    return volume ? { ...volume, value: volume.value && volume.value * container.itemBytes } : null;
  }

  time(element) {
    const value = this.profile?.times[element.id];
    return value === undefined ? null : { value };
  }

  count(name, element) {
    const entry = this.costs?.[name]?.[element.id];
    if (!entry) return null;
    const [tree, isBound] = entry;
    if (!this.values.has(tree)) this.values.set(tree, evaluate(["tree", tree], this.symbols, this.costs.trees));
    return { value: this.values.get(tree), isBound };
  }
}

export function spellAmount(name, { value, isBound, isRough }) {
  return value === null ? "unknown" : `${isBound ? "≤ " : isRough ? "≈ " : ""}${OVERLAYS[name].spell(value)}`;
}

/**
 * A level is an element's share of the largest among its siblings, since a parent would outshine all that is in it. One
 * without a rival has the level of its parent. Memlets are each other's siblings.
 */
export function overlayOf(name, amounts, root) {
  const heats = new Map();

  function heat(element) {
    const { parent } = element;
    if (!parent) return null;
    if (!heats.has(element)) {
      const siblings = element.from ? parent.edges : parent.children;
      const measured = siblings.map((each) => [each, amounts.of(name, each)]);
      const values = measured.map(([, amount]) => amount?.value).filter((value) => value > 0);
      const largest = values.reduce((most, value) => Math.max(most, value), 0);
      const levelOf = (value) => (values.length > 1 ? value / largest : (heat(parent)?.level ?? 1));
      for (const [each, amount] of measured) {
        const level = amount?.value > 0 ? levelOf(amount.value) : null;
        heats.set(each, amount && amount.value !== 0 ? { level, text: spellAmount(name, amount) } : null);
      }
    }
    return heats.get(element);
  }

  // Where access nodes are hidden, the edges that are drawn are copies.
  const heatOf = (element) =>
    heat(element.from ? element.parent.edges.find(({ key }) => key === element.key) : element);
  const isEmpty = ![...descendants(root)].some((element) => heat(element)?.level > 0);
  return { name, isEmpty, heat: heatOf, total: amounts.of(name, root) };
}
