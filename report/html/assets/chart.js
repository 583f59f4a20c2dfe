// Error against launch number. What has no place on a log scale gets a labelled lane above or below it.
import { axisTitle, byId, colour, errorText, opTitle, plot, plotText } from "./common.js";
import { mainOp, rowsOf } from "./rows.js";

// In order of drawing, so that origins lie on top. A dot is inherited, and a diamond is an op's own.
const MARKS = {
  "not judged": { tone: "quiet", symbol: "circle-open", size: 6 },
  "set aside": { tone: "quiet", symbol: "circle", size: 4 },
  "inherited noise": { tone: "blue", symbol: "circle", size: 5 },
  "inherited rounding": { tone: "violet", symbol: "circle", size: 5 },
  "inherited from a fault": { tone: "amber", symbol: "circle", size: 5 },
  "own rounding": { tone: "teal", symbol: "diamond", size: 7 },
  "has Inf": { tone: "violet", symbol: "circle", size: 6 },
  "has NaN": { tone: "amber", symbol: "circle", size: 6 },
  warning: { tone: "amber", symbol: "triangle-up", size: 10 },
  missing: { tone: "pink", symbol: "triangle-down", size: 8 },
  extra: { tone: "pink", symbol: "triangle-up", size: 8 },
  "maybe race": { tone: "amber", symbol: "x", size: 10 },
  suspect: { tone: "pink", symbol: "diamond-open", size: 11 },
  race: { tone: "red", symbol: "x", size: 11 },
  failed: { tone: "red", symbol: "diamond", size: 12 },
  origin: { tone: "red", symbol: "diamond", size: 12 },
};
const INHERITED = { noise: "inherited noise", growth: "inherited rounding", victim: "inherited from a fault" };

function seriesOf({ status, own, error, grounds }) {
  if (!(status in INHERITED)) return status;
  if (grounds.aside) return "set aside";
  return own && error ? "own rounding" : INHERITED[status];
}

const isSized = (error) => typeof error === "number" && error > 0;

function laneOf(row) {
  if (row.key in row.process.lanes) return row.process.lanes[row.key];
  if (isSized(row.error)) return null;
  if (row.status === "not judged") return row.status;
  if (row.error && row.error !== "unknown") return row.error;
  return row.ops.includes(null) && !row.members ? "one run only" : "size unknown";
}

function scaleFor(rows, floorLabel) {
  const sized = rows.filter((row) => !laneOf(row));
  const sizes = [...sized.map((row) => row.error), ...sized.filter(hasStem).map((row) => row.inherited)].filter(isSized);
  const low = sizes.length ? Math.floor(Math.log10(Math.min(...sizes)) - 0.1) : 1;
  const high = sizes.length ? Math.min(Math.ceil(Math.log10(Math.max(...sizes))), 0) : 0;
  const step = Math.max(1, Math.ceil((high - low) / 6));
  const ticks = new Map();
  for (let power = high; power >= low; power -= step) ticks.set(errorText(10 ** power).replace(".0e", "e"), power);
  ticks.set(floorLabel, Math.min(low, Math.min(1, ...ticks.values()) - step * 0.4) - step * 0.6);
  const lanes = [...new Set(rows.map(laneOf))].filter(Boolean).sort();
  for (const [place, lane] of lanes.entries()) ticks.set(lane, high + 0.3 + step * (place + 0.5));
  const powers = [...ticks.values()];
  return {
    height: (row) => (laneOf(row) ? 10 ** ticks.get(laneOf(row)) : row.error),
    floor: 10 ** ticks.get(floorLabel),
    axis: {
      type: "log",
      tickvals: powers.map((power) => 10 ** power),
      ticktext: [...ticks.keys()],
      range: [Math.min(...powers) - step / 2, Math.max(...powers) + step * 0.9],
    },
  };
}

const hasStem = (row) => ["origin", "suspect"].includes(row.status) && !laneOf(row) && row.inherited !== "unknown";

// From the error that an op at fault was given, up to the error that it left.
function stems(rows, scale) {
  const line = { color: colour("red"), width: 2 };
  return {
    name: "added to its inputs' error",
    x: rows.flatMap((row) => [row.at, row.at, null]),
    y: rows.flatMap((row) => [row.inherited || scale.floor, row.error, null]),
    mode: "lines",
    line,
    opacity: rows.length > 20 ? 0.35 : 1,
    hoverinfo: "skip",
  };
}

function hoverText(row) {
  const inputs = isSized(row.inherited) ? `; it inherits ${errorText(row.inherited)}` : "";
  const error = row.error ? `, ${errorText(row.error)}${inputs}` : "";
  return `${opTitle(row, mainOp(row))}: ${plotText(row.name.short)}<br>${row.status}${error}`;
}

function marks(series, rows, scale, sparse) {
  const { tone, symbol, size } = MARKS[series];
  return {
    name: series,
    x: rows.map((row) => row.at),
    y: rows.map(scale.height),
    customdata: rows.map((row) => row.place),
    text: rows.map(hoverText),
    hoverinfo: "text",
    mode: "markers",
    marker: { color: colour(tone), symbol, size: Math.max(size, sparse ? 8 : 0), opacity: size > 7 ? 1 : 0.75 },
  };
}

// Names the op that the page opens on, on whichever side has more room.
function caption(row, { first, last }) {
  if (!row) return [];
  const right = row.at - first > (last - first) / 4;
  const place = { x: row.at, y: 1, yref: "paper", xanchor: right ? "right" : "left", xshift: right ? -4 : 4 };
  const style = { showarrow: false, font: { color: colour("text") } };
  return [{ ...place, ...style, yanchor: "top", text: plotText(row.name.short) }];
}

export class Chart {
  constructor(data, select) {
    this.data = data;
    this.select = select;
  }

  async draw(chosen) {
    const { process } = chosen;
    const all = rowsOf(this.data, process);
    const rows = process.plotted.map((place) => all[place]);
    const paired = this.data.sides.length > 1;
    const floor = paired ? "equal" : "passed";
    const scale = scaleFor(rows, floor);
    const inSeries = (series) => rows.filter((row) => seriesOf(row) === series);
    const traces = [
      {
        name: floor,
        x: process.agreeing.flatMap(([first, last]) => [first - 0.5, last + 0.5, null]),
        y: process.agreeing.flatMap(() => [scale.floor, scale.floor, null]),
        mode: "lines",
        line: { color: colour("green"), width: 5 },
        hoverinfo: "skip",
      },
      ...Object.keys(MARKS).map((series) => marks(series, inSeries(series), scale, rows.length < 100)),
      stems(rows.filter(hasStem), scale),
    ].filter((trace) => trace.x.length);
    const target = byId("chart");
    await plot(target, traces, {
      xaxis: {
        title: axisTitle(paired ? `launch in ${"AB"[process.side]}` : "launch"),
        tickformat: ",d",
        dtick: process.last - process.first < 12 ? 1 : null,
      },
      yaxis: scale.axis,
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
      hovermode: "closest",
      uirevision: `process ${process.place}`,
      shapes: cursorAt(chosen),
      annotations: caption(rows.find((row) => row.key === process.opening), process),
    });
    target.removeAllListeners("plotly_click");
    target.on("plotly_click", ({ points }) => this.select(all[points[0].customdata]));
  }

  mark(chosen) {
    return window.Plotly.relayout(byId("chart"), { shapes: cursorAt(chosen) });
  }
}

function cursorAt({ at }) {
  if (at === undefined) return [];
  const line = { color: colour("focus"), width: 1, dash: "dot" };
  return [{ type: "line", layer: "below", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line }];
}
