// Draws an operand's elements as a heat map, and their errors as a histogram.
import { axisTitle, colour, errorText, grouped, plot, plotText } from "./common.js";
import { entryName, entryTexts, isBroken, limitOf, meaningOf } from "./elements.js";
import { multiplesIn, rowMarks } from "./grid.js";

// More cells than pixels would hide some, so neighbours merge and the worst is shown.
const MOST_MAP_COLUMNS = 256;
const MOST_MAP_ROWS = 100;
const MOST_SLICE_LINES = 32;
const WITHIN_TONES = ["#b5d2f5", "#3f83e0"];
const BEYOND_TONES = ["#f2c037", "#f29e38", "#e8592e", "#d41f30"];

const toneScale = (tones) => tones.map((tone, place) => [place / (tones.length - 1), tone]);

// Splits a range of rows or columns into cells. They begin at multiples of their size, as tiles do.
function cellsAlong([low, high], most, tile) {
  const size = Math.ceil((high - low) / most / tile) * tile;
  const first = Math.floor(low / size);
  return { size, first, count: Math.ceil(high / size) - first, middle: first * size + (size - 1) / 2 };
}

// `view` has the rows and columns to draw, and `tile` the fewest of each that one cell may stand for.
export function cellsOf(entries, grid, view, tile) {
  const down = cellsAlong(view.rows, MOST_MAP_ROWS, tile[0]);
  const across = cellsAlong(view.columns, MOST_MAP_COLUMNS, tile[1]);
  const worst = Array.from({ length: down.count }, () => Array(across.count).fill(null));
  for (const entry of entries) {
    const place = grid.place(entry);
    const line = place && worst[Math.floor(place[0] / down.size) - down.first];
    const x = place && Math.floor(place[1] / across.size) - across.first;
    if (line && x in line && (!line[x] || entry.code > line[x].code)) line[x] = entry;
  }
  return { worst, down, across };
}

// `side` is the column of values to show, or -1 for the errors. `ringed` is a row and a column.
export function drawHeatMap(target, operand, { grid, view, cells, side, ringed }) {
  const { worst, down, across } = cells;
  const sheet = (name, pick, more) => ({
    type: "heatmap",
    name,
    x0: across.middle,
    dx: across.size,
    y0: down.middle,
    dy: down.size,
    z: worst.map((line, y) => line.map((entry, x) => pick(entry, y, x) ?? null)),
    hoverinfo: "skip",
    showscale: false,
    ...more,
  });
  const flat = (name, tone, test) =>
    sheet(name, (...cell) => (test(...cell) ? 1 : null), { colorscale: toneScale([tone, tone]) });
  const inside = (_, y, x) => grid.holds((down.first + y) * down.size, (across.first + x) * across.size);
  const value = (entry) => (entry ? Number(entry.numbers[side]) : null);
  const broken = (entry) => entry && (side < 0 ? meaningOf(entry.code).broken : isBroken(value(entry)));
  const bar = { thickness: 10, outlinewidth: 0 };
  const traces = [
    flat("extent", colour("sunk"), inside),
    ...(side < 0
      ? errorSheets(operand, sheet, bar)
      : [sheet("values", value, { colorscale: "Viridis", showscale: true, colorbar: bar })]),
    flat("NaN or Inf", colour("pink"), broken),
    sheet("labels", (entry) => entry && 1, {
      opacity: 0,
      hoverinfo: "text",
      hoverongaps: false,
      text: worst.map((line) => line.map((entry) => (entry ? hoverLabel(operand, entry) : ""))),
    }),
  ];
  const within = (place, [low, high]) => low <= place && place < high;
  if (ringed && within(ringed[0], view.rows) && within(ringed[1], view.columns)) {
    const marker = { symbol: "circle-open", size: 18, color: colour("text"), line: { width: 1.5 } };
    const place = { x: [ringed[1]], y: [ringed[0]] };
    traces.push({ name: "ring", ...place, mode: "markers", marker, cliponaxis: false, hoverinfo: "skip" });
  }
  const [[top, bottom], [left, right]] = [view.rows, view.columns];
  const { slice, ticks } = rowMarks(grid, view.rows);
  const edges = slice > 1 && bottom - top <= slice * MOST_SLICE_LINES ? multiplesIn([top + 1, bottom], slice) : [];
  const line = { color: colour("quiet"), width: 1 };
  return plot(target, traces, {
    xaxis: {
      title: axisTitle(grid.title),
      showgrid: false,
      range: [left - 0.5, right - 0.5],
      tickformat: "d",
      dtick: right - left < 12 ? 1 : null,
    },
    yaxis: { showgrid: false, range: [bottom - 0.5, top - 0.5], tickvals: ticks, ticktext: ticks.map(grid.rowName) },
    shapes: edges.map((y) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y - 0.5, y1: y - 0.5, line })),
    showlegend: false,
  });
}

