"""Gathers the pairs of ops that race. Those from the same two source lines are one race."""

from collections import Counter

from hiptrace.compare.facts.pools import ends_early
from hiptrace.compare.races.records import Doubt, Party, Race, RaceKind
from hiptrace.model.ops import Op
from hiptrace.model.spans import Span
from hiptrace.store.reader import Process

_LISTED = 100  # The most races of one process that are told apart, for each reason of doubt.


class Tally:
    def __init__(self, process: Process, *, waits_for_each: bool) -> None:
        self._process, self._waits_for_each = process, waits_for_each
        self._races: dict[object, Race] = {}
        self._last_counted: dict[object, int] = {}
        self._listed: Counter[Doubt | None] = Counter()
        self._lines: dict[int, int] = {}  # A hash for each site.

    def add(self, kind: RaceKind, earlier: Party, later: Party, span: Span, doubt: Doubt | None) -> None:
        """`span` has the addresses that they share. Their stacks are filled in here."""
        process, x, y = self._process, earlier.op, later.op
        counted = x if kind is RaceKind.HOST_WRITE else y
        key = (kind, doubt, self._line_of(x), self._line_of(counted))
        if key in self._races:
            self._races[key].count += self._last_counted[key] != counted.number
        elif self._listed[doubt] < _LISTED:
            self._listed[doubt] += 1
            memory = process.allocation(earlier.operand.allocation or 0)
            first, second = (p._replace(stack=process.stack(p.op.site.stack)) for p in (earlier, later))
            where = (memory, span[0] - memory.address, span[1] - span[0])
            waited = self._waits_for_each or any(ends_early(process, p.operand) for p in (earlier, later))
            in_turn = waited and x.site.thread == y.site.thread and not (x.gaps or y.gaps)
            self._races[key] = Race(kind, first, second, *where, doubt, process.info.platform, in_turn)
        else:
            return
        self._last_counted[key] = counted.number

    def races(self) -> list[Race]:
        """One missing wait shows in several ways. The most telling stands for the others."""
        races = list(self._races.values())
        proven = {race.jobs for race in races if not race.doubt}
        reused = {race.earlier.op.site.id for race in races if race.kind is RaceKind.REUSE and not race.doubt}
        return [
            race
            for race in races
            if not (race.doubt and race.jobs in proven)
            and not (race.kind is RaceKind.FREE and race.earlier.op.site.id in reused)
        ]

    def _line_of(self, op: Op) -> int:
        """Not by return addresses, since a compiler makes several calls of one when it unrolls a loop."""
        if op.site.id not in self._lines:
            lines = tuple((frame.file, frame.line) for frame in self._process.stack(op.site.stack))
            self._lines[op.site.id] = hash((op.name, lines))
        return self._lines[op.site.id]
