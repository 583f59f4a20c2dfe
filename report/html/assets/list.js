// The aligned ops. Only the rows in view exist in the document.
import { badge, byId, element, errorText, grouped } from "./common.js";

const ROW_HEIGHT = 26;
const UNREMARKABLE = new Set(["same", "step", "ran", "passed", "skipped"]);
const remarkable = (row) => !UNREMARKABLE.has(row.status);

export class OpList {
  constructor(data, select) {
    this.data = data;
    this.select = select;
    this.box = byId("ops");
    this.rows = [];
    const digits = String(Math.max(...data.processes.map((process) => process.last))).length;
    byId("sequence").style.setProperty("--sides", data.sides.length);
    byId("sequence").style.setProperty("--digits", `${Math.max(digits, 3) + 0.5}ch`);
    byId("ops-head").append(
      ...data.sides.map((side) => element("span", { class: "number", title: side }, side[0])),
      element("span", {}, "op"),
      element("span", {}, "result"),
      element("span", { class: "number" }, "error"),
    );
    const statuses = [...new Set(data.rows.filter(remarkable).map((row) => row.status))].sort();
    byId("filter").append(
      new Option("all ops", "all"),
      new Option(data.sides.length > 1 ? "differences" : "findings", "remarkable"),
      ...statuses.map((status) => new Option(status)),
    );
    this.listen();
  }

  listen() {
    byId("search").addEventListener("input", () => this.refresh());
    byId("filter").addEventListener("change", () => this.refresh());
    byId("search").addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      if (!this.rows.includes(this.chosen)) this.move(1);
      this.box.focus();
    });
    this.box.addEventListener("scroll", () => this.paint());
    new ResizeObserver(() => this.paint()).observe(this.box);
    this.box.addEventListener("click", (event) => this.select(event.target.closest(".row")?.dataset.key));
    this.box.addEventListener("keydown", (event) => {
      const page = Math.floor(this.box.clientHeight / ROW_HEIGHT) - 1;
      const all = this.rows.length;
      const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all };
      if (!(event.key in steps)) return;
      event.preventDefault();
      this.move(steps[event.key]);
    });
  }

  // Moves the selection by `steps` wanted rows, backwards if negative, or as far as there are any.
  move(steps, wanted = (row) => row.key) {
    const direction = Math.sign(steps);
    let left = Math.abs(steps);
    let found;
    for (let place = this.rows.indexOf(this.chosen) + direction; left && this.rows[place]; place += direction) {
      if (wanted(this.rows[place])) {
        found = this.rows[place];
        left -= 1;
      }
    }
    this.select(found?.key);
  }

  nextDifference(direction) {
    this.move(direction, remarkable);
  }

  show(process, chosen) {
    this.chosen = chosen;
    if (process === this.process && this.rows.includes(chosen)) return this.reveal("nearest");
    this.process = process;
    byId("search").value = "";
    byId("filter").value = "all";
    this.refresh();
  }

  refresh() {
    const query = byId("search").value.trim().toLowerCase();
    const filter = byId("filter").value;
    const named = this.data.names.map((name) => name.full.toLowerCase().includes(query));
    const found = (row) => row.ops?.some((op) => op && (named[op.name] || String(op.launch) === query));
    const kept = (row) => filter === "all" || (filter === "remarkable" ? remarkable(row) : row.status === filter);
    const own = this.data.rows.filter((row) => row.process === this.process);
    this.rows = own.filter((row) => kept(row) && (!query || found(row)));
    const count = (rows) => grouped(rows.filter((row) => row.key).length);
    byId("count").textContent = `${count(this.rows)} of ${count(own)} listed`;
    byId("ops-canvas").style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.reveal("near the top");
  }

  reveal(where) {
    const { box } = this;
    const top = Math.max(this.rows.indexOf(this.chosen), 0) * ROW_HEIGHT;
    const nearest = Math.min(top, Math.max(box.scrollTop, top + ROW_HEIGHT - box.clientHeight));
    const close = where === "nearest" && Math.abs(nearest - box.scrollTop) <= 2 * ROW_HEIGHT;
    box.scrollTop = close ? nearest : top - 4 * ROW_HEIGHT;
    this.paint();
  }

  paint() {
    const first = Math.max(Math.floor(this.box.scrollTop / ROW_HEIGHT) - 8, 0);
    const visible = this.rows.slice(first, first + Math.ceil(this.box.clientHeight / ROW_HEIGHT) + 16);
    byId("ops-canvas").replaceChildren(...visible.map((row, place) => this.line(row, first + place)));
    this.box.setAttribute("aria-activedescendant", visible.includes(this.chosen) ? `row-${this.chosen.key}` : "");
  }

  line(row, place) {
    const attributes = {
      role: "option",
      style: `top: ${place * ROW_HEIGHT}px`,
      "aria-posinset": place + 1,
      "aria-setsize": this.rows.length,
    };
    if (!row.key) return element("div", { ...attributes, class: "row skipped", "aria-disabled": true }, row.text);
    const absent = { class: "absent", role: "img", title: "not in this run" };
    const numbers = row.ops.map((op) => element("span", op ? { class: "number" } : absent, op && (op.launch ?? "·")));
    const names = [...new Set(row.ops.filter(Boolean).map((op) => this.data.names[op.name]))];
    const joined = (form) => names.map((name) => name[form]).join(" → ");
    return element(
      "div",
      { ...attributes, class: "row", id: `row-${row.key}`, "data-key": row.key, "aria-selected": row === this.chosen },
      numbers,
      element("span", { title: joined("full") }, joined("short")),
      badge(row.status),
      element("span", { class: "number" }, errorText(row.error)),
    );
  }
}
