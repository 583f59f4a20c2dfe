"""Takes each op of a process in order, and holds its accesses against those that may still be running."""

from collections.abc import Iterator
from dataclasses import replace

from hiptrace.compare.facts.clocks import HOST, Clock, Clocks, Placement
from hiptrace.compare.races.accesses import Access, Accesses, Extent
from hiptrace.compare.races.loans import Loans
from hiptrace.compare.races.overlap import (
    SAMPLE_BYTES,
    Overlap,
    changed_pieces,
    interleave,
    least_to_prove,
    may_be_sure,
    overlap_of,
    overlap_with_host,
)
from hiptrace.compare.races.pending import Pending
from hiptrace.compare.races.records import Bound, Doubt, Party, RaceKind, Search
from hiptrace.compare.races.refills import Refills
from hiptrace.compare.races.shortcuts import Watched, ops_that_matter, watched_memory
from hiptrace.compare.races.signals import Signals, are_atomic
from hiptrace.compare.races.tally import Tally
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import Edge, MemoryKind, Op, OpKind
from hiptrace.model.runs import Capture
from hiptrace.store.reader import Process, Run
from hiptrace.store.snapshots import Snapshots

# These keep the cost linear. Each access earns its share, and what it leaves is kept for later ones. Past the
# first few, only pairs that could prove a race are compared or measured, and draw on that.
_COMPARED, _FIRST_COMPARISONS = 32, 1 << 21  # Accesses of one lane; and the head start.
_MEASUREMENTS = 8  # Of a pair of sites on the same ranges.
_MEASURED_TIMES, _FIRST_BYTES, _LEAST_BYTES = 32, 1 << 30, 1 << 14  # Times its size, of at least the last.
_REMEMBERED_PAIRS = 1 << 16
_MAX_UNDECIDED, _MAX_SURE_UNDECIDED = 256, 4096  # Pairs behind a wait for a value. More are dropped.
_FORGETTING_OPS = 256  # How often the accesses that have ended are forgotten.
_RECYCLED = (MemoryKind.TENSOR, MemoryKind.POOLED)


def find_races(run: Run, rules: Rules) -> Search:
    """In the order in which each process met them, the proven ones first."""
    races, bounds = [], set()
    for number, process in run.numbered.items():
        if finder := race_finder(process, rules, Snapshots(process.file)):
            with process.file.checked():
                for op in finder.ops_that_matter():
                    finder.add(op)
                found = finder.finish(number)
                races += found.races
                bounds |= found.bounds
    return Search(sorted(races, key=lambda race: race.doubt is not None), bounds)


def race_finder(process: Process, rules: Rules, snapshots: Snapshots) -> "RaceFinder | None":
    """For a caller that reads the ops and their values anyway. None if the process can have no race."""
    with process.file.checked():
        watched = watched_memory(process)
        return RaceFinder(process, rules, snapshots, watched) if watched.shared or watched.lent else None


