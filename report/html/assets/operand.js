// One operand's values: a heat map with its controls, a table of elements, and a histogram of their errors.
import { element, errorText, grouped } from "./common.js";
import { entriesOf, limitOf, meaningOf, tensorAxes } from "./elements.js";
import { FigureTable } from "./figures.js";
import { memoryGrid, tensorGrid } from "./grid.js";
import { cellsOf, drawHeatMap, drawHistogram } from "./heatmap.js";

export function operandView(operands, kernel) {
  const choice = element("select", { id: "operand" }, operands.map((operand) => new Option(operand.title)));
  const body = element("div", {});
  const bar = element("div", { class: "bar" }, element("h3", {}, "Values"), element("label", {}, "Operand ", choice));
  const draw = () => {
    purgePlots(body);
    new OperandPanel(operands[choice.selectedIndex], kernel).fill(body);
  };
  choice.addEventListener("change", draw);
  return { node: element("section", { class: "values" }, bar, body), draw };
}

export function purgePlots(container) {
  for (const old of container.querySelectorAll(".js-plotly-plot")) window.Plotly.purge(old);
}

const IN_MEMORY = -1; // In place of the axis that runs across.
const OF_ERRORS = -1; // In place of the column of values that is drawn.
const typedWidths = new Map(); // By kernel and length, so that one holds for all launches on such an array.

class OperandPanel {
  constructor(operand, kernel) {
    const { grid, layout, compared, complete, sides } = operand;
    this.operand = operand;
    this.entries = entriesOf(operand);
    this.firstAcross = grid.tensor ? tensorAxes(layout).at(-1) : IN_MEMORY;
    // Kept with the operand, so that the reader's choices outlast a change of theme or of op.
    operand.choices ??= {
      across: this.firstAcross,
      width: grid.width,
      side: compared || !complete ? OF_ERRORS : sides.length - 1,
    };
    this.key = `${operand.length} ${kernel}`;
    this.choices = { ...operand.choices, ...typedWidths.get(this.key) };
    const focused = this.entries.filter(({ index }) => index === operand.focus);
    this.ringed = focused.find(({ code }) => meaningOf(code).wrong) ?? focused.find(({ code }) => code) ?? focused[0];
  }

  fill(body) {
    const { title, lines, histogram, compared } = this.operand;
    const words = lines.map((line, at) => element("p", { class: at ? "quiet" : "" }, line));
    body.replaceChildren(element("div", { id: "operand-words" }, words));
    if (!this.entries.length) {
      const nothing = compared ? "No element differs." : "It holds no NaN or Inf, and is too large to list.";
      return body.append(element("p", {}, [...this.windowNote(), nothing].join(" ")));
    }
    this.map = element("div", { id: "heatmap", role: "img", "aria-label": `Heat map of ${title}` });
    this.caption = element("p", { id: "map-caption", class: "quiet" });
    this.table = new FigureTable(this.operand, this.entries, (entry) => this.ring(entry));
    if (this.ringed) this.table.reveal(this.ringed);
    const counted = histogram.map(([code, count]) => ({ ...meaningOf(code), count }));
    const sized = counted.filter(({ power }) => power !== null);
    const picture = { id: "histogram", role: "img", "aria-label": "Histogram of errors" };
    const bars = sized.length > 1 && element("div", picture);
    body.append(this.controls(), this.map, this.caption, element("div", { class: "beside" }, this.table.node, bars));
    if (bars) drawHistogram(bars, sized, limitOf(this.operand));
    this.arrange();
    this.map.on("plotly_relayout", (change) => this.zoom(change));
    this.map.on("plotly_click", ({ points: [{ pointIndex }] }) => {
      const entry = this.cells.worst[pointIndex[0]][pointIndex[1]];
      this.table.reveal(entry);
      this.ring(entry);
    });
  }

  controls() {
    const { operand, choices } = this;
    const { layout, sides, complete, compared, start, elements, length } = operand;
    const select = (id, label, options, key) => {
      const made = element("select", { id }, options.map(([name, value]) => new Option(name, value)));
      made.value = choices[key];
      made.addEventListener("change", () => {
        choices[key] = Number(made.value);
        operand.choices[key] = choices[key];
        if (key === "side") return this.draw();
        choices.width = choices.across === IN_MEMORY ? this.memoryWidth() : layout.shape[choices.across];
        operand.choices.width = choices.width;
        typedWidths.delete(this.key);
        this.width.value = choices.width;
        this.arrange();
      });
      return { made, label: options.length > 1 && element("label", {}, `${label} `, made) };
    };
    const layers = complete ? sides.map((side, at) => [compared ? `values in ${side}` : `values ${side}`, at]) : [];
    const layer = select("layer", "Show", [[compared ? "errors" : "NaN and Inf", OF_ERRORS], ...layers], "side");
    const whole = layout && start === 0 && this.span() <= elements;
    const axes = whole && tensorAxes(layout).length > 1 ? tensorAxes(layout) : [];
    const ways = [...axes.map((axis) => [`axis ${axis}`, axis]), ["memory order", IN_MEMORY]];
    const across = select("across", "Across", ways, "across");
    this.width = element("input", { id: "width", type: "number", min: 1, max: length, value: choices.width });
    this.width.addEventListener("input", () => {
      if (!(this.width.valueAsNumber >= 1)) return;
      typedWidths.set(this.key, { across: IN_MEMORY, width: Math.min(Math.floor(this.width.valueAsNumber), length) });
      Object.assign(choices, typedWidths.get(this.key));
      across.made.value = IN_MEMORY;
      this.arrange();
    });
    this.width.addEventListener("change", () => Object.assign(this.width, { value: choices.width }));
    this.basis = element("span", { id: "width-basis", class: "quiet" });
    const width = element("label", {}, "Row width ", this.width);
    return element("div", { class: "bar" }, layer.label, across.label, width, this.basis);
  }

