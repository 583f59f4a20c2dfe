"""Measures an operand by its sketches, where a run lacks its values.

A sketch covers all of an array, and cannot tell what an op wrote from what lay there. So an estimate is given
only where garbage cannot have made it large, and where untouched data cannot have made it small.
"""

import math
from dataclasses import replace

from hiptrace.compare.align.operands import Pair, is_cut_short
from hiptrace.compare.evidence.garbage import depends_on_timing, may_keep_garbage
from hiptrace.compare.evidence.records import Doubt
from hiptrace.compare.evidence.scanning import Measured, Scanner
from hiptrace.compare.facts.pools import is_pool
from hiptrace.compare.values.allowance import VISIBLE, WILD
from hiptrace.compare.values.estimates import (
    OVERESTIMATE,
    Estimate,
    distance,
    estimate_mismatch,
    is_refilled,
    is_widespread,
    non_finite_counts,
)
from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.elements import parse_type
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.sketch import Sketch, format_of
from hiptrace.model.tensors import Use
from hiptrace.store.reader import Process

Sketched = tuple[Sketch, Sketch]
_LONGEST_OPERATOR = 64  # In ops. A longer one is not searched to its end.
_LEAST_FLOAT = 1e-20  # Integers, read as floats, are smaller.
_NOTICEABLE = 0.01  # Of what an op changed. Any less may be the rounding of that change.


def guess_floats(scanner: Scanner, pair: Pair, *, after: bool, noisy: bool) -> None:
    """Takes an untyped array in a pool for float32, if it then differs too slightly for that to blame an op.

    `noisy` says that there are inputs to inherit an error from.
    """
    a, b = (each.after if after else each.before for each in (pair.a, pair.b))
    in_pool = pair.a.allocation is not None and is_pool(scanner.sides[0].process, pair.a.allocation)
    if not in_pool or pair.a.role == Role.DESTINATION or pair.typed or scanner.declaration(pair).typed:
        return
    pair.typed = Typed(parse_type("float32"), TypeSource.GUESS)
    both = sketches_of(scanner, pair, a, b)
    found = both and estimate_mismatch(*both, scanner.treatment(pair).tolerance)
    ordinary = both and all(each.largest > _LEAST_FLOAT and not any(non_finite_counts(each)) for each in both)
    if not (ordinary and found and (found.matches or (noisy and found.whole < VISIBLE))):
        pair.typed = None


def estimate_output(scanner: Scanner, pair: Pair, *, was_measured: bool) -> Measured | Doubt | None:
    """`was_measured` says that all that differed before the op is an earlier one's output, of known error."""
    after = sketches_of(scanner, pair, pair.a.after, pair.b.after)
    found = after and estimate_mismatch(*after, scanner.treatment(pair).tolerance)
    if not (after and found):
        return None
    if found.max_abs <= 2 * after[0].rounding and after[0].floats.size < pair.a.size:
        return None  # What differs may well lie beyond the tensor.
    if found.matches and _may_be_diluted(scanner, pair, after, found):
        return Doubt.DILUTION
    if not found.matches and depends_on_timing(scanner, pair):
        return None
    if not (found.matches or was_measured) and _may_be_garbage(scanner, pair, after, found):
        return None
    return Measured(found, [(0, min(after[0].floats.size, max(pair.reach)))])


def estimate_input(scanner: Scanner, pair: Pair) -> Estimate | None:
    """Of all that an operand held before its op, garbage too."""
    both = sketches_of(scanner, pair, pair.a.before, pair.b.before)
    if not both or (both[0].floats.size < max(pair.reach) and not pair.a.view):
        return None
    return estimate_mismatch(*both, scanner.treatment(pair).tolerance)


def estimate_left(
    scanner: Scanner, pair: Pair, writers: tuple[Operand | None, Operand | None]
) -> Estimate | None:
    """Of what unpaired ops left in an input, unless garbage that they kept may be what differs."""
    guess_floats(scanner, pair, after=False, noisy=False)
    found = estimate_input(scanner, pair)
    if not found or found.matches or pair.a.view:
        return found
    both = sketches_of(scanner, pair, pair.a.before, pair.b.before)
    # In a pool it may be only a piece of what they left, such as padding.
    is_piece = is_cut_short(scanner.sides, pair) and any(
        writer and (writer.offset, writer.size) != (own.offset, own.size)
        for own, writer in zip((pair.a, pair.b), writers, strict=True)
    )
    if not both or found.distance >= WILD or is_piece:
        return None
    a, b = (
        own._replace(before=(writer or own).before, after=own.before)
        for own, writer in zip((pair.a, pair.b), writers, strict=True)
    )
    in_doubt = not is_widespread(*both) and _may_be_garbage(scanner, replace(pair, a=a, b=b), both, found)
    return None if in_doubt else found


def sketches_of(scanner: Scanner, pair: Pair, ours: bytes | None, theirs: bytes | None) -> Sketched | None:
    typed = (scanner.declaration(pair).typed or pair.typed) if ours and theirs else None
    name = typed and format_of(typed.element)
    if not (name and ours and theirs):
        return None
    a = scanner.sketches[0].of(pair.a, ours, name)
    b = a and scanner.sketches[1].of(pair.b, theirs, name)
    return (a, b) if a and b and a.floats == b.floats else None


def _may_be_diluted(scanner: Scanner, pair: Pair, after: Sketched, found: Estimate) -> bool:
    """Whether a new difference is slight beside the array, but large beside what the op changed in it."""
    if pair.a.before != pair.b.before or not found.hidden:
        return False
    before = sketches_of(scanner, pair, pair.a.before, pair.b.before)
    change = max(map(distance, before, after)) if before else math.inf
    norm = max(each.norm for each in after)
    large = change < norm / 4 and found.max_abs > OVERESTIMATE * max(found.rtol, _NOTICEABLE) * change
    return large and not is_filled(scanner, pair)


def _may_be_garbage(scanner: Scanner, pair: Pair, after: Sketched, found: Estimate) -> bool:
    if not may_keep_garbage(scanner, pair):
        return False
    before = sketches_of(scanner, pair, pair.a.before, pair.b.before)
    if before and found.error == math.inf and not any(sum(non_finite_counts(each)) for each in before):
        return False
    if before and all(map(is_refilled, before, after)) and is_widespread(*after):
        return False
    # All that was left of the earlier difference could not make this one.
    outgrown = before and 2 * OVERESTIMATE * distance(*before) < found.max_abs < math.inf
    return not (outgrown or is_filled(scanner, pair))


def is_filled(scanner: Scanner, pair: Pair) -> bool:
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