class RaceFinder:
    def __init__(self, process: Process, rules: Rules, snapshots: Snapshots, watched: Watched) -> None:
        self._process, self._watched = process, watched
        self._clocks = clocks = Clocks(process)
        self._accesses = Accesses(process, rules, snapshots, watched.shared | watched.lent)
        self._signals = Signals(process, clocks, watched.launched_apart)
        self._reads, self._writes, self._frees = (Pending(clocks.ended, self._accesses) for _ in range(3))
        self._waits_for_each = process.file.info.capture is Capture.VALUES or process.digests_on_host
        self._loans = Loans(watched.lent, clocks.ended, self._waits_for)
        is_old = process.info.from_format_1
        self._refills = Refills(watched.lent, self._loans, snapshots) if is_old and watched.lent else None
        self._tally = Tally(process, waits_for_each=self._waits_for_each)
        self._overlaps: dict[object, tuple[Overlap, int]] = {}  # With how often each was measured.
        # Pairs that would race, but that a stream's write of a value may yet put in order.
        self._undecided: list[tuple[Access, Access]] = []
        self._comparisons_left, self._bytes_left = _FIRST_COMPARISONS, _FIRST_BYTES
        self._bounds: set[Bound] = set()

    def ops_that_matter(self) -> Iterator[Op]:
        return self._process.ops() if self._watched.lent else ops_that_matter(self._process, self._clocks)

    def finish(self, process_number: int) -> Search:
        self._clocks.perhaps_all_ended = self._process.last_op
        for earlier, later in self._undecided:
            self._report(earlier, later)
        if self._reads.is_cut_short or self._writes.is_cut_short:
            self._bounds.add(Bound.RANGES)
        return Search([replace(race, process=process_number) for race in self._tally.races()], self._bounds)

    def add(self, op: Op) -> None:
        clocks, kind = self._clocks, op.site.kind
        for pending in () if op.number % _FORGETTING_OPS else (self._reads, self._writes, self._frees):
            pending.drop_ended()
        if self._refills or (op.detail and '"rewritten"' in op.detail):
            clocks.take_returned_waits(op)
            for access, pieces in (self._refills or self._loans).broken_before(op):
                self._judge_host_write(op, access, pieces)
        place = clocks.advance(op, self._earlier_frees(op) if kind is OpKind.ALLOCATE else ())
        if presumed := clocks.presumed:
            clocks.presumed = None
            self._reads.forget(presumed)
            self._writes.forget(presumed)
        if clocks.opened:
            self._decide()
        if place is None or kind is OpKind.ALLOCATE or op.site.edge is Edge.VALUE_WRITE:
            return
        self._signals.add(op, place)
        accesses = list(self._accesses.of(op, place))
        gate = clocks.latest_gate(op.number, place)
        for access in accesses:
            if access.operand.allocation in self._watched.shared:
                self._judge(access)
                if place.lane != HOST and access.start < access.stop:
                    (self._writes if access.writes else self._reads).add(access, gate)
                if kind is OpKind.FREE:
                    self._frees.add(access)
        if self._watched.lent and place.lane != HOST:
            self._loans.add(op, place, accesses)
            if self._refills:
                self._refills.add(op, place.lane)

    def _waits_for(self, op: Op) -> bool:
        return self._waits_for_each and not self._process.was_queued(op)

    def _least(self, earlier: Access) -> Overlap:
        """A faint overlap matters only where the two could really run side by side."""
        return Overlap.POSSIBLE if self._waits_for(earlier.op) else Overlap.FAINT

    def _earlier_frees(self, op: Op) -> Iterator[Clock]:
        """A pool hands a block to a stream only in order after the block's free."""
        for operand in op.operands:
            start = self._accesses.address_of(operand)
            for frees in self._frees.unordered(start, start + operand.size, Placement(HOST, {})):
                yield from (free.place.once_ended(free.op.number) for free in frees[:1])

    def _judge(self, access: Access) -> None:
        """A wait for a lane's last racing op would cover its earlier ones, so only that one is named."""
        self._comparisons_left += _COMPARED
        if access.extent is Extent.MEASURED:
            self._bytes_left += _MEASURED_TIMES * max(access.stop - access.start, _LEAST_BYTES)
        if self._clocks.awaited_forgotten_event:
            self._bounds.add(Bound.EVENTS)
        least = least_to_prove(access)
        for pending in (self._writes, self._reads) if access.writes else (self._writes,):
            for of_lane in pending.unordered(access.start, access.stop, access.place, least):
                for earlier in self._worth_comparing(of_lane, access):
                    if self._is_proven(earlier, access):
                        break

    def _is_proven(self, earlier: Access, later: Access) -> bool:
        """Reports any race with `earlier`, or else with the turns of its loop that it stands for."""
        if self._may_race(earlier, later):
            if self._report_or_defer(earlier, later):
                return True
            if self._overlap(earlier, later, again=False) is Overlap.SURE:
                return False  # What leaves this one in doubt is the program's way to wait.
        turn = self._racing_turn(earlier, later)
        return turn is not None and self._report_or_defer(turn, later)

    def _racing_turn(self, latest: Access, later: Access) -> Access | None:
        turns, lane = self._writes.turns, latest.place.lane
        followed = max(self._clocks.ended[lane], later.place.after.get(lane, 0))
        if (loop := turns.loops.get(latest)) is None or loop.newest <= followed:
            return None
        if self._kind_of(latest, later) is None or are_atomic(latest, later):
            return None
        # While `latest` can be measured within the bound, the union at most doubles that.
        if not may_be_sure(latest, later) or Bound.WRITES in self._bounds:
            return None
        source, union = self._accesses, turns.union_after(loop, followed)
        is_clear = union is not None and (
            interleave(source, union, later) or overlap_of(source, union, later, sampled=False) < Overlap.SURE
        )
        for turn in () if is_clear else loop.after(followed):
            if self._overlap(turn, later) is Overlap.SURE:
                return turn
            if Bound.WRITES in self._bounds:
                return None
        if (loop.lost if is_clear else loop.dropped) > followed:
            self._bounds.add(Bound.TURNS)
        return None

    def _worth_comparing(self, of_lane: list[Access], later: Access) -> Iterator[Access]:
        yield from of_lane[:_COMPARED]
        for earlier in (each for each in of_lane[_COMPARED:] if may_be_sure(each, later)):
            if self._comparisons_left <= 0:
                self._bounds.add(Bound.RANGES)
                return
            self._comparisons_left -= 1
            yield earlier

    def _may_race(self, earlier: Access, later: Access) -> bool:
        if self._kind_of(earlier, later) is None or are_atomic(earlier, later):
            return False
        self._accesses.tighten(earlier)
        self._accesses.tighten(later)
        if max(earlier.start, later.start) >= min(earlier.stop, later.stop):
            return False
        if interleave(self._accesses, earlier, later):
            return False
        return self._overlap(earlier, later) >= self._least(earlier)

    def _report_or_defer(self, earlier: Access, later: Access) -> bool:
        """Whether the race is proven."""
        if not any(self._clocks.is_behind_gate(each.op.number, each.place) for each in (earlier, later)):
            return self._report(earlier, later)
        is_sure = self._overlap(earlier, later, again=False) is Overlap.SURE
        if len(self._undecided) < (_MAX_SURE_UNDECIDED if is_sure else _MAX_UNDECIDED):
            self._undecided.append((earlier, later))
        elif is_sure:
            self._bounds.add(Bound.VALUE_WAITS)
        return False

    def _decide(self) -> None:
        pairs, self._undecided = self._undecided, []
        for gate in self._clocks.opened:
            pairs = [
                pair
                for pair in pairs
                if not any(
                    gate.orders(x.op.number, x.place, y.op.number, y.place) for x, y in (pair, pair[::-1])
                )
            ]
            for access in (access for pair in pairs for access in pair):
                access.place = gate.applied_to(access.op.number, access.place)
        self._clocks.opened.clear()
        for pair in pairs:
            self._report_or_defer(*pair)

    def _report(self, earlier: Access, later: Access) -> bool:
        kind, doubt = (
            self._kind_of(earlier, later),
            self._doubt(earlier, self._overlap(earlier, later, again=False)),
        )
        if not doubt and self._signals.may_order(earlier, later):
            doubt = Doubt.POLLING
        if not doubt and are_atomic(earlier, later) is None:
            doubt = Doubt.ATOMICS
        if kind is None:
            return False
        span = max(earlier.start, later.start), min(earlier.stop, later.stop)
        self._tally.add(kind, _party(earlier), _party(later), span, doubt)
        return not doubt

    def _kind_of(self, earlier: Access, later: Access) -> RaceKind | None:
        frees = OpKind.FREE in (earlier.op.site.kind, later.op.site.kind)
        if earlier.operand.allocation != later.operand.allocation:
            # The runtime itself gives an address out again only once its users are done.
            owners = (self._process.allocation(each.operand.allocation or 0) for each in (earlier, later))
            is_recycled = all(each.kind in _RECYCLED for each in owners) and not frees
            is_released = earlier.op.number <= self._clocks.seen_by_watchdog[earlier.place.lane]
            return RaceKind.REUSE if is_recycled and not is_released else None
        if frees:
            return RaceKind.FREE
        if later.place.lane == HOST:
            return RaceKind.MPI
        if not later.writes:
            return RaceKind.READ_AFTER_WRITE
        return RaceKind.WRITE_AFTER_WRITE if earlier.writes else RaceKind.WRITE_AFTER_READ

    def _overlap(self, x: Access, y: Access, *, again: bool = True) -> Overlap:
        """What a launch changes may differ in each turn of a loop, so it is measured `again`."""
        same_call = x.op.invocation is not None and x.op.invocation == y.op.invocation
        key = (same_call, y.start - x.start, _shape_of(x), _shape_of(y))
        known, count = self._overlaps.get(key, (Overlap.NONE, 0))
        is_measured = Extent.MEASURED in (x.extent, y.extent)
        if count and not (again and is_measured):
            return known
        size, is_early = min(x.stop, y.stop) - max(x.start, y.start), count < _MEASUREMENTS
        sampled = False
        if is_early:
            is_large = is_measured and x.is_exact and y.is_exact and size > SAMPLE_BYTES
            sampled = is_large and not self._can_measure(size)
        elif known is Overlap.SURE or not may_be_sure(x, y) or not self._can_measure(size):
            return known
        if len(self._overlaps) > _REMEMBERED_PAIRS:
            self._overlaps.clear()
        known = overlap_of(self._accesses, x, y, sampled=sampled)
        self._overlaps[key] = known, count + 1
        return known

    def _can_measure(self, size: int) -> bool:
        if (cost := max(size, _LEAST_BYTES)) > self._bytes_left:
            self._bounds.add(Bound.WRITES)
            return False
        self._bytes_left -= cost
        return True

    def _doubt(self, earlier: Access, overlap: Overlap) -> Doubt | None:
        clocks = self._clocks
        if overlap is Overlap.FAINT:
            return Doubt.PART
        if earlier.op.number <= clocks.signalled[earlier.place.lane]:
            return Doubt.SIGNALLED
        if overlap is not Overlap.SURE:
            return Doubt.EXTENT
        if self._signals.may_have_told_host(earlier):
            return Doubt.POLLING
        if earlier.op.number <= clocks.perhaps_all_ended:
            return Doubt.UNKNOWN_WAIT
        return Doubt.OLD_FORMAT if self._process.info.from_format_1 else None

    def _judge_host_write(self, op: Op, access: Access, pieces: int) -> None:
        self._accesses.tighten(access)
        if (overlap := overlap_with_host(self._accesses, access, pieces)) >= self._least(access):
            operand = access.operand
            spans = changed_pieces(self._accesses.address_of(operand), operand.size, pieces)
            span = max(spans[0][0], access.start), min(spans[-1][1], access.stop)
            host = Party(op, operand, True, [])
            self._tally.add(RaceKind.HOST_WRITE, _party(access), host, span, self._doubt(access, overlap))


def _party(access: Access) -> Party:
    return Party(access.op, access.operand, access.writes, [])


def _shape_of(x: Access) -> object:
    return x.op.site.id, x.stop - x.start, x.extent, x.axes, x.writes, x.takes_all
