"""Takes each op of a process in order, and holds its accesses against those that may still be running."""

from collections.abc import Iterator, Set

import numpy as np

from hiptrace.compare.facts.clocks import HOST, Clock, Clocks
from hiptrace.compare.races.accesses import Access, Accesses, Extent
from hiptrace.compare.races.loans import Loans
from hiptrace.compare.races.overlap import Overlap, changed_pieces, overlap_of, overlap_with_host
from hiptrace.compare.races.pending import Pending
from hiptrace.compare.races.records import Doubt, Party, Race, RaceKind
from hiptrace.compare.races.signals import Signals, are_atomic
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import Edge, MemoryKind, Op, OpKind
from hiptrace.model.runs import Capture
from hiptrace.model.selectors import process_numbers
from hiptrace.model.spans import Span
from hiptrace.store.queries import streams
from hiptrace.store.queries.allocations import host_visible
from hiptrace.store.reader import Process, Run

_LISTED = 100  # The most races of one process that are told apart: so many proven, and so many unproven.
_MEASUREMENTS = 8  # After so many, a pair of sites on the same ranges is taken to go on as it did.
_REMEMBERED_PAIRS = 1 << 16
_RECYCLED = (MemoryKind.TENSOR, MemoryKind.POOLED)


def find_races(run: Run, rules: Rules) -> list[Race]:
    """In the order in which each process met them, the proven ones first."""
    races = []
    numbers = process_numbers([process.info.rank for process in run.processes])
    for number, process in zip(numbers, run.processes, strict=True):
        with process.file.checked():
            for race in _races_of(process, rules):
                race.process = number
                races.append(race)
    return sorted(races, key=lambda race: race.doubt is not None)


def _races_of(process: Process, rules: Rules) -> list[Race]:
    """Most programs share no memory between streams, and a few queries show that."""
    shared: set[int] = set()
    launched_apart: set[int] = set()
    if streams.has_several_streams(process):
        sharing = streams.sharing(process)
        shared = _shared_by_address(sharing)
        launched_apart = set(sharing.allocation[sharing.is_launched_apart != 0].tolist())
    on_host = set(host_visible(process))
    lent = on_host if on_host and streams.has_host_rewrites(process) else set()
    if not (shared or lent):
        return []
    finder = _Finder(process, rules, shared, lent, launched_apart)
    for op in process.ops():
        finder.add(op)
    return finder.finish()


def _shared_by_address(sharing: streams.Sharing) -> set[int]:
    """The allocations in each stretch of addresses that several streams use, at whatever times."""
    if not len(sharing.allocation):
        return set()
    ids, starts, stops, stream, is_shared, _ = (column[np.argsort(sharing.start)] for column in sharing)
    is_first = np.append(True, starts[1:] >= np.maximum.accumulate(stops)[:-1])
    firsts = is_first.nonzero()[0]
    mixed = np.minimum.reduceat(stream, firsts) != np.maximum.reduceat(stream, firsts)
    mixed |= np.maximum.reduceat(is_shared, firsts) != 0
    return set(ids[mixed[is_first.cumsum() - 1]].tolist())


