"""The page of `diff --html`."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hiptrace.compare.races.records import Race
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, DiffResult, OpResult, Pairing, Stretch
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import Op
from hiptrace.model.runs import Capture
from hiptrace.report.html.compared import compared_views, remark_on
from hiptrace.report.html.details import MOST_VIEWS, Annotation, Source, own_views
from hiptrace.report.html.report import Track, write_report
from hiptrace.report.html.samples import sampled_victim
from hiptrace.report.html.sequence import CODES, OpIndex, OpSequence
from hiptrace.report.text.verdict import verdict_lines
from hiptrace.report.wording.differences import numbered
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.operands import shown_path
from hiptrace.report.wording.races import race_notes
from hiptrace.report.wording.steps import has_several_ops, step_text
from hiptrace.store.reader import Run

_KEPT_RESULTS = 1500  # Differing ops whose whole result is kept, for notes and pictures.
_SAMPLED = 1000  # Unmeasured victims whose error is estimated, over all processes.


class _PlacedStretch(NamedTuple):
    position: int  # How many single results came before it.
    stretch: Stretch


class _Steps:
    """A process's results as columns, since there may be millions."""

    def __init__(self) -> None:
        self.a, self.b, self.status, self.error = array("q"), array("q"), array("b"), array("d")
        self.stretches: list[_PlacedStretch] = []
        self.kept: list[OpResult] = []
        self.tolerances: Counter[float] = Counter()


