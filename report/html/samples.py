"""Estimates the error of a victim that a long diff judged by its digests alone."""

import math
from collections.abc import Sequence

from hiptrace.compare.align.operands import by_path
from hiptrace.compare.reasons import Status
from hiptrace.compare.results import OperandResult, OpResult, Pairing
from hiptrace.compare.values.comparer import ValueComparer, unequal
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import ElementType
from hiptrace.report.html.details import MOST_VIEWS, Source
from hiptrace.report.html.sequence import figure_of
from hiptrace.store.snapshots import Snapshot

_READ_BYTES = 1 << 18


def sampled_victim(pairing: Pairing, sources: Sequence[Source], numbers: Sequence[int]) -> OpResult:
    a, b = (source.op(number) for source, number in zip(sources, numbers, strict=True))
    result, errors = OpResult(pairing, a, b, Status.VICTIM), list[float]()
    for x, y in by_path(a, b) if a and b else ():
        written = x.after != y.after and (x.before != x.after or y.before != y.after)
        differed = x.before != y.before
        if not (written or differed):
            continue
        operand = OperandResult(x, y, min(x.size, y.size), input_differs=differed, output_differs=written)
        result.operands.append(operand)
        after = [
            source.snapshots.get(each.after, each.size) for source, each in zip(sources, (x, y), strict=True)
        ]
        before = sources[1].snapshots.get(y.before, y.size)
        if written and after[0] and after[1] and len(errors) < MOST_VIEWS:
            element = sources[1].types.type_of(result.op, y).element
            errors.append(_error(element, after[0], after[1], before, operand.size))
    result.error = max(errors, default=math.nan)
    return result


def _error(element: ElementType, a: Snapshot, b: Snapshot, before: Snapshot | None, size: int) -> float:
    """The error of a sample: at most `_READ_BYTES`, from the first chunk that B's op changed."""
    start = next(iter(b.unlike(before or a, 0, size)), (0, 0))[0] // element.size * element.size
    stop = start + min(size - start, _READ_BYTES) // element.size * element.size
    new = b.read(start, stop)
    written = unequal(new, before.read(start, stop), element.size) if before else None
    comparer = ValueComparer(element, Tolerance(), detailed=False)
    comparer.add(a.read(start, stop), new, 0, written)
    return figure_of(comparer.finish())
