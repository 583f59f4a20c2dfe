"""In a large pool the recording ends an operand early. The kernel may still have read on from there."""

from collections import defaultdict

from hiptrace.compare.align.operands import is_cut_short
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.records import MEANINGLESS, Access, Evidence, Input, Trace, ownerless
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.facts.pools import ends_early, reach_of
from hiptrace.compare.values.allowance import Error
from hiptrace.model.ops import Op, Operand
from hiptrace.model.spans import Span, merged, without


def inputs_beyond(scene: Scene, evidence: Evidence) -> list[Input]:
    """Each difference that lies above one of the step's pointers, but in none of its operands."""
    traces: dict[Trace, None] = {}
    unknown = False
    for run, ops in enumerate(evidence.ops or ()):
        for op, lowest, compared in _pools_of(scene, evidence, run, list(ops)):
            marked = scene.ledger.runs[run].over(lowest, reach_of(scene.sides[run].process, lowest))
            traces |= {mark.trace: None for start, stop, mark in marked if without([(start, stop)], compared)}
            has_garbage = any(mark.trace is MEANINGLESS for *_, mark in marked)
            unknown |= _may_differ_unseen(scene.sides[run], op, lowest, has_garbage=has_garbage)
    known = {MEANINGLESS, *(item.trace for item in evidence.inputs)}
    found = [trace for trace in traces if trace not in known]
    inputs = [Input(trace, trace.error, Access.MAYBE) for trace in found if not trace.work]
    # What is provisional would have to be compared here, and those bytes were not recorded.
    if unknown or any(trace.work for trace in found):
        inputs.append(ownerless(Error.unbounded()))
    return inputs


def _pools_of(
    scene: Scene, evidence: Evidence, run: int, ops: list[Op]
) -> list[tuple[Op, Operand, list[Span]]]:
    """For each: the lowest operand there, with its op, and the spans from its pointer that were compared."""
    side, pairs = scene.sides[run], [(pair, (pair.a, pair.b)[run]) for pair in evidence.pairs]
    pools = {own.allocation for pair, own in pairs if is_cut_short(scene.sides, pair)}
    pools |= {own.allocation for op in ops for own in op.operands if ends_early(side.process, own)}
    users = defaultdict(list)
    for op in ops:
        for own in (each for each in op.operands if op.site.kernel and each.allocation in pools):
            users[own.allocation].append((op, own))
    found = []
    for allocation, own_users in users.items():
        op, lowest = min(own_users, key=lambda each: each[1].offset)
        starts = (
            (own.offset - lowest.offset, pair.size) for pair, own in pairs if own.allocation == allocation
        )
        found.append((op, lowest, merged((start, start + size) for start, size in starts)))
    return found


def _may_differ_unseen(side: Side, op: Op, operand: Operand, *, has_garbage: bool) -> bool:
    """Ops that were not captured leave no marks.

    With values, an operand covers all that they wrote. But their arrays may have passed for the garbage
    that lies between them.
    """
    if operand.allocation is None or (side.before(operand) and not has_garbage):
        return False
    first_unseen, _ = side.history.unseen_writes.get(operand.allocation, (op.number, 0))
    older = side.process.allocation(operand.allocation).born is None or side.window.first > 1
    return older or first_unseen < op.number
