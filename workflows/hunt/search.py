"""Decides which values settle a survey: none, those around one origin, all of them, or window by window."""

from collections.abc import Callable

from hiptrace.compare.blame.racing import adopt_races, result_for_race
from hiptrace.compare.results import (
    Cause,
    Certainty,
    DiffResult,
    Remark,
    Topic,
)
from hiptrace.workflows.hunt.inspection import Inspection
from hiptrace.workflows.hunt.plan import NARROW, Plan
from hiptrace.workflows.hunt.reruns import Outcome, Reruns, sure_differences
from hiptrace.workflows.hunt.strays import name_stray_writer

_SHORT_RUN = 8 * NARROW  # Launches. A window of so few would save little.


def search(reruns: Reruns, budget: int, say: Callable[[str], None]) -> Outcome:
    """Aims at `budget` bytes for each recording of values."""
    plan = Plan(*reruns.surveyed, budget)
    survey = reruns.comparer.diff(*reruns.surveyed, plan.observe)
    plan.start(survey)
    reruns.has_workers = plan.has_workers
    differed = bool(survey.first) or not survey.results.within_tolerance
    outcome = _settle(survey, plan, reruns, say)
    outcome.result.coverage.warnings[:0] = reruns.warnings
    for other in (*reruns.with_races, survey):
        adopt_races(outcome.result, other)
    if differed and reruns.stayed_away and not survey.coverage.waited:
        _blame_the_race(outcome.result, survey)
    name_stray_writer(outcome, reruns, budget, say)
    outcome.result.hunted = True
    return outcome


def _blame_the_race(result: DiffResult, survey: DiffResult) -> None:
    """The values proved a race, and waited it away. In the survey it was free to do the harm seen there."""
    step = survey.first or survey.first_bit_difference or survey.results.worst
    if not (result.races and step) or result.raced:
        return
    result.raced = result_for_race(result.races[0], [step.pairing])
    result.growth = None


def _settle(survey: DiffResult, plan: Plan, reruns: Reruns, say: Callable[[str], None]) -> Outcome:
    if not _values_could_tell_more(survey):
        return Outcome(survey, reruns.digests)
    fits = plan.everything_fits()
    if survey.raced and not survey.origins:
        return _behind_a_race(survey, plan, reruns) if fits else Outcome(survey, reruns.digests)
    if plan.has_workers:  # A window may hold other tasks in each rerun, and so would clear nothing.
        return _by_all_values(survey, plan, reruns) if fits else _without_values(survey, reruns)
    inspection = Inspection(survey, plan, reruns, say)
    if not fits:
        return inspection.run()
    if reruns.left > 1 and _lacks_only_detail(survey, plan):
        inspection.step()
        if inspection.confirms_the_survey or not reruns.left:
            return inspection.outcome()
        inspection.discard()
    return _by_all_values(survey, plan, reruns)


def _values_could_tell_more(survey: DiffResult) -> bool:
    if survey.first:
        return True
    nothing = any(gap.topic is Topic.NOTHING_COMPARED for gap in survey.coverage.gaps)
    return not nothing and bool(survey.needs_values or survey.possible_races or not survey.identical)


def _lacks_only_detail(survey: DiffResult, plan: Plan) -> bool:
    """Whether a long run is equal bit for bit up to its only origin, and leaves no doubt after it."""
    doubts = survey.suspects or survey.presumed or survey.coverage.gaps
    if plan.launches <= _SHORT_RUN or survey.origin_count != 1 or doubts:
        return False
    origin = survey.origins[0]
    sure = origin.certainty is Certainty.CONFIRMED and origin.cause is Cause.KERNEL
    return sure and plan.first_open(before=origin) is None


def _by_all_values(survey: DiffResult, plan: Plan, reruns: Reruns) -> Outcome:
    """One plain diff speaks, unless the survey saw a graver difference that this one was not shown."""
    window = plan.scope
    if survey.unswept_launches and not window.last:  # Only a window with an end takes nothing on trust.
        window = window._replace(last=window.first + 2 * plan.launches)
    rerun = reruns.compare((window, window), sure_differences(survey))
    result = rerun.result
    if result.origins or not rerun.absent:
        return Outcome(result, rerun.proof)
    if result.races and not survey.origins:  # Only the values prove it, and only the digests show its harm.
        reruns.warn_of_absence()
        reruns.warn("`results` is that of the runs with digests")
        result.results, result.identical = survey.results, False
        return Outcome(result, rerun.proof)
    if result.first and not survey.origins:
        return Outcome(result, rerun.proof)
    rerun.discard()
    reruns.warn_of_absence()
    return Outcome(survey, reruns.digests)


def _behind_a_race(survey: DiffResult, plan: Plan, reruns: Reruns) -> Outcome:
    """Waiting for values cures the race. So an origin that they still show is a fault of its own."""
    if not survey.identical:
        rerun = reruns.compare((plan.scope, plan.scope), ())
        if rerun.result.origins:
            return Outcome(rerun.result, rerun.proof)
        rerun.discard()
    return Outcome(survey, reruns.digests)


def _without_values(survey: DiffResult, reruns: Reruns) -> Outcome:
    text = "values were not compared: workers must be recorded whole; raise --max-size"
    if survey.first:
        reruns.warn(text)
    else:
        survey.coverage.gaps.insert(0, Remark(f"digests differ, and {text}", Topic.UNSETTLED))
    return Outcome(survey, reruns.digests)
