// Numbered and coloured lines of code, of which only those in sight are in the DOM.

import { fill, html } from "./dom.js";

const KEYWORDS =
  "def|for|in|while|if|elif|else|with|break|continue|return|pass|and|or|not|const|static|inline|struct|template";
const TYPES = "u?int(?:\\d+(?:_t)?)?|float\\d*|complex\\d+|double|bool|void|auto|extent";
const TOKENS = new RegExp(
  `(# .*|//\\s.*[a-z]\\.$|^\\s*(?://|#).*)|\\b(${KEYWORDS})\\b|\\b(${TYPES})\\b|("[^"]*"|\\b\\d[\\w.]*)`,
  "g",
);
const TOKEN_CLASSES = ["remark", "keyword", "type", "literal"];
const LINE_PIXELS = 18;

function colored(text) {
  const parts = [];
  let end = 0;
  for (const token of text.matchAll(TOKENS)) {
    const name = TOKEN_CLASSES[token.slice(1).findIndex(Boolean)];
    parts.push(text.slice(end, token.index), html(`span.${name}`, {}, token[0]));
    end = token.index + token[0].length;
  }
  return [...parts, text.slice(end)];
}

export const numbered = (text) =>
  text
    .trimEnd()
    .split("\n")
    .map((line, at) => ({ number: at + 1, text: line }));

/** A line has a `text`, and perhaps a `number` and a `look`. The one at `sought` is scrolled into view. */
export function drawLines(body, lines, { onClick, sought = -1, above = null }) {
  const [sheet, inSight] = [html("div.listing"), html("div")];
  const paint = () => {
    const first = Math.max(0, Math.floor(body.scrollTop / LINE_PIXELS) - 20);
    const rows = lines.slice(first, first + 40 + Math.ceil(innerHeight / LINE_PIXELS)).map((line) => {
      const onclick = () => getSelection().isCollapsed && onClick(line.number);
      const number = html("span.number", {}, String(line.number ?? ""));
      return html(`div.code-line.${line.look ?? ""}`, { onclick }, number, colored(line.text));
    });
    inSight.style.paddingTop = `${first * LINE_PIXELS}px`;
    fill(inSight, rows);
  };
  const { scrollTop, scrollLeft } = body;
  sheet.style.height = `${lines.length * LINE_PIXELS}px`;
  fill(sheet, inSight);
  fill(body, above, sheet);
  const top = sought * LINE_PIXELS;
  const isHidden = sought >= 0 && (top < scrollTop || top > scrollTop + body.clientHeight - 4 * LINE_PIXELS);
  body.scrollTop = isHidden ? top - 2 * LINE_PIXELS : scrollTop;
  body.onscroll = paint;
  paint();
  body.scrollLeft = scrollLeft;
}
