// Breakpoints on the drawing, and the Debug tab: stepping, variables and expressions.

import { button, find, heading, hint, html, isTyping } from "../viewing/dom.js";
import { addTab, openTab, refill } from "../viewing/panels.js";
import { bringIntoView, mark, state, update, watch } from "../viewing/state.js";
import { givenArguments } from "./arguments.js";
import { breakpointRow, breakpoints, toggleBreakpoint } from "./breakpoints.js";
import { requireValidFields } from "./fields.js";
import { endPreview } from "./offers.js";
import { call, remembered } from "./server.js";

const MOST_VARIABLES = 200;
const DEBUGGER_MOVES = [
  ["Continue", "resume", "To the next breakpoint or finding"],
  ["Step", "step", "To the next statement"],
  ["Over", "next", "Past a whole loop or branch"],
  ["Out", "finish", "Past the innermost loop"],
];
const expressions = remembered("expressions"); // They are its keys.

export function rewriteExpressions(rewrite) {
  const texts = [...expressions.keys()];
  expressions.clear();
  for (const text of texts) expressions.set(rewrite(text), true);
}

async function debug(move) {
  await requireValidFields();
  endPreview();
  openTab("Debug");
  if (move === "start") update({ debugged: null });
  const request = { move, arguments: givenArguments(), expressions: [...expressions.keys()] };
  request.breakpoints = breakpoints().map(([id, condition]) => ({ id, condition }));
  const answer = await call("debug", request, { activity: "Interpreting", canStop: true });
  update({ debugged: move === "end" ? null : answer });
  const current = move !== "look" && state.elements.byId.get(answer.stop?.element_id);
  if (current?.parent) bringIntoView(current);
}

function showValue(text, isShown = true) {
  expressions[isShown ? "set" : "delete"](text, true);
  return debug("look");
}

function stopMessage({ reason, message, iteration, isFinding, element_id: id }) {
  const where = Object.entries(iteration)
    .map(([name, value]) => `${name} = ${value}`)
    .join(", ");
  const next = state.elements.byId.get(id)?.text ?? `@${id}`;
  const text =
    isFinding || id === null ? message : `${reason === "breakpoint" ? "At a breakpoint" : "Stopped"} before ${next}`;
  return html(
    `p.message.${isFinding || reason === "failed" ? "error" : ""}`,
    { id: "stop" },
    text,
    reason === "breakpoint" && message.match(/; .*/s)?.[0],
    where && `\nin the iteration ${where}`,
  );
}

function stoppedRows({ stop, variables, values }) {
  const valueRow = ([text, value]) => {
    const remove = button("×", () => showValue(text, false), { "aria-label": "Remove" });
    const isLong = value.length > 24;
    return [
      html("div.entry", {}, html("code", {}, text), html("code", {}, !isLong && value), remove),
      isLong && html("pre.result", {}, value),
    ];
  };
  const onchange = (event) => event.target.value.trim() && showValue(event.target.value.trim());
  const variableRow = ({ name, dtype, shape, text, isOperand }) => {
    const cells = [name, text, shape.length ? `${dtype}[${shape.join(", ")}]` : dtype].map((cell) =>
      html("td", {}, cell),
    );
    return html(`tr.${isOperand ? "operand" : ""}`, { onclick: () => showValue(name), title: "Show its value" }, cells);
  };
  return [
    stopMessage(stop),
    values.map(valueRow),
    html("input", {
      name: "expression",
      placeholder: "Show an expression, such as A[i, 0:4]",
      onchange,
      spellcheck: false,
      autocomplete: "off",
    }),
    heading("Variables"),
    html("table", { id: "variables" }, variables.slice(0, MOST_VARIABLES).map(variableRow)),
  ];
}

function drawDebug(body) {
  const { debugged } = state;
  const disabled = !debugged || debugged.stop.isEnd;
  const moves = DEBUGGER_MOVES.map(([text, move, title]) =>
    button(text, () => debug(move), { name: move, title, disabled }),
  );
  const ends = [
    button(debugged ? "Restart" : "Start", () => debug("start")),
    debugged && button("End", () => debug("end")),
  ];
  const set = breakpoints().map(breakpointRow);
  const advice = hint(
    "Select an element and press b. A NaN, an access out of bounds, an unwritten value or a race stops it too.",
  );
  refill(
    body,
    html("div.group.actions", {}, html("div.group.joined", {}, moves), ends),
    debugged && stoppedRows(debugged),
    heading("Breakpoints"),
    set.length ? set : advice,
  );
}

export function startDebugging() {
  find("runners").append(button("Debug", () => debug("start"), { title: "Interpret the program, up to a breakpoint" }));
  addTab("right", "Debug", ["shown", "debugged", "breakpoints"], drawDebug);
  watch(["shown", "breakpoints"], () =>
    mark(
      "breakpoint",
      breakpoints().map(([id]) => state.elements.byId.get(id).key),
    ),
  );
  watch(["debugged"], () => mark("current", [state.elements.byId.get(state.debugged?.stop.element_id)?.key]));
  window.addEventListener("keydown", (event) => {
    const { selected } = state;
    const isPlain = !isTyping(event) && !event.ctrlKey && !event.metaKey;
    if (event.key === "b" && isPlain && selected?.parent && selected.id !== undefined) toggleBreakpoint(selected);
  });
}
