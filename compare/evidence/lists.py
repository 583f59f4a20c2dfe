"""Compares outputs whose elements need not correspond: lists in any order, and the parts of a total."""

from collections.abc import Callable

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.evidence.records import Regrouping
from hiptrace.compare.evidence.scanning import Scanner, changed_spans, read
from hiptrace.compare.values.comparer import ValueComparer, row_hashes, unequal
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import Array, ElementType
from hiptrace.model.spans import Span

_Total = Callable[[Array], Array]
_LONGEST_BYTES = 64 << 20
_SAME = 1e-5  # Of a value that was picked, not computed, from floats with rounding in them.
_CLOSE = 1e-3  # Elements that are this close are the same result, and no other parts of a total.
_MORE_PARTS = 1.25  # A few parts go uncounted where they equal what they replaced.


def list_extent(scanner: Scanner, pair: Pair, moved: list[Span]) -> list[Span]:
    """Where an op's list lies, given where order already differed.

    Some of its bytes may happen to equal what they replaced, and one that shrank leaves old items behind it.
    """
    after, typed = scanner.after(pair), pair.typed
    sides = zip(scanner.sides, (pair.a, pair.b), strict=True)
    changed = [span for side, own in sides for span in changed_spans(side, own, 0, pair.size)]
    start, stop = min(span[0] for span in (*moved, *changed)), max(span[1] for span in (*moved, *changed))
    if not (after and typed and changed) or stop - start > _LONGEST_BYTES:
        return [(start, stop)]
    size = typed.element.size
    first, written, last = start // size, -(-max(span[1] for span in changed) // size), -(-stop // size)
    if written >= last:
        return [(start, stop)]
    a, b = (row_hashes(read(side, first * size, last * size, pair.size).reshape(-1, size)) for side in after)
    # Items past the last change may have been stored again as they were.
    balanced = np.cumsum(a - b)[written - first - 1 :] == 0
    return [(start, (written + int(balanced.argmax())) * size)]


def regrouped(scanner: Scanner, pair: Pair) -> Regrouping | None:
    """Compares two outputs by their total. None unless most elements that both runs wrote differ."""
    before, after, typed = scanner.before(pair), scanner.after(pair), pair.typed
    if not (before and after and typed) or len(typed.element.fields) > 1:
        return None
    field, size, values, written = typed.element.fields[0], typed.element.size, [], []
    for old, new, reach in zip(before, after, pair.reach, strict=True):
        stop = min(reach, _LONGEST_BYTES) // size * size
        was, now = old.read(0, stop), new.read(0, stop)
        values.append(field.values_in(now.reshape(-1, size)))
        written.append(unequal(was, now, size))
    shared = min(map(len, written))
    both = written[0][:shared] & written[1][:shared]
    ours, theirs = (each[:shared][both] for each in values)
    with np.errstate(all="ignore"):
        close = np.isclose(ours, theirs, _CLOSE, 0)[(ours != 0) | (theirs != 0)]
        changed = [own[mask] for own, mask in zip(values, written, strict=True)]
        if not all(map(len, changed)) or 2 * close.sum() > close.size:
            return None
        # Any flags that were cleared add up to zero. Blocks would have written theirs one after another.
        if not any(each.any() for each in changed) and not all(mask[: mask.sum()].all() for mask in written):
            return None
        tolerance = scanner.treatment(pair).tolerance
        # A loop that has converged stores some parts again as they were.
        totals = [(changed, _extreme_of(*sorted(changed, key=len)) or _sum), (values, _sum)]
        found = (_compare(parts, total, typed.element, tolerance) for parts, total in totals)
        return min(found, key=lambda each: each.total.error)


def _compare(parts: list[Array], total: _Total, element: ElementType, tolerance: Tolerance) -> Regrouping:
    comparer = ValueComparer(element, tolerance)
    comparer.add(total(parts[0]).view(np.uint8), total(parts[1]).view(np.uint8), 0)
    return Regrouping(comparer.finish(), _is_recounted(*sorted(parts, key=len)))


def _is_recounted(fewer: Array, more: Array) -> bool:
    return len(more) > _MORE_PARTS * len(fewer)


def _sum(parts: Array) -> Array:
    return np.asarray(parts.sum(0, float).astype(parts.dtype))


def _extreme_of(fewer: Array, more: Array) -> _Total | None:
    """The maximum or minimum, if the parts are such: the extreme of a large group is a smaller one's too."""
    nested = _is_recounted(fewer, more)
    for extreme in (np.maximum, np.minimum):
        agrees = np.allclose(extreme.reduce(fewer), extreme.reduce(more), _SAME, 0)
        if agrees and (_is_merged(extreme, fewer, more) if nested else _recurs(fewer, more)):
            return extreme.reduce
    return None


def _is_merged(extreme: np.ufunc, fewer: Array, more: Array) -> bool:
    """Whether each of the fewer parts comes from neighbours among the others, or from every nth."""
    ratio = -(-len(more) // len(fewer))
    padded = np.concatenate([more, more[-1:].repeat(ratio * len(fewer) - len(more), axis=0)])
    groupings = (padded.reshape(len(fewer), ratio, -1).swapaxes(0, 1), padded.reshape(ratio, len(fewer), -1))
    return any(np.allclose(extreme.reduce(each).ravel(), fewer.ravel(), _SAME, 0) for each in groupings)


def _recurs(ours: Array, theirs: Array) -> bool:
    """Whether a quarter of the values are in both lists. Zeros do not count: any list may have those."""
    x, y = (np.unique(each[each != 0].astype(float)) for each in (ours, theirs))
    found = np.searchsorted(y, x + _SAME * abs(x), "right") > np.searchsorted(y, x - _SAME * abs(x))
    return bool(4 * np.count_nonzero(found) > len(x))
