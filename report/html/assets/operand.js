// One operand's values: a heat map, the mismatches, and a histogram of their errors.
import { axisTitle, bytesOf, colour, element, errorText, grouped, plot } from "./common.js";

// Each element's relative error arrives as one byte, on a log scale, with 0 for none.
// report/html/values.py encodes it with the same three constants.
const CODES_PER_DECADE = 12;
const CODE_OF_ONE = 240;
const NOT_FINITE = 255;
const powerOf = (code) => (code - CODE_OF_ONE) / CODES_PER_DECADE;
const codeText = (code) => (code === NOT_FINITE ? "NaN or Inf" : `error about ${errorText(10 ** powerOf(code))}`);

// More cells than pixels would hide some, so neighbours merge and the worst is shown.
const MOST_COLUMNS = 320;
const MOST_ROWS = 128;
const WITHIN = ["#b5d2f5", "#3f83e0"];
const BEYOND = ["#f6d55c", "#f29e38", "#e8592e", "#c81e2e"];

// Cool up to the tolerance, which lies at the fraction `limit` of the scale, and hot past it.
function errorScale(limit) {
  const spread = (tones, from, to) =>
    from < to ? tones.map((tone, place) => [from + ((to - from) * place) / (tones.length - 1), tone]) : [];
  const edge = Math.round(Math.min(Math.max(limit, 0), 1) * 64) / 64;
  return [...spread(WITHIN, 0, edge), ...spread(BEYOND, edge, 1)];
}

export function operandView(operands) {
  const choice = element("select", { id: "operand" }, operands.map((operand) => new Option(operand.title)));
  const body = element("div", {});
  const bar = element("div", { class: "bar" }, element("h3", {}, "Values"), element("label", {}, "Operand ", choice));
  const controls = element("span", { class: "bar push" });
  bar.append(controls);
  const draw = () => drawOperand(operands[choice.selectedIndex], controls, body);
  choice.addEventListener("change", draw);
  return { node: element("section", {}, bar, body), draw };
}

export function purgePlots(container) {
  for (const old of container.querySelectorAll(".js-plotly-plot")) window.Plotly.purge(old);
}

function drawOperand(operand, controls, body) {
  const { cell, elements } = operand;
  const map = element("div", { id: "heatmap", role: "img", "aria-label": `Heat map of ${operand.title}` });
  const bars = element("div", { id: "histogram", role: "img", "aria-label": "Histogram of errors" });
  const layer = element(
    "select",
    { id: "layer", "aria-label": "What the heat map shows" },
    operand.layers.map((name) => new Option(name)),
  );
  const width = element("input", { id: "width", type: "number", min: cell, max: elements, step: cell });
  const slider = element("input", {
    type: "range",
    min: Math.log2(cell),
    max: Math.ceil(Math.log2(elements)),
    "aria-label": "Row width, in powers of two",
  });
  const redraw = () => drawHeatMap(map, operand, layer.value);
  const setWidth = (wanted) => {
    operand.width = Math.max(Math.round(Math.min(wanted, elements) / cell), 1) * cell;
    slider.value = Math.log2(operand.width);
    redraw();
  };
  width.addEventListener("input", () => width.valueAsNumber > 0 && setWidth(width.valueAsNumber));
  width.addEventListener("change", () => Object.assign(width, { value: operand.width }));
  slider.addEventListener("input", () => {
    setWidth(2 ** slider.valueAsNumber);
    width.value = operand.width;
  });
  layer.addEventListener("change", redraw);
  controls.replaceChildren(layer, element("label", {}, "Row width ", width), slider);
  purgePlots(body);
  body.replaceChildren(element("p", {}, operand.summary), map, element("p", { class: "quiet" }, operand.caption));
  if (operand.mismatches.length) body.append(element("div", { class: "pair" }, mismatchTable(operand), bars));
  if (operand.mismatches.length && operand.histogram.length) drawHistogram(bars, operand);
  setWidth(operand.width);
  width.value = operand.width;
}

function mismatchTable({ columns, mismatches }) {
  const line = (tag, cells) => element("tr", {}, cells.map((text) => element(tag, {}, text)));
  const table = element(
    "table",
    { id: "mismatches", class: "figures" },
    element("thead", {}, line("th", columns)),
    element("tbody", {}, mismatches.map((cells) => line("td", cells))),
  );
  return element("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Mismatches" }, table);
}

// Shrinks the cells to a grid that fits the map. Each entry is the index of the worst cell that it covers, or -1.
function worstCells(codes, columns) {
  const rows = Math.ceil(codes.length / columns);
  const across = Math.ceil(columns / MOST_COLUMNS);
  const down = Math.ceil(rows / MOST_ROWS);
  const grid = Array.from({ length: Math.ceil(rows / down) }, () => Array(Math.ceil(columns / across)).fill(-1));
  for (const [place, code] of codes.entries()) {
    const line = grid[Math.floor(place / columns / down)];
    const x = Math.floor((place % columns) / across);
    if (line[x] < 0 || code > codes[line[x]]) line[x] = place;
  }
  return { grid, across, down };
}

