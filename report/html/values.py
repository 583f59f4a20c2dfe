"""An operand's values as a page holds them: a list of elements, each with its index and its two values.

The list has every element of a small operand, and otherwise those that differ. If even they are too many, it
has the worst of each tile of the heat map. The page draws only what is listed, so all it shows can be read.
"""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hiptrace.compare.values.comparer import BLOCK_BYTES, ValueComparer, unequal
from hiptrace.compare.values.scalars import float_distance, scales_of
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import Array, ElementType, Field, is_float
from hiptrace.model.layouts import Layout
from hiptrace.model.ops import Op
from hiptrace.report.html.grids import Grid, grid_of
from hiptrace.report.html.page import shown
from hiptrace.report.json.values import Json
from hiptrace.store.snapshots import Snapshot

# A value's code is 0 if it agrees, and otherwise its error on a log scale, or one of the two kinds that
# have no size. _WRONG is added if it is beyond the tolerance. assets/elements.js has the same constants.
# A vector or record has a code for each lane, and the largest is the element's.
_CODES_PER_DECADE, _CODE_OF_ONE, _INTEGER, _NOT_FINITE, _WRONG = 6, 120, 126, 127, 128
_MOST_VALUES = 1 << 14  # Of one operand in one run.
_MOST_PARTS = 16  # Of one vector or record.
_MOST_BYTES = 64 << 20  # Of one operand. A larger one is shown around its focus.
_NEIGHBOURS = 64  # Elements that are listed from the focus on, however many others are left out.
_PATTERN_ELEMENTS = 4096
_INDEX_BITS = 32


