"""Takes each op of a steered process, before it runs and afterwards."""

import math

from hiptrace.compare.steering.follower import Follower
from hiptrace.compare.steering.likeness import Likeness, Partners
from hiptrace.compare.steering.marks import Why
from hiptrace.compare.steering.paired import Paired
from hiptrace.compare.steering.patcher import Patcher
from hiptrace.compare.steering.script import Script, job_of
from hiptrace.compare.steering.unpaired import Unpaired
from hiptrace.model.declarations import declaration_of
from hiptrace.model.ops import Gap, Op, Role
from hiptrace.model.steering import ChunkLists, Orders, Outcome


class ProcessGuide:
    def __init__(self, patcher: Patcher, *, other_waves: bool) -> None:
        self._patcher, side, likeness = patcher, patcher.side, Likeness(patcher)
        self.script = Script(side.process)
        adrift = side.starts_anywhere or side.process.first_op > 1
        self.follower = Follower(self.script, likeness, self._note_passed, adrift=adrift)
        self._paired = Paired(patcher, likeness, other_waves=other_waves)
        self._unpaired = Unpaired(patcher, self.follower)
        self._under_way: dict[int, Partners | None] = {}  # By B's op.

    def consult(self, op: Op, chunk_lists: ChunkLists, *, after: bool) -> Orders:
        yield from self._patcher.memory.fetch(op, chunk_lists, after=after)
        if not after:
            # An upload or a memset is paired afterwards, by what it wrote.
            if not (op.site.kernel or any(each.before and each.role == Role.SOURCE for each in op.operands)):
                return Outcome()
            partners = self._under_way[op.number] = self.follower.pair(op)
            return (yield from self._paired.replace_inputs(partners)) if partners else Outcome()
        was_tried = op.number in self._under_way
        partners = self._under_way.pop(op.number) if was_tried else self.follower.pair(op)
        moves = self.follower.moves
        outcome = yield from self._replace_outputs(op, partners)
        if partners and partners.is_one_kernel and op.site.kernel:
            self.follower.is_in_step = outcome.partner is not None
        if partners or self.follower.moves > moves:
            self._patcher.remarks.note_placed(op)
        elif op.site.kernel:
            self._patcher.remarks.note_unplaced(op, known=self.script.has(job_of(op)))
        return outcome

    def note_unseen(self, op: Op, partner: Op | None = None) -> None:
        """For an op of B's whose outputs cannot be compared."""
        alike = partner is not None and (partner.name, partner.site.geometry) == (op.name, op.site.geometry)
        blocks = 0 if alike else math.prod(op.site.grid)
        for operand in op.operands:
            if operand.role != Role.SOURCE and not declaration_of(op, operand).const:
                self._patcher.marks[1].put(operand, [(0, operand.size)], Why.UNSEEN, blocks=blocks)

    def _replace_outputs(self, op: Op, partners: Partners | None) -> Orders:
        if not all(map(_has_values, (op, *(partners.ops[:1] if partners else ())))):
            self.note_unseen(op, partners.ops[0] if partners else None)
            if partners and partners.ops and partners.ops[0].gaps & Gap.SIZE_LIMIT:
                self._patcher.remarks.note_size_limit(op)
            return Outcome()
        if partners and partners.is_one_kernel:
            return (yield from self._paired.replace_outputs(partners, op))
        return (yield from self._unpaired.replace_outputs(op))

    def _note_passed(self, op: Op) -> None:
        self._unpaired.note_passed(op)


def _has_values(op: Op) -> bool:
    return not op.gaps & ~Gap.POINTER_LIMIT.value
