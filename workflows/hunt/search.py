"""Works through the differences between two runs of digests, a window of values at a time."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hiptrace.compare.diff import Observer, diff_runs
from hiptrace.compare.results import Cause, DiffResult, OpResult, Status, Stretch, Topic, Verdict
from hiptrace.compare.rules import ALL_IGNORED, Rules
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import counted
from hiptrace.store.reader import Run
from hiptrace.workflows.hunt.plan import (
    Counterparts,
    Plan,
    Windows,
    counterparts,
    detour,
    lead_for_host_write,
    recurs,
)

Pair = tuple[Path, Path]  # Runs A and B.
_TRIES = 3  # Reruns of one window, to catch a difference that comes and goes.
_EVERYTHING = LaunchRange()
_NOT_BACK = "the difference did not come back while values were recorded: it is rare, or waiting hides it"


class Outcome(NamedTuple):
    result: DiffResult
    proof: Pair  # The runs that `result` is about.


class Program(NamedTuple):
    """A command, and its run of digests."""

    name: str
    command: Sequence[str]
    digests: Path


class Case(NamedTuple):
    """Two commands, and the means to rerun them."""

    programs: tuple[Program, Program]  # A and B.
    runs: tuple[Run, Run]  # Their digests, opened.
    rules: Rules
    record: Callable[[str, Sequence[str], LaunchRange], Path]  # Takes a name, a command and a window.
    say: Callable[[str], None]


def search(case: Case, reruns: int, budget: int) -> Outcome:
    """Records at most `reruns` windows of each program, aiming at `budget` bytes for each."""
    plan = Plan(*case.runs, budget)
    survey = diff_runs(*case.runs, case.rules, observe=plan.observe, hurry=True)
    plan.start(survey)
    all_ignored = ALL_IGNORED in survey.coverage.gaps and not survey.first
    settled = survey.verdict is Verdict.SAME and not survey.estimated
    if settled or all_ignored or not len(plan.unsettled):
        return Outcome(survey, (case.programs[0].digests, case.programs[1].digests))
    if plan.has_workers:
        return _Search(case, survey, plan, reruns).run_whole()
    # A buffer that is only partly written differs from its first use on, and would use up the reruns.
    # So the first sure origin is tried first, and the doubtful ops before it afterwards.
    sure = next((origin for origin in survey.origins if origin.a and origin.b), None)
    if sure and reruns > 2 and (parts := plan.split(sure)):
        probe = _Search(case, survey, parts.later, min(_TRIES, reruns - 2))
        outcome = probe.step()
        if outcome and outcome.result.first and _identity(outcome.result.first) == _identity(sure):
            return _unless_earlier(outcome, probe, _Search(case, survey, parts.earlier, 1))
        probe.discard_values()
        reruns -= probe.spent
    return _Search(case, survey, plan, reruns).run()


def _unless_earlier(outcome: Outcome, probe: "_Search", earlier: "_Search") -> Outcome:
    """The probe's outcome, unless one rerun of the launches that it skipped finds an earlier origin."""
    found = earlier.run()
    if found.result.first:
        probe.discard_values()
        return found
    earlier.discard_values()
    coverage = outcome.result.coverage
    if found.result.verdict is Verdict.SAME:
        outcome.result.suspects = [op for op in outcome.result.suspects if op.status is not Status.UNKNOWN]
        coverage.notes.insert(1, "earlier launches differ in their digests, but their values agree")
    else:
        coverage.warnings.append(f"an earlier origin is not ruled out: {found.result.coverage.gaps[0]}")
    outcome.result.first_bit_difference = (
        found.result.first_bit_difference or outcome.result.first_bit_difference
    )
    return outcome


