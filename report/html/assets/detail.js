// Everything about the selected op.
import { badge, byId, element, errorBar, errorText, grouped, statusText, opTitle } from "./common.js";
import { operandView, purgePlots } from "./operand.js";
import { locate, mainOp } from "./rows.js";

const titled = (title, ...content) => element("section", {}, element("h3", {}, title), content);
const listOf = (tag, style, items) => element(tag, { class: style }, items.map((item) => element("li", {}, item)));
const paragraph = (...content) => element("p", {}, ...content);
const linkTo = (key, text) => element("a", { href: `#${key}` }, text);
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const headline = (text, ...badges) => element("div", { class: "title" }, element("h2", { id: "selected" }, text), badges);

export function showDetail(data, row) {
  const panel = byId("detail");
  purgePlots(panel);
  if (!row.ops) return panel.replaceChildren(...withoutRow(data, row));
  const detail = data.details[row.key];
  const values = detail?.operands.length ? operandView(detail.operands, mainOp(row).name.kernel) : null;
  const unmapped = detail?.unmapped && titled("Values", paragraph(`There is no heat map: ${detail.unmapped}.`));
  const parts = [heading(data, row, detail), data.sides.length > 1 && measures(row, detail), values?.node ?? unmapped];
  const op = mainOp(row);
  const inFull = !op.name.full.endsWith(row.name.short) && element("p", { class: "code quiet" }, op.name.full);
  if (detail) {
    parts.push(
      detail.arguments.length && titled("Arguments", sideBySide(data.sides, detail.arguments)),
      detail.writers.length && titled("Last writers", writers(data, row, detail)),
      titled("Call", inFull, sideBySide(data.sides, detail.facts)),
      titled("Call stack", stack(data.stacks[detail.stack])),
    );
  } else if (inFull) {
    parts.push(titled("Call", inFull));
  }
  parts.push(commands(row.process, op.side, op.launch ?? `--op ${op.number}`));
  panel.replaceChildren(...parts.filter(Boolean));
  values?.draw();
}

function withoutRow(data, { process, side, unit, number, stretch, unknown }) {
  if (unknown) {
    const text = `This page has no launch, copy or memset at #${unknown}. The address may be that of another report.`;
    return [element("div", {}, headline("No such op"), paragraph(text), paragraph(linkTo("", "Go to the start")))];
  }
  if (!stretch) return [element("p", { class: "quiet" }, "There are no ops to show.")];
  const title = `${unit} ${grouped(number)}${side < data.sides.length - 1 ? " of A" : ""} was left out`;
  const text = `To stay small, this page sums up the stretch that it is in. ${stretch.text}.`;
  return [
    element("div", {}, headline(title), paragraph(text)),
    commands(process, side, unit === "op" ? `--op ${number}` : number),
  ];
}

function heading(data, row, detail) {
  const op = mainOp(row);
  const { rule, certainty } = row.grounds;
  const sure = certainty && certainty !== row.status && element("span", { class: "badge certainty" }, certainty);
  const [inA] = row.ops;
  const elsewhere = inA && inA !== op && !row.members && (inA.name !== op.name || inA.launch !== op.launch);
  const notes = detail?.notes.map((parts) => parts.map(([text, key]) => (key ? linkTo(key, text) : text)));
  return element(
    "div",
    {},
    headline(`${opTitle(row, op)}: ${row.name.short}`, badge(row.status), sure),
    (rule || !notes?.length) && element("p", { class: "rule" }, sentence(rule || statusText(row.status))),
    sources(data, row),
    row.step && paragraph("That step goes by ", ...described(row.step, row)),
    notes?.map((note) => paragraph(note)) ?? paragraph("To stay small, this page holds no more about this op."),
    elsewhere && paragraph(`Its partner is ${opTitle(row, inA)}${inA.name === op.name ? "" : `, ${inA.name.short}`}.`),
  );
}

// A link to another row, as seen from the row `from`.
function described(row, from) {
  const process = row.process === from.process ? "" : ` (${row.process.name})`;
  if (!row.ops) return [linkTo(row.key, "an op that was left out"), process];
  return [linkTo(row.key, `${opTitle(row, mainOp(row))}: ${row.name.short}`), process, " ", badge(row.status)];
}

function sources(data, row) {
  const links = row.grounds.sources.map((key) => described(locate(data, key), row));
  const lead = data.sides.length > 1 ? "It inherits from " : "The first was at ";
  return links.length > 0 && element("p", { id: "sources" }, lead, links.flatMap((link, at) => [at ? " and " : "", ...link]));
}

// The error that the op was given, how much the rules allow for that and for rounding, and what it left.
function measures(row, detail) {
  const lines = detail?.measures ?? [];
  if (!lines.length) {
    const sized = typeof row.error === "number" && row.error > 0;
    return sized && titled("Error", paragraph(`Its output is ${errorText(row.error)} off as a whole.`));
  }
  const tones = ["noise", "in step", row.status];
  const most = (errors) => Math.max(...errors.filter(Number.isFinite));
  const cell = (error, column, errors) => element("td", {}, errorBar(error || "equal", tones[column], most(errors)));
  const head = ["", "inherited", "allowed", "its output"].map((text) => element("th", { scope: "col" }, text));
  const body = lines.map(({ label, errors }) => element("tr", {}, element("th", { scope: "row" }, label), errors.map(cell)));
  const table = element("table", { id: "measures" }, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body));
  const key = "What it inherits from its inputs, and its own rounding, set what is allowed.";
  return titled("Error", table, element("p", { class: "quiet" }, key));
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

function writers(data, row, detail) {
  const inA = mainOp(row).side < data.sides.length - 1;
  const link = ({ path, key, text }) => {
    const status = key && locate(data, key).status;
    const writer = key ? [linkTo(key, text), " ", status && badge(status)] : [text];
    return [element("span", { class: "code" }, path), " ← ", key && inA && "in A, ", ...writer];
  };
  const trees = detail.writers.map(([nearest, ...earlier]) => [
    ...link(nearest),
    earlier.length > 0 && listOf("ol", "chain", earlier.map(link)),
  ]);
  return listOf("ul", "writers", trees);
}

function stack([own, whole]) {
  if (!whole.length) return element("p", { class: "quiet" }, "None was recorded.");
  const folded = element("details", {}, element("summary", {}, "The whole stack"), listOf("ol", "code stack", whole));
  return element("div", { id: "stack" }, listOf("ol", "code stack", own), `${own}` !== `${whole}` && folded);
}

function commands({ targets }, side, op) {
  const { run, option } = targets[side];
  return titled("In a terminal, with the run files", listOf("ul", "code", ["show", "export"].map((verb) => `hiptrace ${verb} ${run} ${op}${option}`)));
}
