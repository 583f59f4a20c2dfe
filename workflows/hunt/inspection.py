"""Settles the survey of a large run, one window of values at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import IntEnum

from hiptrace.compare.reasons import Status
from hiptrace.compare.results import Cause, Coverage, DiffResult, OpResult, Remark, Results, Topic
from hiptrace.model.spans import merged
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import counted
from hiptrace.workflows.hunt.plan import Plan, Windows, includes
from hiptrace.workflows.hunt.reruns import Outcome, Rerun, Reruns, is_estimated, sure_differences

# What a window says on these holds for the window alone.
_OF_THE_WHOLE_RUN = (Topic.WINDOW, Topic.IGNORED, Topic.NOTHING_COMPARED, Topic.FALSE_START, Topic.IDLE_RULE)


class _Shows(IntEnum):
    """The most that a window has to show."""

    NOTHING = 0
    PASSING_GROWTH = 1  # Rounding beyond the tolerance. It is in no result yet, and more results follow.
    DIVERGENCE = 2  # A suspect, or rounding that counts.
    FIRST_ORIGIN = 3


class Inspection:
    """The survey's origins and suspects stand until values clear them. One pair of value runs is kept."""

    def __init__(self, survey: DiffResult, plan: Plan, reruns: Reruns, say: Callable[[str], None]) -> None:
        self._survey, self._plan, self._reruns, self._say = survey, plan, reruns, say
        self._origins, self._suspects = list(survey.origins), list(survey.suspects)
        self._compared: list[tuple[Windows, DiffResult]] = []
        self._kept: Rerun | None = None  # The first window of those that show most.
        self._shown = _Shows.NOTHING
        self._gaps: list[Remark] = []
        self._lost = False  # Whether launch numbers have ceased to mean the same in each rerun.

    def run(self) -> Outcome:
        while self._reruns.left and not self._lost and (self._lead() or self._first_open() is not None):
            self.step()
        return self.outcome()

    def step(self) -> None:
        """Looks where the survey points, and then at what came before, which may hide an earlier origin."""
        lead, first = self._lead(), self._first_origin
        narrow = lead is not None and lead is first and not self._compared
        windows = self._plan.windows(lead, until=None if lead else first, narrow=narrow)
        rerun = self._compare(windows)
        if earlier := self._before_stray_write(rerun):
            rerun.discard()
            windows, rerun = earlier, self._compare(earlier)
        rerun = self._reruns.without_garbage(rerun, windows)
        shows = _Shows.NOTHING if rerun.strayed else self._shows(rerun.result, windows)
        if rerun.strayed:
            self._take_stray(rerun)
        else:
            self._take(rerun, windows, shows)
            self._plan.clear(windows, rerun.proof[1].stat().st_size)
        if self._first_origin in rerun.result.origins:
            shows = _Shows.FIRST_ORIGIN
        if shows > self._shown or shows is _Shows.FIRST_ORIGIN or not self._shown:
            self.discard()
            self._kept, self._shown = rerun, shows
        else:
            rerun.discard()

    def _compare(self, windows: Windows) -> Rerun:
        expected = [op for op in sure_differences(self._survey) if includes(windows, op)]
        return self._reruns.compare(windows, expected)

    def _before_stray_write(self, rerun: Rerun) -> Windows | None:
        first = rerun.result.first
        if not (first and first.predates and self._reruns.left):
            return None
        return None if rerun.strayed else self._plan.back_to(first)

    def discard(self) -> None:
        if self._kept:
            self._kept.discard()
        self._kept, self._shown = None, _Shows.NOTHING

    @property
    def confirms_the_survey(self) -> bool:
        """Whether the window names just the ops that the survey named."""
        ours, theirs = (self._kept.result.origins if self._kept else []), self._survey.origins
        return not self._lost and [*map(self._reruns.identity, ours)] == [*map(self._reruns.identity, theirs)]

    @property
    def _first_origin(self) -> OpResult | None:
        return self._origins[0] if self._origins else None

    def _lead(self) -> OpResult | None:
        leads = self._origins[:1] or [*self._suspects[:1], *self._survey.needs_values]
        return next(filter(self._plan.is_open, leads), None)

    def _first_open(self) -> int | None:
        return self._plan.first_open(before=self._first_origin)

    def _take(self, rerun: Rerun, windows: Windows, shows: _Shows) -> None:
        result, identity = rerun.result, self._reruns.identity
        self._compared.append((windows, result))
        self._gaps += [gap for gap in result.coverage.gaps if gap.topic not in _OF_THE_WHOLE_RUN]
        cleared = {op.name for op, again in rerun.again.items() if _clears(op, again)}
        cleared -= {op.name for op, again in rerun.again.items() if not _clears(op, again)}
        self._origins = [op for op in self._origins if not (includes(windows, op) and op.name in cleared)]
        known = {identity(op): op for op in self._origins}
        suspected = set(map(identity, self._suspects))
        for origin in result.origins:
            twin = known.get(identity(origin))
            if twin and (twin.predates or not origin.predates):
                origin.victims = max(origin.victims, twin.victims)
                self._origins[self._origins.index(twin)] = known[identity(origin)] = origin
            elif not origin.predates and (identity(origin) in suspected or self._plan.saw_differ(origin)):
                self._origins.append(origin)
            elif not twin:
                self._leave_open(f"launches {windows[1]} differ, but do not show where that began")
        several = self._survey.processes > 1  # Between ranks, other host data is more likely an effect.
        self._origins.sort(key=lambda op: (several and op.cause is Cause.INPUT, op.op.window_launch))
        if rerun.absent and not result.origins:
            self._reruns.warn_of_absence()
            self._gaps.append(
                Remark(f"launches {windows[1]} differed only in their digests", Topic.UNSETTLED)
            )
        elif not result.origins and shows < _Shows.DIVERGENCE:
            self._suspects = [op for op in self._suspects if not includes(windows, op)]
            self._say(f"no op is at fault in launches {windows[1]}")

    def _take_stray(self, rerun: Rerun) -> None:
        """It holds other launches than were asked for, so it can only show an origin's kernel at fault."""
        self._lost = True
        self._leave_open(
            "a rerun took another path, so the values are not those of the launches that differed"
        )
        found, first = next(iter(rerun.result.origins), None), self._first_origin
        if found and first and found.name == first.name and found.a and found.b and not found.predates:
            self._origins[0] = found

    def _leave_open(self, why: str) -> None:
        self._gaps.append(Remark(f"{why}; raise --max-size", Topic.UNSETTLED))

    def _shows(self, result: DiffResult, windows: Windows) -> _Shows:
        if result.origins or not result.first:
            return _Shows.NOTHING
        lasts = result.suspects or not result.results.within_tolerance
        passes = not lasts and self._plan.delivers_after(windows[1])
        return _Shows.PASSING_GROWTH if passes else _Shows.DIVERGENCE

    def outcome(self) -> Outcome:
        """The verdict follows from what still stands."""
        if (launch := self._first_open()) is not None and not self._lost:
            text = f"from launch {launch:,} on, digests differ and values were not compared"
            self._gaps.insert(0, Remark(f"{text}; raise --reruns or --max-size", Topic.UNSETTLED))
        survey = self._survey
        unsized = [op for op in self._origins if self._may_be_rounding(op)]
        origins = [op for op in self._origins if op not in unsized]
        unlisted = survey.origin_count - len(survey.origins) if origins and not unsized else 0
        result = replace(self._best_telling(origins), origins=origins, origin_count=len(origins) + unlisted)
        self._widen(result, unsized)
        return Outcome(result, self._kept.proof if self._kept else self._reruns.digests)

    def _best_telling(self, origins: list[OpResult]) -> DiffResult:
        """The kept window's result or the survey's, less the suspects and growth that were cleared."""
        window = self._kept and self._kept.result
        if window and origins and origins[0] in window.origins:
            return replace(window, suspects=[op for op in window.suspects if not op.predates])
        # Growth that the later windows could not follow may have reached the results.
        diverged = self._shown is _Shows.DIVERGENCE or (self._shown is _Shows.PASSING_GROWTH and self._gaps)
        growth = self._survey.growth if diverged or self._gaps else None
        if window and diverged and not origins and (window.suspects or not growth):
            return window
        if window and not (origins or growth or self._suspects or self._lost):
            return replace(window, suspects=[], growth=None)
        self.discard()
        return replace(self._survey, suspects=self._suspects, growth=None if origins else growth)

    def _may_be_rounding(self, origin: OpResult) -> bool:
        """Whether only digests speak against an op, though values of others could be had."""
        differs = bool(origin.a and origin.b and origin.culprit and self._compared)
        return differs and not is_estimated(origin) and self._plan.is_open(origin)

    def _widen(self, result: DiffResult, unsized: list[OpResult]) -> None:
        """Makes what the result says beside its verdict hold for the whole runs."""
        survey, parts = self._survey, [result for _, result in self._compared]
        bits = [each.first_bit_difference for each in (result, *parts, survey)]
        result.first_bit_difference = min(
            (bit for bit in bits if bit and not bit.predates), key=_launch, default=None
        )
        if result.growth and result.first_bit_difference:  # A window sees it begin at its own start.
            result.growth = replace(result.growth, began=result.first_bit_difference)
        result.needs_values = list(filter(self._plan.is_open, result.needs_values))
        result.identical, result.shapes = False, survey.shapes
        settled = not (result.origins or self._gaps)  # Then every result that differs was in a window.
        result.results = (
            Results.of([each.results for each in parts], survey.results.count) if settled else survey.results
        )
        unseen = [op for op in survey.differing if not any(includes(w, op) for w, _ in self._compared)]
        seen = [op for each in parts for op in each.differing if not op.predates]
        result.differing = sorted([*seen, *unseen], key=_launch)
        result.coverage = self._coverage(result, unsized)

    def _coverage(self, result: DiffResult, unsized: list[OpResult]) -> Coverage:
        whole, own = self._survey.coverage, result.coverage
        gaps = [*self._gaps, *(gap for gap in whole.gaps if gap.topic is not Topic.NEEDS_VALUES)]
        warnings = [*whole.warnings, *(each for each in own.warnings if each.topic not in _OF_THE_WHOLE_RUN)]
        if result.origins:
            open_ = [gap for gap in gaps if gap.topic is Topic.UNSETTLED]
            gaps = [gap for gap in gaps if gap not in open_]
            if self._first_open() is not None:
                warnings.insert(0, Remark(f"an earlier origin is not ruled out: {open_[0]}", Topic.HUNT))
        notes = [
            *(Remark(text, Topic.HUNT) for text in self._notes(unsized)),
            *(note for note in whole.notes if note.topic in _OF_THE_WHOLE_RUN),
            *(note for note in own.notes if note.topic not in _OF_THE_WHOLE_RUN),
        ]
        gaps, warnings = list(dict.fromkeys(gaps)), list(dict.fromkeys(warnings))
        coverage = replace(
            whole, capture=own.capture, waiting=own.waiting, gaps=gaps, notes=notes, warnings=warnings
        )
        return replace(coverage, with_values=self._with_values())

    def _with_values(self) -> int | None:
        """How many of the launches that the survey compared lay in a window. None for none or all."""
        first = self._plan.scope.first
        end = first + self._plan.launches
        spans = merged((each.first, min((each.last or end) + 1, end)) for (_, each), _ in self._compared)
        share = sum(stop - start for start, stop in spans) / max(end - first, 1)
        return round(share * self._survey.coverage.compared) if 0 < share < 1 else None

    def _notes(self, unsized: list[OpResult]) -> Iterator[str]:
        if windows := ", ".join(map(str, sorted(windows[1] for windows, _ in self._compared))):
            launches = counted(self._survey.coverage.compared, "launch", "launches")
            yield f"compared digests of {launches}, then values of launches {windows}"
        for origin in unsized[:1]:
            where = f"launch {origin.op.launch:,}, {title(origin.op)}"
            yield f"digests show later origins of unknown size, the first at {where}"


def _clears(origin: OpResult, again: OpResult) -> bool:
    """Whether a window's values show an origin of the survey to be harmless.

    If sketches measured it, the survey knew more of the noise that it inherited than a window does.
    """
    status = again.reason.status
    return status in (Status.SAME, Status.NOISE) or (status is Status.GROWTH and not is_estimated(origin))


def _launch(op: OpResult) -> int:
    return op.op.window_launch
