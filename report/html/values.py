"""An operand's values as a page draws them: a heat map, a histogram and a table of mismatches."""

import math
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiptrace.compare.values.comparer import ValueComparer
from hiptrace.compare.values.scalars import scales_of
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import Array, ElementType, is_float
from hiptrace.model.layouts import Layout, index_text
from hiptrace.model.ops import Op
from hiptrace.report.html.page import shown
from hiptrace.report.json.values import Json, plain
from hiptrace.store.snapshots import Snapshot

# Each element's relative error is sent as one byte, on a log scale, with 0 for none.
# assets/operand.js decodes it with the same three constants.
_CODES_PER_DECADE, _CODE_OF_ONE, _NOT_FINITE = 12, 240, 255
_MOST_CELLS = 1 << 18  # Of a heat map. Past it, a cell stands for several elements.
_MOST_VALUES = 1 << 14  # Up to this many elements, the page gets the values too, not only their errors.
_MOST_BYTES = 64 << 20  # Of one operand. A larger one is shown around its focus.
_BLOCK_BYTES = 1 << 20
_TABLE_ROWS = 25


class Region(NamedTuple):
    """What to draw: `size` bytes of an operand. `focus` is the index of an element that must be in view."""

    title: str
    summary: str
    element: ElementType
    size: int
    focus: int | None
    row_width: int | None
    layout: Layout | None = None

    def label(self, index: int) -> str:
        return index_text(self.layout, index) if self.layout else str(index)

    @property
    def window(self) -> range:
        count, most = self.size // self.element.size, max(_MOST_BYTES // self.element.size, 1)
        start = max(min((self.focus or 0) - most // 8, count - most), 0)
        return range(start, min(start + most, count))


def compared_view(
    region: Region, pair: Sequence[Snapshot], earlier: Sequence[Snapshot] | None, tolerance: Tolerance
) -> Json:
    """The errors between A's and B's contents in `pair`.

    `earlier` is what the two held before the op. With it, only elements that the op changed count.
    """
    element = region.element
    comparer = ValueComparer(element, replace(tolerance, unordered=False), detailed=False)
    codes, beyond, close = list[Array](), list[int](), list[int]()
    for start, stop in _blocks(region):
        a, b = (_rows(content, element, start, stop) for content in pair)
        counts = (a != b).any(axis=1)
        if earlier:
            old_a, old_b = (_rows(content, element, start, stop) for content in earlier)
            counts &= ((a != old_a) | (b != old_b)).any(axis=1)
        codes.append(_error_codes(element, a, b) * counts if counts.any() else np.zeros(len(a), np.uint8))
        if len(beyond) < _TABLE_ROWS and counts.any():
            beyond += comparer.locate(a.ravel(), b.ravel(), start, counts)[:_TABLE_ROWS].tolist()
            close += (start + np.flatnonzero(codes[-1])[:_TABLE_ROWS]).tolist()
    listed = (beyond or close)[:_TABLE_ROWS]
    histogram = sum(np.bincount(block, minlength=256) for block in codes)
    view = _view(region, np.concatenate(codes), dict(zip("AB", pair, strict=True)), listed)
    return view | {
        "layers": ["error", *view["values"]],
        "histogram": [
            [code, count] for code, count in enumerate(np.ravel(histogram).tolist()) if code and count
        ],
        "columns": ["index", "A", "B", "B - A"],
        "mismatches": [row for index in listed for row in _mismatch(region, pair, index)],
    }


def single_view(region: Region, contents: dict[str, Snapshot]) -> Json:
    """One run's operand, after and before the op. The NaN and Inf in the first of `contents` are marked."""
    element, content = region.element, next(iter(contents.values()))
    marks = []
    for start, stop in _blocks(region):
        rows = _rows(content, element, start, stop)
        floats = [field.values_in(rows) for field in element.fields if is_float(field.scalar)]
        broken = [~np.isfinite(values).all(axis=1) for values in floats]
        marks.append(np.logical_or.reduce([np.zeros(len(rows), bool), *broken]) * np.uint8(_NOT_FINITE))
    codes = np.concatenate(marks)
    listed = (region.window.start + np.flatnonzero(codes)[:_TABLE_ROWS]).tolist()
    if region.focus is not None and region.focus not in listed:
        listed = list(range(region.focus, min(region.focus + _TABLE_ROWS, region.window.stop)))
    columns = [[_element_text(element, each, at) for at in listed] for each in reversed(contents.values())]
    view = _view(region, codes, contents, listed)
    return view | {
        "layers": [*view["values"], "NaN and Inf"],
        "histogram": [],
        "columns": ["index", *reversed(contents)],
        "mismatches": list(zip(map(region.label, listed), *columns, strict=True)),
    }


def _view(region: Region, codes: Array, contents: dict[str, Snapshot], listed: list[int]) -> Json:
    window, element = region.window, region.element
    cell = 1 << max(math.ceil(math.log2(len(window) / _MOST_CELLS)), 0)
    cells = np.maximum.reduceat(codes, np.arange(0, len(codes), cell))
    square = 1 << math.ceil(math.log2(len(window)) / 2 + 1)
    width = region.row_width if region.row_width and region.row_width % cell == 0 else max(square, cell)
    values = {}
    if len(window) <= _MOST_VALUES:
        for name, content in contents.items():
            first_lane = element.fields[0].values_in(_rows(content, element, window.start, window.stop))[:, 0]
            values[name] = b64encode(first_lane.astype("<f4").tobytes()).decode()
    total, part = region.size // element.size, element.lane_name(element.fields[0], 0)
    caption = [
        f"Elements {window.start:,} to {window.stop - 1:,} of {total:,}." * (len(window) < total),
        f"Each cell is the worst of {cell} elements." * (cell > 1),
        f"The ring marks element {region.label(listed[0])}." if listed else "",
        "Pink is NaN or Inf." * bool((cells == _NOT_FINITE).any()),
        f"Values are those of {part}." * bool(part and values),
        f"The table has the first {_TABLE_ROWS}." * (len(listed) == _TABLE_ROWS),
    ]
    return {
        "title": shown(region.title),
        "summary": shown(region.summary),
        "caption": shown(" ".join(filter(None, caption))),
        "start": window.start,
        "elements": len(window),
        "first": listed[0] if listed else None,
        "cell": cell,
        "width": min(width, len(window)),
        "codes": b64encode(cells.tobytes()).decode(),
        "values": values,
    }


def _blocks(region: Region) -> Iterator[tuple[int, int]]:
    window, step = region.window, max(_BLOCK_BYTES // region.element.size, 1)
    return ((start, min(start + step, window.stop)) for start in window[::step])


def _rows(content: Snapshot, element: ElementType, start: int, stop: int) -> Array:
    return content.read(start * element.size, stop * element.size).reshape(-1, element.size)


def _error_codes(element: ElementType, a: Array, b: Array) -> Array:
    """As in a verdict, the error is relative to the value or, if that is larger, to the buffer's scale."""
    worst = np.zeros(len(a), np.uint8)
    for field in element.fields:
        x, y = field.values_in(a), field.values_in(b)
        differs = x.view(f"u{x.itemsize}") != y.view(f"u{x.itemsize}")
        scale = scales_of(x.ravel(), y.ravel(), field.lanes) if is_float(field.scalar) else 0
        x, y = x.astype(np.float64), y.astype(np.float64)
        error = np.nan_to_num(np.abs(x - y) / np.maximum(np.maximum(np.abs(x), np.abs(y)), scale), posinf=2)
        codes = np.ceil(np.log10(error) * _CODES_PER_DECADE + _CODE_OF_ONE).clip(1, _NOT_FINITE - 1)
        codes[~(np.isfinite(x) & np.isfinite(y))] = _NOT_FINITE
        np.maximum(worst, (codes * differs).max(axis=1).astype(np.uint8), out=worst)
    return worst


def _mismatch(region: Region, pair: Sequence[Snapshot], index: int) -> list[list[str]]:
    element = region.element
    a, b = (_rows(content, element, index, index + 1) for content in pair)
    rows = []
    for field in element.fields:
        for lane, (x, y) in enumerate(zip(field.values_in(a)[0], field.values_in(b)[0], strict=True)):
            if x.tobytes() != y.tobytes():
                gap = f"{float(y) - float(x):+.3g}" if is_float(field.scalar) else f"{int(y) - int(x):+}"
                name = shown(f"{region.label(index)}.{element.lane_name(field, lane)}".rstrip("."))
                rows.append([name, str(plain(x)), str(plain(y)), gap])
    return rows[:4]


def _element_text(element: ElementType, content: Snapshot, index: int) -> str:
    return shown(plain(element.view(_rows(content, element, index, index + 1).ravel())[0]))[:100]


def row_width(op: Op, layout: Layout | None) -> int | None:
    """A tensor's rows, or else a two-dimensional launch, suggest the width of its data."""
    axes = zip(*layout, strict=True) if layout else ()
    if steps := [stride for count, stride in axes if count > 1 and stride > 1]:
        return min(steps)
    grid, block = op.site.grid, op.site.block
    return grid[0] * block[0] if grid[1] * block[1] > 1 else None
