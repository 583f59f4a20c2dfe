"""Finds the extent of a list that is compared in any order."""

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.blame.scanning import Scanner, changed_spans, read
from hiptrace.compare.values.comparer import row_hashes
from hiptrace.model.spans import Span

_LONGEST_BYTES = 64 << 20


def list_extent(scanner: Scanner, pair: Pair, moved: list[Span]) -> list[Span]:
    """Where an op's list lies, given where order already differed.

    Some of its bytes may happen to equal what they replaced, and one that shrank leaves old items behind it.
    """
    after, typed = scanner.after(pair), pair.result.typed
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
