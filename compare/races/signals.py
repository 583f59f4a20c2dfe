"""Knows the kernels that may order themselves through memory, with atomics or by polling a flag."""

from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple

from hiptrace.compare.facts.clocks import Clocks, Placement, raise_clock
from hiptrace.compare.races.accesses import Access, Extent
from hiptrace.model.ops import MemoryKind, Op, OpKind
from hiptrace.model.tensors import Use
from hiptrace.store.reader import Process

_FLAG_BYTES = 64  # An array this small may be the very flag that a kernel polls.


class _Waiter(NamedTuple):
    first: int  # The numbers of a lane's first and last launch that may be polling.
    last: int
    flags: frozenset[int]  # The allocations that they may poll.


class Signals:
    """`launched_apart` are the allocations that one stream's kernel may write while another's has them."""

    def __init__(self, process: Process, clocks: Clocks, launched_apart: Set[int]) -> None:
        self._process, self._clocks, self._launched_apart = process, clocks, launched_apart
        self._waiters: dict[int, _Waiter] = {}  # By lane.
        # What a kernel or a download may have reported by a flag.
        self._told_to_host: defaultdict[int, int] = defaultdict(int)

    def add(self, op: Op, place: Placement) -> None:
        clocks = self._clocks
        for lane in [lane for lane, each in self._waiters.items() if each.last <= clocks.ended[lane]]:
            del self._waiters[lane]
            clocks.perhaps_all_ended = op.number - 1  # It may have waited for anything.
        is_small_copy = op.site.kind is OpKind.COPY and any(o.size <= _FLAG_BYTES for o in op.operands)
        if not (is_small_copy or polls(op)):
            return
        written = op.operands[:1] if is_small_copy else op.operands
        memory = [self._process.allocation(o.allocation) for o in written if o.allocation is not None]
        if any(each.kind.host_visible for each in memory):
            raise_clock(self._told_to_host, place.once_ended(op.number))
        if is_small_copy:
            return
        if flags := {m.id for m in memory if m.id in self._launched_apart or m.kind is MemoryKind.IMPORTED}:
            known = self._waiters.get(place.lane, _Waiter(op.number, op.number, frozenset()))
            self._waiters[place.lane] = _Waiter(known.first, op.number, known.flags | flags)

    def may_have_told_host(self, access: Access) -> bool:
        return access.op.number <= self._told_to_host[access.place.lane]

    def may_order(self, x: Access, y: Access) -> bool:
        """Whether one of the two, or a launch before it, may have waited for the other."""
        for lane, waiter in self._waiters.items():
            for access, other in ((x, y), (y, x)):
                if not access.place.follows(lane, waiter.first, at=access.op.number):
                    continue
                if waiter.flags - {access.operand.allocation}:
                    return True
                if other.op.site.kernel and (polls(other.op) or access.operand.size <= _FLAG_BYTES):
                    return True
        return False


def polls(op: Op) -> bool:
    """The kernels of a framework's operators wait only for their own blocks, or for other ranks."""
    kernel = op.site.kernel
    return bool(kernel and not op.invocation and (kernel.code.polls or "volatile" in kernel.name))


def are_atomic(x: Access, y: Access) -> bool | None:
    """Whether both may be atomic updates, which need no order. None if a kernel's code could not be read."""
    answers = []
    for access in (x, y):
        kernel, view = access.op.site.kernel, access.operand.view
        updates = (access.writes or access.extent is Extent.ASSUMED) and not (view and view.use is Use.OUTPUT)
        answers.append(kernel.code.atomics if kernel and updates else False)
    if False in answers or x.operand.allocation != y.operand.allocation:
        return False
    return None if None in answers else True
