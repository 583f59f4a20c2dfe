// Arranges rows as a tree. A node has a label, and a row or children; a step of several ops has both.
import { mainOp } from "./rows.js";

const job = (name) => name.operator ?? name.kernel;

// What prepares a model is kept apart from what reads its results, or their damage would stand above its cause.
function modulePath({ name, early }, phased) {
  // A number stays with its list, as in "layers.9".
  const modules = name.module?.split(/\.(?!\d+(?:\.|$))/) ?? [early ? "(before any module)" : "(no module)"];
  const parts = modules.map((label, depth) => ({ label, joint: depth ? "." : " › " }));
  return [...(phased && name.phase ? [{ label: name.phase }] : []), ...parts, { label: job(name), joint: ": " }];
}

function rangePath({ name, range }) {
  const labels = [...range.split("/"), name.call].filter(Boolean);
  return [...labels, name.short].map((label) => ({ label }));
}

// The views that suit these rows, the most telling first. Each gives the path to a row's place.
export function viewsOf(rows) {
  const names = [...new Set(rows.map((row) => row.name))];
  const phased = new Set(names.map((name) => name.phase).filter(Boolean)).size > 1;
  const [ranged, called] = [rows.some((row) => row.range), names.some((name) => name.call)];
  const views = new Map();
  if (names.some((name) => name.module || name.operator)) views.set("by module", (row) => modulePath(row, phased));
  if (ranged || called) views.set(ranged ? "by range" : "by library call", rangePath);
  return views.set("in order", null).set("by kernel", ({ name }) => [{ label: name.kernel }]);
}

// An error that is no number counts as the largest if it is a NaN or an Inf, and otherwise as the least.
const weightOf = (error) => (typeof error === "number" ? error : error === "NaN or Inf" ? Infinity : Number.MIN_VALUE);
const larger = (x, y) => (weightOf(y) > weightOf(x) ? y : x);

// Where A runs something else, its name comes first.
const inBoth = ({ ops }, form) => [...new Set(ops.filter(Boolean).map((op) => form(op.name)))].join(" → ");
const ownLabel = (row, form) => (row.members || row.ops[0]?.name === row.name ? form(row.name) : inBoth(row, form));

function leafOf(row, label, folded = true) {
  const { key, status, concern, error } = row;
  const leaf = { id: key, label, row, count: 1, status, concern, error, own: row.own ? error : 0 };
  if (!(folded && row.members)) return leaf;
  const inOrder = (x, y) => mainOp(x).side - mainOp(y).side || mainOp(x).number - mainOp(y).number;
  const named = (name) => (name.operator ? `${name.operator}: ${name.kernel}` : name.kernel);
  const children = [...row.members, row].sort(inOrder).map((each) => ({
    ...leafOf(each, inBoth(each, named), false),
    ...(each === row && { id: `${key}-last`, status: "in step", error: 0, own: 0 }),
  }));
  return { ...leaf, children };
}

// Groups hold all the ops with one path, in the order in which each first ran.
export function treeOf(rows, pathOf) {
  if (!pathOf) return rows.map((row) => leafOf(row, ownLabel(row, (name) => name.short)));
  const root = { id: "", groups: new Map() };
  const known = new Map();
  for (const row of rows) {
    if (!known.has(row.name)) known.set(row.name, new Map());
    const byRange = known.get(row.name);
    const key = `${row.early} ${row.range}`;
    if (!byRange.has(key)) byRange.set(key, pathOf(row).reduce(groupIn, root));
    byRange.get(key).leaves.push(leafOf(row, ownLabel(row, (name) => name.kernel)));
  }
  return [...root.groups.values()].map(summarised);
}

function groupIn(parent, { label, joint = " › " }) {
  const id = `${parent.id}${joint}${label}`;
  if (!parent.groups.has(id)) parent.groups.set(id, { id, label, joint, groups: new Map(), leaves: [] });
  return parent.groups.get(id);
}

// A group takes the worst of its children, but for errors that do not count.
// One with an only child becomes one line with it.
function summarised({ id, label, joint, groups, leaves }) {
  const children = [...groups.values()].map(summarised).concat(leaves);
  const [first] = children;
  if (children.length === 1) return { ...first, joint, label: leaves.length ? label : label + first.joint + first.label };
  const group = { id, label, joint, children, count: 0, concern: -1, error: 0, own: 0 };
  for (const { row, count, status, concern, error, own } of children) {
    group.count += count;
    if (concern > group.concern) Object.assign(group, { status, concern });
    if (!row?.grounds.aside) group.error = larger(group.error, error);
    group.own = larger(group.own, own);
  }
  return group;
}

// The nodes from the top down to the row's own. Empty if the tree lacks it.
export function trailTo(nodes, row) {
  for (const node of nodes) {
    if (node.row === row) return [node];
    const trail = node.children && trailTo(node.children, row);
    if (trail?.length) return [node, ...trail];
  }
  return [];
}
