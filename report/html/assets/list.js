// The tree of ops, with its search and filter. Only the lines in view exist in the document.
import { badge, briefErrorText, byId, element, errorBar, grouped } from "./common.js";
import { leftOut, remarkable, rowsOf } from "./rows.js";
import { trailTo, treeOf, viewsOf } from "./tree.js";

const LINE_HEIGHT = 26;

// "215", "61,234", "launch 215", "launch 215 of A" or "op 70".
function numberIn(query) {
  const [, word, digits, run] = /^(launch|op)?\s*#?(\d[\d,]*)(?:\s+(?:of|in)\s+([ab]))?$/.exec(query) ?? [];
  return digits && { unit: word ?? "launch", number: Number(digits.replaceAll(",", "")), run };
}

export class OpList {
  // `select(row, held)` is told whether a key is being held down.
  constructor(data, select) {
    this.data = data;
    this.select = select;
    this.box = byId("ops");
    this.process = null;
    this.lines = [];
    this.matches = [];
    const digits = String(Math.max(0, ...data.processes.map((process) => process.last))).length;
    byId("sequence").style.setProperty("--sides", data.sides.length);
    byId("sequence").style.setProperty("--digits", `${Math.max(digits, 3) + 0.5}ch`);
    byId("ops-head").prepend(
      ...data.sides.map((side) => element("span", { class: "number", title: `Launch number. ${side}` }, side[0])),
    );
    this.listen();
  }