// Cool within the tolerance and hot beyond it. An error without a size, as an integer's, gets the last tone.
function errorSheets({ histogram }, sheet, bar) {
  const meanings = histogram.map(([code]) => meaningOf(code));
  const powers = [false, true].map((wrong) =>
    meanings.filter((each) => each.wrong === wrong && each.power !== null).map((each) => each.power),
  );
  const both = powers.every((each) => each.length);
  return [false, true].map((wrong) => {
    const own = powers[Number(wrong)];
    const zmax = own.length ? Math.ceil(Math.max(...own)) : 0;
    const zmin = Math.floor(Math.min(...own, zmax - 1));
    const tickvals = multiplesIn([zmin, zmax + 1], Math.ceil((zmax - zmin) / 3));
    const pick = (entry) => {
      const meaning = entry?.code && meaningOf(entry.code);
      return meaning && meaning.wrong === wrong ? (meaning.power ?? (wrong ? zmax : zmin)) : null;
    };
    return sheet(wrong ? "beyond" : "within", pick, {
      zmin,
      zmax,
      colorscale: toneScale(wrong ? BEYOND_TONES : WITHIN_TONES),
      showscale: own.length > 0,
      colorbar: {
        ...bar,
        tickvals,
        ticktext: tickvals.map((power) => errorText(10 ** power)),
        ...(both && { len: 0.5, y: wrong ? 0.75 : 0.25 }),
      },
    });
  });
}

function hoverLabel(operand, entry) {
  const { layout, sides, compared } = operand;
  const lines = [entryName(entry, layout), ...entryTexts(entry).map((text, at) => `${sides[at]}: ${text}`)];
  if (compared && entry.code) lines.push(`${meaningOf(entry.code).wrong ? "beyond" : "within"} ${limitOf(operand)}`);
  else if (compared && !Object.is(...entry.numbers)) lines.push("the op left it as it was");
  return lines.map(plotText).join("<br>");
}

// `sized` has the meaning and the count of each code whose error has a size.
export function drawHistogram(target, sized, limit) {
  const powers = sized.map(({ power }) => power);
  const [low, high] = [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))];
  const bin = high - low > 3 ? 1 / 2 : 1 / 6;
  const bars = [false, true].map((wrong) => {
    const counts = new Map();
    for (const { power, count } of sized.filter((each) => each.wrong === wrong)) {
      const middle = (Math.floor(power / bin) + 0.5) * bin;
      counts.set(middle, (counts.get(middle) ?? 0) + count);
    }
    const name = wrong ? "beyond" : "within";
    return {
      type: "bar",
      name,
      x: [...counts.keys()],
      y: [...counts.values()],
      width: bin * 0.9,
      marker: { color: wrong ? BEYOND_TONES[2] : WITHIN_TONES[1] },
      hovertext: [...counts.values()].map((count) => `${grouped(count)} ${name} ${limit}`),
      hoverinfo: "text",
    };
  });
  const tickvals = multiplesIn([low, high + 1], Math.ceil((high - low) / 3));
  const most = Math.max(...bars.flatMap(({ y }) => y));
  const logarithmic = { type: "log", dtick: most > 1e5 ? 2 : 1, range: [-0.3, Math.log10(most) + 0.4] };
  plot(target, bars, {
    xaxis: {
      title: axisTitle("error of an element"),
      tickvals,
      ticktext: tickvals.map((power) => errorText(10 ** power)),
      range: [low - bin, high + bin],
    },
    // A few wrong elements must show beside millions that are only noisy.
    yaxis: { title: axisTitle("elements"), ...(most > 100 ? logarithmic : { dtick: most < 6 ? 1 : null }) },
    barmode: "stack",
    showlegend: false,
  });
}
