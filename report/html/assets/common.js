// What the parts of the page share. Text from a run reaches the page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

export const grouped = (count) => count.toLocaleString("en");
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

const MEANINGS = {
  same: "It wrote the same bits in both runs",
  "in step": "One of several ops that do one job, and are compared by what they leave",
  passed: "The check found no fault in it",
  "not judged": "The recording does not hold enough to judge it, or it was left out",
  noise: "Its difference is within tolerance, is ignored, or is no result",
  missing: "Only A has it, and nothing came of that",
  extra: "Only B has it, and nothing came of that",
  growth: "It is beyond the tolerance, but only by rounding",
  victim: "It inherits its error from an op at fault",
  "has Inf": "It carries an earlier Inf on",
  "has NaN": "It carries an earlier NaN on",
  warning: "Something is unusual, but it does not fail the check",
  "maybe race": "It may race with another op, which the recording cannot prove",
  suspect: "It may be at fault, but the evidence does not show that",
  race: "Nothing orders it and another op that uses the same memory",
  failed: "It fails the check",
  origin: "It is at fault: its inputs do not explain its error",
};
const classOf = (status) => status.toLowerCase().replace(" ", "-");
export const statusText = (status) => MEANINGS[status];
export const badge = (status) => element("span", { class: `badge ${classOf(status)}`, title: MEANINGS[status] }, status);

// As error_text in report/wording/differences.py has it. What is no number arrives in words.
export function errorText(error) {
  if (typeof error === "string") return error;
  if (!error) return "";
  if (error < 1e-3) return error.toExponential(1).replace(/-(\d)$/, "-0$1");
  return `${error >= 0.1 ? Math.round(100 * error) : Number((100 * error).toPrecision(2))}%`;
}

export const briefErrorText = (error) => ({ unknown: "?", "NaN or Inf": "NaN/Inf" })[error] ?? errorText(error);

// The figure on a bar. That is full at `most`, or else spans the eight decades up to 100%.
export function errorBar(error, status, most) {
  const sized = most ? error / most : 1 + Math.log10(error) / 8;
  const length = typeof error === "number" ? Math.min(Math.max(sized, 0.03), 1) : Number(error === "NaN or Inf");
  const style = `--length: ${error ? Math.round(100 * length) : 0}%`;
  return element("span", { class: `gauge ${classOf(status)}`, style }, briefErrorText(error));
}

// Launch numbers are B's, so one of A's says so.
export function opTitle({ ops }, op) {
  const title = op.launch ? `launch ${grouped(op.launch)}` : `op ${grouped(op.number)}`;
  return op.side < ops.length - 1 ? `${title} of A` : title;
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// Plotly interprets a few HTML tags in its labels, so text from a run is escaped first.
export const plotText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function plot(target, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("sunk"), linecolor: colour("line"), zeroline: false, automargin: true };
  const themed = {
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { color: colour("quiet"), family: getComputedStyle(document.body).fontFamily, size: 12 },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") } },
    margin: { l: 10, r: 10, t: 6, b: 10 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  };
  return window.Plotly.react(target, traces, themed, { displayModeBar: false, responsive: true, showTips: false });
}

export const axisTitle = (text) => ({ text, standoff: 6 });
