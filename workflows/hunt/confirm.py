"""`hunt --confirm`: reruns the bad command against the good one's values, and then repairs what that names.

The run against A shows each step's own error, so its verdict takes the place of a less sure one. It cannot
say how far apart the results are, since it replaces them. And it is one more execution, in which a fault may
stay away, so it never clears a verdict.
"""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hiptrace.compare.blame.racing import adopt_races
from hiptrace.compare.reasons import Reason
from hiptrace.compare.results import Cause, Certainty, Confirmation, DiffResult, Experiment, OpResult, Topic
from hiptrace.model.runs import Capture
from hiptrace.model.selectors import LaunchRange, bare_name
from hiptrace.report.wording.differences import brief
from hiptrace.report.wording.steps import ops_of
from hiptrace.store.reader import Run
from hiptrace.workflows.hunt.plan import Plan
from hiptrace.workflows.hunt.reruns import Comparer, Outcome, Program

_CERTAINTIES = (None, Certainty.SUSPECT, Certainty.LIKELY, Certainty.CONFIRMED)
_CRASHES = (Reason.CRASHED, Reason.IN_FLIGHT)


@dataclass
class Confirmer:
    good: Program
    bad: Program
    comparer: Comparer
    budget: int  # Bytes for one recording of values.
    record_values: Callable[[str, Sequence[str], LaunchRange], Path]
    record_against: Callable[[Program, Path, Sequence[str]], Path]  # Takes A's run, and the globs to repair.

    def confirm(self, outcome: Outcome) -> Outcome:
        free = outcome.result
        obstacle = _obstacle(free)
        values = None if obstacle else self._values_of_good(outcome)
        if values is None:
            why = obstacle or "the values that it needs do not fit; raise --max-size"
            free.confirmation = Confirmation(f"not tried: {why}")
            return outcome
        steered = self.record_against(self.bad, values, ())
        tested, window = self._diff(values, steered)
        runs = [str(values), str(steered)]
        others = [op for op in free.origins if _stands(op, window) and not _twin(op, tested.origins)]
        if not _is_surer(tested, free, others):
            free.confirmation = Confirmation(_showing(tested, window), runs)
            return outcome
        result = _merged(tested, free, others)
        summary, repair = "the verdict is this run's, but `results` is that of the free runs", None
        if patterns := _patterns(tested.origins):
            if window == LaunchRange():
                runs.append(str(repaired := self.record_against(self.bad, values, patterns)))
                repair = self._judge_repair(result, values, repaired)
            else:
                summary += "; a repair needs the values of all launches"
        result.confirmation = Confirmation(summary, runs, repair)
        return Outcome(result, (values, steered))

    def _values_of_good(self, outcome: Outcome) -> Path | None:
        """All of them if they fit, or else the window that the verdict is about."""
        with Run(outcome.proof[0]) as run:
            kept = _window_of(run) if run.info.capture is Capture.VALUES else None
        with Run(self.good.digests) as a, Run(self.bad.digests) as b:
            plan = Plan(a, b, self.budget)
            if kept == plan.scope:
                wanted: LaunchRange | None = kept
            elif plan.everything_fits():
                wanted = plan.scope
            else:
                wanted = kept or self._window_around(outcome.result, plan, a, b)
        if wanted is None:
            return None
        good = self.good
        return outcome.proof[0] if wanted == kept else self.record_values(good.name, good.command, wanted)

    def _window_around(self, result: DiffResult, plan: Plan, a: Run, b: Run) -> LaunchRange | None:
        self.comparer.diff(a, b, plan.observe)
        plan.start(result)
        if plan.has_workers or plan.first_open() is None:  # A window of a worker may hold other tasks.
            return None
        leads = filter(None, (result.first, *result.needs_values))
        return plan.windows(next(filter(plan.is_open, leads), None))[0]

    def _diff(self, values: Path, steered: Path) -> tuple[DiffResult, LaunchRange]:
        """With the launches of A that it covers."""
        with Run(values) as a, Run(steered) as b:
            return self.comparer.diff(a, b, lambda _: None), _window_of(a)

    def _judge_repair(self, result: DiffResult, values: Path, repaired: Path) -> Experiment | None:
        shown, _ = self._diff(values, repaired)
        for origin in result.origins:
            origin.repaired = bool((twin := _twin(origin, shown.origins)) and twin.repaired)
        return shown.experiment


