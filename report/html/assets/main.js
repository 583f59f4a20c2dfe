// Unpacks the page and ties its parts to one selection, which the address holds.
import { Chart } from "./chart.js";
import { byId, bytesOf, element } from "./common.js";
import { showDetail } from "./detail.js";
import { OpList } from "./list.js";
import { locate } from "./rows.js";

function unpack(id) {
  const packed = new Blob([bytesOf(byId(id).textContent)]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// Marks an entry of the history. Going back to one leaves the scrolling to the browser.
const VISITED = "visited";
const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
root.dataset.theme = prefersDark.matches ? "dark" : "light";

const [json, library] = await Promise.all([unpack("data"), unpack("plotly")]);
document.head.append(element("script", {}, library));
const report = JSON.parse(json);

const chart = new Chart(report, (row) => {
  select(row);
  revealDetail();
});
const list = new OpList(report, select);
const atAddress = () => locate(report, location.hash.slice(1));
let chosen;
let plotted;
let resting;

// A key that is held down selects faster than plots can be drawn or a browser takes addresses.
// So both wait until it rests, and all the ops that it passed make one entry in the history.
function select(row, held = false) {
  if (row.key === chosen.key) return;
  clearTimeout(resting);
  chosen = row;
  list.show(row);
  const settle = () => {
    history[held ? "replaceState" : "pushState"](VISITED, "", `#${row.key}`);
    draw();
  };
  if (held) resting = setTimeout(settle, 100);
  else settle();
}

function followAddress() {
  clearTimeout(resting);
  chosen = atAddress();
  list.show(chosen);
  const drawn = draw();
  if (location.hash && history.state !== VISITED) revealDetail();
  history.replaceState(VISITED, "");
  return drawn;
}

// The chart stays in view above the panel, if there is room for both.
function revealDetail() {
  const top = () => byId("detail").getBoundingClientRect().top;
  if (top() < 0 || top() > innerHeight / 2) byId("workspace").scrollIntoView();
  if (top() > innerHeight - 200) byId("detail").scrollIntoView();
}

function draw() {
  const { process } = chosen;
  showDetail(report, chosen);
  if (!process) return;
  if (process === plotted) return chart.mark(chosen);
  plotted = process;
  byId("process").selectedIndex = process.place;
  return chart.draw(chosen);
}

function setTheme(dark) {
  root.dataset.theme = dark ? "dark" : "light";
  plotted = undefined;
  draw();
}

byId("theme").addEventListener("click", () => setTheme(root.dataset.theme !== "dark"));
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
addEventListener("hashchange", followAddress);
addEventListener("click", ({ target }) => {
  // A link to the op that is selected changes no address.
  if (target.closest("a")?.href === location.href) setTimeout(revealDetail);
});

byId("process-label").hidden = report.processes.length < 2;
byId("process").append(...report.processes.map(({ name, state }) => new Option(`${name}: ${state}`)));
byId("process").addEventListener("change", ({ target }) => select(locate(report, `p${target.selectedIndex}`)));

addEventListener("keydown", (event) => {
  if (event.target.matches("input, #detail select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = {
    "/": () => {
      byId("search").focus();
      byId("search").select();
    },
    j: () => list.move(1, event.repeat),
    k: () => list.move(-1, event.repeat),
    n: () => list.next(1, event.repeat),
    p: () => list.next(-1, event.repeat),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

await followAddress();
root.dataset.ready = "yes";