  span() {
    const { shape, strides } = this.operand.layout;
    return shape.reduce((span, count, axis) => span + (count - 1) * strides[axis], 1);
  }

  // The distance between a tensor's rows in memory.
  memoryWidth() {
    const { layout } = this.operand;
    return tensorAxes(layout).map((axis) => layout.strides[axis]).sort((x, y) => x - y)[1];
  }

  get isAsFirst() {
    return this.choices.across === this.firstAcross && this.choices.width === this.operand.grid.width;
  }

  arrange() {
    const { operand, choices } = this;
    const inMemory = choices.across === IN_MEMORY;
    this.grid = inMemory ? memoryGrid(operand, choices.width) : tensorGrid(operand.layout, choices.across);
    this.view = this.grid;
    const other = typedWidths.has(this.key) ? "as typed" : inMemory ? "" : "from the tensor's shape";
    this.basis.textContent = this.isAsFirst ? operand.grid.basis : other;
    this.draw();
  }

  // Plotly would only stretch the cells, so they are worked out anew for what is in view.
  zoom(change) {
    if (!Object.keys(change).some((key) => key.includes("range"))) return;
    const covered = ({ range }, [low, high]) => {
      const first = Math.min(Math.max(Math.round(Math.min(...range) + 0.01), low), high - 1);
      return [first, Math.max(Math.min(Math.round(Math.max(...range) - 0.01) + 1, high), first + 1)];
    };
    const { xaxis, yaxis } = this.map.layout;
    const view = { rows: covered(yaxis, this.grid.rows), columns: covered(xaxis, this.grid.columns) };
    // A double click asks for the ranges that were last drawn, or for automatic ones.
    const same = `${[view.rows, view.columns]}` === `${[this.view.rows, this.view.columns]}`;
    this.view = same || xaxis.autorange ? this.grid : view;
    this.draw();
  }

  ring(entry) {
    this.ringed = entry;
    this.draw();
  }

  draw() {
    const { operand, grid, view } = this;
    const { side } = this.choices;
    const drawn = side === OF_ERRORS ? this.entries : this.entries.filter(({ part }) => part === operand.parts[0]);
    this.cells = cellsOf(drawn, grid, view, (this.isAsFirst && operand.tile) || [1, 1]);
    const ringed = this.ringed && grid.place(this.ringed);
    drawHeatMap(this.map, operand, { grid, view, cells: this.cells, side, ringed });
    this.caption.replaceChildren(...this.colourKey(), this.notes().join(" "));
  }

  colourKey() {
    const meanings = this.operand.histogram.map(([code]) => meaningOf(code));
    const errors = this.choices.side === OF_ERRORS;
    return [
      ["beyond", `beyond ${limitOf(this.operand)}`, errors && meanings.some(({ wrong, broken }) => wrong && !broken)],
      ["within", `within ${limitOf(this.operand)}`, errors && meanings.some(({ wrong }) => !wrong)],
      ["broken", "NaN or Inf", meanings.some(({ broken }) => broken)],
    ].flatMap(([style, text, used]) => (used ? element("span", { class: `key ${style}` }, text) : []));
  }

  windowNote() {
    const { start, elements, length } = this.operand;
    const part = `elements ${grouped(start)} to ${grouped(start + elements - 1)} of ${grouped(length)}`;
    return elements < length ? [`Only ${part} were looked at for this page.`] : [];
  }

  notes() {
    const { operand, cells, entries } = this;
    const { tile, histogram, parts } = operand;
    const notes = this.windowNote();
    if (operand.noise) notes.push(`Noise is an error of up to ${errorText(operand.noise)}, which is no fault of this op.`);
    const [down, across] = [cells.down.size, cells.across.size];
    if (down * across > 1) notes.push(`Each cell shows the worst of ${grouped(down)} × ${grouped(across)} elements.`);
    if (tile) {
      const total = histogram.reduce((sum, [, count]) => sum + count, 0);
      const held = new Set(entries.filter(({ code }) => code).map(({ index }) => index)).size;
      const marked = operand.compared ? "differ" : "are NaN or Inf";
      notes.push(`The page holds ${grouped(held)} of the ${grouped(total)} that ${marked}.`);
      if (!this.isAsFirst) notes.push("They were picked for the first arrangement, so here a blank cell may hide some.");
    }
    const outside = entries.filter((entry) => entry.code && !this.grid.place(entry)).length;
    if (outside) notes.push(`Memory order also shows the ${grouped(outside)} outside the tensor.`);
    if (this.choices.side !== OF_ERRORS && parts[0].name) notes.push(`Values are those of ${parts[0].name}.`);
    return [...notes, "Click a cell for its values. Drag to zoom, and double-click to go back."];
  }
}
