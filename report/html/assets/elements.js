// The elements of an operand that the page holds. report/html/values.py makes the list, with the same codes.
import { bytesOf } from "./common.js";

const CODES_PER_DECADE = 6;
const CODE_OF_ONE = 120;
const INTEGER_CODE = 126;
const NOT_FINITE_CODE = 127;
const WRONG_CODE = 128;

// What a code says. `power` is the error's logarithm, or null where the error has no size.
export function meaningOf(code) {
  const size = code % WRONG_CODE;
  return {
    wrong: code >= WRONG_CODE,
    broken: size === NOT_FINITE_CODE,
    power: size > 1 && size < INTEGER_CODE ? (size - 0.5 - CODE_OF_ONE) / CODES_PER_DECADE : null,
  };
}

// What a wrong element is beyond. An origin's count leaves out what its inputs and rounding explain.
export const limitOf = ({ noise }) => (noise ? "noise" : "tolerance");

// Of the element `index` from the pointer, or null if the tensor leaves it out.
function coordinatesOf({ shape, strides }, byStride, index) {
  const found = shape.map(() => 0);
  let rest = index;
  for (const axis of byStride) {
    found[axis] = Math.min(Math.floor(rest / strides[axis]), shape[axis] - 1);
    rest -= found[axis] * strides[axis];
  }
  return rest ? null : found;
}

// The axes along which a tensor has several elements. A broadcast axis repeats one.
export const tensorAxes = (layout) =>
  layout ? [...layout.shape.keys()].filter((axis) => layout.shape[axis] > 1 && layout.strides[axis]) : [];

// Reads the value at a place in a column, whose 64-bit words arrive a byte plane at a time.
function columnReader(base64) {
  const planes = bytesOf(base64);
  const count = planes.length / 8;
  const words = new DataView(planes.map((_, at) => planes[(at % 8) * count + Math.floor(at / 8)]).buffer);
  const getters = { signed: "getBigInt64", unsigned: "getBigUint64" };
  return (at, kind) => words[getters[kind] ?? "getFloat64"](8 * at, true);
}

export const isBroken = (value) => !Number.isFinite(Number(value));

// One entry for each element, or for each listed part of a vector or record, in the order of memory.
export function entriesOf({ steps, part, parts, codes, values, layout }) {
  const byStride = tensorAxes(layout).sort((x, y) => layout.strides[y] - layout.strides[x]);
  const readers = values.map(columnReader);
  let index = 0;
  return steps.map((step, at) => {
    index += step;
    const own = parts[part[at]];
    const numbers = readers.map((read) => read(at, own.kind));
    const coordinates = layout && coordinatesOf(layout, byStride, index);
    return { index, coordinates, numbers, part: own, code: codes[at] };
  });
}

// The fewest digits that give the value back. A narrower float is written as the float32 that it equals.
function numberText(number, kind) {
  if (Object.is(number, -0)) return "-0";
  for (let digits = 6; kind === "float32" && digits <= 9; digits++) {
    const short = Number(number.toPrecision(digits));
    if (Math.fround(short) === number) return numberText(short);
  }
  return String(number).replace("Infinity", "Inf");
}

export const entryTexts = ({ numbers, part }) => numbers.map((number) => numberText(number, part.kind));

// As the terminal writes it.
export function entryName({ index, coordinates, part }, layout) {
  const place = coordinates ? `[${coordinates.join(", ") || 0}]` : `${layout ? "flat " : ""}[${index}]`;
  return part.name ? `${place}.${part.name}` : place;
}

export const entryGap = ({ numbers }) => numbers.at(-1) - numbers[0];

export function gapText(gap) {
  const sign = gap > 0 ? "+" : "";
  if (typeof gap === "bigint") return `${sign}${gap}`;
  if (!Number.isFinite(gap)) return "";
  const plain = gap === 0 || (Math.abs(gap) >= 0.001 && Math.abs(gap) < 1000);
  return `${sign}${plain ? Number(gap.toPrecision(3)) : gap.toExponential(2)}`;
}
