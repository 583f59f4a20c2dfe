// A table of an operand's elements with their values in full, a page at a time.
import { element, grouped } from "./common.js";
import { entryGap, entryName, entryTexts, gapText, limitOf, meaningOf } from "./elements.js";

const FIGURES_PER_PAGE = 8;

// The tensor's own order. What it leaves out comes last.
function byCoordinates({ coordinates: x }, { coordinates: y }) {
  if (!(x && y)) return Number(!x) - Number(!y);
  return x.map((place, axis) => place - y[axis]).find(Boolean) ?? 0;
}

// NaN and Inf come first.
function largestGapsFirst(entries) {
  const sizes = entries.map((entry) => Math.abs(Number(entryGap(entry))));
  const size = (at) => (Number.isFinite(sizes[at]) ? sizes[at] : Number.MAX_VALUE);
  return [...entries.keys()].sort((x, y) => size(y) - size(x)).map((at) => entries[at]);
}

// The lists to choose from, narrowest first.
function listingsOf(operand, entries) {
  const { compared, complete } = operand;
  const sorted = entries.toSorted(byCoordinates);
  const wrong = sorted.filter(({ code }) => meaningOf(code).wrong);
  const marked = sorted.filter(({ code }) => code);
  return [
    wrong.length > 0 && { name: compared ? `Beyond ${limitOf(operand)}` : "NaN and Inf", listed: wrong },
    marked.length > wrong.length && { name: "Differing", listed: marked },
    compared && marked.length > 1 && { name: "Largest B - A first", listed: largestGapsFirst(marked) },
    sorted.length > marked.length && { name: complete ? "All elements" : "Nearby elements", listed: sorted },
  ].filter(Boolean);
}

export class FigureTable {
  constructor(operand, entries, onChoose) {
    Object.assign(this, { operand, onChoose, listings: listingsOf(operand, entries), from: 0, chosen: null });
    const options = this.listings.map(({ name }) => new Option(name));
    this.choice = element("select", { id: "listing", "aria-label": "Which elements to list" }, options);
    this.choice.addEventListener("change", () => this.turnTo(0));
    this.buttons = [-1, 1].map((step) => {
      const button = element("button", { type: "button" }, step < 0 ? "Previous" : "Next");
      button.addEventListener("click", () => this.turnTo(this.from + step * FIGURES_PER_PAGE));
      return button;
    });
    this.count = element("span", { id: "listed", class: "quiet", role: "status" });
    this.body = element("tbody", {});
    const titles = ["index", ...operand.sides, ...(operand.compared ? ["B - A"] : [])];
    const head = element("thead", {}, element("tr", {}, titles.map((title) => element("th", { scope: "col" }, title))));
    this.node = element(
      "div",
      { class: "figures" },
      element("div", { class: "bar" }, this.choice, this.count, element("span", { class: "pager" }, this.buttons)),
      element("div", { class: "whole" }, element("table", { id: "mismatches" }, head, this.body)),
    );
    this.turnTo(0);
  }

  get listed() {
    return this.listings[this.choice.selectedIndex].listed;
  }

  // Turns to the entry, in another list if this one lacks it.
  reveal(entry) {
    this.chosen = entry;
    if (!this.listed.includes(entry)) {
      this.choice.selectedIndex = this.listings.findIndex(({ listed }) => listed.includes(entry));
    }
    const at = this.listed.indexOf(entry);
    this.turnTo(at - (at % FIGURES_PER_PAGE));
  }

  turnTo(from) {
    const page = this.listed.slice(from, from + FIGURES_PER_PAGE);
    const [to, total] = [from + page.length, this.listed.length];
    this.from = from;
    const elements = this.operand.parts.length > 1 ? new Set(this.listed.map(({ index }) => index)).size : total;
    const within = elements < total ? ` values, in ${grouped(elements)} element${elements > 1 ? "s" : ""}` : "";
    this.count.textContent = `${grouped(from + 1)} to ${grouped(to)} of ${grouped(total)}${within}`;
    this.buttons[0].disabled = from === 0;
    this.buttons[1].disabled = to === total;
    this.body.replaceChildren(...page.map((entry) => this.line(entry)));
  }

  line(entry) {
    const { layout, compared } = this.operand;
    const texts = [entryName(entry, layout), ...entryTexts(entry), ...(compared ? [gapText(entryGap(entry))] : [])];
    const style = `${meaningOf(entry.code).wrong ? "wrong" : ""} ${entry === this.chosen ? "ringed" : ""}`;
    const line = element("tr", { class: style }, texts.map((text) => element("td", {}, text)));
    line.addEventListener("click", () => {
      // The line stays in place, so that a value that is being selected for copying does too.
      this.body.querySelector(".ringed")?.classList.remove("ringed");
      line.classList.add("ringed");
      this.chosen = entry;
      this.onChoose(entry);
    });
    return line;
  }
}
