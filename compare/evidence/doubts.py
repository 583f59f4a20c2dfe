"""Follows the differences that digests show but cannot vouch for, until something settles them."""

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.places import Place, place_of
from hiptrace.compare.align.sides import Sides
from hiptrace.compare.evidence.records import Doubt, Evidence, Function, Nature, Output, Trace
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import MemoryKind, Op
from hiptrace.store.queries.operands import uses

_STAGING = (None, MemoryKind.PINNED, MemoryKind.REGISTERED)
_FOLLOWED = 4096
_LOOKED_UP = 64  # Each costs a pass over the rest of the run.


class Doubts:
    def __init__(self, sides: Sides, rules: Rules) -> None:
        self._sides, self._rules = sides, rules
        self._open: dict[Place, tuple[Output, int]] = {}  # With the number of A's last op to see it differ.
        # A blind launch has a table of pointers that was not followed. Any of them may read what an earlier
        # one wrote, so one trace stands for all.
        self.blind: Trace | None = None
        self._last_blind = [0, 0]

    def note(self, evidence: Evidence, output: Output) -> None:
        place = place_of(output.pair.a)
        if place is None or output.trace.nature is not Nature.UNMEASURED or not output.pair.sure:
            return
        # The same function of the same inputs gives the same output, so the difference is older garbage.
        repeated = evidence.function is Function.SAME and not evidence.inputs
        if not (repeated and output.doubt is Doubt.GARBAGE):
            self._open[place] = output, output.pair.ops[0].number
            if len(self._open) > _FOLLOWED:
                del self._open[next(iter(self._open))]

    def meet(self, pair: Pair) -> None:
        """A later op is given that memory. If it matters, that op's output shows it."""
        place = place_of(pair.a)
        if place and (found := self._open.pop(place, None)):
            output = found[0]
            if output.doubt is Doubt.TIMING and pair.a.before != pair.b.before:
                self._open[place] = output, pair.ops[0].number

    def is_timing(self, pair: Pair) -> bool:
        found = self._open.get(place_of(pair.a) or (0, 0))
        return found is not None and found[0].doubt is Doubt.TIMING

    def unsettled(self) -> Output | None:
        """The last doubt in memory that no later op is given."""
        side = self._sides[0]
        for (allocation, offset), (output, since) in list(self._open.items())[: -_LOOKED_UP - 1 : -1]:
            later = range(since + 1, side.last_op + 1)
            if not uses(side.process, allocation, range(offset + 1), later, 1, latest=False):
                return output
        return None

    def blind_trace(self, a: Op | None, b: Op | None) -> Trace | None:
        """If this launch is blind."""
        if not any(op and side.is_blind(op) for side, op in zip(self._sides, (a, b), strict=True)):
            return None
        for run, op in enumerate((a, b)):
            self._last_blind[run] = max(self._last_blind[run], op.number if op else 0)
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