function drawHeatMap(target, operand, layer) {
  const { cell, start, width } = operand;
  const codes = bytesOf(operand.codes);
  const values = layer in operand.values ? new Float32Array(bytesOf(operand.values[layer]).buffer) : null;
  const { grid, across, down } = worstCells(codes, width / cell);
  const mapped = (pick) => grid.map((line) => line.map((place) => (place < 0 ? null : pick(place))));
  const label = (place) => {
    const error = codes[place] ? codeText(codes[place]) : "";
    const value = values ? Number(values[place].toPrecision(7)) : "";
    return `[${start + place * cell}${cell > 1 ? "…" : ""}] ${`${value} ${error}`.trim() || "no difference"}`;
  };
  const sheet = { type: "heatmap", dx: across * cell, x0: (across * cell - 1) / 2, dy: down, y0: (down - 1) / 2 };
  const flat = (tone, pick) => ({
    ...sheet,
    z: mapped((place) => (pick(place) ? 1 : null)),
    colorscale: [0, 1].map((end) => [end, colour(tone)]),
    showscale: false,
    hoverinfo: "skip",
  });
  const shown = { ...sheet, text: mapped(label), hoverinfo: "text", colorbar: { thickness: 10, outlinewidth: 0 } };
  if (values) {
    Object.assign(shown, { z: mapped((place) => values[place]), colorscale: "Viridis" });
  } else {
    const powers = operand.histogram.filter(([code]) => code < NOT_FINITE).map(([code]) => powerOf(code));
    const zmax = Math.ceil(Math.max(...powers, -20));
    const zmin = Math.floor(Math.min(...powers, zmax - 2));
    Object.assign(shown, {
      z: mapped((place) => (codes[place] % NOT_FINITE ? powerOf(codes[place]) : null)),
      zmin,
      zmax,
      colorscale: errorScale((Math.log10(operand.tolerance ?? 0) - zmin) / (zmax - zmin)),
      showscale: powers.length > 0,
    });
    Object.assign(shown.colorbar, { tickprefix: "1e", dtick: Math.ceil((zmax - zmin) / 5) });
  }
  const broken = (place) => (values ? !Number.isFinite(values[place]) : codes[place] === NOT_FINITE);
  const traces = [flat("sunk", () => true), flat("pink", broken), shown];
  if (operand.first !== null) traces.push(ring(operand.first - start, width));
  const rows = Math.ceil((codes.length * cell) / width);
  plot(target, traces, {
    xaxis: { showgrid: false, range: [-0.5, width - 0.5], tickformat: "d", dtick: width < 12 ? 1 : null },
    yaxis: { showgrid: false, range: [rows - 0.5, -0.5], tickformat: "d", dtick: rows < 8 ? 1 : null },
    showlegend: false,
  });
}

function ring(index, width) {
  const marker = { symbol: "circle-open", size: 20, color: colour("text"), line: { width: 1.5 } };
  const place = { x: [index % width], y: [Math.floor(index / width)] };
  return { ...place, mode: "markers", marker, cliponaxis: false, hoverinfo: "skip" };
}

function drawHistogram(target, { histogram, tolerance }) {
  const limit = tolerance ? [Math.log10(tolerance)] : [];
  const finite = histogram.filter(([code]) => code < NOT_FINITE);
  const powers = [...finite.map(([code]) => powerOf(code)), ...limit];
  const [low, high] = powers.length ? [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))] : [0, 0];
  const step = Math.max(Math.ceil((high - low) / 4), 1);
  const ticks = new Map();
  for (let power = high; power >= low; power -= step) ticks.set(power, power ? `1e${power}` : "1");
  const bin = high - low > 3 ? 0.5 : 0.25;
  const counts = new Map();
  for (const [code, count] of finite) {
    const middle = (Math.ceil(powerOf(code) / bin) - 0.5) * bin;
    counts.set(middle, (counts.get(middle) ?? 0) + count);
  }
  const tones = [...counts.keys()].map((power) => colour(power + bin / 2 <= limit[0] ? "blue" : "red"));
  if (finite.length < histogram.length) {
    ticks.set(high + step, "NaN/Inf");
    counts.set(high + step, histogram.at(-1)[1]);
    tones.push(colour("pink"));
  }
  const bars = {
    type: "bar",
    x: [...counts.keys()],
    y: [...counts.values()],
    width: bin * 0.9,
    marker: { color: tones },
    hovertext: [...counts.values()].map((count) => `${grouped(count)} elements`),
    hoverinfo: "text",
  };
  const line = { color: colour("quiet"), width: 1.3, dash: "dash" };
  const label = { text: "tolerance", textposition: "end", font: { size: 11 }, textangle: 0, xanchor: "left" };
  plot(target, [bars], {
    xaxis: {
      title: axisTitle("relative error"),
      tickvals: [...ticks.keys()],
      ticktext: [...ticks.values()],
      range: [low - bin, Math.max(...ticks.keys()) + bin],
    },
    yaxis: { title: axisTitle("elements"), dtick: Math.max(...counts.values()) < 6 ? 1 : null },
    shapes: limit.map((x) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 0.88, line, label })),
  });
}
