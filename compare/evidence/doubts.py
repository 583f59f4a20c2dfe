"""Follows the differences that digests show but cannot vouch for, until something settles them."""

from weakref import WeakSet

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.places import Place, place_of
from hiptrace.compare.align.sides import Sides
from hiptrace.compare.evidence.records import Doubt, Evidence, Function, Nature, Output, Trace
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import MemoryKind, Op, Operand, Role
from hiptrace.store.queries.operands import ANY_OFFSET, users
from hiptrace.store.reader import Process

_STAGING = (None, MemoryKind.PINNED, MemoryKind.REGISTERED)
_FOLLOWED = 4096
_LOOKED_UP = 64  # Each costs a pass over the rest of the run.


class Doubts:
    def __init__(self, sides: Sides, rules: Rules) -> None:
        self._sides, self._rules = sides, rules
        self._open: dict[Place, Output] = {}
        self._harmless: WeakSet[Trace] = WeakSet()
        self._last_agreed: dict[int | None, int] = {}  # By allocation, A's last op to change it as B's did.
        # A blind launch has a table of pointers that was not followed. Any of them may read what an earlier
        # one wrote, so one trace stands for all.
        self.blind: Trace | None = None
        self.is_blind_ignored = False
        self._last_blind = [0, 0]

    def note(self, evidence: Evidence, output: Output) -> None:
        place = place_of(output.pair.a)
        if place is None or output.trace.nature is not Nature.UNMEASURED or not output.pair.sure:
            return
        # The same function of the same inputs gives the same output, so all that differs is older.
        inputs = (item.trace for item in evidence.inputs)
        repeated = evidence.function is Function.SAME and all(trace in self._harmless for trace in inputs)
        if output.doubt is Doubt.ADDRESSES or (output.doubt in (Doubt.GARBAGE, Doubt.TIMING) and repeated):
            self._harmless.add(output.trace)
        # A table may share its allocation with data, which a changed kernel may have got wrong.
        if output.trace not in self._harmless or (
            evidence.function.differs and output.pair.a.role == Role.REACHED
        ):
            self._open.pop(place, None)
            self._open[place] = output
            if len(self._open) > _FOLLOWED:
                del self._open[next(iter(self._open))]

    def note_agreement(self, pair: Pair) -> None:
        if len(self._last_agreed) > _FOLLOWED:
            self._last_agreed.clear()
        self._last_agreed[pair.a.allocation] = pair.ops[0].number

    def has_agreed_since(self, pair: Pair) -> bool:
        """Whether both runs have made the same changes to that memory since, as they do beside garbage."""
        return self._last_agreed.get(pair.a.allocation, 0) > pair.ops[0].number

    def unsettled(self) -> Output | None:
        """The last doubt that nothing after it has put to the test."""
        latest = list(self._open.values())[: -_LOOKED_UP - 1 : -1]
        return next((output for output in latest if not self._is_settled(output)), None)

    def _is_settled(self, output: Output) -> bool:
        """What matters shows in the output of the next op that may read it. Timing must pass."""
        pair, side = output.pair, self._sides[0]
        later = range(pair.ops[0].number + 1, side.last_op + 1)
        if output.doubt is not Doubt.TIMING:
            return _is_read(side.process, pair.a, later)
        ours, theirs = (
            _last_digest(own.process, operand, op.number)
            for own, operand, op in zip(self._sides, (pair.a, pair.b), pair.ops, strict=True)
        )
        return ours is not None and ours == theirs

    def blind_trace(self, a: Op | None, b: Op | None) -> Trace | None:
        """If this launch is blind."""
        if not any(op and side.is_blind(op) for side, op in zip(self._sides, (a, b), strict=True)):
            return None
        for run, op in enumerate((a, b)):
            self._last_blind[run] = max(self._last_blind[run], op.number if op else 0)
        self.is_blind_ignored |= any(op and self._rules.ignores(op) for op in (a, b))
        self.blind = self.blind or Trace(Nature.UNMEASURED)
        return self.blind

    def may_be_blind_work(self, pair: Pair) -> bool:
        """Whether a blind launch may have written an input."""
        overwritten = pair.a.after is not None and pair.a.after == pair.b.after
        if not self.blind or overwritten or self._sides[0].memory(pair.a) in _STAGING:
            return False
        return any(
            operand.allocation and latest > (side.process.allocation(operand.allocation).born or 0)
            for side, operand, latest in zip(self._sides, (pair.a, pair.b), self._last_blind, strict=True)
        )


def _is_read(process: Process, operand: Operand, later: range) -> bool:
    """Whether a later op may read its memory, before a copy or memset overwrites that."""
    for _, each in users(process, operand.allocation, ANY_OFFSET, later, _LOOKED_UP, latest=False):
        if each.role != Role.DESTINATION:
            return True
        if each.offset <= operand.offset < each.offset + each.size:
            return False
    return False


def _last_digest(process: Process, operand: Operand, since: int) -> bytes | None:
    """As the last op after number `since` to reach the operand's start found it, or left it."""
    later = range(since + 1, process.last_op + 1)
    found = users(process, operand.allocation, range(operand.offset + 1), later, 1, latest=True)
    return next((each.after or each.before for _, each in found), None)
