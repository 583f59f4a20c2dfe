"""Brings the findings of all processes together, and gives the one verdict."""

import math
from collections.abc import Sequence

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.evidence.records import Unjudged
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, Certainty, DiffResult, OpResult, Results
from hiptrace.compare.values.allowance import VISIBLE


def conclude(result: DiffResult, found: Sequence[Findings]) -> None:
    """Fills in all of `result` that rests on the findings."""
    # Between ranks, other host data is more likely a result of another rank's fault than the cause of it.
    ranked = sorted(
        (findings for findings in found if findings.origins),
        key=lambda findings: (findings.origins[0].cause is Cause.INPUT, findings.origins[0].op.launch),
    )
    result.origins = [f.origins[0] for f in ranked] + [origin for f in ranked for origin in f.origins[1:]]
    result.origin_count = sum(findings.origin_count for findings in found)
    result.suspects = [
        each for findings in found for each in findings.suspects if each.status is not Status.ORIGIN
    ]
    result.explained = [findings.explained for findings in found if findings.explained]
    result.differing = [step for findings in found for step in findings.differing]
    result.environment = list(dict.fromkeys(text for findings in found for text in findings.environment))
    result.first_bit_difference = min(
        (findings.first_bit for findings in found if findings.first_bit),
        key=lambda bit: (bit.status is Status.VICTIM, bit.op.launch, bit.cause is Cause.INPUT),
        default=None,
    )
    result.identical = all(
        each.identical and not (each.tally.unswept or each.tally.swept_apart) for each in found
    )
    result.shapes = next((findings.shapes for findings in found if findings.shapes), None)
    result.guessed = next((findings.guessed for findings in found if findings.guessed), None)
    estimated = [findings.estimated for findings in found if findings.estimated]
    result.estimated = max(estimated, key=lambda each: each.hidden, default=None)
    result.presumed = any(findings.unsure for findings in found)
    result.needs_values = [each for findings in found for each in _needing_values(findings)]
    result.unswept_launches = [n for f in found for each in f.tally.unswept for n in each.launches]
    result.has_stray_write = any(each.is_stray for f in found for each in f.tally.unswept)
    result.results = Results.of(
        [findings.results for findings in found], sum(f.tally.deliveries for f in found)
    )
    result.results.unsure = any(findings.unsure_result for findings in found)
    for findings in found:
        # What no later result vouches for must pass the tolerance by itself.
        if findings.tally.stops_early or findings.tally.last_delivery < findings.last_difference:
            result.results.rtol = max(result.results.rtol, findings.widest[0])
            result.results.atol = max(result.results.atol, findings.widest[1])
    growths = [findings.growth for findings in found if findings.growth and _has_grown(findings)]
    result.growth = (
        None if result.origins else min(growths, key=lambda each: each.began.op.launch, default=None)
    )
    suspect_other_scalar(result)


def suspect_other_scalar(result: DiffResult) -> None:
    """What began with another constant, such as an epsilon, is no rounding, however small it began."""
    amplified = result.origins and result.origins[0].certainty is Certainty.LIKELY
    began = result.growth.began if result.growth else result.first_bit_difference if amplified else None
    if not (began and began.a and began.b and began.inputs_equal) or began.status.blames:
        return
    floats = (each for each in scalar_differences(began.a, began.b) if each.certain and not each.integer)
    if any(VISIBLE < each.error < math.inf for each in floats):
        began.status, began.reason, result.growth = Status.SUSPECT, Reason.OTHER_SCALAR, None
        result.suspects.insert(0, began)


def _has_grown(findings: Findings) -> bool:
    """Rounding beyond the tolerance counts, unless results that came after it are within the tolerance."""
    tally = findings.tally
    return (
        not findings.results.within_tolerance
        or tally.stops_early
        or tally.last_delivery < findings.last_growth
    )


def _needing_values(findings: Findings) -> list[OpResult]:
    if findings.origins:
        return []
    unsure = (
        [findings.unsure, findings.unsettled]
        if findings.unsettled or findings.unsure_result or findings.blind
        else []
    )
    # Any launch from there on may differ in the rows that both runs have.
    reshaped = [findings.shapes, findings.last] if Unjudged.OTHER_LENGTH in findings.tally.unjudged else []
    return [each for each in (*findings.needs_values, *unsure, *findings.blind, *reshaped) if each]