  listen() {
    for (const [id, event] of Object.entries({ search: "input", filter: "change", view: "change" })) {
      byId(id).addEventListener(event, () => this.refresh());
    }
    byId("search").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      const found = this.exact ?? (this.matches.includes(this.chosen) ? this.chosen : this.matches[0]);
      if (found) this.select(found);
      this.box.focus();
    });
    this.box.addEventListener("scroll", () => this.paint());
    new ResizeObserver(() => this.paint()).observe(this.box);
    // A scroll between press and release replaces the row, and the browser then reports no click.
    let pressed = false;
    addEventListener("mousedown", ({ target, button }) => {
      pressed = button === 0 && this.box.contains(target);
    });
    this.box.addEventListener("mouseup", ({ target }) => {
      if (!pressed) return;
      const node = this.lines[target.closest(".row")?.dataset.line];
      if (node?.children && (!node.row || target.matches(".twist"))) this.fold(node, !this.isOpen(node));
      else if (node?.id) this.moveTo(node);
    });
    this.box.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const action = this.actionFor(event);
      if (!action) return;
      event.preventDefault();
      action();
    });
  }

  actionFor({ key, repeat }) {
    const page = Math.floor(this.box.clientHeight / LINE_HEIGHT) - 1;
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[key];
    if (steps) return () => this.move(steps, repeat);
    const node = this.cursor;
    const open = node?.children && this.isOpen(node);
    const toggle = () => node?.children && this.fold(node, !open);
    return {
      Enter: toggle,
      " ": toggle,
      ArrowRight: () => (open ? this.move(1) : toggle()),
      ArrowLeft: () => (open ? toggle() : node?.parent && this.moveTo(node.parent)),
    }[key];
  }

  // Moves the cursor by `steps` lines, or as far as there are any.
  move(steps, held) {
    if (!this.cursor && Math.abs(steps) === 1) return this.next(steps, held, () => true);
    const lines = this.lines.filter((node) => node.id);
    const node = lines[Math.min(Math.max(lines.indexOf(this.cursor) + steps, 0), lines.length - 1)];
    if (node) this.moveTo(node, held);
  }

  moveTo(node, held) {
    this.cursor = node;
    if (node.row) this.select(node.row, held);
    this.reveal();
  }

  // In the order in which the ops ran. The selected one need not pass the filter.
  next(direction, held, wanted = remarkable) {
    const from = this.chosen?.place ?? -1;
    const isNext = (row) => (row.place - from) * direction > 0 && wanted(row);
    const found = direction > 0 ? this.matches.find(isNext) : this.matches.findLast(isNext);
    if (found) this.select(found, held);
  }

  show(chosen) {
    const { process } = chosen;
    this.chosen = chosen;
    if (process !== this.process) return this.load(process);
    if (this.cursor?.row?.key === chosen.key) return this.paint();
    if (this.unfoldChosen() || !chosen.ops) return this.layOut();
    this.clear();
  }

  load(process) {
    this.process = process;
    const rows = process ? rowsOf(this.data, process) : [];
    const view = byId("view").value;
    this.views = viewsOf(rows);
    byId("view").replaceChildren(...[...this.views.keys()].map((name) => new Option(name, name, false, name === view)));
    const present = new Set(rows.filter(remarkable).map((row) => row.status));
    const paired = this.data.sides.length > 1;
    byId("filter").replaceChildren(
      new Option("all ops", "all"),
      new Option(paired ? "differences" : "findings", "remarkable"),
      ...(paired ? [new Option("own error", "own")] : []),
      ...this.data.statuses.filter((status) => present.has(status)).map((status) => new Option(status)).reverse(),
    );
    this.clear();
  }

  clear() {
    byId("search").value = "";
    byId("filter").value = "all";
    this.refresh();
  }

  refresh() {
    const all = this.process?.rows ?? [];
    const query = byId("search").value.trim().toLowerCase();
    const filter = byId("filter").value;
    const passes = { all: () => true, remarkable, own: (row) => row.own && row.error }[filter];
    const kept = all.filter(passes ?? ((row) => row.status === filter));
    const numbered = numberIn(query);
    this.exact = undefined;
    this.matches = numbered ? this.withNumber(numbered) : query ? this.withText(kept, query) : kept;
    this.narrowed = Boolean(query) || filter !== "all";
    this.folds = new Map();
    const matched = new Set(this.matches);
    const rows = this.matches.filter((row) => row.ops && !matched.has(row.step));
    const pathOf = this.views.get(byId("view").value);
    this.tree = treeOf(rows, pathOf);
    if (!(pathOf || this.narrowed)) this.addSkipped();
    this.tree.push(...this.matches.filter((row) => row.stretch).map((row) => ({ id: row.key, row })));
    const count = this.narrowed ? `${grouped(this.matches.length)} of ` : "";
    byId("count").textContent = `${count}${grouped(all.length)} ops${this.process?.skipped.length ? " listed" : ""}`;
    this.unfoldChosen();
    this.layOut();
  }

  // A number is looked for in both runs, whatever the filter. B's is the one that verdicts give.
  withNumber({ unit, number, run }) {
    const { process } = this;
    const sides = [...(process?.sides.keys() ?? [])].filter((side) => !run || "ab"[side] === run).reverse();
    const field = unit === "op" ? "number" : "launch";
    const inRun = (side) => process.rows.find((row) => row.ops[side]?.[field] === number);
    const found = sides.map((side) => inRun(side) ?? leftOut(process, side, unit, number)).filter(Boolean);
    [this.exact] = found;
    return [...new Map(found.reverse().map((row) => [row.place, row])).values()].sort((x, y) => x.place - y.place);
  }

  withText(rows, query) {
    const named = new Set(this.data.names.filter((name) => name.full.toLowerCase().includes(query)));
    const ranges = new Set(this.data.ranges.filter((range) => range.toLowerCase().includes(query)));
    const isAt = (line) => /.:\d+$/.test(query) && line.toLowerCase().endsWith(query);
    const lines = new Set(this.data.lines.filter((each) => each.some(isAt)));
    const matches = (op) => op && (named.has(op.name) || lines.has(op.lines));
    return rows.filter((row) => named.has(row.name) || ranges.has(row.range) || row.ops.some(matches));
  }

  addSkipped() {
    const notices = this.process?.skipped.map(({ before, text }) => ({ place: before - 0.5, text })) ?? [];
    const placeOf = (node) => node.row?.place ?? node.place;
    this.tree = this.tree.concat(notices).sort((x, y) => placeOf(x) - placeOf(y));
  }

  // What a search or a filter leaves is shown unfolded, except for steps.
  isOpen(node) {
    return this.folds.get(node.id) ?? (this.narrowed && !node.row);
  }

  fold(node, open) {
    this.folds.set(node.id, open);
    this.cursor = node;
    this.layOut();
  }

  unfoldChosen() {
    const { chosen } = this;
    const trail = chosen.stretch ? this.tree.filter(({ id }) => id === chosen.key) : trailTo(this.tree, chosen.ops && chosen);
    this.cursor = chosen.ops || chosen.stretch ? trail.pop() : undefined;
    for (const node of this.cursor ? trail : []) this.folds.set(node.id, true);
    return this.cursor;
  }

  layOut() {
    this.lines = [];
    const add = (nodes, parent, depth) => {
      for (const [place, node] of nodes.entries()) {
        this.lines.push(Object.assign(node, { parent, depth, position: place + 1, siblings: nodes.length }));
        if (node.children && this.isOpen(node)) add(node.children, node, depth + 1);
      }
    };
    add(this.tree, null, 0);
    byId("ops-canvas").style.height = `${this.lines.length * LINE_HEIGHT}px`;
    this.reveal();
  }

  // Scrolls as little as will do, or else puts the cursor a third of the way down.
  reveal() {
    const { box } = this;
    const top = Math.max(this.lines.indexOf(this.cursor), 0) * LINE_HEIGHT;
    const nearest = Math.min(top, Math.max(box.scrollTop, top + LINE_HEIGHT - box.clientHeight));
    const close = Math.abs(nearest - box.scrollTop) <= 2 * LINE_HEIGHT;
    box.scrollTop = close ? nearest : top - Math.floor(box.clientHeight / LINE_HEIGHT / 3) * LINE_HEIGHT;
    this.paint();
  }

  paint() {
    const first = Math.max(Math.floor(this.box.scrollTop / LINE_HEIGHT) - 8, 0);
    const visible = this.lines.slice(first, first + Math.ceil(this.box.clientHeight / LINE_HEIGHT) + 16);
    const lines = visible.map((node, place) => this.line(node, first + place));
    byId("ops-canvas").replaceChildren(...lines, lines.length ? "" : element("p", { class: "quiet" }, "No op matches."));
    const active = visible.includes(this.cursor) ? `line-${this.lines.indexOf(this.cursor)}` : "";
    this.box.setAttribute("aria-activedescendant", active);
  }

  line(node, place) {
    const { row, children } = node;
    const kinds = { cursor: node === this.cursor, group: children && !row, skipped: node.text || row?.stretch };
    const attributes = {
      id: `line-${place}`,
      class: ["row", ...Object.keys(kinds).filter((kind) => kinds[kind])].join(" "),
      role: "treeitem",
      style: `top: ${place * LINE_HEIGHT}px; --depth: ${node.depth}`,
      "data-line": place,
      "aria-level": node.depth + 1,
      "aria-posinset": node.position,
      "aria-setsize": node.siblings,
      "aria-selected": node.id === this.chosen.key,
      ...(children && { "aria-expanded": this.isOpen(node) }),
    };
    if (kinds.skipped) return element("div", attributes, node.text ?? `${row.unit} ${grouped(row.number)} was left out`);
    const size = kinds.group && element("span", { class: "size" }, `${grouped(node.count)} ops`);
    const title = row ? [...new Set(row.ops.filter(Boolean).map((op) => op.name.full))].join(" → ") : node.label;
    const paired = this.data.sides.length > 1;
    return element(
      "div",
      attributes,
      this.data.sides.map((_, side) => numberCell(node, side)),
      element("span", { class: "name", title }, element("span", { class: "twist" }), node.label, size),
      badge(node.status),
      paired && element("span", { class: "number error" }, row?.grounds.aside && node.error ? `(${briefErrorText(node.error)})` : briefErrorText(node.error)),
      paired ? errorBar(node.own, node.status) : errorBar(node.error, node.status, 1),
    );
  }
}

function numberCell({ row, id }, side) {
  if (!row) return element("span", {});
  const op = row.ops[side];
  if (!op && row.partner && id === row.key) return element("span", { class: "number" }, row.partner);
  if (op) return element("span", { class: "number", title: `op ${op.number}` }, op.launch ?? "·");
  return element("span", row.step || row.members ? {} : { class: "absent", role: "img", title: "not in this run" });
}
