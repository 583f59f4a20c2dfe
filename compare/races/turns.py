"""A loop's earlier writes to one range. Each may have changed elements that the latest did not.

None is measured until another stream comes near. Then it is measured once, into a union that stands for all.
"""

from bisect import insort
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hiptrace.compare.facts.clocks import Clock, Presumed
from hiptrace.compare.races.accesses import Access, Accesses
from hiptrace.compare.races.byte_sets import ByteSet

_MAX_TURNS = 1 << 14  # Of all loops together. docs/races.md states it.
_MAX_UNION_BYTES = 128 << 20  # Likewise of all. Past it, a loop's turns are measured one by one.


def _number(access: Access) -> int:
    return access.op.number


@dataclass(slots=True, eq=False)
class Loop:
    turns: deque[Access] = field(default_factory=deque)  # The oldest first.
    unmeasured: deque[Access] = field(default_factory=deque)  # Those that are not in the union.
    union: Access | None = None
    # The latest op that was dropped from `turns`, and the latest that is not in the union either.
    dropped: int = 0
    lost: int = 0

    @property
    def newest(self) -> int:
        return max(self.dropped, self.turns[-1].op.number if self.turns else 0)

    def after(self, number: int) -> Iterator[Access]:
        """The newest first."""
        for turn in reversed(self.turns):
            if turn.op.number <= number:
                return
            yield turn


class Turns:
    def __init__(self, accesses: Accesses, ended: Clock) -> None:
        self._accesses, self._ended = accesses, ended
        self.loops: dict[Access, Loop] = {}  # By the latest write.
        self._by_age: deque[Loop] = deque()  # Once for each turn that it was given.
        self._union_bytes = 0

    def add(self, earlier: Access, latest: Access, holder: Access) -> None:
        """`holder` is the one of the two that has stood for the range so far."""
        loop = self.loops[latest] = self.loops.pop(holder) if holder in self.loops else Loop()
        for turns in (loop.turns, loop.unmeasured):
            if turns and earlier.op.number < turns[-1].op.number:
                insort(turns, earlier, key=_number)
            else:
                turns.append(earlier)
        self._by_age.append(loop)
        if len(self._by_age) > _MAX_TURNS:
            self._drop_oldest(self._by_age.popleft())

    def drop(self, latest: Access) -> None:
        if loop := self.loops.pop(latest, None):
            self._union_bytes -= loop.union.covers.size if loop.union and loop.union.covers else 0
            loop.turns.clear()
            loop.unmeasured.clear()
            loop.union = None

    def presumed_ended(self, presumed: Presumed) -> Iterator[Access]:
        """The latest writes of the loops that have such a turn."""
        for latest, loop in self.loops.items():
            numbers = (loop.dropped, *map(_number, loop.turns))
            if any(presumed.covers(latest.place.lane, number) for number in numbers):
                yield latest

    def union_after(self, loop: Loop, number: int) -> Access | None:
        """A write of every byte that the turns after that op changed, and perhaps of more."""
        while loop.unmeasured and loop.unmeasured[-1].op.number > number:
            if not self._measure(loop, loop.unmeasured[-1]):
                return None
            loop.unmeasured.pop()
        return loop.union

    def _measure(self, loop: Loop, turn: Access) -> bool:
        if self._union_bytes > _MAX_UNION_BYTES:
            return False
        union = loop.union or turn
        covers = union.covers or ByteSet()
        self._union_bytes -= covers.size
        for block in ByteSet.blocks(self._accesses.changed_chunks(turn, turn.start, turn.stop)):
            covers.add(block[0], self._accesses.changed(turn, *block))
        self._union_bytes += covers.size
        # The oldest op stands for all, so that the union is not taken for a part of a later operator.
        loop.union = replace(min(union, turn, key=_number), covers=covers, comb=None)
        return True

    def _drop_oldest(self, loop: Loop) -> None:
        if not loop.turns:
            return
        turn = loop.turns.popleft()
        loop.dropped = max(loop.dropped, turn.op.number)
        if loop.unmeasured and loop.unmeasured[0] is turn:
            loop.unmeasured.popleft()
            is_pending = turn.op.number > self._ended[turn.place.lane]
            if is_pending and not (loop.union and self._measure(loop, turn)):
                loop.lost = max(loop.lost, turn.op.number)
