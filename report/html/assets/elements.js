// The elements of an operand that the page holds. report/html/values.py makes the list, with the same codes.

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

// One entry for each element, or for each listed part of a vector or record, in the order of memory.
export function entriesOf({ steps, part, parts, codes, values, layout, compared }) {
  const byStride = tensorAxes(layout).sort((x, y) => layout.strides[y] - layout.strides[x]);
  let index = 0;
  return steps.map((step, at) => {
    index += step;
    const texts = values.map((column) => column[at]);
    const ofNote = compared ? texts[0] !== texts[1] || texts[0] === "NaN" : !Number.isFinite(Number(texts.at(-1)));
    const coordinates = layout && coordinatesOf(layout, byStride, index);
    return { index, coordinates, texts, part: parts[part[at]], code: ofNote ? codes[at] : 0 };
  });
}

// As the terminal writes it.
export function entryName({ index, coordinates, part }, layout) {
  const place = coordinates ? `[${coordinates.join(", ") || 0}]` : `${layout ? "flat " : ""}[${index}]`;
  return part.name ? `${place}.${part.name}` : place;
}

// B - A. A float32's text names it only among float32s, so it is rounded to one first.
export function entryGap({ texts, part }) {
  const number = part.kind === "integer" ? BigInt : part.kind === "float32" ? Math.fround : Number;
  return number(texts.at(-1)) - number(texts[0]);
}

export function gapText(gap) {
  const sign = gap > 0 ? "+" : "";
  if (typeof gap === "bigint") return `${sign}${gap}`;
  if (!Number.isFinite(gap)) return "";
  const plain = gap === 0 || (Math.abs(gap) >= 0.001 && Math.abs(gap) < 1000);
  return `${sign}${plain ? Number(gap.toPrecision(3)) : gap.toExponential(2)}`;
}
