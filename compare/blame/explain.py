"""Gathers what a reader needs about the few ops that a verdict names."""

from collections.abc import Iterator

from hiptrace.compare.align.context import context_of
from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.sides import Side
from hiptrace.compare.blame.coverage import locate
from hiptrace.compare.blame.inputs import Input, Intruder
from hiptrace.compare.blame.judge import Judge
from hiptrace.compare.blame.marks import Taint
from hiptrace.compare.blame.scanning import read
from hiptrace.compare.blame.stale import stale_left
from hiptrace.compare.facts.footprints import footprints
from hiptrace.compare.results import Cause, OperandResult, OpResult, Writer
from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.spans import Span

_OPERANDS = 16
_LEADING_BYTES = 16


def explain_memory(judge: Judge, result: OpResult, pairs: list[Pair], inputs: list[Input]) -> None:
    """Adds stale bytes and last writers. It needs the marks as they are just after the op."""
    for pair in pairs[:_OPERANDS]:
        operand = pair.result
        if operand.exceeds and (span := _left_unwritten(judge, pair)):
            operand.writers += _writers(judge, pair, span, (1,) if operand.only_a else (0,))
        if live := [item for item in inputs if item.pair is pair and item.taint > Taint.STALE]:
            worst = max(live, key=lambda item: (item.taint, item.error))
            operand.writers += _writers(judge, pair, worst.spans[0], (0, 1))
        elif (
            pair.a.before != pair.b.before
            and _explain_unmarked(judge, pair)
            and operand not in result.operands
        ):
            result.operands.append(operand)


def _explain_unmarked(judge: Judge, pair: Pair) -> bool:
    """An operand that no op made differ may hold garbage, or be another piece of data."""
    operand = pair.result
    if stale := stale_left(judge.scanner, judge.inputs, pair):
        operand.stale_bytes, span = stale
        writers = _writers(judge, pair, span, (0, 1))
        explained = any(mark.taint is Taint.STALE for _, _, mark in judge.inputs.marked(pair))
        own = span[0] < _LEADING_BYTES or pair.a.offset == pair.b.offset == 0  # Else a neighbour in a pool.
        operand.displaced |= own and not explained and any(not writer.recycled for writer in writers)
        operand.writers += writers
        return True
    if pair.a.before and pair.b.before and not (judge.scanner.before(pair) or any(pair.changed)):
        operand.displaced = judge.inputs.is_reproducible(pair)
        operand.input_differs = not operand.displaced
        return True
    return False


def explain_context(judge: Judge, result: OpResult, pairs: list[Pair]) -> None:
    sides = judge.scanner.sides
    side = sides[result.b is not None]
    result.stack = side.process.stack(result.op.site.stack)
    uses = dict(zip(result.op.operands, footprints(side.process, result.op), strict=True))
    if result.a and result.b:
        result.context = [found.text for found in context_of(sides, result.a, result.b, pairs)]
    for operand in result.operands:
        side, op, own = (sides[1], result.b, operand.b) if operand.b else (sides[0], result.a, operand.a)
        if op and own:
            operand.memory, operand.footprint = side.memory(own), uses.get(own)
            if Intruder.OUTSIDE.value in result.notes:
                result.notes += _overruns(judge, result, operand)
            if Intruder.UNSEEN.value in result.notes:
                unseen = side.history.unseen_writes.get(own.allocation or 0)
                if first := unseen and side.process.op(unseen[0]):
                    result.notes.append(f"the first of those is {locate(first)}")
            if operand.typed is None and operand.output_differs:
                declaration = side.types.declaration(op, own)
                typed, hints = declaration.typed, declaration.hints
                operand.typed = typed or (Typed(hints[0], TypeSource.TEMPLATE) if len(hints) == 1 else None)


def uncaptured_start(side: Side, origin: OpResult) -> str | None:
    """The path of an operand with bytes before it that no launch was given, as ghost cells often are."""
    op = origin.b if origin.cause is Cause.KERNEL else None
    inner = [operand for operand in op.operands if operand.offset][:_OPERANDS] if op else []
    return next((o.path for o in inner if op and not side.history.was_reached_below(o, op.number)), None)


def _overruns(judge: Judge, result: OpResult, operand: OperandResult) -> Iterator[str]:
    """No operand reaches past its allocation, so a kernel that writes there looks like an outsider."""
    for side, op, own in zip(judge.scanner.sides, (result.a, result.b), (operand.a, operand.b), strict=True):
        written = op and own and own.outside and own.allocation
        if op and written and (suspect := side.history.overrun_suspect(written, op.number)):
            yield f"in {side.label}, {locate(suspect)} filled the block just below, and may have overrun it"


def _left_unwritten(judge: Judge, pair: Pair) -> Span | None:
    """The first differing element, if one run left it alone."""
    operand, run = pair.result, int(pair.result.only_a > 0)
    before, after = judge.scanner.before(pair), judge.scanner.after(pair)
    if not (operand.only_a or operand.only_b) or not (operand.typed and operand.output and before and after):
        return None
    size = operand.typed.element.size
    start = operand.output.first.index * size if operand.output.first else 0
    old, new = (read(both[run], start, start + size, pair.size) for both in (before, after))
    return (start, min(start + size, pair.size)) if (old == new).all() else None


def _writers(judge: Judge, pair: Pair, span: Span, runs: tuple[int, ...]) -> list[Writer]:
    found = []
    for run in runs:
        side, operand = judge.scanner.sides[run], (pair.a, pair.b)[run]
        if operand.allocation is not None:
            start, stop = operand.offset + span[0], operand.offset + min(span[1], span[0] + 4096)
            if writer := side.history.last_writer(operand.allocation, start, stop, pair.ops[run].number):
                found.append(Writer(side.label, *writer))
    return found
