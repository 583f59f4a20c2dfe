// Places an operand's elements in rows and columns. report/html/grids.py chooses the first arrangement.
import { tensorAxes } from "./elements.js";

const MOST_ROW_TICKS = 8;

// Memory in rows of `width`. Rows count from the pointer, even if the page holds only a later part.
export function memoryGrid({ start, elements }, width) {
  return {
    rows: [Math.floor(start / width), Math.ceil((start + elements) / width)],
    columns: [0, width],
    title: "column",
    slices: [],
    place: ({ index }) => [Math.floor(index / width), index % width],
    holds: (row, column) => row * width + column < start + elements,
    rowName: (row) => `row ${row}`,
  };
}

// A tensor with one axis across. The others run down, in their order.
export function tensorGrid(layout, across) {
  const { shape } = layout;
  const down = tensorAxes(layout).filter((axis) => axis !== across);
  const rowsPer = (axis) => down.reduce((rows, later) => (later > axis ? rows * shape[later] : rows), 1);
  const coordinate = (row, axis) => (down.includes(axis) ? Math.floor(row / rowsPer(axis)) % shape[axis] : 0);
  const rowOf = (coordinates) => down.reduce((row, axis) => row * shape[axis] + coordinates[axis], 0);
  return {
    rows: [0, rowsPer(-1)],
    columns: [0, shape[across]],
    title: `axis ${across}`,
    slices: down.map(rowsPer), // How many rows a step along each axis takes.
    place: ({ coordinates }) => coordinates && [rowOf(coordinates), coordinates[across]],
    holds: () => true,
    rowName: (row) => `[${shape.map((_, axis) => (axis === across ? ":" : coordinate(row, axis))).join(", ")}]`,
  };
}

export function multiplesIn([low, high], step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.ceil(high / step) - first }, (_, place) => (first + place) * step);
}

// The rows that get a label, and the height of the largest slice of which several are in view.
export function rowMarks(grid, rows) {
  const height = rows[1] - rows[0];
  const slices = grid.slices.filter((size) => size < height);
  const round = [...Array(11).keys()].flatMap((power) => [1, 2, 4, 5, 8].map((digit) => digit * 10 ** power));
  // A step divides the slice above it, so that each slice begins with a label.
  const steps = (slices.length ? slices : [1]).flatMap((size, at) =>
    round.map((factor) => factor * size).filter((step) => at === 0 || slices[at - 1] % step === 0),
  );
  const step = Math.min(...steps.filter((each) => each * MOST_ROW_TICKS >= height));
  return { slice: slices[0] ?? 1, ticks: multiplesIn(rows, step) };
}
