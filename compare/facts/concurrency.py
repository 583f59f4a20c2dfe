"""Finds the ops that may have run while another wrote their memory, so their digests depend on timing."""

from collections import defaultdict, deque
from typing import NamedTuple

from hiptrace.compare.facts.clocks import Clock, Clocks, Placement
from hiptrace.model.ops import Edge, Op
from hiptrace.store.queries.streams import may_overlap, shared_allocations
from hiptrace.store.reader import Process


class Access(NamedTuple):
    op: int
    returned: int  # When its call did.


class Contested(NamedTuple):
    """The numbers of the ops whose digests may depend on timing."""

    by_allocation: dict[int, set[int]]
    beside_host_functions: set[int]  # Those may write any memory that the host can.


def find_contested(process: Process, host_visible: set[int]) -> Contested:
    if process.queued_from is None or not may_overlap(process):
        return Contested({}, set())
    users, mapped = {number: _Users() for number in shared_allocations(process)}, _Users()
    clocks = Clocks(process)
    with process.file.checked():
        for op in process.ops() if users or host_visible else ():
            place, calls_host = clocks.advance(op), op.site.edge is Edge.HOST_FUNCTION
            clocks.opened.clear()
            if place is None or not (calls_host or (op.site.kind.moves_data and process.was_queued(op))):
                continue
            allocations = [operand.allocation for operand in op.operands]
            if calls_host or not host_visible.isdisjoint(allocations):
                mapped.add(op, place, clocks.ended, writes=calls_host)
            for allocation in users.keys() & allocations:
                users[allocation].add(op, place, clocks.ended, writes=_may_write(op, allocation))
    return Contested({number: found.contested for number, found in users.items()}, mapped.contested)


def find_accompanied(process: Process) -> set[int]:
    """The numbers of the ops that may have run while any other did, whatever memory the two were given."""
    if not may_overlap(process):
        return set()
    everything, clocks = _Users(), Clocks(process)
    with process.file.checked():
        for op in process.ops():
            place = clocks.advance(op)
            clocks.opened.clear()
            if place and op.site.kind.moves_data:
                everything.add(op, place, clocks.ended, writes=True)
    return everything.contested


def _may_write(op: Op, allocation: int) -> bool:
    return any(o.allocation == allocation and o.may_have_changed for o in op.operands)


class _Users:
    """Finds, among the ops that reach one allocation, those with no order against a write to it.

    A kernel's operand runs to the end of the allocation, so offsets would say little.
    """

    def __init__(self) -> None:
        self.contested: set[int] = set()
        self._last_writes: dict[int, Access] = {}  # By lane.
        # By lane, the ops that may still be running and that no write has been found to overlap yet.
        self._unchallenged: defaultdict[int, deque[Access]] = defaultdict(deque)

    def add(self, op: Op, place: Placement, known_to_host: Clock, *, writes: bool) -> None:
        lane = place.lane

        def finished(other: int) -> int:
            return op.number if other == lane else max(place.after.get(other, 0), known_to_host[other])

        def may_be_running(access: Access, last_finished: int) -> bool:
            # Two threads can queue in one stream, and calls that overlap may have reached it in either order.
            return access.op > last_finished or access.returned > op.start

        for other, write in list(self._last_writes.items()):
            if may_be_running(write, finished(other)):
                self.contested.add(op.number)
            elif not may_be_running(write, known_to_host[other]):
                del self._last_writes[other]
        for other, accesses in list(self._unchallenged.items()) if writes else ():
            while accesses and may_be_running(accesses[-1], finished(other)):
                self.contested.add(accesses.pop().op)
            if not accesses or not may_be_running(accesses[-1], known_to_host[other]):
                del self._unchallenged[other]
        own, accesses = Access(op.number, op.start + op.duration), self._unchallenged[lane]
        while accesses and not may_be_running(accesses[0], known_to_host[lane]):
            accesses.popleft()
        accesses.append(own)
        if writes:
            self._last_writes[lane] = own
