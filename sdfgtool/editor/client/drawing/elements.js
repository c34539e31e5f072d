// The scene's elements by key and by id, and what lies around and inside them.

export const ENTRY = "entry";
export const EXIT = "exit";
const OPERATIONS = new Set(["tasklet", "library", "assignment"]);

export class Elements {
  constructor(root) {
    this.root = root;
    this.byKey = new Map();
    this.byId = new Map();
    this.add(root, null);
  }

  add(element, parent) {
    element.parent = parent;
    if (!this.byKey.has(element.key)) this.byKey.set(element.key, element);
    for (const id of [element.id, element.access, element.memlet]) {
      const isTaken = this.byId.has(id) && (id !== element.id || this.byId.get(id).id === id);
      if (id !== undefined && !isTaken) this.byId.set(id, element);
    }
    element.size = 1;
    element.operations = OPERATIONS.has(element.kind) ? 1 : 0;
    element.loops = element.parts?.length ?? (element.kind === "loop" ? 1 : 0);
    for (const child of element.children ?? []) {
      this.add(child, element);
      for (const count of ["size", "operations", "loops"]) element[count] += child[count];
    }
    for (const other of [...(element.parts ?? []), ...(element.edges ?? [])]) this.add(other, element);
  }
}

export function* ancestors(element) {
  for (let outer = element.parent; outer; outer = outer.parent) yield outer;
}

export function* descendants(element) {
  for (const child of element.children ?? []) {
    yield child;
    yield* descendants(child);
  }
}

export const isOperation = (element) => OPERATIONS.has(element.kind);
export const isWrite = (memlet) => memlet.key.startsWith(`${memlet.from}:`) || memlet.key.endsWith(">");
export const edgesIn = (element) => [element, ...descendants(element)].flatMap((each) => each.edges ?? []);
export const canFold = (element) => Boolean(element.children) && element.kind !== "program";
export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** What a collapsed element says of its content. */
export function summary(element) {
  if (element.kind === "tray") return element.children.map((child) => child.text).join(", ");
  const loops = element.loops - (element.parts?.length ?? (element.kind === "loop" ? 1 : 0));
  if (element.operations === 1 && !loops) return [...descendants(element)].find(isOperation).text;
  const counts = [loops && counted(loops, "loop"), element.operations && counted(element.operations, "operation")];
  return counts.filter(Boolean).join(", ") || "empty";
}