class _Search:
    """Works through one plan within a number of reruns. Only the latest pair of value runs stays on disk."""

    def __init__(self, case: Case, survey: DiffResult, plan: Plan, reruns: int) -> None:
        self._case, self._programs, self._runs = case, case.programs, case.runs
        self._survey, self._plan, self._left = survey, plan, reruns
        self.spent = 0
        self._latest: Outcome | None = None
        self._cleared: list[LaunchRange] = []  # B's windows whose values agreed.
        self._warnings: list[str] = []
        self._gaps: list[str] = []
        self._first_bit: OpResult | None = None
        self._indices: Counterparts = ({}, {})  # For the latest reruns.
        self._lost = False  # Whether a rerun took a detour before the end of its window.

    def run(self) -> Outcome:
        plan = self._plan
        while len(plan.unsettled) and self._left:
            if outcome := self.step():
                return outcome
        if len(plan.unsettled):
            self._gaps.append(
                f"from launch {plan.unsettled[:, 1].min():,} on, digests differ and values were not compared;"
                " raise --reruns or --max-size"
            )
        return self._no_divergence()

    def run_whole(self) -> Outcome:
        """For workers, where a window may hold other tasks in each rerun, and so would clear nothing."""
        unseen = {op.name for op in _certain(self._survey)}

        def note(step: OpResult | Stretch) -> None:
            if isinstance(step, OpResult) and any(operand.output_differs for operand in step.operands):
                unseen.discard(step.name)

        if not self._plan.everything_fits:
            self._warnings.append(
                "values were not compared: workers must be recorded whole; raise --max-size"
            )
            return self._by_digests(None)
        for _ in range(min(_TRIES, self._left)):
            result = self._rerun((_EVERYTHING, _EVERYTHING), note).result
            if result.first or (result.verdict is Verdict.SAME and not unseen):
                break
        if self._latest and (self._latest.result.first or not unseen):
            return self._latest
        self._warnings.append(f"{_NOT_BACK}, or the workers took other tasks")
        return self._by_digests(None)

    def step(self) -> Outcome | None:
        return self._examine(self._plan.next_windows(last_chance=self._left == 1))

    def _examine(self, windows: Windows) -> Outcome | None:
        """Reruns these windows. Gives the hunt's outcome, or None if they agree and the hunt goes on."""
        survey = self._survey
        # Agreement clears nothing until a rerun has differed there too.
        unseen = [op for op in _certain(survey) if _within(op, windows)]
        lone = [o for o in survey.origins if o.cause is Cause.MISSING and _within(o, windows)]
        for _ in range(min(_TRIES, self._left)):
            result, proof = self._rerun(windows)
            if self._lost:
                return self._after_detour(result, proof, windows)
            if wider := self._wider(result, windows):
                return self._examine(wider)
            if mispaired := next((o for o in lone if result.first and _pairs_off(result.first, o)), None):
                return self._by_digests(mispaired)
            if result.first:
                return self._divergence(result, proof, windows)
            with Run(proof[0]) as a, Run(proof[1]) as b:
                recurring = {origin.name for origin in unseen if recurs(origin, a, b, self._indices)}
            if not (unseen := [origin for origin in unseen if origin.name not in recurring]):
                break
        if unseen:
            self._warnings.append(_NOT_BACK)
            return self._by_digests(unseen[0])
        # A lone op without victims is an origin only because it comes last, which a window cannot show.
        if last := next((origin for origin in lone if not origin.victims), None):
            return self._by_digests(last)
        self._case.say(f"launches {windows[1]} agree within tolerance")
        # A window may hold only ignored launches. The survey says whether the whole run does.
        self._gaps += [gap for gap in result.coverage.gaps if gap != ALL_IGNORED]
        self._first_bit = self._first_bit or result.first_bit_difference
        self._cleared.append(windows[1])
        self._plan.clear(windows, proof[1].stat().st_size)
        # A later window may read what a lone op wrote here, and would excuse it as stale. Trust the digests.
        return self._by_digests(lone[0]) if lone and len(self._plan.unsettled) else None

    def _wider(self, result: DiffResult, windows: Windows) -> Windows | None:
        """Windows to look at instead, where these cannot settle what they show."""
        if result.origins and (
            lead := lead_for_host_write(result.origins[0], *self._runs, windows, self._indices)
        ):
            if self._left:
                a, b = (LaunchRange(max(window.first - lead, 1), window.last) for window in windows)
                return a, b
            self._warnings.append("the host wrote its memory too, which may be the cause; raise --reruns")
        if result.origins or not (result.first and self._left):
            return None
        # Noise grew past the tolerance, so this window cannot be cleared, yet a real origin may follow it.
        wider = self._plan.next_windows(last_chance=True) if self._plan.goes_beyond(windows) else windows
        return wider if (wider[1].last or 0) > (windows[1].last or 0) else None

    def _rerun(self, windows: Windows, observe: Observer | None = None) -> Outcome:
        self._left -= 1
        self.spent += 1
        self.discard_values()
        x, y = (self._case.record(s.name, s.command, w) for s, w in zip(self._programs, windows, strict=True))
        with Run(x) as a, Run(y) as b:
            if not self._plan.has_workers:
                self._retrace((a, b), windows)
            result = diff_runs(a, b, self._case.rules, observe=observe, earlier_ops_agree=True, hurry=True)
        self._latest = Outcome(result, (x, y))
        return self._latest

    def _retrace(self, reruns: tuple[Run, Run], windows: Windows) -> None:
        """Finds the survey's processes in the reruns, and notes any detour."""
        self._indices = list(map(counterparts, self._runs, reruns))
        for side, (program, window) in enumerate(zip(self._programs, windows, strict=True)):
            if found := detour(self._runs[side], reruns[side], self._indices[side]):
                self._warnings.append(f"a rerun of {program.name} took another path: {found.text}")
                self._lost |= window.last is None or found.launch <= window.last

    def _after_detour(self, result: DiffResult, proof: Pair, windows: Windows) -> Outcome:
        """Ends the search when a rerun's launch numbers no longer match the survey's.

        Only whole runs are then sure to pair, so those are recorded if they fit. Failing that, the window
        counts only if it blames a kernel that the digests blamed too.
        """
        if self._left and self._plan.everything_fits:
            result, proof = self._rerun((_EVERYTHING, _EVERYTHING))
            result.coverage.warnings[:0] = self._warnings[:1]
            return Outcome(result, proof)
        if result.origins and any(
            result.origins[0].name == o.name for o in self._survey.origins if o.a and o.b
        ):
            return self._divergence(result, proof, windows)
        self._gaps.append(
            "a rerun took another path, so the values are not those of the launches that differed"
        )
        return self._no_divergence()

    def _divergence(self, result: DiffResult, proof: Pair, windows: Windows) -> Outcome:
        """The outcome of a window that diverged, with what the survey knows of the rest of the run."""
        survey = self._survey
        for origin in result.origins:
            twins = [o for o in survey.origins if _identity(o) == _identity(origin)]
            origin.victims = max([origin.victims, *(twin.victims for twin in twins)])
        if result.growth and self._first_bit and not result.origins:
            result.growth.began = self._first_bit
        self._describe(result, [*self._cleared, windows[1]])
        later = [o for o in survey.origins if o.op.window_launch > (windows[o.b is not None].last or 0)]
        for origin in later[:1]:
            where = f"launch {origin.op.launch:,}, {title(origin.op)}"
            result.coverage.notes.insert(
                1, f"digests show later origins of unknown size, the first at {where}"
            )
        return Outcome(result, proof)

    def _no_divergence(self) -> Outcome:
        """The outcome when no window diverged: `same`, or `inconclusive` if any evidence is missing."""
        assert self._latest is not None
        result = replace(self._latest.result, origins=[], origin_count=0, suspects=[], growth=None)
        self._describe(result, self._cleared)
        warnings = [*result.coverage.warnings, *self._survey.coverage.warnings]
        result.coverage.warnings = list(dict.fromkeys(warnings))
        # Values have settled the doubts that digests leave, but not what the runs themselves lack.
        unjudged = [gap for gap in self._survey.coverage.gaps if gap.topic is not Topic.NEEDS_VALUES]
        gaps = result.coverage.gaps = list(dict.fromkeys([*self._gaps, *unjudged]))
        if not gaps:
            result.coverage.compared = self._survey.coverage.compared
        return Outcome(result, self._latest.proof)

    def _by_digests(self, first: OpResult | None) -> Outcome:
        """The survey's verdict, from the origin `first` on, for when values cannot improve on it."""
        self.discard_values()
        survey = self._survey
        passed = survey.origins.index(first) if first and first in survey.origins else 0
        result = replace(survey, origins=survey.origins[passed:], origin_count=survey.origin_count - passed)
        # This outcome may be discarded, so the survey must stay as it is.
        result.coverage = deepcopy(survey.coverage)
        result.coverage.warnings[:0] = dict.fromkeys(self._warnings)
        return Outcome(result, (self._programs[0].digests, self._programs[1].digests))

    def _describe(self, result: DiffResult, windows: Sequence[LaunchRange]) -> None:
        """Makes the result of one window speak for the whole hunt."""
        coverage, whole = result.coverage, self._survey.coverage
        coverage.launches_a, coverage.launches_b, coverage.whole = whole.launches_a, whole.launches_b, True
        coverage.warnings[:0] = dict.fromkeys(self._warnings)
        values = f", then values of launches {', '.join(map(str, windows))}" * bool(windows)
        others = [note for note in whole.notes if note.topic is Topic.IGNORED]
        others += [
            n for n in coverage.notes if n.topic not in (Topic.WINDOW, Topic.IGNORED)
        ]
        coverage.notes = [
            f"compared digests of {counted(whole.compared, 'launch', 'launches')}{values}",
            *others,
        ]
        result.first_bit_difference = self._first_bit or result.first_bit_difference

    def discard_values(self) -> None:
        for run in self._latest.proof if self._latest else ():
            run.unlink(missing_ok=True)
            run.with_suffix(".log").unlink(missing_ok=True)
        self._latest = None  # Another search may take the same names.


def _certain(survey: DiffResult) -> list[OpResult]:
    """Where the digests certainly differ."""
    return [*survey.origins, *(op for op in survey.suspects[:2] if op.status is Status.SUSPECT and not survey.origins)]


def _within(origin: OpResult, windows: Windows) -> bool:
    return windows[origin.b is not None].includes(origin.op.window_launch)


def _pairs_off(found: OpResult, lone: OpResult) -> bool:
    """Whether the window paired an op that the survey found lone. The survey saw more, and is trusted."""
    own = found.a if lone.a else found.b
    return bool(found.a and found.b and own and own.number == lone.op.number)


def _identity(origin: OpResult) -> object:
    """What names an op across reruns."""
    return origin.pairing, origin.name, origin.op.launch
