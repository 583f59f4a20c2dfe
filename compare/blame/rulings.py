"""What the reason for one output makes of it: its lineage, and its status."""

from typing import NamedTuple

from hiptrace.compare.blame.lineage import NO_LINEAGE, Held, Lineage, merged
from hiptrace.compare.blame.rules import Case
from hiptrace.compare.evidence.records import Access
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import OpResult
from hiptrace.compare.values.allowance import RELATED
from hiptrace.compare.values.estimates import Estimate


class Ruling(NamedTuple):
    case: Case
    reason: Reason
    lineage: Lineage
    status: Status


def ruling_on(case: Case, reason: Reason, result: OpResult) -> Ruling:
    read = [each for each in case.sources if each.item.access is not Access.OVERWRITTEN]
    inherited = merged([each.lineage for each in read])
    if reason is Reason.IGNORED:
        return Ruling(case, reason, NO_LINEAGE, Status.NOISE)
    if not reason.status.blames:
        lineage = _passed_on(case, reason, result, inherited)
        if reason.status is Status.NOISE or (reason is Reason.HELD_INPUT and not lineage.blamed):
            return Ruling(case, reason, lineage, Status.NOISE)
        return Ruling(case, reason, lineage, Status.VICTIM if lineage.blamed else reason.status)
    if case.evidence.is_copy:  # It shows a doubt to be real, and is a victim of the step that raised it.
        doubts = (inherited.doubt,) if inherited.doubt else ()
        return Ruling(case, reason, Lineage(sources=doubts, tolerated=False), Status.VICTIM)
    if case.output.trace.work:
        reason = Reason.MAYBE_READ if _may_be_parts(case) else reason
        own = Held(result, reason, case.evidence.may_be_trial)
        earlier = _first_held(case) if reason is Reason.MAYBE_INPUT else []
        held = Lineage(held=(*earlier, own), tolerated=False)
        return Ruling(case, reason, held, Status.NOISE if result.a and result.b else Status.EXTRA)
    return Ruling(case, reason, Lineage(sources=(result,), tolerated=False), reason.status)


def _may_be_parts(case: Case) -> bool:
    """Only values can show whether blocks of another size left other parts of the same total."""
    mismatch, is_tensor = case.output.mismatch, case.output.pair.a.view is not None
    unrelated = isinstance(mismatch, Estimate) and mismatch.whole > RELATED / 2
    return unrelated and case.evidence.is_regridded and not is_tensor


def _first_held(case: Case) -> list[Held]:
    """The first held step that this one may have read. If this one comes to matter, both are suspects."""
    others = (
        lineage
        for item, lineage in case.sources
        if item.access is not Access.OVERWRITTEN and item.pair is not case.output.pair
    )
    waiting = sorted(merged(list(others)).waiting, key=lambda each: each.result.op.number)
    return [Held(each.result, Reason.MAYBE_READ) for each in waiting[:1]]


def _passed_on(case: Case, reason: Reason, result: OpResult, inherited: Lineage) -> Lineage:
    """Of an innocent step's output. A step that is measured and explained ends any doubt or hold."""
    mismatch = case.output.mismatch
    passed = inherited.through(mismatch, tolerated=reason.status is Status.NOISE)
    forgiven, tolerated = passed.forgiven, passed.tolerated
    if tolerated and mismatch and not case.default_limits:
        # A tolerance of this output's own need not be relative, so its error stands in for that.
        forgiven = max(forgiven, 2 * mismatch.error)
    held = inherited.waiting if reason in (Reason.HELD_INPUT, Reason.UNMEASURED) else ()
    if reason is Reason.HELD_INPUT and case.causes and not case.evidence.is_copy:
        held = merged([each.lineage for each in case.causes]).waiting
    doubt = first_doubt = changed = None
    if reason is Reason.UNMEASURED:
        read = merged([each.lineage for each in case.sources if each.item.access is Access.READ])
        doubt = read.doubt or result
        changed = read.changed or (result if case.evidence.function.differs else None)
        first_doubt, tolerated = inherited.first_doubt or doubt, inherited.tolerated and not held
    began = inherited.began or (None if held or inherited.blamed or doubt else result)
    return Lineage(began, inherited.blamed, held, doubt, forgiven, tolerated, first_doubt, changed)
