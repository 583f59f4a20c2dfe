"""Compares outputs whose elements need not correspond: lists in any order, and the parts of a total."""

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.evidence.scanning import Scanner, changed_spans, read
from hiptrace.compare.values.comparer import ValueComparer, row_hashes, unequal
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.spans import Span

_LONGEST_BYTES = 64 << 20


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


def regrouped(scanner: Scanner, pair: Pair) -> Mismatch | None:
    """How the totals differ, if most elements do. A total is the sum, or an extreme if that agrees."""
    before, after, typed = scanner.before(pair), scanner.after(pair), pair.typed
    if not (before and after and typed) or len(typed.element.fields) > 1:
        return None
    field, size, parts = typed.element.fields[0], typed.element.size, []
    for old, new, reach in zip(before, after, pair.reach, strict=True):
        stop = min(reach, _LONGEST_BYTES) // size * size
        was, now = old.read(0, stop), new.read(0, stop)
        parts.append(field.values_in(now.reshape(-1, size))[unequal(was, now, size)])
    a, b = parts
    if not (len(a) and len(b)) or (len(a) == len(b) and 2 * np.isclose(a, b, 1e-3, 0).sum() > a.size):
        return None
    with np.errstate(all="ignore"):
        extremes = [(a.max(0), b.max(0)), (a.min(0), b.min(0))]
        sums = a.sum(0, float).astype(a.dtype), b.sum(0, float).astype(a.dtype)
        x, y = next((each for each in extremes if np.allclose(*each, 1e-5, 0)), sums)
    comparer = ValueComparer(typed.element, scanner.treatment(pair).tolerance)
    comparer.add(x.view(np.uint8), y.view(np.uint8), 0)
    return comparer.finish()
