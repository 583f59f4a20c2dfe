"""Tells the host's changes to pinned or managed memory from those of ops.

The agent reports that memory which an op was given has changed. Unless the recording waited for each op, any
other op may have done that. So may a host function that comes before or after the op in order.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Set

from hiptrace.compare.facts.clocks import Clock, Placement
from hiptrace.compare.races.accesses import Access, Extent
from hiptrace.model.ops import Edge, Op, detail_of

REMEMBERED = 4096  # Many times what the agent watches at once.


class Loans:
    """`on_host` are the allocations that the host can write. `ended` is the host's clock."""

    def __init__(self, on_host: Set[int], ended: Clock, waits_for: Callable[[Op], bool]) -> None:
        self._on_host, self._ended, self._waits_for = on_host, ended, waits_for
        self._loans: OrderedDict[tuple[int, int], list[Access]] = OrderedDict()  # By op and position.
        # By allocation and lane, the last op that may still write it after its call.
        self._writers: defaultdict[int | None, dict[int, int]] = defaultdict(dict)
        self._host_functions: dict[int, tuple[int, Placement]] = {}  # The last of each lane.

    def add(self, op: Op, place: Placement, accesses: list[Access]) -> None:
        if op.site.edge is Edge.HOST_FUNCTION:
            self._host_functions[place.lane] = op.number, place
        only_read = {a.operand.position for a in accesses if not a.writes and a.extent is not Extent.ASSUMED}
        for operand in op.operands if op.gaps or not self._waits_for(op) else ():
            if operand.allocation in self._on_host and operand.position not in only_read:
                self._writers[operand.allocation][place.lane] = op.number
        for access in (each for each in accesses if each.operand.allocation in self._on_host):
            if not self._may_be_written_first(access):
                self._loans.setdefault((op.number, access.operand.position), []).append(access)
        while len(self._loans) > REMEMBERED:
            self._loans.popitem(last=False)

    def broken_before(self, op: Op) -> Iterator[tuple[Access, int]]:
        """Each access whose memory the host changed before it had waited, and the pieces that it changed."""
        for number, position, pieces in detail_of(op)["rewritten"]:
            yield from ((access, pieces) for access in self.broken(number, position))

    def broken(self, number: int, position: int) -> Iterator[Access]:
        """The accesses of an operand that has changed, if the host did it and has not waited for their op."""
        for access in self._loans.pop((number, position), ()):
            if number > self._ended[access.place.lane] and not self._may_be_written_since(access):
                yield access

    def _may_be_written_first(self, access: Access) -> bool:
        pending = dict(self._writers[access.operand.allocation])
        for lane, (number, _) in () if self._waits_for(access.op) else self._host_functions.items():
            if lane == access.place.lane or lane in access.place.after:
                pending[lane] = max(number, pending.get(lane, 0))
        return any(number > self._ended[lane] for lane, number in pending.items())

    def _may_be_written_since(self, access: Access) -> bool:
        """A host function that does not follow the op may not change its memory either."""
        number, lane = access.op.number, access.place.lane
        return any(writer > number for writer in self._writers[access.operand.allocation].values()) or any(
            place.follows(lane, number, at=last) for last, place in self._host_functions.values()
        )
