// Everything about the selected op.
import { badge, byId, element, errorText, mainOp, opTitle } from "./common.js";
import { operandView, purgePlots } from "./operand.js";

const titled = (title, ...content) => element("section", {}, element("h3", {}, title), content);
const listOf = (tag, style, items) => element(tag, { class: style }, items.map((item) => element("li", {}, item)));

export function showDetail(data, row) {
  const panel = byId("detail");
  purgePlots(panel);
  if (!row) return panel.replaceChildren(element("p", { class: "quiet" }, "There are no ops to show."));
  const detail = data.details[row.key];
  const values = detail?.operands.length ? operandView(detail.operands) : null;
  const parts = [heading(data, row, detail), values?.node];
  if (detail) {
    parts.push(
      detail.arguments.length && titled("Arguments", sideBySide(data.sides, detail.arguments)),
      detail.writers.length && titled("Last writers", writers(data, detail)),
      titled("Call", sideBySide(data.sides, detail.facts)),
      titled("Call stack", stack(data.stacks[detail.stack])),
    );
  }
  parts.push(titled("In a terminal", listOf("ul", "code", commands(data, row))));
  panel.replaceChildren(...parts.filter(Boolean));
  values?.draw();
}

function heading(data, row, detail) {
  const op = mainOp(row);
  const { short, full } = data.names[op.name];
  const error = Number(row.error) ? `error ${errorText(row.error)}` : "";
  const notes = detail?.notes ?? ["To stay small, this page holds no more about this op."];
  return element(
    "div",
    {},
    element(
      "div",
      { class: "bar" },
      element("h2", { id: "selected" }, `${opTitle(op)}: ${short}`),
      badge(row.status),
      element("span", { class: "quiet", title: "Relative to the value, or to the buffer's scale if larger" }, error),
    ),
    !full.endsWith(short) && element("p", { class: "code quiet" }, full),
    row.ops[0] && row.ops[0].name !== op.name && element("p", {}, `In A it is ${data.names[row.ops[0].name].full}`),
    notes.map((note) => element("p", {}, note)),
  );
}

function sideBySide(sides, lines) {
  const remarks = lines.some((line) => line.remark);
  const split = lines.some(({ cells }) => new Set(cells).size > 1);
  const body = lines.map(({ label, cells, differs, remark }) => {
    const alike = cells.every((cell) => cell === cells[0]);
    return element(
      "tr",
      { class: (differs ?? !alike) ? "differs" : "" },
      element("th", { scope: "row" }, label),
      cells.slice(0, split ? undefined : 1).map((cell) => element("td", {}, cell)),
      remarks && element("td", {}, remark),
    );
  });
  const head = element("tr", {}, element("td", {}), sides.map((side) => element("th", { scope: "col" }, side)));
  return element("table", {}, split && element("thead", {}, head), element("tbody", {}, body));
}

function writers(data, detail) {
  const link = ({ path, key, text }) => {
    const row = data.byKey.get(key);
    const writer = row ? [element("a", { href: `#${key}` }, text), " ", badge(row.status)] : [text];
    return [element("span", { class: "code" }, path), " ← ", ...writer];
  };
  const trees = detail.writers.map(([nearest, ...earlier]) => [
    ...link(nearest),
    earlier.length > 0 && listOf("ol", "chain", earlier.map(link)),
  ]);
  return listOf("ul", "writers", trees);
}

function stack(frames) {
  return frames.length ? listOf("ol", "code", frames) : element("p", { class: "quiet" }, "None was recorded.");
}

function commands(data, row) {
  const side = row.ops.findLastIndex(Boolean);
  const op = row.ops[side];
  const { run, option } = data.processes[row.process].sides[side];
  const target = `${run} ${op.launch ?? `--op ${op.number}`}${option}`;
  return [`hiptrace show ${target}`, `hiptrace export ${target}`];
}