class Region(NamedTuple):
    """What to draw: `size` bytes of an operand. `focus` has the indices of elements that must be listed."""

    title: str
    lines: Sequence[str]
    element: ElementType
    size: int
    focus: Sequence[int]
    op: Op
    layout: Layout | None

    @property
    def length(self) -> int:
        return self.size // self.element.size

    @property
    def window(self) -> range:
        most = max(_MOST_BYTES // self.element.size, 1)
        start = max(min(next(iter(self.focus), 0) - most // 8, self.length - most), 0)
        return range(start, min(start + most, self.length))


def compared_view(
    region: Region, pair: Sequence[Snapshot], earlier: Sequence[Snapshot] | None, tolerance: Tolerance
) -> Json:
    """The errors between A's and B's contents in `pair`.

    `earlier` is what the two held before the op. With it, only elements that the op changed count.
    """
    element = region.element
    comparer = ValueComparer(element, replace(tolerance, unordered=False), detailed=False)

    def codes_of(block: range) -> Array:
        a, b = (_rows(content, element, block) for content in pair)
        written, codes = np.ones(len(block), bool), np.zeros((len(block), _lanes(element)), np.uint8)
        if earlier:
            old_a, old_b = (_rows(content, element, block).ravel() for content in earlier)
            written = unequal(a.ravel(), old_a, element.size) | unequal(b.ravel(), old_b, element.size)
        if (written & unequal(a.ravel(), b.ravel(), element.size)).any():
            codes[written] = _error_codes(element, a[written], b[written])
            wrong = np.zeros(codes.shape, bool)
            wrong[comparer.locate(a.ravel(), b.ravel(), block.start, written) - block.start] = True
            if _lanes(element) > 1 and wrong.any():
                wrong[written] &= _lanes_beyond(element, a[written], b[written], tolerance)
            codes[wrong] |= _WRONG
            codes[wrong & (_are_broken(element, a) | _are_broken(element, b))] |= _NOT_FINITE
        return codes

    return _view(region, dict(zip("AB", pair, strict=True)), codes_of) | {"compared": True}


def single_view(region: Region, contents: Mapping[str, Snapshot]) -> Json:
    """One run's operand, before and after the op. The NaN and Inf in the last of `contents` are marked."""
    *_, content = contents.values()
    layout = region.layout
    within = layout if layout and layout.holds(np.array(region.focus, np.int64)).all() else None

    def codes_of(block: range) -> Array:
        broken = _are_broken(region.element, _rows(content, region.element, block))
        if within:  # What lies between and behind a tensor's elements is not its own.
            broken[broken] = within.holds(block.start + broken.nonzero()[0])
        return broken * np.uint8(_WRONG + _NOT_FINITE)

    return _view(region, contents, codes_of) | {"compared": False}


def _blocks(region: Region) -> Iterator[range]:
    window, step = region.window, max(BLOCK_BYTES // region.element.size, 1)
    return (window[at : at + step] for at in range(0, len(window), step))


def _rows(content: Snapshot, element: ElementType, block: range) -> Array:
    return content.read(block.start * element.size, block.stop * element.size).reshape(-1, element.size)


def _lanes(element: ElementType) -> int:
    return sum(field.lanes for field in element.fields)


def _are_broken(element: ElementType, rows: Array) -> Array:
    return np.hstack([~np.isfinite(field.values_in(rows)) for field in element.fields])


def _differ(x: Array, y: Array) -> Array:
    return np.asarray(x.view(f"u{x.itemsize}") != y.view(f"u{x.itemsize}"))


def _lanes_beyond(element: ElementType, a: Array, b: Array, tolerance: Tolerance) -> Array:
    columns = []
    for field in element.fields:
        x, y = field.values_in(a).ravel(), field.values_in(b).ravel()
        beyond = _differ(x, y)
        if is_float(field.scalar) and not tolerance.exact and beyond.any():
            limit = tolerance.limits[field.scalar.type.__name__]
            beyond = float_distance(x, y, limit, scales_of(x, y, field.lanes), False, None).beyond
        columns.append(beyond.reshape(-1, field.lanes))
    return np.hstack(columns)


def _error_codes(element: ElementType, a: Array, b: Array) -> Array:
    """As in a verdict, the error is relative to the value or, if that is larger, to the buffer's scale."""
    columns = []
    for field in element.fields:
        x, y = field.values_in(a), field.values_in(b)
        differs, codes = _differ(x, y), np.array(_INTEGER)
        if is_float(field.scalar):
            scale = scales_of(x.ravel(), y.ravel(), field.lanes)
            x, y = x.astype(np.float64), y.astype(np.float64)
            error = np.nan_to_num(np.abs(x - y) / np.maximum(np.maximum(np.abs(x), np.abs(y)), scale))
            codes = np.ceil(np.log10(error.clip(max=2)) * _CODES_PER_DECADE + _CODE_OF_ONE).clip(min=1)
        columns.append((codes * differs).astype(np.uint8))
    return np.hstack(columns)


def _view(region: Region, contents: Mapping[str, Snapshot], codes_of: Callable[[range], Array]) -> Json:
    window = region.window
    codes, counts = np.empty(len(window), np.uint8), np.zeros(2 * _WRONG, np.int64)
    for block in _blocks(region):
        found = codes[block.start - window.start :][: len(block)] = codes_of(block).max(axis=1)
        counts += np.bincount(found[found > 0], minlength=len(counts))
    wrong, differing = int(counts[_WRONG:].sum()), int(counts.sum())
    least = _WRONG if wrong else 1
    first = _first(region, codes, least, _PATTERN_ELEMENTS)
    grid = grid_of(window, region.length, region.layout, region.op, first)
    room = _MOST_VALUES // min(_lanes(region.element), _MOST_PARTS)
    complete, thinned = len(window) <= room, differing > room
    focus = [index for index in region.focus if index in window]
    if complete:
        listed = np.arange(window.start, window.stop)
    else:
        parts = [np.array(focus, np.int64), first[:_NEIGHBOURS]]
        if not differing and focus:
            parts.append(np.arange(focus[0], min(focus[0] + _NEIGHBOURS, window.stop)))
        if not thinned:
            parts.append(_first(region, codes, 1, room))
        else:
            parts += [
                _worst_of_tiles(region, codes, grid),
                _first(region, codes, _WRONG, room * (wrong <= room)),
            ]
        listed = np.unique(np.concatenate(parts))
    lanes = _lanes(region.element)
    by_lane = _picked(region, codes_of, listed, lanes) if lanes > 1 else codes[listed - window.start, None]
    return {
        "title": shown(region.title),
        "lines": [shown(line) for line in region.lines if line],
        "start": window.start,
        "elements": len(window),
        "length": region.length,
        "layout": region.layout and region.layout._asdict(),
        "grid": {"width": grid.width, "basis": grid.basis, "tensor": grid.layout is not None},
        "tile": grid.tile if thinned else None,
        "complete": complete,
        "focus": next(iter([*focus, *first[:1].tolist()]), None),
        "histogram": [[code, count] for code, count in enumerate(counts.tolist()) if count],
        "sides": list(contents),
        **_entries(region, list(contents.values()), listed, by_lane),
    }


def _marked(region: Region, codes: Array, least: int) -> Iterator[Array]:
    """The indices of the elements whose code is at least `least`, a block at a time."""
    for block in _blocks(region):
        yield block.start + np.flatnonzero(codes[block.start - region.window.start :][: len(block)] >= least)


def _first(region: Region, codes: Array, least: int, most: int) -> Array:
    found = np.empty(0, np.int64)
    for indices in _marked(region, codes, least):
        found = np.append(found, indices[: most - len(found)])
        if len(found) == most:
            break
    return found


def _worst_of_tiles(region: Region, codes: Array, grid: Grid) -> Array:
    best, start = np.zeros(grid.tile_count, np.int64), region.window.start
    for indices in _marked(region, codes, 1):
        places = indices - start
        np.maximum.at(best, grid.tiles_of(indices), codes[places].astype(np.int64) << _INDEX_BITS | places)
    return start + best[best > 0] % (1 << _INDEX_BITS)


def _entries(region: Region, contents: Sequence[Snapshot], listed: Array, codes: Array) -> Json:
    """Columns with an entry for each element, and for each further part of one that differs or is NaN."""
    element = region.element
    rows = [_picked(region, partial(_rows, content, element), listed, element.size) for content in contents]
    parts, owners, numbers, words = list[Json](), list[Array](), list[Array](), list[Array]()
    taken, start, entry_codes = np.zeros(len(listed), np.int64), 0, list[Array]()
    # Where an element has too many parts to list, noise in the first must not crowd out a wrong one.
    crowded = ((codes > 0).sum(axis=1) >= _MOST_PARTS) & (codes >= _WRONG).any(axis=1)
    for field in element.fields if len(listed) else ():
        values = [field.values_in(each) for each in rows]
        own, start = codes[:, start : start + field.lanes], start + field.lanes
        wanted = _differ(values[0], values[-1]) | ~np.isfinite(values[-1])
        wanted[crowded] &= own[crowded] >= _WRONG
        wanted[:, 0] |= not parts
        wanted &= taken[:, None] + wanted.cumsum(axis=1) <= _MOST_PARTS
        taken += wanted.sum(axis=1)
        owner, lane = wanted.nonzero()
        used, number = np.unique(lane, return_inverse=True)
        owners.append(owner)
        entry_codes.append(own[wanted])
        numbers.append(len(parts) + number)
        kind, wide = _kind_of(field)
        words.append(np.array([each[wanted].astype(wide).view("<u8") for each in values]))
        parts += [{"name": shown(element.lane_name(field, each)), "kind": kind} for each in used.tolist()]
    if not parts:
        return {"parts": [], "steps": [], "part": [], "codes": [], "values": []}
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    return {
        "parts": parts,
        "steps": np.diff(listed[owner[order]], prepend=0).tolist(),  # From one index to the next.
        "part": np.concatenate(numbers)[order].tolist(),
        "codes": np.concatenate(entry_codes)[order].tolist(),
        "values": [_by_planes(column[order]) for column in np.concatenate(words, axis=1)],
    }


def _picked(region: Region, rows_of: Callable[[range], Array], indices: Array, width: int) -> Array:
    pieces = [np.empty((0, width), np.uint8)]
    for block in _blocks(region):
        inside = indices[slice(*indices.searchsorted((block.start, block.stop)))]
        if len(inside):
            pieces.append(rows_of(block)[inside - block.start])
    return np.concatenate(pieces)


def _kind_of(field: Field) -> tuple[str, str]:
    """How the page writes its values, and the type of 64 bits that holds each exactly."""
    if is_float(field.scalar):
        return "float64" if field.scalar.itemsize == 8 else "float32", "<f8"
    return ("signed", "<i8") if field.scalar.kind == "i" else ("unsigned", "<u8")


def _by_planes(words: Array) -> str:
    """All first bytes, then all second ones, and so on. So the zeros that widen a value pack well."""
    return b64encode(words.view(np.uint8).reshape(-1, 8).T.tobytes()).decode()
