"""Counts the NaN and Inf in an operand: element by element from its values, or else from its sketches."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hiptrace.compare.check.findings import Check
from hiptrace.compare.check.ledger import Ledger
from hiptrace.compare.check.regions import Region
from hiptrace.compare.check.specials import (
    UNTYPED_UNIT,
    Specials,
    guessed_specials,
    has_special_bits,
    suspicious_halves,
    typed_specials,
)
from hiptrace.compare.facts.content import blocks
from hiptrace.compare.facts.footprints import Basis
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.values.comparer import unequal
from hiptrace.compare.values.estimates import is_refilled, is_wild
from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.elements import Array
from hiptrace.model.ops import Operand, Role
from hiptrace.model.sketch import Sketch, floats_in, format_of
from hiptrace.model.tensors import Use


@dataclass
class Count:
    """The NaNs, or the Infs, of a region."""

    number: int = 0
    first: int | None = None  # From the operand's start, in elements. A sketch does not tell.
    positive: bool = False  # Whether any is +Inf.
    negative: bool = False
    # Whether any NaN has the bits that arithmetic gives, unlike a negative integer. A sketch does not tell.
    usual: bool | None = None


@dataclass
class Census:
    region: Region
    typed: Typed | None  # Once anything is counted, there is at least a guess.
    sure: dict[Check, Count] = field(default_factory=dict)
    doubtful: dict[Check, Count] = field(default_factory=dict)  # Those that may be garbage.
    from_values: bool = True
    is_whole: bool = True  # False if only what changed was looked at.
    refilled: bool = False  # Whether its sketches show that the launch replaced garbage.
    keeps_garbage: bool = False  # Whether they show that it left some.
    removed: int = 0  # Of the NaN that a launch was given, those that it replaced with numbers.
    suspicious: int = 0  # In untyped data, the halves that may be NaN or Inf, though no guess says so.
    examined: int = 0  # The halves among which those were sought.

    @property
    def is_clean(self) -> bool:
        return not (self.sure or self.doubtful)

    @property
    def counts(self) -> dict[Check, Count]:
        """The sure ones, or else the doubtful."""
        return self.doubtful | self.sure

    @property
    def is_all_result(self) -> bool:
        """Whether it should hold no garbage, so that doubtful ones are more likely than not to be real."""
        return self.refilled or self.region.is_tensor

    @property
    def is_all_written(self) -> bool:
        """Whether the launch seems to have written every element, and so the doubtful ones too."""
        layout, is_output = self.region.layout, self.region.footprint.use is Use.OUTPUT
        return self.refilled or bool(is_output and layout and not layout.has_gaps and not self.keeps_garbage)


class Counter:
    """Each method gives None if the run has neither the region's values nor its sketch."""

    def __init__(self, source: TypedProcess, ledger: Ledger) -> None:
        self._source, self._ledger = source, ledger
        self._cuda = source.process.info.platform == "cuda"

    def written(self, region: Region, *, whole: bool) -> Census | None:
        """What a launch left. Those that may have been there before it are doubtful.

        Unless `whole` is set, values that did not change are not looked at.
        """
        change, typed = self._source.change(region.operand), region.declaration.typed
        if change is None:
            return self._written_by_sketch(region)
        census, unit = Census(region, typed, is_whole=whole and typed is not None), _unit(region)
        for start, stop in blocks(region.size, unit) if census.is_whole else change.spans(region.size, unit):
            after = change.after.read(start, stop)
            before = None if typed else change.before.read(start, stop)
            if found := self._specials(region, after, before):
                width, length = found.element.size, len(found.nan) * found.element.size
                new = unequal(change.before.read(start, start + length), after[:length], width)
                _add(census, found, start, new, ~new & census.is_whole)
            elif before is not None:
                self._add_suspicious(census, after, unequal(before, after, UNTYPED_UNIT))
        return census

    def given(self, region: Region) -> Census | None:
        """What a launch or a copy found. Those in bytes that nothing has written are doubtful."""
        operand, typed = region.operand, region.declaration.typed
        before = self._source.snapshots.get(operand.before, operand.size)
        if before is None:
            return self._given_by_sketch(region)
        overwritten = region.footprint.reads.basis is Basis.ASSUMED and operand.after != operand.before
        after = self._source.snapshots.get(operand.after, operand.size) if overwritten else None
        census, borrowed = Census(region, typed), typed and typed.source is TypeSource.OTHER_OP
        for start, stop in blocks(region.size, _unit(region)):
            data = before.read(start, stop)
            if found := self._specials(region, data, None):
                width = found.element.size
                data = data[: len(found.nan) * width]
                if borrowed:  # The type may be out of date, and integers often read as some other NaN.
                    found = found._replace(nan=found.computed_nan)
                elif after:  # Garbage or poison that the launch then overwrote was no input.
                    left = after.read(start, start + len(data))
                    found = found._replace(nan=found.nan & (~unequal(data, left, width) | found.computed_nan))
                    still = typed_specials(left, found.element)
                    census.removed += int(np.count_nonzero(found.nan & ~still.nan if still else found.nan))
                stale = self._stale(operand, start, data, width)
                _add(census, found, start, ~stale, stale)
            elif typed is None and operand.role == Role.SOURCE and has_special_bits(data):
                self._add_suspicious(census, data, ~self._stale(operand, start, data, UNTYPED_UNIT))
        return census

    def has_data(self, region: Region) -> bool:
        """Whether anything but zeros and garbage was there before the op."""
        operand = region.operand
        before = self._source.snapshots.get(operand.before, operand.size)
        if before is None:
            sketch = self._sketch(region, operand.before)
            return not self._ledger.never_written(operand) and not (sketch and sketch.largest == 0)
        read = ((start, before.read(start, stop)) for start, stop in blocks(region.size))
        return any(data[~self._ledger.stale(operand, start, data, 1)].any() for start, data in read)

    def largest(self, region: Region, digest: bytes | None) -> float:
        """The largest finite magnitude while it had that digest, or 0 if that is not known."""
        operand, typed = region.operand, region.declaration.typed
        if digest is None or typed is None or (name := format_of(typed.element)) is None:
            return 0
        sketch = self._source.sketches.get(digest, operand.size, floats_in(operand, name))
        return sketch.largest if sketch else 0

    def may_have_specials(self, operand: Operand) -> bool:
        """A test that needs no type. Under digests it needs a sketch, without which it says True."""
        if before := self._source.snapshots.get(operand.before, operand.size):
            return any(has_special_bits(before.read(*span)) for span in blocks(operand.size, UNTYPED_UNIT))
        sketches = self._source.sketches.stored(operand.before) if operand.before else []
        return any(sketch.nans or sketch.infinities for sketch in sketches) or not sketches

    def _written_by_sketch(self, region: Region) -> Census | None:
        """A count that rose was written. One that did not may be what is left of the garbage."""
        operand, after = region.operand, self._sketch(region, region.operand.after)
        if after is None:
            return None
        census, now = Census(region, region.declaration.typed, from_values=False), _counts(after)
        before = self._sketch(region, operand.before) if any(now) else None
        census.refilled = before is not None and is_refilled(before, after)
        census.keeps_garbage = before is not None and is_wild(before) and is_wild(after)
        then = _counts(before) if before and before.floats == after.floats else now
        if any(now) and operand.before != operand.after and max(now) == after.floats.elements:
            then = _Counts(0, 0, 0)  # There is nothing else, so whatever changed became this.
        risen = _Counts(*(count * (count > earlier) for count, earlier in zip(now, then, strict=True)))
        census.sure = risen.by_check()
        census.doubtful = {
            check: count for check, count in now.by_check().items() if check not in census.sure
        }
        for check, count in census.sure.items():
            count.number = now.by_check()[check].number
        return census

    def _given_by_sketch(self, region: Region) -> Census | None:
        operand, before = region.operand, self._sketch(region, region.operand.before)
        if before is None:
            return None
        census, found = (
            Census(region, region.declaration.typed, from_values=False),
            _counts(before).by_check(),
        )
        after = self._sketch(region, operand.after) if region.footprint.reads.basis is Basis.ASSUMED else None
        if after and after.nans < before.nans:  # Garbage or poison that the launch overwrote was no input.
            del found[Check.NAN]
        (census.doubtful if self._ledger.never_written(operand) else census.sure).update(found)
        return census

    def _sketch(self, region: Region, digest: bytes | None) -> Sketch | None:
        """The shortest that was stored and covers the region."""
        typed = region.declaration.typed
        if digest is None or typed is None:
            return None
        name, size = format_of(typed.element), region.size - region.size % typed.element.size
        stored = self._source.sketches.stored(digest)
        fitting = (each for each in stored if each.floats.format == name and each.floats.size >= size)
        return min(fitting, key=lambda each: each.floats.size, default=None)

    def _stale(self, operand: Operand, start: int, data: Array, unit: int) -> Array:
        return self._ledger.stale(operand, start, data, unit) | self._ledger.never_written(operand)

    def _specials(self, region: Region, data: Array, before: Array | None) -> Specials | None:
        if typed := region.declaration.typed:
            return typed_specials(data, typed.element)
        return guessed_specials(data, before, region.declaration.hints, self._cuda)

    def _add_suspicious(self, census: Census, data: Array, chosen: Array) -> None:
        census.suspicious += suspicious_halves(data, chosen, self._cuda)
        census.examined += int(np.count_nonzero(chosen))


