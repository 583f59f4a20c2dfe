"""The ops of one run that have been read but not yet paired."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import groupby, islice, takewhile
from operator import attrgetter
from typing import NamedTuple

from hiptrace.compare.align.places import Place, place_of
from hiptrace.compare.align.regions import Operators, family_of, is_scratch, tensors_of
from hiptrace.compare.align.sides import Side
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.store.queries.operands import written_digests
from hiptrace.store.queries.ops import (
    invocation_at,
    next_number,
    unfailed_calls,
    unfailed_counts,
    work_in_stream,
)

_PAGE_OPS = 128
_PEEKED_OPS = 256
_PEEKED_LANES = 64
_TARGETS = 16

Lane = tuple[int, int]  # A thread and a stream.


class _FamilyLane(NamedTuple):
    """The key of one family's ops in one lane."""

    family: str
    thread: int
    stream: int


class _Filling(NamedTuple):
    """The key of the copies, memsets and writes to slices that one lane makes into one allocation."""

    allocation: int
    thread: int
    stream: int


class _Totals(NamedTuple):
    families: Counter[str]
    lanes: dict[Lane, int]


def masked_args(op: Op) -> bytes:
    """An op's arguments with its pointers cleared."""
    args = bytearray(op.args or b"")
    for operand in op.operands:
        if operand.parent is None and operand.held_at is not None and 0 <= operand.held_at <= len(args) - 8:
            args[operand.held_at : operand.held_at + 8] = bytes(8)
    return bytes(args)


class Entry:
    """An op, or all the ops of an operator's call, with what pairing looks at."""

    def __init__(self, ops: list[Op], family: str, operands: list[Operand], *, is_call: bool = False) -> None:
        self.ops, self.op, self.family, self.operands, self.is_call = ops, ops[-1], family, operands, is_call
        self.number = self.op.number
        self.places = [place_of(operand) for operand in operands]
        self.end_state = tuple([operand.after or operand.before for operand in operands])
        self.place_count = len(self.places) - self.places.count(None)
        self.taken = False
        self.passed_over = 0  # How often a search ran while it was next.

    @cached_property
    def scalars(self) -> Hashable:
        return (
            masked_args(self.op)
            if self.op.args and not self.is_call
            else tuple(o.size for o in self.operands)
        )

    @property
    def shapes(self) -> list[tuple[int, ...] | None]:
        return [each.view.shape if each.view else None for each in self.operands]

    @property
    def request(self) -> Hashable:
        return self.family, self.scalars

    @cached_property
    def inputs(self) -> frozenset[bytes]:
        return frozenset(o.before for o in self.operands if o.before and o.role != Role.DESTINATION)

    @cached_property
    def outputs(self) -> frozenset[bytes]:
        return frozenset(o.after for o in self.operands if o.after and o.after != o.before)

    @cached_property
    def written(self) -> dict[Place, int]:
        """The size of each operand that it wrote, or may have."""
        return {
            place: o.size
            for place, o in zip(self.places, self.operands, strict=True)
            if place and o.may_have_changed
        }

    @cached_property
    def highest_write(self) -> int:
        """The offset of the last place that it wrote."""
        return max(self.written)[1]

    @cached_property
    def targets(self) -> dict[Place, int]:
        """The highest place that it wrote in each allocation.

        An operand runs to the end of its allocation, so in a pool all operands below an output change with
        it.
        """
        highest = {place[0]: place for place in sorted(self.written)}
        return {place: self.written[place] for place in islice(highest.values(), _TARGETS)}

    @cached_property
    def pooled(self) -> bool:
        places = set(filter(None, self.places))
        return len({allocation for allocation, _ in places}) < len(places)

    @cached_property
    def keys(self) -> set[Hashable]:
        """All that the backlog can find it by."""
        site = self.op.site
        lane = _FamilyLane(self.family, site.thread, site.stream)
        fillings = (_Filling(place[0], *lane[1:]) for place in self.written if place[1] or not site.kernel)
        places = filter(None, self.places)
        return {self.family, lane, self.request, self.end_state, self.inputs, *fillings, *places}


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=attrgetter("number"))