class DiffReport:
    """Give `observe` to the diff, then its result to `write`."""

    def __init__(self, a: Run, b: Run, rules: Rules) -> None:
        self._runs, self._rules = (a, b), rules
        self._steps: dict[Pairing, _Steps] = defaultdict(_Steps)
        self._room = _KEPT_RESULTS

    def observe(self, step: OpResult | Stretch) -> None:
        steps = self._steps[step.pairing]
        if isinstance(step, Stretch):
            steps.stretches.append(_PlacedStretch(len(steps.a), step))
            return
        steps.a.append(step.a.number if step.a else 0)
        steps.b.append(step.b.number if step.b else 0)
        steps.status.append(_code(step))
        steps.error.append(step.error)
        if step.rtol > 0:
            steps.tolerances[step.rtol] += 1
        if self._room and (step.status is not Status.SAME or step.operands):
            steps.kept.append(step)
            self._room -= 1

    def write(self, path: Path, result: DiffResult) -> None:
        growth = result.growth
        grown = [growth.began, growth.exceeded, growth.first_integer] if growth else []
        named = [op for op in (*result.origins, *grown, *result.suspects, result.first_bit_difference) if op]
        first = named[0].pairing if named else None
        named = [op for op in named if self._covers(op.b is not None, op.op)]
        pairings = sorted({*self._steps, *(op.pairing for op in named)}, key=lambda pairing: pairing.b)
        tracks = [
            self._track(place, pairing, [op for op in named if op.pairing == pairing])
            for place, pairing in enumerate(pairings)
        ]
        for race in result.races:
            for pairing, track in zip(pairings, tracks, strict=True):
                if pairing.numbers[race.side] == race.process and self._covers(race.side, race.later.op):
                    _mark_race(track, race)
                    first = first if result.origins or race is not result.races[0] else pairing
        lines = verdict_lines(result)
        write_report(path, self._runs, tracks, lines, pairings.index(first) if first in pairings else 0)

    def _covers(self, side: int, op: Op) -> bool:
        """Whether that run holds the op. A hunt's verdict may name one from an earlier window."""
        return op.window_launch >= self._runs[side].info.first_launch

    def _track(self, place: int, pairing: Pairing, named: Sequence[OpResult]) -> Track:
        steps = self._steps[pairing]
        processes = (self._runs[0].processes[pairing.a], self._runs[1].processes[pairing.b])
        sources = [Source(process, self._rules) for process in processes]
        sequence = _sequence(place, [OpIndex(process) for process in processes], steps)
        track = Track(sequence, sources, tolerances=[rtol for rtol, _ in steps.tolerances.most_common(3)])
        victims = np.flatnonzero(sequence.unmeasured)
        # At random, since a fixed stride would keep meeting the same kernel of a loop.
        sample = np.sort(np.random.default_rng(0).permutation(victims)[: _SAMPLED // len(self._steps) + 1])
        sequence.unmeasured[sample] = False
        sampled = [sampled_victim(pairing, sources, numbers) for numbers in sequence.numbers[sample].tolist()]
        for result in dict.fromkeys([*named, *steps.kept, *sampled]):
            row = sequence.row_of(int(result.b is not None), result.op.number)
            if row is not None and row not in track.annotations:
                sequence.status[row] = _code(result)  # An extra op may have become an origin since.
                sequence.error[row] = result.error
                track.annotations[row] = _annotation(result, sources, self._rules)
                if result in named:
                    track.named.append(row)
        for result in dict.fromkeys([*named, *steps.kept]):
            _mark_step(track, result)
        if any(run.info.capture is not Capture.VALUES for run in self._runs):
            # The page reads an infinite error as "NaN or Inf", which digests cannot show. NaN means unknown.
            sequence.error[np.isinf(sequence.error)] = np.nan
        return track


def _code(result: OpResult) -> int:
    if result.reason is Reason.PART_OF_STEP:
        return CODES["step"]
    return CODES["missing" if result.status is Status.EXTRA and result.b is None else result.status]


def _mark_race(track: Track, race: Race) -> None:
    for party in sorted(race.parties, key=lambda party: party is not race.writer):
        if (row := track.sequence.row_of(race.side, party.op.number)) is None:
            continue
        views = partial(own_views, track.sources[race.side], party.op, {party.operand.path: None})
        track.annotations.setdefault(row, Annotation(views=views)).notes[:0] = race_notes(race)
        track.lanes[row] = "race"
        if party is race.writer:
            track.sequence.status[row] = CODES[Status.ORIGIN]
        if row not in track.named:
            track.named.append(row)


def _mark_step(track: Track, result: OpResult) -> None:
    """Ops without a partner may be found only later to do the same job as the other run's."""
    sequence = track.sequence
    for side, ops in enumerate(result.ops if result.a and result.b and has_several_ops(result) else ()):
        for op in ops:
            row = sequence.row_of(side, op.number)
            if row is not None and sequence.status[row] in (CODES["missing"], CODES["extra"], CODES["step"]):
                sequence.status[row] = CODES["step"]
                note = (
                    f"It is part of the step that ends with {numbered(result.op)} of B: {step_text(result)}."
                )
                track.annotations[row] = Annotation([note])


def _sequence(place: int, indexes: Sequence[OpIndex], steps: _Steps) -> OpSequence:
    """One row for each op: the diff's single results, and between them the ops of each stretch."""
    positions, stretched, spoiled = [np.arange(0)], [np.zeros((0, 2), np.int64)], [np.zeros(0, bool)]
    moving = [index.number[index.moves_data] for index in indexes]
    for position, stretch in steps.stretches:
        starts = (np.searchsorted(moving[0], stretch.first_a), np.searchsorted(moving[1], stretch.first_b))
        stretched.append(
            np.column_stack([ops[at : at + stretch.ops] for ops, at in zip(moving, starts, strict=True)])
        )
        positions.append(np.full(stretch.ops, position))
        spoiled.append(np.isin(np.arange(stretch.ops), stretch.victims))
    at, added, victims = (np.concatenate(parts) for parts in (positions, stretched, spoiled))
    unseen = np.zeros(len(added), bool)
    for side, index in enumerate(indexes):
        unseen |= index.gaps[index.places(added[:, side])] != 0
        unseen |= index.process.file.info.capture is Capture.CALLS
    numbers = np.insert(np.column_stack([steps.a, steps.b]).astype(np.int64), at, added, axis=0)
    codes = np.select([victims, unseen], [CODES["victim"], CODES["unknown"]], CODES["same"])
    status = np.insert(np.array(steps.status, np.int8), at, codes)
    error = np.insert(np.array(steps.error), at, np.where(victims, np.nan, 0))
    sequence = OpSequence(place, indexes, numbers, status, error)
    sequence.unmeasured = np.insert(np.zeros(len(steps.a), bool), at, victims)
    return sequence


def _annotation(result: OpResult, sources: Sequence[Source], rules: Rules) -> Annotation:
    certainty = f"{result.certainty.capitalize()}: " if result.certainty else "Rule: "
    notes = [f"{certainty}{result.rule}."] * (
        result.reason is not Reason.EQUAL and result.cause is not Cause.INPUT
    )
    notes += result.notes
    if result.a is None or result.b is None:
        notes.append(f"Only run {'B' if result.b else 'A'} has this op.")
    if step := step_text(result):
        notes.append(f"It stands for a step: {step}.")
    if result.context:
        notes.append(f"Context: {'; '.join(result.context)}.")
    if result.victims:
        notes.append(f"{counted(result.victims, 'later op')} inherited its difference.")
    for operand in result.operands:
        for writer in operand.writers if operand.stale_bytes or operand.only_a or operand.only_b else ():
            where = f"op {writer.op.number}, {title(writer.op)}"
            notes.append(f"In {writer.run}, those bytes of {operand.path} were last written by {where}.")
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
    )
