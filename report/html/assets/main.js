// Unpacks the page and ties its parts to one selection.
import { Chart } from "./chart.js";
import { byId, bytesOf, element } from "./common.js";
import { showDetail } from "./detail.js";
import { OpList } from "./list.js";

function unpack(id) {
  const packed = new Blob([bytesOf(byId(id).textContent)]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
root.dataset.theme = prefersDark.matches ? "dark" : "light";

const [json, library] = await Promise.all([unpack("data"), unpack("plotly")]);
document.head.append(element("script", {}, library));
const report = JSON.parse(json);
// A link may name a row by its op in either run. The keys are those of op_key in report/html/sequence.py.
const keysOf = (row) => (row.ops ?? []).flatMap((op, side) => (op ? `p${row.process}-${"ab"[side]}${op.number}` : []));
report.byKey = new Map(report.rows.flatMap((row) => keysOf(row).map((key) => [key, row])));

const chart = new Chart(report, select);
const list = new OpList(report, select);
let chosen;
let shownProcess;
let nextFrame;

function select(key) {
  const row = report.byKey.get(key);
  if (!row || row === chosen) return;
  chosen = row;
  history.replaceState(null, "", `#${row.key}`);
  list.show(row.process, row);
  // A key that is held down selects faster than the plots can be drawn, so only the latest selection is.
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(() => {
    if (row.process !== shownProcess) return showProcess(row.process);
    chart.mark(row);
    showDetail(report, row);
  });
}

function showProcess(process) {
  shownProcess = process;
  byId("process").value = process;
  list.show(process, chosen);
  showDetail(report, chosen);
  return chart.draw(process, chosen);
}

function setTheme(dark) {
  root.dataset.theme = dark ? "dark" : "light";
  showProcess(shownProcess);
}

byId("theme").addEventListener("click", () => setTheme(root.dataset.theme !== "dark"));
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
addEventListener("hashchange", () => select(location.hash.slice(1)));

byId("process-label").hidden = report.processes.length < 2;
byId("process").append(...report.processes.map((process, place) => new Option(process.label, place)));
byId("process").addEventListener("change", ({ target }) => {
  chosen = report.byKey.get(report.processes[target.selectedIndex].opening);
  showProcess(target.selectedIndex);
});

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = {
    "/": () => byId("search").focus(),
    j: () => list.move(1),
    k: () => list.move(-1),
    n: () => list.nextDifference(1),
    p: () => list.nextDifference(-1),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

chosen = report.byKey.get(location.hash.slice(1)) ?? report.byKey.get(report.opening);
if (report.processes.length) await showProcess(chosen?.process ?? 0);
else showDetail(report, null);
root.dataset.ready = "yes";
