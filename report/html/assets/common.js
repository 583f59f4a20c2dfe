// What the parts of the page share. Text from a run reaches the page only as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

export const badge = (status) => element("span", { class: `badge ${status}` }, status);
export const grouped = (count) => count.toLocaleString("en");
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

// JSON has no NaN or Infinity, so an error may arrive as a string.
export function errorText(error) {
  const size = Number(error ?? 0);
  if (Number.isNaN(size)) return "?";
  if (size === Infinity) return "NaN/Inf";
  if (size === 0) return "";
  return size < 0.01 ? size.toExponential(1) : size.toPrecision(2);
}

// The op that stands for a row: B's, or A's where B has none.
export const mainOp = (row) => row.ops.findLast(Boolean);
export const opTitle = (op) => (op.launch ? `launch ${op.launch}` : `op ${op.number}`);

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
