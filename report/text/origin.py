"""The rows of a verdict that describe one op at fault."""

import math
from collections.abc import Iterable

from hiptrace.compare.reasons import Reason
from hiptrace.compare.results import Cause, Certainty, OperandResult, OpResult
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import OpKind, Role
from hiptrace.report.wording import differences as words
from hiptrace.report.wording.code import definition_of
from hiptrace.report.wording.layout import Rows, counted, size_text
from hiptrace.report.wording.operands import compared_name, named_path, shown_path
from hiptrace.report.wording.stacks import from_here
from hiptrace.report.wording.steps import is_compound, step_text

SHOWN = 3  # Entries of each list, so that the verdict fits one screen.


def origin_rows(origin: OpResult) -> Rows:
    yield from place_rows(origin)
    if origin.cause is Cause.INPUT and not origin.notes:
        yield "cause", "the host supplied other data; no kernel is to blame"
    yield from (("cause", note) for note in origin.notes)
    outputs = distinct(operand for operand in origin.operands if operand.exceeds)
    for operand in outputs[:SHOWN]:
        yield "output", words.summary(origin, operand)
        yield from (("output", line) for line in words.details(operand) if operand is outputs[0])
    if len(outputs) > SHOWN:
        yield "output", f"and {counted(len(outputs) - SHOWN, 'more operand')}, which --json lists"
    copied = origin.cause is Cause.COPY and origin.op.site.kind is OpKind.COPY and not origin.notes
    if (origin.cause is Cause.KERNEL and origin.reason is not Reason.STRAY_WRITE) or copied:
        yield from _inputs(origin)
        yield from stale_rows(origin)
    yield "sure", _certainty(origin)
    yield "context", context_text(origin)


def place_rows(result: OpResult) -> Rows:
    yield "where", words.whereabouts(result)
    yield "step", step_text(result)
    if not is_compound(result):
        yield "kernel" if result.op.site.kernel else "call", words.kernel_text(result.op, result.stack)
        yield "defined", from_here(definition_of(result.op.site.kernel))


def context_text(result: OpResult) -> str:
    """Empty for a step of several jobs: its last ops need not be alike."""
    if not (result.a and result.b) or is_compound(result):
        return ""
    context = result.context[: 2 * SHOWN] + ["..."] * (len(result.context) > 2 * SHOWN)
    alone = not step_text(result)
    return "; ".join(context) or _agreement(result.a.site.kernel, result.b.site.kernel) * alone


def _agreement(a: Kernel | None, b: Kernel | None) -> str:
    if not (a and b):
        return ""
    known = (a.code.hash and b.code.hash) or (a.code_hash and b.code_hash)
    return "code, grid and scalars agree" if known else "grid and scalars agree"


def distinct(operands: Iterable[OperandResult]) -> list[OperandResult]:
    """A GEMM's arguments may hold the same tensor many times. Only the first is kept."""
    kept: dict[object, OperandResult] = {}
    for each in operands:
        places = tuple(own and (own.allocation, own.offset, own.view) for own in (each.a, each.b))
        kept.setdefault(places if each.b and each.b.view else each.path, each)
    return list(kept.values())


def operand_name(result: OpResult, operand: OperandResult) -> str:
    return named_path(shown_path(operand), compared_name(result, operand))


def equal_inputs_text(result: OpResult) -> str:
    """For an op whose inputs are not known to differ."""
    inputs = [operand for operand in result.op.operands if operand.role != Role.DESTINATION]
    seen = (operand.before for op in (result.a, result.b) if op for operand in op.operands)
    if inputs and not any(seen):
        return "not captured"
    if result.reason is Reason.FROM_GARBAGE:
        unequal = (each for each in result.operands if each.a and each.b and each.a.before != each.b.before)
        names = ", ".join(operand_name(result, each) for each in distinct(unequal)[:SHOWN])
        return f"agree, but for bytes {names and f'of {names} '}that nothing had written"
    if result.on_trust:
        return "agree, as far as they were measured"
    if step_text(result):
        return "agree"
    return f"agree ({counted(len(inputs), 'operand')}, {size_text(sum(each.size for each in inputs))})"


