"""The page of `diff --html`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from hiptrace.compare.races.records import Race
from hiptrace.compare.reasons import Status
from hiptrace.compare.results import DiffResult, OpResult, Pairing, Stretch
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import Op
from hiptrace.report.html.columns import figure
from hiptrace.report.html.compared import compared_views, remark_on, why_unmapped
from hiptrace.report.html.details import MOST_VIEWS, Annotation, Source, own_views
from hiptrace.report.html.observed import Observed, judged_output
from hiptrace.report.html.report import Track, write_report
from hiptrace.report.html.samples import sampled_victim
from hiptrace.report.html.sequence import CODES, Grounds, OpIndex, OpSequence, op_key
from hiptrace.report.json.values import Json
from hiptrace.report.selection import numbered_processes
from hiptrace.report.text.verdict import verdict_lines
from hiptrace.report.wording.differences import numbered, victims_text
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.operands import shown_path
from hiptrace.report.wording.races import race_notes
from hiptrace.report.wording.steps import is_compound, step_text
from hiptrace.store.reader import Run

_KEPT_RESULTS = 1500  # Differing ops whose whole result is kept, for notes and pictures. As many if blamed.
_SAMPLED = 1000  # Unmeasured victims whose error is estimated, over all processes.


class DiffReport:
    """Give `observe` to the diff, then its result to `write`."""

    def __init__(self, a: Run, b: Run, rules: Rules) -> None:
        self._runs, self._rules = (a, b), rules
        self._observed: dict[Pairing, Observed] = defaultdict(Observed)
        self._kept: dict[Pairing, list[OpResult]] = defaultdict(list)
        self._room = dict.fromkeys((False, True), _KEPT_RESULTS)
        self._pairings: list[Pairing] = []  # In the page's order.

    def observe(self, step: OpResult | Stretch) -> None:
        self._observed[step.pairing].add(step)
        if isinstance(step, Stretch) or not self._room[step.status.blames]:
            return
        if step.status is not Status.SAME or step.operands:
            self._kept[step.pairing].append(step)
            self._room[step.status.blames] -= 1

    def write(self, path: Path, result: DiffResult) -> None:
        growth = result.growth
        grown = [growth.began, growth.exceeded, growth.first_integer] if growth else []
        leading = (*result.origins, *result.suspects, *grown, result.first_bit_difference, result.shapes)
        pairings = {*self._observed, *(op.pairing for op in leading if op)}
        self._pairings = sorted(pairings, key=lambda pairing: pairing.b)
        named = [op for op in leading if op and self._key(op)]
        tracks = [self._track(pairing, result, named) for pairing in self._pairings]
        tracks += self._lone_tracks()
        known = {self._key(op) for op in (*named, result.results.worst) if op}
        for op in named:
            writers = (writer for operand in op.operands for writer in operand.writers)
            place = self._pairings.index(op.pairing)
            known |= {op_key(place, "AB".index(writer.run), writer.op.number) for writer in writers}
        first, race = result.first or result.first_bit_difference, result.leading_race
        at_fault = (
            place
            for place, pairing in enumerate(self._pairings)
            if (_is_in(race, pairing) if race else first and first.pairing == pairing)
        )
        certainty = first.certainty if first and not race else None
        write_report(path, self._runs, tracks, verdict_lines(result), next(at_fault, 0), known, certainty)

    def _track(self, pairing: Pairing, result: DiffResult, named: Sequence[OpResult]) -> Track:
        own = list(dict.fromkeys(op for op in named if op.pairing == pairing))
        results = list(dict.fromkeys([*own, *self._kept[pairing]]))
        processes = (self._runs[0].processes[pairing.a], self._runs[1].processes[pairing.b])
        indexes = [OpIndex(process) for process in processes]
        sequence = self._observed[pairing].sequence(
            self._pairings.index(pairing), indexes, results, self._key
        )
        track = Track(sequence, [Source(process, self._rules) for process in processes])
        self._annotate(track, pairing, results, len(own))
        for race in (*result.races, *result.possible_races):
            if _is_in(race, pairing) and self._covers(race.side, race.later.op):
                _mark_race(track, race, leads=race is result.leading_race)
        blamed = [*result.origins, *result.suspects, *filter(None, [result.raced])]
        if len(blamed) == 1 and (key := self._key(blamed[0])):
            _give_source(sequence, key)
        return track

    def _key(self, result: OpResult) -> str:
        """Empty if the page lacks the op."""
        side = int(result.b is not None)
        if result.pairing not in self._pairings or not self._covers(side, result.op):
            return ""
        return op_key(self._pairings.index(result.pairing), side, result.op.number)

    def _covers(self, side: int, op: Op) -> bool:
        """Whether that run holds the op. A hunt's verdict may name one from an earlier window."""
        return op.window_launch >= self._runs[side].info.first_launch

    def _annotate(self, track: Track, pairing: Pairing, results: Sequence[OpResult], named: int) -> None:
        """The verdict names the first `named` of `results`."""
        sequence, sources = track.sequence, track.sources
        for rank, result in enumerate(results):
            row = sequence.row_of(int(result.b is not None), result.op.number)
            if row is None or row in track.annotations:
                continue
            track.annotations[row] = _annotation(
                result, sources, self._rules, in_step=sequence.step[row] >= 0
            )
            track.measures[row] = list(_measures(result)) if sequence.step[row] < 0 else []
            if rank < named:
                track.named.append(row)
        # At random, since a fixed stride would keep meeting the same kernel of a loop.
        victims = np.random.default_rng(0).permutation(np.flatnonzero(sequence.unmeasured))
        for row in np.sort(victims[: _SAMPLED // len(self._observed) + 1]).tolist():
            result = sampled_victim(pairing, sources, sequence.numbers[row].tolist())
            sequence.unmeasured[row], sequence.error[row] = False, result.error
            track.annotations.setdefault(row, _annotation(result, sources, self._rules))

    def _lone_tracks(self) -> Iterator[Track]:
        """For the processes that did work on a GPU, and were compared with none."""
        place = len(self._pairings)
        for side, run in enumerate(self._runs):
            paired = [run.processes[(each.a, each.b)[side]] for each in self._pairings]
            others = numbered_processes(self._runs[1 - side])
            for number, process in numbered_processes(run).items():
                if process in paired or not (index := OpIndex(process)).moves_data.any():
                    continue
                is_alone = number not in others or not others[number].launches
                state = f"{'only in' if is_alone else 'not compared, in'} {'AB'[side]}"
                numbers = index.number[index.moves_data, None] * (np.arange(2) == side)
                sequence = OpSequence(place, [index] * 2, numbers, np.full(len(numbers), CODES["not judged"]))
                sequence.grounds[:] = sequence.all_grounds[Grounds(f"its process is {state}")]
                yield Track(sequence, [Source(process, self._rules)] * 2, state=state)
                place += 1


def _is_in(race: Race, pairing: Pairing) -> bool:
    return pairing.numbers[race.side] == race.process


def _give_source(sequence: OpSequence, key: str) -> None:
    """With one op at fault, the victims that were not traced back can be no other's."""
    victims = sequence.status == CODES["victim"]
    all_grounds = list(sequence.all_grounds)
    for code in np.unique(sequence.grounds[victims]).tolist():
        if not all_grounds[code].sources:
            traced = sequence.all_grounds[all_grounds[code]._replace(sources=(key,))]
            sequence.grounds[victims & (sequence.grounds == code)] = traced


def _mark_race(track: Track, race: Race, *, leads: bool) -> None:
    sequence, code, rows = track.sequence, CODES["maybe race" if race.doubt else "race"], []
    for party in sorted(race.parties, key=lambda party: party is not race.writer):
        if (row := sequence.row_of(race.side, party.op.number)) is None:
            continue
        views = partial(own_views, track.sources[race.side], party.op, {party.operand.path: None})
        track.annotations.setdefault(row, Annotation(views=views)).notes[:0] = race_notes(race)
        if sequence.status[row] < code:
            sequence.status[row], sequence.grounds[row], sequence.step[row] = code, 0, -1
            track.lanes[row] = "race"
        rows.append(row)
    track.named = list(dict.fromkeys([*rows, *track.named] if leads else [*track.named, *rows]))


def _measures(result: OpResult) -> Iterator[Json]:
    """The evidence that the rules weighed: the inputs' error, what that allows, and the output's."""
    output, allowance = judged_output(result), result.allowance
    if not (output and allowance and output.whole and output.error < math.inf) or output.integers:
        return
    lines = {"as a whole": (allowance.inherited, allowance.whole, output.whole)}
    if any(operand.values is output for operand in result.operands):  # A sketch knows no elements.
        lines["worst element"] = (result.input_error, allowance.worst, output.error)
    for label, errors in lines.items():
        yield {"label": label, "errors": [figure(e) if e < math.inf else "no bound" for e in errors]}


def _annotation(
    result: OpResult, sources: Sequence[Source], rules: Rules, *, in_step: bool = False
) -> Annotation:
    notes = [f"Cause: {'; '.join(result.notes)}."] * bool(result.notes)
    if (result.a is None or result.b is None) and not in_step:
        notes.append(f"Only run {'B' if result.b else 'A'} has this op.")
    if step := step_text(result):
        notes.append(f"It stands for a step: {step}.")
    if result.context and not is_compound(result):
        notes.append(f"Context: {'; '.join(result.context)}.")
    if result.victims:
        notes.append(f"Later, {victims_text(result)}.")
    for operand in result.operands:
        for writer in operand.writers if operand.stale_bytes or operand.only_a or operand.only_b else ():
            where = f"{numbered(writer.op)} of {writer.run}, {title(writer.op)}"
            notes.append(f"Those bytes of {operand.path} were last written by {where}.")
    inputs = [operand for operand in result.operands if operand.input_differs or operand.stale_bytes]
    suspicious = max(inputs, key=lambda operand: operand.input_error, default=None)
    read = [
        operand.path for operand in result.op.operands if operand.before and operand.before == operand.after
    ]
    return Annotation(
        notes,
        {shown_path(operand): remark_on(operand) for operand in result.operands},
        shown_path(suspicious) if suspicious else next(iter(read), None),
        lambda: islice(compared_views(result, sources, rules), MOST_VIEWS),
        partial(why_unmapped, result, sources),
    )
