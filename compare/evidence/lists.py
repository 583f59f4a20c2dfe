"""Compares outputs whose elements need not correspond: lists in any order, and the parts of a total."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.evidence.records import Regrouping
from hiptrace.compare.evidence.scanning import Scanner, changed_spans, read
from hiptrace.compare.values.comparer import ValueComparer, row_hashes, unequal
from hiptrace.model.elements import Array
from hiptrace.model.spans import Span

_LONGEST_BYTES = 64 << 20
_SAME = 1e-5  # Of a value that was picked, not computed, from floats with rounding in them.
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
    """None unless most elements differ."""
    before, after, typed = scanner.before(pair), scanner.after(pair), pair.typed
    if not (before and after and typed) or len(typed.element.fields) > 1:
        return None
    field, size, parts = typed.element.fields[0], typed.element.size, []
    for old, new, reach in zip(before, after, pair.reach, strict=True):
        stop = min(reach, _LONGEST_BYTES) // size * size
        was, now = old.read(0, stop), new.read(0, stop)
        parts.append(field.values_in(now.reshape(-1, size))[unequal(was, now, size)])
    a, b = sorted(parts, key=len)
    if not len(a) or (len(a) == len(b) and 2 * np.isclose(a, b, 1e-3, 0).sum() > a.size):
        return None
    with np.errstate(all="ignore"):
        total = _total_of(a, b)
        x, y = (total(each).view(np.uint8) for each in parts)
    comparer = ValueComparer(typed.element, scanner.treatment(pair).tolerance)
    comparer.add(x, y, 0)
    return Regrouping(comparer.finish(), recounted=len(b) > _MORE_PARTS * len(a))


def _total_of(fewer: Array, more: Array) -> Callable[[Array], Array]:
    """The sum, or an extreme that agrees. The extreme of a large group is that of a smaller one too."""
    ours, theirs = (np.unique(each[each != 0].astype(float)) for each in (fewer, more))
    above = np.searchsorted(theirs, ours - _SAME * abs(ours))
    recurring = np.count_nonzero(np.searchsorted(theirs, ours + _SAME * abs(ours), "right") > above)
    for extreme in (np.max, np.min) if 4 * recurring > len(ours) else ():
        if np.allclose(extreme(fewer, 0), extreme(more, 0), _SAME, 0):
            return partial(extreme, axis=0)
    return lambda parts: parts.sum(0, float).astype(parts.dtype)