def _inputs(origin: OpResult) -> Rows:
    if origin.inputs_equal:
        yield "inputs", equal_inputs_text(origin)
        return
    differing = distinct(each for each in origin.operands if each.input_differs and not each.displaced)
    displaced = distinct(each for each in origin.operands if each.displaced)
    for operand in displaced[:SHOWN]:
        yield "inputs", f"{operand_name(origin, operand)} points to other data{_writers(operand)}"
    allowance = origin.allowance
    if allowance and 0 < allowance.inherited < math.inf:
        yield "inputs", f"{words.error_text(allowance.inherited)} off, which {_explains(origin)}"
        # What an output held before is seldom what the reader is after.
        if worst := max(
            differing, key=lambda each: (not each.output_differs, each.input_error), default=None
        ):
            writers = _writers(worst).removeprefix("; ")
            yield "inputs", writers and f"{operand_name(origin, worst)} was {writers}"
        return
    for operand in differing[:SHOWN]:
        how = "differed too, but it may not have read that"
        yield "inputs", f"{operand_name(origin, operand)} {how}{_writers(operand)}"
    if not (differing or displaced):
        yield "inputs", "may differ too"


def _explains(origin: OpResult) -> str:
    """Gives the limit that the output passed: that of the whole, or else that of one element."""
    allowance, found = origin.allowance, origin.culprit and origin.culprit.output
    assert allowance is not None
    if found and (found.integers or found.error == math.inf):
        return f"does not explain {'these integers' if found.integers else 'a NaN or an Inf'}"
    if found and found.whole <= allowance.whole and found.peak > allowance.worst:
        return f"with rounding explains up to {words.error_text(allowance.worst)} in one element"
    return f"with rounding explains up to {words.error_text(allowance.whole)}"


def stale_rows(result: OpResult) -> Rows:
    stale = [o for o in result.operands if o.stale_bytes and not o.displaced and not o.only_a + o.only_b]
    for operand in stale[:SHOWN]:
        count = counted(operand.stale_bytes, "stale byte")
        writers = _writers(operand) or "; nothing recorded wrote them"
        yield "stale", f"{operand_name(result, operand)} has {count} that differ{writers}"


def _writers(operand: OperandResult) -> str:
    return words.writers_text(operand.writers)


def _certainty(origin: OpResult) -> str:
    allowance, gains = origin.allowance, origin.other_gains
    if origin.reason is Reason.REPLAYED:
        return "confirmed by replay: equal inputs gave another output"
    if origin.reason is Reason.STRAY_WRITE:
        return "confirmed: a rerun looked at that memory before and after each launch"
    if origin.certainty is Certainty.CONFIRMED:
        if origin.repaired and not origin.inputs_equal:
            return "confirmed: with its output replaced, the difference is gone"
        by_values = origin.reason is Reason.EQUAL_INPUTS and origin.cause is Cause.KERNEL
        inputs = "equal arrays, with other scalars," if origin.other_scalars else "equal inputs"
        return "confirmed" + f": {inputs} gave another output" * by_values
    if not (origin.reason is Reason.FAR_BEYOND and allowance and allowance.inherited):
        return f"likely: {origin.reason.text}"
    if gains and allowance.gain < math.inf:
        others = counted(len(gains), "comparable launch", "comparable launches")
        ours, theirs = words.ratio_text(allowance.gain), words.ratio_text(max(gains))
        return f"likely: it multiplies error by {ours}, and the kernel's {others} by {theirs} at most"
    if allowance.excess < math.inf:
        excess, limit = words.ratio_text(allowance.excess), words.error_text(allowance.worst)
        if words.is_judged_by_element(origin):
            return f"likely: at its worst element, its error is {excess} times the {limit} that is explained"
        return f"likely: its error is {excess} times what is explained"
    return f"likely: {origin.reason.text}"