class Backlog:
    """A queue that reads on as it is emptied. The index for a search is built only when one looks ahead."""

    def __init__(self, run: int, side: Side, operators: Operators) -> None:
        self._run, self._side, self._process, self._operators = run, side, side.process, operators
        self._next = side.first_op  # The first op not yet read.
        self._queue: deque[Entry] = deque()
        self._unindexed: deque[Entry] = deque()
        self._index: defaultdict[Hashable, OrderedDict[int, Entry]] = defaultdict(OrderedDict)
        self._peeked: dict[int, Entry] = {}  # Read out of turn.
        self._last_taken = 0
        self._coming: tuple[int, set[bytes | None]] = 0, set()  # The last op looked at, and what they leave.
        self.count = 0
        self.failed: dict[str, Op] = {}  # The first call of each family to fail. Those are never paired.

    def will_leave(self, digests: frozenset[bytes], reach: int) -> bool:
        """Whether ops within about that reach write all of these. It reads none into the queue."""
        first = head.ops[0].number if (head := self.head()) else self._next
        if self._coming[0] < first + reach:
            self._coming = first + 2 * reach, written_digests(self._side.process, first, first + 2 * reach)
        return bool(digests) and digests <= self._coming[1]

    def head(self) -> Entry | None:
        while True:
            while self._queue and self._queue[0].taken:
                self._queue.popleft()
            if self._queue or not self._read_page():
                return self._queue[0] if self._queue else None

    def take(self, entry: Entry) -> None:
        entry.taken = True
        self.count -= 1
        self._last_taken = max(self._last_taken, entry.number)
        while self._unindexed and self._unindexed[0].taken:
            self._unindexed.popleft()
        for key in entry.keys if self._index else ():
            if (found := self._index.get(key)) and found.pop(entry.number, None) and not found:
                del self._index[key]

    def resume_point(self) -> int | None:
        """The number of the next op, if every op before it is taken and none after it."""
        head = self.head() if self.count else None
        number = head.ops[0].number if head else self._next
        return number if number > self._last_taken else None

    def skip_to(self, number: int) -> None:
        """Forgets the ops before `number`, which were paired in bulk."""
        while (head := self.head() if self.count else None) and head.number < number:
            self.take(head)
        self._next = max(self._next, number)

    def look_ahead(self, count: int) -> None:
        while self.count < count and self._read_page():
            pass
        while self._unindexed:
            if not (entry := self._unindexed.popleft()).taken:
                for key in entry.keys:
                    self._index[key][entry.number] = entry

    @property
    def exhausted(self) -> bool:
        return self._next > self._side.last_op

    def peek_at_other_lanes(self) -> None:
        """Reads the next ops of threads and streams that lag too far for `look_ahead` to reach."""
        present = {key[1:] for key in self._index if type(key) is _FamilyLane}
        lagging = [lane for lane in self.lanes if lane not in present and not self._operators.in_both]
        for lane in lagging[:_PEEKED_LANES]:
            start, last = max(self._next, self.lanes[lane]), self._side.last_op
            numbers = work_in_stream(self._process, *lane, start, last, _PEEKED_OPS)
            self.lanes[lane] = (numbers[-1] if len(numbers) == _PEEKED_OPS else last) + 1
            for op in filter(self._is_pairable, filter(None, map(self._process.op, numbers))):
                self._peeked[op.number] = self._entry([op])
                self._unindexed.append(self._peeked[op.number])
                self.count += 1
        self.look_ahead(0)

    def find(self, key: Hashable, limit: int) -> Iterator[Entry]:
        """The first ops with this family, place or content."""
        return islice(found.values(), limit) if (found := self._index.get(key)) else iter(())

    def up_to(self, number: int, limit: int) -> Iterator[Entry]:
        """Those that are not yet paired, with that op among them unless it takes more than `limit`."""
        while self._next <= number and self.count < limit and self._read_page():
            pass
        return self.first(len(self._queue))

    def first(self, limit: int) -> Iterator[Entry]:
        return (entry for entry in islice(self._queue, limit) if not entry.taken)

    def blockers(
        self, entry: Entry, limit: int, is_spare: Callable[[str], object] | None = None
    ) -> Iterator[Entry]:
        """The earlier ops that `entry` cannot overtake, because one of the two writes what the other uses.

        In a pool any launch may seem to. So one that writes a slice counts only if its family `is_spare`.
        Each comes once, in no order.
        """
        found, site = set(), entry.op.site
        for place in filter(None, entry.places):
            is_written = place in entry.written
            for other in self.find(place, limit):
                if other.number >= entry.number:
                    break
                if other not in found and (
                    is_written or place in other.written or other.places == entry.places
                ):
                    found.add(other)
                    yield other
        # A launch may read any slice above its pointer.
        for allocation, offset in filter(None, entry.places) if site.kernel else ():
            for other in self.find(_Filling(allocation, site.thread, site.stream), limit):
                if other.number >= entry.number:
                    break
                if other in found or other.highest_write <= offset:
                    continue
                if not other.op.site.kernel or (is_spare and is_spare(other.family)):
                    found.add(other)
                    yield other

    def skips_a_turn(self, call: Entry, spare: int, near: int) -> bool:
        """Whether the same call of an earlier turn of a loop is unpaired, beyond the `spare` ones.

        Each turn has fresh tensors, so `blockers` would not show that. It is of another turn unless it is
        `near`, and the program has stayed in the module.
        """
        site = call.op.site
        *_, rival = call, *self.find(_FamilyLane(call.family, site.thread, site.stream), spare + 1)
        if not 0 < call.number - rival.number <= near:
            return call.number > rival.number
        earlier = takewhile(lambda entry: entry.number < call.number, self._queue)
        return any(x.number > rival.number and x.op.site.scope.module != site.scope.module for x in earlier)

    def with_blockers(self, entries: list[Entry]) -> list[Entry]:
        """Those, and the launches that each of them cannot overtake in turn, in order."""
        found, unexamined = {entry.number: entry for entry in entries}, entries[-_PEEKED_OPS:]
        while unexamined and len(found) < len(entries) + _PEEKED_OPS:
            earlier = [
                each
                for each in in_order(self.blockers(unexamined.pop(), _PEEKED_OPS))
                if each.number not in found and each.op.site.kernel
            ]
            found.update((each.number, each) for each in earlier)
            unexamined += earlier
        return [found[number] for number in sorted(found)]

    def total(self, family: str) -> int:
        return self._totals.families.get(family, 0)

    @cached_property
    def unmatched(self) -> defaultdict[str, int]:
        """How many ops of each family this run has, but for those that left without a partner of it."""
        return defaultdict(int, self._totals.families)

    @cached_property
    def lanes(self) -> dict[Lane, int]:
        """For each thread and stream, the first op not yet peeked at."""
        return self._totals.lanes

    @cached_property
    def _totals(self) -> _Totals:
        families: Counter[str] = Counter()
        lanes = {}
        span = (self._process, self._side.first_op, self._side.last_op)
        single = ((site, False, count) for site, count in unfailed_counts(*span))
        for site, is_call, count in unfailed_calls(*span) if self._operators.in_both else single:
            if site.kind.moves_data and site.id not in self._side.trial_sites:
                families[self._operators.family(self._run, site) if is_call else family_of(site)] += count
                lanes[site.thread, site.stream] = 0
        return _Totals(families, lanes)

    def _read_page(self) -> bool:
        if self.exhausted:
            return False
        first = next_number(self._process, self._next) or self._next
        last = min(first + _PAGE_OPS - 1, self._side.last_op)
        ops = list(self._process.ops(first, last))
        while last < self._side.last_op and self._goes_on(ops, last):
            more = min(last + _PAGE_OPS // 8, self._side.last_op)
            ops += self._process.ops(last + 1, more)
            last = more
        for _, group in groupby(filter(self._is_pairable, ops), self._call_of):
            call = list(group)
            if call[0].number in self._peeked:
                self._queue.append(self._peeked.pop(call[0].number))
            else:
                self._queue.append(self._entry(call))
                self._unindexed.append(self._queue[-1])
                self.count += 1
        self._next = last + 1
        return True

    def _goes_on(self, ops: list[Op], last: int) -> bool:
        """Whether a page would end inside an operator's call."""
        call = self._operators.in_both and next(
            (op.invocation for op in reversed(ops) if op.invocation), None
        )
        return bool(call) and call == invocation_at(self._process, last + 1)

    def _is_pairable(self, op: Op) -> bool:
        if op.site.kind.moves_data and op.status:
            self.failed.setdefault(family_of(op.site), op)
        return op.site.kind.moves_data and not op.status and op.site.id not in self._side.trial_sites

    def _call_of(self, op: Op) -> int:
        return (self._operators.in_both and op.invocation) or -op.number

    def _entry(self, ops: list[Op]) -> Entry:
        family = family_of(ops[-1].site)
        if self._call_of(ops[0]) > 0:
            family = self._operators.family(self._run, ops[-1].site)
        if len(ops) == 1 and family == family_of(ops[0].site):
            return Entry(ops, family, ops[0].operands)
        kept = [
            each.operand
            for each in tensors_of(ops)
            if not (each.used_up or is_scratch(self._side, each.operand))
        ]
        return Entry(ops, family, kept, is_call=True)
