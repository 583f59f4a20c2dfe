// Error against launch number. What has no place on a log scale gets a labelled lane above or below it.
import { axisTitle, byId, colour, errorText, mainOp, opTitle, plot, plotText } from "./common.js";

// In order of drawing, so that origins lie on top.
const MARKS = {
  unknown: { tone: "quiet", symbol: "circle-open", size: 6 },
  noise: { tone: "blue", symbol: "circle", size: 5 },
  victim: { tone: "amber", symbol: "circle", size: 5 },
  growth: { tone: "violet", symbol: "square", size: 5 },
  warning: { tone: "amber", symbol: "triangle-up", size: 10 },
  missing: { tone: "pink", symbol: "triangle-down", size: 9 },
  extra: { tone: "pink", symbol: "triangle-up", size: 9 },
  suspect: { tone: "pink", symbol: "diamond-open", size: 10 },
  failed: { tone: "red", symbol: "diamond", size: 11 },
  origin: { tone: "red", symbol: "diamond", size: 11 },
};

function laneOf(row) {
  const error = Number(row.error ?? 0);
  if (row.lane) return row.lane;
  if (row.status === "unknown") return "not judged";
  // The op that stands for a step of several has no partner, yet its error is measured.
  if (row.ops.includes(null) && !(error > 0)) return "one run only";
  if (error === Infinity) return "NaN or Inf";
  return error > 0 ? null : "differs";
}

function scaleFor(rows, process, floorLabel) {
  const sizes = [...rows.filter((row) => !laneOf(row)).map((row) => row.error), ...process.tolerances];
  const low = sizes.length ? Math.floor(Math.log10(Math.min(...sizes)) - 0.2) : 1;
  const step = Math.max(1, Math.ceil(-low / 6));
  const ticks = new Map();
  for (let power = 0; power >= low; power -= step) ticks.set(power ? `1e${power}` : "1", power);
  ticks.set(floorLabel, Math.min(low, Math.min(1, ...ticks.values()) - step * 0.4) - step * 0.6);
  const lanes = [...new Set(rows.map(laneOf))].filter(Boolean).sort();
  for (const [place, lane] of lanes.entries()) ticks.set(lane, 0.3 + step * (place + 0.8));
  const powers = [...ticks.values()];
  return {
    height: (row) => (laneOf(row) ? 10 ** ticks.get(laneOf(row)) : row.error),
    floor: 10 ** ticks.get(floorLabel),
    axis: {
      type: "log",
      tickvals: powers.map((power) => 10 ** power),
      ticktext: [...ticks.keys()],
      range: [Math.min(...powers) - step / 2, Math.max(...powers) + step * 0.7],
      title: axisTitle(sizes.length ? "relative error" : ""),
    },
  };
}

export class Chart {
  constructor(data, select) {
    this.data = data;
    this.select = select;
  }

  async draw(processNumber, chosen) {
    const { data } = this;
    const process = data.processes[processNumber];
    const rows = process.plotted.map((place) => data.rows[place]);
    const scale = scaleFor(rows, process, data.floor);
    const traces = [
      {
        name: data.floor,
        x: process.agreeing.flatMap(([first, last]) => [first - 0.5, last + 0.5, null]),
        y: process.agreeing.flatMap(() => [scale.floor, scale.floor, null]),
        mode: "lines",
        line: { color: colour("green"), width: 5 },
        hoverinfo: "skip",
      },
      ...process.tolerances.map((tolerance) => ({
        name: `tolerance ${errorText(tolerance)}`,
        x: [process.first - 0.5, process.last + 1],
        y: [tolerance, tolerance],
        mode: "lines",
        line: { color: colour("quiet"), width: 1.3, dash: "dash" },
        hoverinfo: "skip",
      })),
      ...Object.keys(MARKS).map((status) => this.marks(status, rows, scale)),
    ].filter((trace) => trace.x.length);
    const target = byId("chart");
    await plot(target, traces, {
      xaxis: { title: axisTitle(data.axis), tickformat: ",d", dtick: process.last - process.first < 12 ? 1 : null },
      yaxis: scale.axis,
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hovermode: "closest",
      uirevision: `process ${processNumber}`,
      shapes: cursor(chosen),
    });
    target.removeAllListeners("plotly_click");
    target.on("plotly_click", ({ points }) => this.select(points[0].customdata));
  }

  mark(chosen) {
    window.Plotly.relayout(byId("chart"), { shapes: cursor(chosen) });
  }

  marks(status, all, scale) {
    const rows = all.filter((row) => row.status === status);
    const { tone, symbol, size } = MARKS[status];
    const label = (op) => `${opTitle(op)}: ${plotText(this.data.names[op.name].short)}`;
    return {
      name: status,
      x: rows.map((row) => row.at),
      y: rows.map(scale.height),
      customdata: rows.map((row) => row.key),
      text: rows.map((row) => `${label(mainOp(row))}<br>${status} ${errorText(row.error)}`),
      hoverinfo: "text",
      mode: "markers",
      marker: { color: colour(tone), symbol, size: Math.max(size, all.length < 100 ? 8 : 0), opacity: size > 6 ? 1 : 0.75 },
    };
  }
}

function cursor(row) {
  if (!row) return [];
  const line = { color: colour("focus"), width: 1 };
  return [{ type: "line", layer: "below", x0: row.at, x1: row.at, yref: "paper", y0: 0, y1: 1, line }];
}
