"""Brings the races of both runs into a verdict. A race takes the blame from the ops that it misled."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hiptrace.compare.races.records import Doubt, Race, job_of, signalled_note
from hiptrace.compare.results import (
    Cause,
    DiffResult,
    OperandResult,
    OpResult,
    Pairing,
    Reason,
    Remark,
    Status,
    Topic,
)
from hiptrace.model.runs import Capture

_GAP = "a wait is missing, so the results depend on timing, and another run may differ"


def blame_races(
    result: DiffResult, found: tuple[list[Race], list[Race]], pairings: Sequence[Pairing]
) -> None:
    """`found` has A's races and B's. The rest of `result` must be complete."""
    for label, races in zip("AB", found, strict=True):
        result.coverage.notes += [Remark(f"{label}: {text}", runs=label) for text in signalled_note(races)]
    a, b = ([race for race in races if race.doubt is not Doubt.SIGNALLED] for races in found)
    result.races, result.possible_races = _side_by_side((a, b), pairings)
    possible = [[race for race in races if not race.was_serialised] for races in (a, b)]
    fired = [[race for race in races if not race.doubt] for races in possible]
    misled = [op for op in (*result.origins, *result.suspects) if _was_misled(op, fired)]
    _acquit(result, misled, Reason.AFTER_RACE)
    doubtful = [op for op in result.origins if _was_misled(op, possible)]
    _acquit(result, doubtful, Reason.MAYBE_RACE)
    result.suspects[:0] = doubtful
    result.needs_values += doubtful * (result.coverage.capture != Capture.VALUES and not result.origins)
    if not result.races:
        return
    differs = result.suspects or result.growth or not result.results.within_tolerance
    race = result.races[0]
    if race.runs != "AB" or misled or (differs and any(fired)):
        result.raced = _result_for(race, pairings)
        result.growth = None if any(fired) else result.growth
    result.coverage.gaps.insert(0, Remark(_GAP, Topic.RACE))


def adopt_races(result: DiffResult, other: DiffResult) -> None:
    """Takes over the races of another diff of the same two programs, if this one shows none."""
    if other.races and not result.races:
        result.races, result.raced, result.possible_races = other.races, other.raced, []
        jobs = {job_of(party.op) for race in other.races for party in race.parties}
        _acquit(result, [op for op in result.suspects if job_of(op.op) in jobs], Reason.AFTER_RACE)
        gaps = (gap for gap in result.coverage.gaps if gap.topic is not Topic.RACE)
        result.coverage.gaps = [Remark(_GAP, Topic.RACE), *gaps]


def _acquit(result: DiffResult, ops: list[OpResult], reason: Reason) -> None:
    if not ops:
        return
    for op in ops:
        op.status, op.reason = reason.status, reason
    origins = [op for op in result.origins if op not in ops]
    result.origin_count = result.origin_count - len(result.origins) + len(origins) if origins else 0
    result.origins, result.suspects = origins, [op for op in result.suspects if op not in ops]


def _side_by_side(
    found: tuple[list[Race], list[Race]], pairings: Sequence[Pairing]
) -> tuple[list[Race], list[Race]]:
    """The proven and the unproven. One that both runs have is listed once, after those of one run."""
    partners = dict(pairing.numbers for pairing in pairings)

    def key(run: int, race: Race) -> object:
        return race.process if run else partners.get(race.process, -1 - race.process), race.identity

    # What one run proves and the other only suggests, as digests may, is in both.
    keys = [{key(run, race) for race in races} for run, races in enumerate(found)]
    listed: tuple[list[Race], list[Race]] = ([], [])
    for is_unproven, races in enumerate(listed):
        of_b = {key(1, race) for race in found[1] if bool(race.doubt) <= is_unproven}
        for run in (1, 0):
            for race in found[run]:
                if bool(race.doubt) == is_unproven and (run or key(run, race) not in of_b):
                    races.append(replace(race, runs="AB" if key(run, race) in keys[1 - run] else "AB"[run]))
    return sorted(listed[0], key=lambda race: race.runs == "AB"), listed[1]


def _was_misled(result: OpResult, fired: Iterable[list[Race]]) -> bool:
    """Whether its step holds a racing op, or uses the memory of a race, once that had begun."""
    for run, races in enumerate(fired):
        ops = [op for op in ((result.a, result.b)[run], *result.ops[run]) if op]
        for race in (race for race in races if race.process == result.pairing.numbers[run]):
            sites = {party.op.site.id for party in race.parties}
            memory = {party.operand.allocation for party in race.parties}
            for op in (op for op in ops if op.number >= race.earlier.op.number):
                if op.site.id in sites or any(each.allocation in memory for each in op.operands):
                    return True
    return False


def _result_for(race: Race, pairings: Sequence[Pairing]) -> OpResult:
    (op, operand, _, stack), run = race.writer, int("B" in race.runs)
    alone = Pairing(0, 0, None, (race.process, race.process))
    pairing = next((each for each in pairings if each.numbers[run] == race.process), alone)
    a, b = (None, op) if run else (op, None)
    own = OperandResult(None if run else operand, operand if run else None, operand.size)
    return OpResult(pairing, a, b, Status.ORIGIN, Cause.RACE, Reason.RACE, operands=[own], stack=stack)