class _Counts(NamedTuple):
    nans: int
    positive: int
    negative: int

    def by_check(self) -> dict[Check, Count]:
        infinities = Count(self.positive + self.negative, None, self.positive > 0, self.negative > 0)
        counts = {Check.NAN: Count(self.nans), Check.INF: infinities}
        return {check: count for check, count in counts.items() if count.number}


def _counts(sketch: Sketch) -> _Counts:
    return _Counts(sketch.nans, sketch.positive_infinities, sketch.negative_infinities)


def _unit(region: Region) -> int:
    return region.declaration.typed.element.size if region.declaration.typed else UNTYPED_UNIT


def _add(census: Census, found: Specials, start: int, sure: Array, doubtful: Array) -> None:
    """Counts those of a block at byte `start` that the masks pick, and that are elements of the tensor."""
    layout, offset = census.region.layout, start // found.element.size
    for counts, picked in ((census.sure, sure), (census.doubtful, doubtful)):
        for check, mask in ((Check.NAN, found.nan), (Check.INF, found.inf)):
            places = np.flatnonzero(mask & picked)
            places = places[layout.holds(places + offset)] if layout else places
            if len(places):
                census.typed = census.typed or Typed(found.element, TypeSource.GUESS)
                count = counts.setdefault(check, Count(first=offset + int(places[0])))
                count.number += len(places)
                if check is Check.INF:
                    count.positive |= bool(found.positive_inf[places].any())
                    count.negative |= not found.positive_inf[places].all()
                else:
                    count.usual = count.usual or bool(found.computed_nan[places].any())
