"""The evidence and the rule behind one op's status, for `diff --explain`."""

import math
import statistics
from collections.abc import Sequence

from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import DiffResult, OperandResult, OpResult
from hiptrace.compare.values.allowance import GAIN, Allowance
from hiptrace.model.ops import Op
from hiptrace.report.text.origin import (
    context_text,
    distinct,
    equal_inputs_text,
    operand_name,
    place_rows,
    stale_rows,
)
from hiptrace.report.text.verdict import headline
from hiptrace.report.wording import differences as words
from hiptrace.report.wording.differences import error_text, ratio_text
from hiptrace.report.wording.layout import Rows, counted, first_rows, labelled
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.steps import has_several_ops, launches_of, ops_of

_SHOWN = 8
_LISTED_LAUNCHES = 24


def explanation_lines(result: DiffResult, op: OpResult) -> list[str]:
    title = words.located_step(op, words.position(op, result.processes))
    return [printable(f"{op.status.upper()}: {title}"), *labelled(_rows(result, op))]


def _rows(result: DiffResult, op: OpResult) -> Rows:
    yield "rule", op.rule + _upstream(op)
    yield "sure", op.certainty.value if op.status is Status.ORIGIN and op.certainty else ""
    yield from (("cause", note) for note in op.notes)
    yield from place_rows(op)
    if has_several_ops(op):
        yield (
            "launches",
            "; ".join(f"{run}: {_numbers(ops)}" for run, ops in zip("AB", ops_of(op), strict=True)),
        )
    if op.a and op.b:
        yield from _inputs(op)
    yield from stale_rows(op)
    for operand in distinct(each for each in op.operands if each.output_differs)[:_SHOWN]:
        yield from (("output", line) for line in (words.summary(op, operand), *words.details(operand)))
        yield "output", _standing(operand)
    if op.allowance:
        yield from _allowance(op, op.allowance)
    yield "context", context_text(op)
    yield "later", words.victims_text(op) * bool(op.victims)
    yield "verdict", headline(result)


def _upstream(op: OpResult) -> str:
    """A rule that finds no fault of the op's own leaves it the status of what it was given."""
    if op.status is Status.VICTIM and op.reason.status is not Status.VICTIM:
        return "; that error comes from an earlier origin or suspect"
    held = op.reason.status in (Status.ORIGIN, Status.SUSPECT) and op.status is not op.reason.status
    return "; but no result was seen to depend on it" * (held and op.reason is not Reason.OTHER_SHAPES)


def _numbers(ops: Sequence[Op]) -> str:
    numbers = launches_of(ops)
    listed = ", ".join(map(str, numbers[:_LISTED_LAUNCHES])) or "none"
    return listed + f" and {len(numbers) - _LISTED_LAUNCHES:,} more" * (len(numbers) > _LISTED_LAUNCHES)


def _inputs(op: OpResult) -> Rows:
    texts = [
        f"{operand_name(op, operand)} {_input_error(operand)}{words.writers_text(operand.writers)}"
        for operand in distinct(each for each in op.operands if each.input_differs or each.displaced)
    ]
    if op.inputs_equal:
        texts = [equal_inputs_text(op)]
    unseen = "may differ" if op.on_trust else "differ, through the host or an earlier op of the step"
    yield from first_rows("inputs", texts or [unseen], _SHOWN)


def _input_error(operand: OperandResult) -> str:
    if operand.displaced:
        return "points to other data"
    if 0 < operand.input_error < math.inf:
        return f"is {error_text(operand.input_error)} off at its worst element"
    return "differs" + " in integers, NaN or Inf, or by an unknown amount" * (operand.input_error > 0)


def _standing(operand: OperandResult) -> str:
    found = operand.output
    if operand.forgiven or not found:
        return operand.forgiven or ""
    limit = f" of {error_text(found.rtol)}" * (found.rtol > 0)
    return f"{'within' if found.matches else 'beyond'} the tolerance{limit}"


def _allowance(op: OpResult, allowance: Allowance) -> Rows:
    if allowance.inherited == math.inf:
        yield "allowed", "any error, since an input's has no bound"
        return
    if not allowance.whole or allowance.excess == math.inf:
        yield "allowed", "rounding explains no other integer, NaN or Inf"
        return
    limits = f"{error_text(allowance.whole)} as a whole, and {error_text(allowance.worst)} in one element"
    subject = "its worst element" if words.is_judged_by_element(op) else "its error"
    yield "allowed", f"{limits}; {subject} is {ratio_text(allowance.excess)} times that"
    shares = [
        f"{GAIN} times its inputs' {error_text(allowance.inherited)}" * bool(allowance.inherited),
        f"{error_text(allowance.rounding)} of its own rounding" * bool(allowance.rounding),
    ]
    depth = allowance.whole / (GAIN * allowance.inherited + allowance.rounding)
    launches = f", all times {ratio_text(depth)} for a step of several launches" * (
        not math.isclose(depth, 1)
    )
    yield "allowed", f"from {', plus '.join(filter(None, shares))}{launches}"
    if allowance.inherited:
        yield "allowed", "the inputs' figure is their error as a whole, or more if one element stands out"
        yield "gain", f"it multiplies its inputs' error by {ratio_text(allowance.gain)}"
        yield "gain", _other_gains(op.other_gains)


def _other_gains(gains: Sequence[float]) -> str:
    if not gains:
        return "there is no other launch of its kernel to compare that with"
    others = counted(len(gains), "comparable launch", "comparable launches")
    low, middle, high = map(ratio_text, (min(gains), statistics.median(gains), max(gains)))
    return f"the kernel's {others}: {middle}" + f" in the median, from {low} to {high}" * (low != high)
