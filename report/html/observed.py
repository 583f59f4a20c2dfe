"""Gathers what a diff says of each op of one process. There may be millions, so it keeps columns."""

import math
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, OpResult, Stretch
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.elements import Array
from hiptrace.model.runs import Capture
from hiptrace.model.scopes import Scope
from hiptrace.report.html.sequence import CODES, Grounds, Name, OpIndex, OpSequence, Table, figure_of
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.steps import has_several_ops, is_compound, launches_of, module_of, own_ops

# An op without a partner is judged again once a later op reads what it left. So many ops are waited for.
_UNSETTLED = 4096
_MOST_TRACED = 20_000  # Sets of origins that victims link to. A faulty kernel may be an origin in every turn.
_FIELDS = ("side", "number", "status", "grounds", "error", "inherited", "own", "partner")
_JUDGED = np.dtype([(name, float) for name in _FIELDS])
_PASSED_OVER = Grounds("it was not compared: it is a compiler's trial, or outside what both runs cover")
# For these, the rule's own words speak of an output that the op did not compute.
_CAUSES = {
    Cause.INPUT: "the runs got other data here, which no recorded op made",
    Cause.MISSING: "one run lacks it, and that made a difference",
}


class _PlacedStretch(NamedTuple):
    position: int  # How many single results came before it.
    stretch: Stretch


class Observed:
    def __init__(self) -> None:
        self._a, self._b = array("q"), array("q")
        self._stretches: list[_PlacedStretch] = []
        self._unsettled: deque[OpResult] = deque()
        self._judged = array("d")  # Rows of `_JUDGED`. Of two for one op, the later counts.
        self._rulings = Table[tuple[Grounds, tuple[OpResult, ...]]]()  # With the ops that it inherits from.
        self._members = (array("q"), array("q"))  # For each run, pairs of an op and its step's judgement.
        # For each run, pairs of an op that was set aside and its invocation, and the steps by invocation.
        self._lone = (array("q"), array("q"))
        self._invoked: tuple[dict[int, int], dict[int, int]] = ({}, {})
        self._step_names: dict[int, Name] = {}  # By judgement.

    def add(self, step: OpResult | Stretch) -> None:
        if isinstance(step, Stretch):
            self._stretches.append(_PlacedStretch(len(self._a), step))
            return
        self._a.append(step.a.number if step.a else 0)
        self._b.append(step.b.number if step.b else 0)
        if step.status is not Status.SAME or has_several_ops(step):
            self._unsettled.append(step)
            if len(self._unsettled) > _UNSETTLED:
                self._judge(self._unsettled.popleft())

    def sequence(
        self,
        place: int,
        indexes: Sequence[OpIndex],
        final: Sequence[OpResult],
        key: Callable[[OpResult], str],
    ) -> OpSequence:
        """`final` are results that may have changed since they were added, the most telling first."""
        for result in (*self._unsettled, *reversed(final)):
            self._judge(result)
        sequence, judged = self._rows(place, indexes), np.frombuffer(self._judged, _JUDGED)
        rows = np.full(len(judged), -1)
        for side in range(2):
            chosen = judged["side"] == side
            rows[chosen] = sequence.rows_of(side, judged["number"][chosen].astype(np.int64))
        found, last = np.unique(rows[::-1], return_index=True)
        found, latest = found[found >= 0], judged[::-1][last[found >= 0]]
        sequence.status[found], sequence.error[found] = latest["status"], latest["error"]
        sequence.inherited[found], sequence.own[found] = latest["inherited"], latest["own"]
        sequence.partner[found] = latest["partner"] * (sequence.numbers[found, 0] == 0)
        all_grounds = [
            sequence.all_grounds[grounds._replace(sources=tuple(filter(None, map(key, sources))))]
            for grounds, sources in self._rulings
        ]
        sequence.grounds[found] = np.array(all_grounds, np.int64)[latest["grounds"].astype(np.int64)]
        sequence.step_names = {int(rows[at]): name for at, name in self._step_names.items()}
        self._fold_steps(sequence, rows)
        return sequence

    def _judge(self, result: OpResult) -> None:
        at, side = len(self._judged) // len(_FIELDS), int(result.b is not None)
        ruling = self._rulings[_grounds(result), tuple(result.sources) * (len(self._rulings) < _MOST_TRACED)]
        inherited = result.allowance.inherited if result.allowance else 0
        figures = (_error_of(result), inherited if inherited < math.inf else math.nan, _is_own(result))
        partner = result.a.launch if result.a and result.b and result.a.site.kernel else 0
        self._judged.extend((side, result.op.number, _code(result), ruling, *figures, partner))
        if result.status is Status.EXTRA and result.reason is Reason.ONE_RUN_ONLY and result.op.invocation:
            self._lone[side].extend((result.op.number, result.op.invocation))
        if result.a and result.b and has_several_ops(result):
            for invoked, ops in zip(self._invoked, result.ops, strict=True):
                invoked.update((op.invocation, at) for op in ops if op.invocation)
            for members, ops in zip(self._members, result.ops, strict=True):
                members.extend(number for op in ops for number in (op.number, at))
            if is_compound(result):
                size = counted(len(launches_of(own_ops(result))), "launch", "launches")
                scope = Scope(module=module_of(result), phase=result.op.site.scope.phase)
                self._step_names[at] = Name(f"a step of {size}", scope, result.op.site.kind)

    def _rows(self, place: int, indexes: Sequence[OpIndex]) -> OpSequence:
        """One row for each op: the diff's single results, its stretches, and the ops that it passed over."""
        positions, stretched, spoiled = [np.arange(0)], [np.zeros((0, 2), np.int64)], [np.zeros(0, bool)]
        moving = [index.number[index.moves_data] for index in indexes]
        for position, stretch in self._stretches:
            starts = np.searchsorted(moving[0], stretch.first_a), np.searchsorted(moving[1], stretch.first_b)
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
        numbers = np.insert(np.column_stack([self._a, self._b]).astype(np.int64), at, added, axis=0)
        codes = np.select([victims, unseen], [CODES["victim"], CODES["not judged"]], CODES["same"])
        status = np.insert(np.full(len(self._a), CODES["same"], np.int8), at, codes)
        for side, ops in enumerate(moving):
            passed = ops[~np.isin(ops, numbers[:, side])]
            at = np.searchsorted(np.maximum.accumulate(numbers[:, side]), passed)
            numbers = np.insert(numbers, at, passed[:, None] * (np.arange(2) == side), axis=0)
            status = np.insert(status, at, CODES["not judged"])
        sequence = OpSequence(place, indexes, numbers, status)
        sequence.unmeasured = status == CODES["victim"]
        sequence.error[sequence.unmeasured] = math.nan
        sequence.grounds[(numbers == 0).any(axis=1) & (status == CODES["not judged"])] = sequence.all_grounds[
            _PASSED_OVER
        ]
        return sequence

    def _fold_steps(self, sequence: OpSequence, judged_rows: Array) -> None:
        """Puts the ops that have no verdict of their own under the row of their step."""
        # What else a step's operator did, such as to clear its workspace, belongs with it.
        for members, lone, invoked in zip(self._members, self._lone, self._invoked, strict=True):
            for number, invocation in zip(lone[::2], lone[1::2], strict=True):
                members.extend((number, invoked[invocation]) if invocation in invoked else ())
        pairs = [np.frombuffer(members, np.int64).reshape(-1, 2) for members in self._members]
        rows = np.concatenate([sequence.rows_of(side, each[:, 0]) for side, each in enumerate(pairs)])
        steps = judged_rows[np.concatenate(pairs)[:, 1]]
        rows, steps = (each[(rows >= 0) & (steps >= 0) & (rows != steps)] for each in (rows, steps))
        # Two ops may pair, or seem to end a step, though one has more to do. Their difference is no result.
        aside = np.array([grounds.aside for grounds in sequence.all_grounds])[sequence.grounds]
        alone = (sequence.numbers == 0).any(axis=1) & (sequence.error == 0)
        bare = (alone | aside | (sequence.status == CODES["noise"])) & (sequence.status <= CODES["victim"])
        chosen = bare[rows] & (~np.isin(rows, steps) | (aside[rows] & ~aside[steps]))
        # An op that several steps share goes to the one of most concern, and of those to the first.
        rows, steps = rows[chosen], steps[chosen]
        order = np.lexsort((steps, aside[steps], -sequence.status[steps]))
        rows, first = np.unique(rows[order], return_index=True)
        sequence.step[rows] = steps[order][first]
        outer = sequence.step[sequence.step[rows]]
        sequence.step[rows] = np.where(outer >= 0, outer, sequence.step[rows])
        for row in sequence.step_names.keys() & rows.tolist():
            del sequence.step_names[row]
        sequence.status[rows], sequence.error[rows] = CODES["in step"], 0
        sequence.grounds[rows] = sequence.all_grounds[Grounds(Reason.PART_OF_STEP.text)]


