"""How far a NaN or an Inf spread. A check reports only the first, and then stops counting."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hiptrace.compare.check.census import Counter
from hiptrace.compare.check.findings import Check, Finding, Severity
from hiptrace.compare.check.ledger import Ledger
from hiptrace.compare.check.regions import Region, regions_of
from hiptrace.model.declarations import Typed
from hiptrace.model.ops import Op, OpKind, Role
from hiptrace.model.tensors import Use
from hiptrace.report.html.details import Annotation, Source, own_views
from hiptrace.report.html.report import Track
from hiptrace.report.html.sequence import CODES, Grounds, op_key
from hiptrace.report.json.values import Json

_WORDS = {Check.NAN: "NaN", Check.INF: "Inf"}
_RULES = {True: "its output holds {}", False: "it was given {}, and changed nothing"}
_OUT_OF_TIME = Grounds("it comes after a NaN or an Inf, and the page had no time to count those in it")
_UNCOUNTED = Grounds("it comes after a NaN or an Inf, and its output has neither values nor a sketch")


class _Held(NamedTuple):
    """The NaN, or the Inf, in one operand. The worst sorts last."""

    is_nan: bool
    share: float
    number: int
    elements: int
    path: str
    first: int


def mark_spread(track: Track, findings: Sequence[Finding], seconds: float) -> None:
    """Inf counts only where one failed, and only if positive: masks are full of -Inf."""
    sequence, source = track.sequence, track.sources[0]
    counted = [
        f for f in findings if f.check is Check.NAN or (f.check, f.severity) == (Check.INF, Severity.FAILURE)
    ]
    firsts = {each.check: each for each in reversed(counted)}
    if not firsts:
        return
    spread, deadline = _Spread(source, list(firsts)), time.process_time() + seconds
    for op in source.process.ops(min(each.op.number for each in counted)):
        if not op.site.kind.moves_data or (row := sequence.row_of(0, op.number)) is None:
            continue
        if time.process_time() > deadline:
            rest = row + np.flatnonzero(sequence.status[row:] == CODES["passed"])
            sequence.status[rest], sequence.grounds[rest] = (
                CODES["not judged"],
                sequence.all_grounds[_OUT_OF_TIME],
            )
            return
        with np.errstate(all="ignore"):
            wrote, found = spread.held_by(op)
        held = max(filter(None, found), default=None)
        if held is None:
            if None in found and sequence.status[row] == CODES["passed"]:
                sequence.status[row], sequence.grounds[row] = (
                    CODES["not judged"],
                    sequence.all_grounds[_UNCOUNTED],
                )
            continue
        check = Check.NAN if held.is_nan else Check.INF
        word, first = _WORDS[check], firsts.get(check) or counted[0]
        sequence.error[row] = held.share
        if track.lanes.get(row) in _WORDS:
            del track.lanes[row]  # Its share gives it a place on the chart.
        if sequence.status[row] < CODES["has Inf"]:
            sources = (op_key(sequence.place, 0, first.op.number),) * (first.op.number < op.number)
            sequence.status[row] = CODES[f"has {word}"]
            sequence.grounds[row] = sequence.all_grounds[Grounds(_RULES[wrote].format(word), sources=sources)]
            track.annotations[row] = Annotation(
                [f"{held.path}: {held.number:,} {word} among {held.elements:,} elements."],
                {held.path: word},
                views=partial(_views, source, op.number, held),
            )


def _views(source: Source, number: int, held: _Held) -> Iterator[Json]:
    if op := source.op(number):
        yield from own_views(source, op, {held.path: held.first})


class _Spread:
    def __init__(self, source: Source, checks: Sequence[Check]) -> None:
        self._source, self._counter = source, Counter(source, Ledger(source))
        self._checks = {Check.NAN, *checks}
        self._spoiled: dict[int | None, Typed] = {}  # Allocations that have held any, with their type then.

    def held_by(self, op: Op) -> tuple[bool, list[_Held | None]]:
        """Whether the op wrote anything, and what is in that, or else in what it was given.

        None stands for floats that cannot be counted.
        """
        regions = [each for each in regions_of(self._source, op) if each.footprint.use is not Use.SCRATCH]
        if op.site.kind is OpKind.LAUNCH:
            written = [
                each for each in regions if each.operand.may_have_changed or each.footprint.use is Use.OUTPUT
            ]
            chosen = written or [each for each in regions if each.operand.allocation in self._spoiled]
            return bool(written), [held for region in chosen for held in self._count(region)]
        found: list[_Held | None] = []
        for region in (each for each in regions if each.operand.role == Role.SOURCE):
            if typed := self._spoiled.get(region.operand.allocation):
                # A copy's source has no digest after the op.
                source = region._replace(operand=region.operand._replace(after=region.operand.before))
                found += self._count(source if source.declaration.typed else source.typed_as(typed))
                if any(found):
                    self._spoiled |= {each.allocation: typed for each in op.operands if each.allocation}
        return True, found

    def _count(self, region: Region) -> Iterator[_Held | None]:
        operand = region.operand
        if not region.may_hold_floats or region.size == 0:
            return
        if region.declaration.typed is None and operand.allocation in self._spoiled:
            region = region.typed_as(self._spoiled[operand.allocation])
        census = self._counter.written(region, whole=True)
        if census is None:
            yield None
            return
        # What the op did not change may be garbage, unless it is a tensor or was spoiled before.
        counts = [
            census.sure,
            *[census.doubtful] * (census.is_all_result or operand.allocation in self._spoiled),
        ]
        for check in self._checks:
            own = [each[check] for each in counts if check in each]
            if census.typed and any(check is Check.NAN or count.positive for count in own):
                self._spoiled[operand.allocation] = census.typed
                number = sum(count.number for count in own)
                whole = (
                    math.prod(region.layout.shape)
                    if region.layout
                    else region.size // census.typed.element.size
                )
                elements, first = max(whole, number), min(count.first or 0 for count in own)
                yield _Held(check is Check.NAN, number / elements, number, elements, operand.path, first)
