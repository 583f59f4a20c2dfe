"""Measures an operand by its sketches, where a run lacks its values.

A sketch covers all of an array, and cannot tell what an op wrote from what lay there. So an estimate is given
only where garbage cannot have made it large, and where untouched data cannot have made it small.
"""

import math

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.blame.inputs import Input
from hiptrace.compare.blame.noise import LARGE
from hiptrace.compare.blame.scanning import Scanner
from hiptrace.compare.blame.stale import depends_on_timing, may_keep_garbage
from hiptrace.compare.values.estimates import (
    OVERESTIMATE,
    Estimate,
    distance,
    estimate_mismatch,
    is_refilled,
    is_widespread,
    non_finite_counts,
)
from hiptrace.model.ops import Op, Operand
from hiptrace.model.sketch import Sketch, format_of
from hiptrace.model.spans import Span
from hiptrace.model.tensors import Use
from hiptrace.store.reader import Process

Sketched = tuple[Sketch, Sketch]
_LONGEST_OPERATOR = 64  # In ops. A longer one is not searched to its end.


def estimate_output(scanner: Scanner, pair: Pair, inputs: list[Input]) -> list[Span]:
    """Puts the estimate, if there is one, into `pair.result`. Returns the bytes that it covers."""
    after = _sketches(scanner, pair, pair.a.after, pair.b.after)
    found = after and estimate_mismatch(*after, scanner.treatment(pair).tolerance)
    if not (after and found):
        return []
    if found.max_abs <= 2 * after[0].rounding and after[0].floats.size < pair.a.size:
        return []  # What differs may well lie beyond the tensor.
    if found.matches and _may_be_diluted(scanner, pair, after, found):
        return []
    if not found.matches and _may_be_garbage(scanner, pair, inputs, after, found):
        return []
    pair.result.output, pair.result.typed = found, scanner.declaration(pair).typed
    return [(0, min(after[0].floats.size, max(pair.reach)))]


def estimate_source(scanner: Scanner, src: Pair) -> Estimate | None:
    """Of all that a copy takes, garbage too."""
    both = _sketches(scanner, src, src.a.before, src.b.before)
    if not both or both[0].floats.size < max(src.reach):
        return None
    return estimate_mismatch(*both, scanner.treatment(src).tolerance)


def _sketches(scanner: Scanner, pair: Pair, ours: bytes | None, theirs: bytes | None) -> Sketched | None:
    typed = scanner.declaration(pair).typed if ours and theirs else None
    name = typed and format_of(typed.element)
    if not (name and ours and theirs):
        return None
    a = scanner.sides[0].sketches.of(pair.a, ours, name)
    b = a and scanner.sides[1].sketches.of(pair.b, theirs, name)
    return (a, b) if a and b and a.floats == b.floats else None


def _may_be_diluted(scanner: Scanner, pair: Pair, after: Sketched, found: Estimate) -> bool:
    """Whether a new difference is slight beside the array, but large beside what the op changed in it."""
    if pair.a.before != pair.b.before or not found.hidden:
        return False
    before = _sketches(scanner, pair, pair.a.before, pair.b.before)
    change = max(map(distance, before, after)) if before else math.inf
    norm = max(each.norm for each in after)
    large = change < norm / 4 and found.max_abs > OVERESTIMATE * max(found.rtol, LARGE) * change
    return large and not _is_filled(scanner, pair)


def _may_be_garbage(
    scanner: Scanner, pair: Pair, inputs: list[Input], after: Sketched, found: Estimate
) -> bool:
    if depends_on_timing(scanner, pair):
        return True
    if not may_keep_garbage(scanner, pair) or any(_was_measured(pair, item) for item in inputs):
        return False
    before = _sketches(scanner, pair, pair.a.before, pair.b.before)
    if before and found.error == math.inf and not any(sum(non_finite_counts(each)) for each in before):
        return False
    if before and all(map(is_refilled, before, after)) and is_widespread(*after):
        return False
    # All that was left of the earlier difference could not make this one.
    outgrown = before and 2 * OVERESTIMATE * distance(*before) < found.max_abs < math.inf
    return not (outgrown or _is_filled(scanner, pair))


def _was_measured(pair: Pair, item: Input) -> bool:
    """Whether all that differed in the operand before is an earlier op's output, of known error."""
    written = item.mark.written if item.pair is pair else None
    if not (written and written.output and written.a and written.b):
        return False
    return (written.a.after, written.b.after) == (pair.a.before, pair.b.before)


def _is_filled(scanner: Scanner, pair: Pair) -> bool:
    sides = zip(scanner.sides, pair.ops, (pair.a, pair.b), strict=True)
    return all(_completes_output(side.process, op, operand) for side, op, operand in sides)


def _completes_output(process: Process, op: Op, operand: Operand) -> bool:
    """Whether the operand is a dense output of an operator, and no later op of that operator changes it."""
    view = operand.view
    if not (
        op.invocation and operand.allocation and view and view.use is Use.OUTPUT and view.shape is not None
    ):
        return False
    if view.span != math.prod(view.shape) or process.allocation(operand.allocation).scratch:
        return False
    for number in range(op.number + 1, op.number + _LONGEST_OPERATOR):
        later = process.op(number)
        if later is None or (later.site.kind.moves_data and later.invocation != op.invocation):
            return True
        if any(
            other.allocation == operand.allocation and other.before != other.after for other in later.operands
        ):
            return False
    return False