class _Finder:
    def __init__(
        self, process: Process, rules: Rules, shared: Set[int], lent: Set[int], launched_apart: Set[int]
    ) -> None:
        self._process, self._shared, self._lent = process, shared, lent
        self._clocks = Clocks(process)
        self._accesses = Accesses(process, rules, shared | lent)
        self._signals = Signals(process, self._clocks, launched_apart)
        self._reads, self._writes = Pending(self._clocks.ended), Pending(self._clocks.ended)
        self._frees = Pending(self._clocks.ended)
        self._overlaps: dict[object, tuple[Overlap, int]] = {}  # With how often each was measured.
        self._waits_for_each = process.file.info.capture is Capture.VALUES or process.digests_on_host
        self._loans = Loans(lent, self._clocks.ended, waits_for_each=self._waits_for_each)
        self._races: dict[object, Race] = {}
        self._origins: dict[int, int] = {}  # By site.
        self._latest: dict[object, int] = {}  # The last op that each race has counted.
        self._counts = [0, 0]  # Of those that are listed: proven, and unproven.

    def add(self, op: Op) -> None:
        if op.detail and '"rewritten"' in op.detail:
            self._clocks.catch_up(op)
            for access, pieces in self._loans.broken_before(op):
                self._judge_host_write(op, access, pieces)
        kind, edge = op.site.kind, op.site.edge
        place = self._clocks.advance(op, self._earlier_frees(op) if kind is OpKind.ALLOCATE else ())
        if place is None or kind is OpKind.ALLOCATE or edge is Edge.VALUE_WRITE:
            return
        self._signals.add(op, place)
        accesses = list(self._accesses.of(op, place))
        for access in accesses:
            if access.operand.allocation in self._shared:
                self._judge(access)
        for access in accesses if place.lane != HOST else ():
            if access.operand.allocation in self._shared:
                (self._writes if access.writes else self._reads).add(access)
            if kind is OpKind.FREE:
                self._frees.add(access)
        if self._lent and place.lane != HOST:
            self._loans.add(op, place, accesses)

    def finish(self) -> list[Race]:
        """One missing wait shows in several ways. The most telling stands for the others."""
        races = list(self._races.values())
        proven = {race.identity[1:] for race in races if not race.doubt}
        reused = {race.earlier.op.site.id for race in races if race.kind is RaceKind.REUSE and not race.doubt}
        return [
            race
            for race in races
            if not (race.doubt and race.identity[1:] in proven)
            and not (race.kind is RaceKind.FREE and race.earlier.op.site.id in reused)
        ]

    def _earlier_frees(self, op: Op) -> Iterator[Clock]:
        """A pool hands a block to a stream only in order after the block's free."""
        for operand in op.operands:
            start = self._accesses.address_of(operand)
            for free in self._frees.within(start, start + operand.size):
                yield free.place.after | {free.place.lane: free.op.number}

    def _judge(self, access: Access) -> None:
        lane, after = access.place
        covers = access.writes and access.extent is Extent.DECLARED and not access.axes and lane != HOST
        for pending in (self._writes, self._reads) if access.writes else (self._writes,):
            for earlier in pending.within(access.start, access.stop):
                if earlier.place.lane != lane and earlier.op.number > after.get(earlier.place.lane, 0):
                    self._judge_pair(earlier, access)
                elif covers and access.start <= earlier.start and earlier.stop <= access.stop:
                    pending.remove(earlier)  # Whatever races with it from now on races with this write too.

    def _judge_pair(self, earlier: Access, later: Access) -> None:
        kind, atomic = self._kind_of(earlier, later), are_atomic(earlier, later)
        if (
            kind is None
            or atomic
            or any(self._clocks.is_held(x.op.number, x.place) for x in (earlier, later))
        ):
            return
        overlap = self._overlap(earlier, later)
        if overlap is Overlap.NONE:
            return
        doubt = self._doubt(earlier, overlap)
        if not doubt and self._signals.may_order(earlier, later):
            doubt = Doubt.POLLING
        if not doubt and atomic is None:
            doubt = Doubt.ATOMICS
        span = max(earlier.start, later.start), min(earlier.stop, later.stop)
        self._report(kind, earlier, Party(later.op, later.operand, later.writes, []), span, doubt)

    def _kind_of(self, earlier: Access, later: Access) -> RaceKind | None:
        frees = OpKind.FREE in (earlier.op.site.kind, later.op.site.kind)
        if earlier.operand.allocation != later.operand.allocation:
            # The runtime itself gives an address out again only once its users are done.
            owners = (self._process.allocation(each.operand.allocation or 0) for each in (earlier, later))
            return RaceKind.REUSE if all(each.kind in _RECYCLED for each in owners) and not frees else None
        if frees:
            return RaceKind.FREE
        if later.place.lane == HOST:
            return RaceKind.MPI
        if not later.writes:
            return RaceKind.READ_AFTER_WRITE
        return RaceKind.WRITE_AFTER_WRITE if earlier.writes else RaceKind.WRITE_AFTER_READ

    def _overlap(self, x: Access, y: Access) -> Overlap:
        if not (x.is_exact or y.is_exact):
            return overlap_of(self._accesses, x, y)
        same_call = x.op.invocation is not None and x.op.invocation == y.op.invocation
        key = (same_call, y.start - x.start, _shape_of(x), _shape_of(y))
        known, count = self._overlaps.get(key, (Overlap.NONE, 0))
        if count < (_MEASUREMENTS if Extent.MEASURED in (x.extent, y.extent) else 1):
            if len(self._overlaps) > _REMEMBERED_PAIRS:
                self._overlaps.clear()
            known = overlap_of(self._accesses, x, y)
            self._overlaps[key] = known, count + 1
        return known

    def _doubt(self, earlier: Access, overlap: Overlap) -> Doubt | None:
        clocks = self._clocks
        if earlier.op.number <= clocks.signalled[earlier.place.lane]:
            return Doubt.SIGNALLED
        if overlap is Overlap.POSSIBLE:
            return Doubt.EXTENT
        if self._signals.may_have_told_host(earlier):
            return Doubt.POLLING
        if earlier.op.number <= clocks.perhaps_all_ended:
            return Doubt.UNKNOWN_WAIT
        return Doubt.OLD_FORMAT if self._process.file.format == 1 else None

    def _judge_host_write(self, op: Op, access: Access, pieces: int) -> None:
        if overlap := overlap_with_host(self._accesses, access, pieces):
            operand = access.operand
            spans = changed_pieces(self._accesses.address_of(operand), operand.size, pieces)
            span = max(spans[0][0], access.start), min(spans[-1][1], access.stop)
            host = Party(op, operand, True, [])
            self._report(RaceKind.HOST_WRITE, access, host, span, self._doubt(access, overlap))

    def _report(self, kind: RaceKind, earlier: Access, later: Party, span: Span, doubt: Doubt | None) -> None:
        """Those that come from the same two places in the program are one race."""
        process, counted = self._process, earlier.op if kind is RaceKind.HOST_WRITE else later.op
        key = (kind, doubt, self._origin_of(earlier.op), self._origin_of(counted))
        if key in self._races:
            self._races[key].count += self._latest[key] != counted.number
        elif self._counts[bool(doubt)] < _LISTED:
            self._counts[bool(doubt)] += 1
            memory = process.allocation(earlier.operand.allocation or 0)
            first = Party(earlier.op, earlier.operand, earlier.writes, process.stack(earlier.op.site.stack))
            second = later._replace(stack=process.stack(later.op.site.stack))
            where = (memory, span[0] - memory.address, span[1] - span[0])
            x, y = earlier.op, later.op
            in_turn = self._waits_for_each and x.site.thread == y.site.thread and not (x.gaps or y.gaps)
            self._races[key] = Race(kind, first, second, *where, doubt, process.info.platform, in_turn)
        else:
            return
        self._latest[key] = counted.number

    def _origin_of(self, op: Op) -> object:
        """By source lines, since a compiler makes several calls of one when it unrolls a loop."""
        if op.site.id not in self._origins:
            lines = tuple((frame.file, frame.line) for frame in self._process.stack(op.site.stack))
            self._origins[op.site.id] = hash((op.name, lines))
        return self._origins[op.site.id]


def _shape_of(access: Access) -> object:
    return (
        access.op.site.id,
        access.stop - access.start,
        access.extent,
        access.axes,
        access.writes,
        access.takes_all,
    )
