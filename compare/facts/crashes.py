"""What the GPU may have been running when a process died."""

import signal
import sys
from collections import defaultdict, deque
from typing import NamedTuple

from hiptrace.compare.facts.clocks import Clock, Clocks, Placement, raise_clock
from hiptrace.model.ops import Gap, Op, OpKind
from hiptrace.store.reader import Process

CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP)


class UnderWay(NamedTuple):
    """The ops that were not seen to end. The end of one shows late, so any of them may have been running."""

    earliest: list[int]  # The numbers of those that waited for none of the others, in order.
    total: int


def under_way(process: Process) -> UnderWay:
    clocks, ended = Clocks(process), defaultdict[int, int](int)
    lanes: defaultdict[int, deque[tuple[int, Placement]]] = defaultdict(deque)

    def drop_ended(lane: int) -> None:
        while lanes[lane] and lanes[lane][0][0] <= max(ended[lane], clocks.ended[lane]):
            lanes[lane].popleft()

    op = None
    with process.file.checked():
        for op in process.ops():
            place = clocks.advance(op)
            clocks.opened.clear()
            if place is None or not op.site.kind.moves_data:
                continue
            if _was_seen_to_end(process, op):
                raise_clock(ended, place.once_ended(op.number))
            elif op.site.kind is OpKind.LAUNCH or op.gaps & Gap.IN_FLIGHT.value:
                lanes[place.lane].append((op.number, place))
            drop_ended(place.lane)
    if op:
        clocks.take_returned_waits(op._replace(start=sys.maxsize))
    for lane in lanes:
        drop_ended(lane)
    heads = [queue[0] for queue in lanes.values() if queue]
    firsts: Clock = {place.lane: number for number, place in heads}
    earliest = [
        number
        for number, place in heads
        if not any(firsts.get(lane, number) <= last for lane, last in place.after.items())
    ]
    return UnderWay(sorted(earliest), sum(map(len, lanes.values())))


def _was_seen_to_end(process: Process, op: Op) -> bool:
    if op.gaps & Gap.IN_FLIGHT.value:
        return False
    was_waited_for = process.info.waited and not op.gaps and not process.was_queued(op)
    return was_waited_for or any(operand.after for operand in op.operands)
