"""Passes quickly over routine steps: launches whose errors their inputs and rounding explain.

It gives the same traces as launches.py would. Whatever is less plain ends a stretch, and goes that way.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.align.regions import Operators
from hiptrace.compare.evidence.batches import Batch, Batches, Where
from hiptrace.compare.evidence.estimating import sketches_of
from hiptrace.compare.evidence.forms import Form, Slot
from hiptrace.compare.evidence.gaps import cause_of
from hiptrace.compare.evidence.outputs import output_of
from hiptrace.compare.evidence.records import HOST, Access, Evidence, Input, Nature, Trace, error_of
from hiptrace.compare.evidence.scanning import Measured, spans_between
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.allowance import NO_ERROR, RELATED, is_allowed, largest
from hiptrace.compare.values.estimates import estimate_mismatch
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.digest import DIGEST_BYTES
from hiptrace.model.sketch import WIDTHS
from hiptrace.model.spans import Span

_FIRST_PAGE, _LARGEST_PAGE = 128, 4096
_LONGEST_STRETCH = 1024
_LONGEST_PAUSE = 8192  # In ops, after a page of which few were routine.
_WORTHWHILE = 0.25


class Routine(NamedTuple):
    a: int  # Op numbers.
    b: int
    form: Form
    inputs: list[tuple[Slot, Trace]]
    outputs: list[tuple[Slot, Trace, Mismatch]]
    from_host: bool  # Whether its arguments may hold a difference that the host has received.


# What an allocation holds: where, both runs' digests, its trace, and the writer if the ledger lacks it.
_Left = tuple[Where, bytes, Trace | None, tuple[Routine, Slot] | None]


class Routines:
    def __init__(self, scene: Scene, operators: Operators, is_balanced: Callable[[str], bool]) -> None:
        """`is_balanced` says whether both runs have equally many ops of a family."""
        self._scene, self._batches, self._is_balanced = scene, Batches(scene, operators), is_balanced
        self._batch: Batch | None = None
        self._page_ops, self._taken, self._pause, self._resume_at = _FIRST_PAGE, 0, 0, 0
        self._left: dict[int, _Left] = {}  # By A's allocation, during one stretch.

    def take(self, a: int, b: int) -> list[Routine]:
        """Those that begin with these ops. The ledger is up to date afterwards."""
        if not (batch := self._batch_with(a, b)):
            return []
        steps: list[Routine] = []
        balanced, whole, left = set(), 0, self._left  # The last two as the last whole call left them.
        for at in range(bisect_left(batch.a, a), len(batch.a)):
            form = batch.forms[at]
            if not (form and (form in balanced or self._is_balanced(form.family))):
                break
            balanced.add(form)
            if not batch.ends[at] and whole == len(steps):
                self._left = dict(left)
            if not (step := self._step(batch, at, form)):
                break
            steps.append(step)
            if batch.ends[at]:
                whole, left = len(steps), self._left
                if whole >= _LONGEST_STRETCH:
                    break
        steps, self._left = steps[:whole], left
        self._lay()
        self._taken += len(steps)
        return steps

    def _batch_with(self, a: int, b: int) -> Batch | None:
        if batch := self._batch:
            if bisect_left(batch.a, a) == bisect_left(batch.b, b) < len(batch.a):
                return batch
            if self._taken > _WORTHWHILE * len(batch.a):
                self._page_ops, self._pause = min(4 * self._page_ops, _LARGEST_PAGE), 0
            else:
                self._page_ops, self._pause = _FIRST_PAGE, min(2 * self._pause + _FIRST_PAGE, _LONGEST_PAUSE)
            self._batch, self._taken, self._resume_at = None, 0, a + self._pause
        ours, theirs = self._scene.sides
        if self._resume_at <= a <= ours.last_op and b <= theirs.last_op:
            self._batch = self._batches.read((a, b), self._page_ops)
        return self._batch

    def _step(self, batch: Batch, at: int, form: Form) -> Routine | None:
        start, left, is_known = batch.starts[at], self._left, form.is_evident
        inputs: list[tuple[Slot, Trace]] = []
        found = []
        for slot in form.slots:
            where, before = batch.where[start + slot.place], batch.before[start + slot.place]
            if (old := left.get(where[0])) is None:
                agreement = self._scene.places.agreement(where[:2], where[2:4])
                if agreement < 0 or (old := self._in_ledger(slot, where, before)) is None:
                    return None
                is_known = is_known or agreement > 0
            elif old[0] != where or (slot.differed and old[1] != before):
                return None
            else:
                is_known = True
            if slot.reads and old[2]:
                inputs.append((slot, old[2]))
            found.append((slot, old))
        if not is_known or (form.unlike_structs and self._scene.unsure_host):
            return None
        from_host = form.unlike_structs and self._scene.host is not None
        step, changes = Routine(batch.a[at], batch.b[at], form, inputs, [], from_host), {}
        for slot, old in found:
            where, trace = old[0], None
            if slot.output:
                mismatch = batch.mismatches[start + slot.place]
                if not (mismatch and _is_routine(step, slot, mismatch, old[2] if slot.differed else None)):
                    return None
                trace = Trace(Nature.COMPARED, error_of(mismatch))
                step.outputs.append((slot, trace, mismatch))
            is_new = trace or slot.ends_equal
            changes[where[0]] = (
                (where, batch.after[start + slot.place], trace, (step, slot)) if is_new else old
            )
        left.update(changes)
        return step

    def _in_ledger(self, slot: Slot, where: Where, digests: bytes) -> _Left | None:
        """None unless an operand has no mark, or just that of a settled step that left it as it is now."""
        if not slot.differed:
            return where, digests, None, None
        a = slot.example.a._replace(allocation=where[0], offset=where[1])
        b = slot.example.b._replace(allocation=where[2], offset=where[3])
        in_a, in_b = self._scene.ledger.runs
        ours, theirs = in_a.over(a, a.size), in_b.over(b, b.size)
        if not (ours or theirs):
            return where, digests, None, None
        if ours != theirs or len({mark for *_, mark in ours}) > 1:
            return None
        mark = ours[0][2]
        trace, (x, y) = mark.trace, mark.written
        if not (x and y and x.after and y.after and x.after + y.after == digests):
            return None
        in_place = (x.allocation, x.offset, y.allocation, y.offset, x.size) == where
        settled = trace.nature is Nature.COMPARED and not (trace.work or trace.beneath or mark.writers)
        return (
            (where, digests, trace, None) if in_place and settled and trace.error.whole < math.inf else None
        )

    def _lay(self) -> None:
        scene, (in_a, in_b) = self._scene, self._scene.ledger.runs
        for where, digests, trace, writer in self._left.values():
            scene.places.learn(where[:2], where[2:4])
            if writer:
                in_a.put(where[0], where[1], [(0, where[4])], None)
                in_b.put(where[2], where[3], [(0, where[4])], None)
            if writer and trace:
                pair = _as_written(*writer, where, digests)
                scene.ledger.lay(pair, _spans_of(scene, pair, *writer), trace)
        self._left.clear()


def evidence_of(scene: Scene, step: Routine) -> Evidence:
    """In full, for the few that blame has to look at."""
    a, b = (next(side.process.ops(at, at)) for side, at in zip(scene.sides, step[:2], strict=True))
    pairs = {at: whole_pair((a, b), a.operands[at], b.operands[at]) for at, *_ in step.form.slots}
    inputs = [
        Input(trace, trace.error, pair=pairs[slot.place], spans=[(0, slot.example.size)])
        for slot, trace in step.inputs
    ]
    inputs += [Input(HOST, NO_ERROR, Access.MAYBE)] * step.from_host
    outputs = [
        output_of(scene, pair, _described(scene, pair, step, slot, mismatch))._replace(trace=trace)
        for slot, trace, mismatch in step.outputs
        for pair in [pairs[slot.place]]
    ]
    evidence = Evidence(a, b, cause_of(b), outputs, inputs, list(pairs.values()), ([a], [b]))
    return replace(evidence, function=step.form.function, arithmetic=step.form.arithmetic)


def _is_routine(step: Routine, slot: Slot, found: Mismatch, earlier: Trace | None) -> bool:
    """Of an output. `earlier` is the trace that it was written over."""
    assert slot.output is not None
    if earlier and slot.output.size < slot.example.size:
        return False  # A part of that stays.
    if slot.needs_writer:
        may_be_diluted = found.matches and not slot.differed
        if may_be_diluted or (slot.differed and not (found.matches or earlier)):  # Or garbage.
            return False
    if found.matches:
        return found.whole < RELATED
    given = step.inputs
    inputs = given[0][1].error if len(given) == 1 else largest([trace.error for _, trace in given])
    return found.whole < RELATED and is_allowed(found, inputs, step.form.arithmetic)


def _described(scene: Scene, pair: Pair, step: Routine, slot: Slot, found: Mismatch) -> Measured:
    """With the details that a step would have had, had it been measured by itself."""
    scanner, tolerance = scene.scanner, scene.request.rules.tolerance
    if step.form.sketched:
        both = sketches_of(scanner, pair, pair.a.after, pair.b.after)
        found = (both and estimate_mismatch(*both, tolerance)) or found
    elif not step.inputs and (measured := scanner.output(pair, tolerance, [], detailed=True)):
        return measured
    return Measured(found, _spans_of(scene, pair, step, slot))


def _spans_of(scene: Scene, pair: Pair, step: Routine, slot: Slot) -> list[Span]:
    """From the first element of an output that differs to the last, as far as that is known."""
    assert slot.output is not None
    if step.form.sketched or not (both := scene.scanner.after(pair)):
        return [(0, slot.output.size)]
    width = WIDTHS[slot.output.format]
    return [(x - x % width, y + -y % width) for x, y in spans_between(*both, 0, pair.size)]


def _as_written(step: Routine, slot: Slot, where: Where, digests: bytes) -> Pair:
    """As much of an output as its mark needs. To read its two ops would take longer than all else."""
    example = slot.example
    a = example.a._replace(allocation=where[0], offset=where[1], before=None, after=digests[:DIGEST_BYTES])
    b = example.b._replace(allocation=where[2], offset=where[3], before=None, after=digests[DIGEST_BYTES:])
    ops = (
        example.ops[0]._replace(number=step.a, operands=[a]),
        example.ops[1]._replace(number=step.b, operands=[b]),
    )
    return Pair(ops, a, b, example.reach)