def judged_output(result: OpResult) -> Mismatch | None:
    """The one that decided the op's status, to which its allowance applies."""
    outputs = [operand.output for operand in result.operands if operand.output]
    return next((output for output in outputs if output.error == result.error), None)


def _error_of(result: OpResult) -> float:
    output = judged_output(result)
    if output is None:
        return math.nan if result.error else 0
    return figure_of(output)


def _is_own(result: OpResult) -> bool:
    """The rules have already decided whether the op's inputs account for its error."""
    if result.status.blames or result.reason is Reason.ROUNDING:
        return True
    return result.inputs_equal and result.status is not Status.VICTIM and not _grounds(result).aside


def _grounds(result: OpResult) -> Grounds:
    if result.status is Status.ORIGIN and result.cause in _CAUSES:
        return Grounds(_CAUSES[result.cause], result.certainty)
    if result.reason.status.blames and not result.status.blames:
        return Grounds(f"{result.rule}, but no result was seen to depend on it", aside=True)
    return Grounds(result.rule, result.certainty, aside=result.reason in (Reason.IGNORED, Reason.HELD_INPUT))


def _code(result: OpResult) -> int:
    if result.reason is Reason.PART_OF_STEP:
        return CODES["in step"]
    if result.status is Status.UNKNOWN:
        return CODES["not judged"]
    return CODES["missing" if result.status is Status.EXTRA and result.b is None else result.status]