def _window_of(run: Run) -> LaunchRange:
    return LaunchRange(run.info.first_launch, run.info.last_launch)


def _obstacle(free: DiffResult) -> str | None:
    """Why no experiment can add to this verdict."""
    first = free.first
    if free.leading_race or (first and first.reason is Reason.MAYBE_RACE):
        return "it waits after each op, which hides a race"
    if first and first.reason in _CRASHES:
        return "a launch that crashes leaves no output to compare"
    if first and first.reason is Reason.STRAY_WRITE:
        return "a rerun has already shown the stray write"
    if not first and any(gap.topic is Topic.NOTHING_COMPARED for gap in free.coverage.gaps):
        return "the runs have no launch to compare"
    if not first and free.identical and not free.needs_values:
        return "the runs have no difference to explain"
    return None


def _twin(op: OpResult, others: Sequence[OpResult]) -> OpResult | None:
    """The same step in another diff, where it may end with another of B's ops."""

    def is_twin(other: OpResult) -> bool:
        if op.a and other.a:
            return (op.a.launch, op.a.name) == (other.a.launch, other.a.name)
        return (op.op.launch, op.name) == (other.op.launch, other.name)

    return next((other for other in others if other.process == op.process and is_twin(other)), None)


def _stands(origin: OpResult, window: LaunchRange) -> bool:
    """Whether an origin of the free runs holds even if the experiment does not name it."""
    untested = not window.includes((origin.a or origin.op).window_launch)
    return untested or origin.certainty is Certainty.CONFIRMED or origin.reason in _CRASHES


def _is_surer(tested: DiffResult, free: DiffResult, others: Sequence[OpResult]) -> bool:
    """`others` are the origins that only the free runs have, and that stand."""
    first = tested.first
    if not (first and first.certainty) or tested.leading_race:
        return False
    if any(op.reason in _CRASHES and not _twin(op, free.origins) for op in tested.origins):
        return False  # The replaced data may be what crashed it.
    if any(op.op.window_launch <= first.op.window_launch for op in others):
        return False
    before = _CERTAINTIES.index(free.first and free.first.certainty)
    return first.certainty is Certainty.CONFIRMED or _CERTAINTIES.index(first.certainty) > before


def _merged(tested: DiffResult, free: DiffResult, others: list[OpResult]) -> DiffResult:
    own, theirs = tested.coverage, free.coverage
    unsettled = [gap for gap in theirs.gaps if gap.topic is Topic.UNSETTLED and not own.whole]
    warnings = list(dict.fromkeys((*theirs.warnings, *own.warnings)))
    result = replace(
        tested,
        origins=[*tested.origins, *others],
        origin_count=tested.origin_count + len(others),
        results=free.results,
        hunted=True,
        possible_races=free.possible_races or tested.possible_races,
        coverage=replace(own, gaps=[*own.gaps, *unsettled], warnings=warnings),
    )
    adopt_races(result, free)
    return result


def _showing(tested: DiffResult, window: LaunchRange) -> str:
    """What an experiment showed that did not change the verdict."""
    rerun = "in a rerun on A's inputs" + f", in launches {window}" * (window != LaunchRange())
    if tested.leading_race:
        return f"{rerun}, a race was found"
    if (first := tested.first) and first.certainty:
        role = "a suspect" if first.certainty is Certainty.SUSPECT else f"a {first.certainty} origin"
        what = "crashed" if first.reason in _CRASHES else f"was {role}"
        return f"{rerun}, {brief(first, tested.processes)} {what}"
    if gaps := tested.coverage.gaps:
        return f"{rerun}, no op was named, but evidence is missing: {gaps[0]}"
    return f"{rerun}, no step was off by more than rounding"


def _patterns(origins: Sequence[OpResult]) -> list[str]:
    """Globs for the first origin that is a kernel, and for that kernel's other origins."""
    kernels = [each for each in origins if each.cause is Cause.KERNEL and each.b and each.b.site.kernel]
    # Any op of a step may be the one at fault, so the verdict must name them all.
    sites = (op.site for each in kernels if each.name == kernels[0].name for op in ops_of(each)[1])
    names = (
        # An operator's kernels serve the whole model, and their names say little.
        site.scope.module
        if site.scope.module and site.scope.operators
        else bare_name(site.kernel.name) or site.kernel.symbol
        for site in sites
        if site.kernel
    )
    return [glob.escape(name) for name in dict.fromkeys(names)]
