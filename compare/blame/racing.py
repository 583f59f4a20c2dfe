"""Brings the races of both runs into a verdict. A race takes the blame from the ops that it misled."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hiptrace.compare.evidence.records import Intruder
from hiptrace.compare.races.records import Race, Search, signalled_note
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, DiffResult, OperandResult, OpResult, Pairing, Remark, Topic
from hiptrace.model.ops import Operand, OpKind
from hiptrace.model.runs import Capture

_GAP = "a wait is missing, so the results depend on timing, and another run may differ"


def blame_races(result: DiffResult, searches: tuple[Search, Search], pairings: Sequence[Pairing]) -> None:
    """`searches` are A's and B's. The rest of `result` must be complete."""
    found = [search.races for search in searches]
    for label, races, search in zip("AB", found, searches, strict=True):
        result.coverage.notes += [Remark(f"{label}: {text}", runs=label) for text in signalled_note(races)]
        result.coverage.gaps += [Remark(f"{label}: {text}", runs=label) for text in search.gaps]
    a, b = ([race for race in races if race.is_worth_showing] for races in found)
    result.races, result.possible_races = _side_by_side((a, b), pairings)
    # Only a race whose ops the recording left to overlap can have changed any data.
    live = [[race for race in races if not race.was_serialised] for races in found]
    live_and_proven = [[race for race in races if not race.doubt] for races in live]
    misled = [op for op in (*result.origins, *result.suspects) if _race_behind(op, live_and_proven)]
    _acquit(result, misled, Reason.AFTER_RACE)
    doubtful = []
    for origin in result.origins:
        if race := _race_behind(origin, live):
            origin.notes.insert(0, race.unordered_note)
            doubtful.append(origin)
    _acquit(result, doubtful, Reason.MAYBE_RACE)
    result.suspects[:0] = doubtful
    _explain_arrivals(result, live)
    if not result.origins:
        has_values = result.coverage.capture == Capture.VALUES
        result.needs_values += [each for each in doubtful if not has_values or each.is_past_size_limit]
    if not result.races:
        return
    differs = result.suspects or result.growth or not result.results.within_tolerance
    race = result.races[0]
    if race.runs != "AB" or misled or (differs and any(live_and_proven)):
        result.raced = result_for_race(race, pairings)
        result.growth = None if any(live_and_proven) else result.growth
    result.coverage.gaps.insert(0, Remark(_GAP, Topic.RACE))


def adopt_races(result: DiffResult, other: DiffResult) -> None:
    """Takes over the races of another diff of the same two programs, if this one shows none."""
    if other.races and not result.races:
        result.races, result.raced, result.possible_races = other.races, other.raced, []
        racing = {(race.process, p.op.name, p.op.site.stream) for race in other.races for p in race.parties}
        misled = [op for op in result.suspects if (op.process, op.name, op.op.site.stream) in racing]
        _acquit(result, misled, Reason.AFTER_RACE)
        gaps = (gap for gap in result.coverage.gaps if gap.topic is not Topic.RACE)
        result.coverage.gaps = [Remark(_GAP, Topic.RACE), *gaps]


def _explain_arrivals(result: DiffResult, live: list[list[Race]]) -> None:
    """Memory that another stream changes under an op looks as if something untraced had written it."""
    untraced = Intruder.OUTSIDE.value
    for arrival in [each for each in result.suspects if untraced in each.notes]:
        if race := _race_on_operands(arrival, live):
            arrival.notes.remove(untraced)
            others = (each for each in result.suspects if each is not arrival and each.op is arrival.op)
            if (kept := next(others, arrival)) is not arrival:
                result.suspects.remove(arrival)
            if race.unordered_note not in kept.notes:
                kept.notes.insert(0, race.unordered_note)


def _race_on_operands(result: OpResult, found: Iterable[list[Race]]) -> Race | None:
    """One on the very memory that the result is about."""
    for run, races in enumerate(found):
        op, operands = (result.a, result.b)[run], [(each.a, each.b)[run] for each in result.operands]
        for race in (race for race in races if race.process == result.pairing.numbers[run]):
            has_begun = op and op.number >= race.earlier.op.number
            if has_begun and any(each and _reaches(each, race) for each in operands):
                return race
    return None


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
        return race.process if run else partners.get(race.process, -1 - race.process), race.kind, race.jobs

    # What one run proves and the other only suggests, as digests may, is in both.
    keys = [{key(run, race) for race in races} for run, races in enumerate(found)]
    proven: list[Race] = []
    unproven: list[Race] = []
    proven_in_b = {key(1, race) for race in found[1] if not race.doubt}
    for run in (1, 0):
        for race in found[run]:
            if run or key(run, race) not in (keys[1] if race.doubt else proven_in_b):
                runs = "AB" if key(run, race) in keys[1 - run] else "AB"[run]
                (unproven if race.doubt else proven).append(replace(race, runs=runs))
    return sorted(proven, key=lambda race: race.runs == "AB"), unproven


def _race_behind(result: OpResult, found: Iterable[list[Race]]) -> Race | None:
    """One that an op of its step took part in, or whose memory it uses, or whose ops' output it copies."""
    for run, races in enumerate(found):
        ops = [op for op in ((result.a, result.b)[run], *result.ops[run]) if op]
        for race in (race for race in races if race.process == result.pairing.numbers[run]):
            sites = {party.op.site.id for party in race.parties}
            operands = (each for party in race.parties for each in party.op.operands)
            outputs = {each.allocation for each in operands if each.before != each.after} - {None}
            for op in (op for op in ops if op.number >= race.earlier.op.number):
                if op.site.id in sites or any(_reaches(each, race) for each in op.operands):
                    return race
                if op.site.kind is OpKind.COPY and any(each.allocation in outputs for each in op.operands):
                    return race
    return None


def _reaches(operand: Operand, race: Race) -> bool:
    if operand.allocation == race.memory.id:
        return operand.offset < race.offset + race.size and race.offset < operand.offset + operand.size
    return operand.allocation == race.later.operand.allocation  # The block's next owner.


def result_for_race(race: Race, pairings: Sequence[Pairing]) -> OpResult:
    (op, operand, _, stack), run = race.writer, race.side
    alone = Pairing(0, 0, None, (race.process, race.process))
    pairing = next((each for each in pairings if each.numbers[run] == race.process), alone)
    a, b = (None, op) if run else (op, None)
    own = OperandResult(None if run else operand, operand if run else None, operand.size)
    return OpResult(pairing, a, b, Status.ORIGIN, Cause.RACE, Reason.RACE, operands=[own], stack=stack)
