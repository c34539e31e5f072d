// Finds elements by their text, their label, their source place or their id, also where they are collapsed.

import { ancestors } from "../drawing/elements.js";
import { find, isTyping } from "./dom.js";
import { mark, reveal, state, update, watch } from "./state.js";

function matches(query) {
  if (/^@-?\d+$/.test(query)) return [state.elements.byId.get(Number(query.slice(1)))].filter(Boolean);
  const isHidden = (element) => state.hidesAccessNodes && element.kind === "access";
  const drawn = [...state.elements.byKey.values()].filter(
    (element) => element.parent && !element.from && element.kind !== "range" && !isHidden(element),
  );
  const byRank = [[], [], []];
  for (const element of query ? drawn : []) byRank[rankOf(element, query)]?.push(element);
  return byRank.flat();
}

/** 0 for the whole text, 1 for a whole word in it, and 2 for a part of a word. */
function rankOf(element, query) {
  const texts = [element.text, element.properties?.label].filter(Boolean).map((text) => text.toLowerCase());
  const place = element.source?.toLowerCase();
  if (texts.includes(query) || (query.includes(":") && place?.endsWith(query))) return 0;
  if (!texts.some((text) => text.includes(query))) return query.includes(".") && place?.includes(query) ? 2 : -1;
  return texts.some((text) => text.split(/[^\p{L}\p{N}_]+/u).includes(query)) ? 1 : 2;
}

function search(query) {
  update({ query, found: matches(query.toLowerCase()) });
  const hiding = state.found.flatMap((element) => [...ancestors(element)]);
  mark(
    "found",
    state.found.map((element) => element.key),
  );
  mark(
    "holds-found",
    hiding.map((element) => element.key),
  );
}

let lastFound = null; // The search goes on from here after a look at something else.

function goToNext(direction) {
  const { found, selected } = state;
  const places = [selected?.key, lastFound].map((key) => found.findIndex((element) => element.key === key));
  const at = places.find((place) => place >= 0) ?? (direction > 0 ? -1 : 0);
  const next = found[(at + direction + found.length) % found.length];
  lastFound = next?.key;
  if (next) reveal(next);
}

export function startSearch() {
  const field = find("search");
  field.oninput = () => ((lastFound = null), search(field.value.trim()));
  field.addEventListener("keydown", (event) => event.key === "Enter" && goToNext(event.shiftKey ? -1 : 1));
  watch(["shown", "hidesAccessNodes"], () => state.query && search(state.query));
  window.addEventListener("keydown", (event) => {
    if (event.key !== "/" || isTyping(event)) return;
    event.preventDefault();
    field.select();
  });
}
