"""Finds the differences that an operand already holds before its step."""

import math
from collections import defaultdict
from functools import partial

import numpy as np

from hiptrace.compare.align.operands import Pair, is_cut_short
from hiptrace.compare.align.places import Place, place_of
from hiptrace.compare.evidence.arrivals import Arrivals
from hiptrace.compare.evidence.estimating import estimate_input
from hiptrace.compare.evidence.gaps import Gaps, is_open, member_of
from hiptrace.compare.evidence.garbage import (
    accumulates,
    ever_written,
    first_differing_words,
    like_padding,
)
from hiptrace.compare.evidence.ledger import Mark
from hiptrace.compare.evidence.outputs import output_of
from hiptrace.compare.evidence.records import (
    HELD,
    MEANINGLESS,
    Access,
    Input,
    Intruder,
    Member,
    Nature,
    Output,
    Trace,
    Work,
    error_of,
    ownerless,
)
from hiptrace.compare.evidence.scanning import Measured, read
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.results import Cause
from hiptrace.compare.values.allowance import RELATED, Error
from hiptrace.compare.values.comparer import BLOCK_BYTES
from hiptrace.model.elements import is_float
from hiptrace.model.ops import Op, OpKind
from hiptrace.model.spans import Span, merged, without
from hiptrace.model.tensors import Use

_LEADING_BYTES = 16


class Inputs:
    def __init__(self, scene: Scene, gaps: Gaps) -> None:
        self._scene, self._scanner, self._gaps = scene, scene.scanner, gaps
        self.arrivals = Arrivals(scene)

    def of(self, pair: Pair, *, surplus: bool = True) -> list[Input]:
        """`surplus` says whether the op may have read what only one run has, for its longer arrays."""
        scene, a, b = self._scene, pair.a, pair.b
        if a.before is None or b.before is None or is_only_written(pair):
            return []
        if a.before == b.before:
            scene.ledger.lay(pair, [(0, pair.size)], None)
            return []
        self.arrivals.take_over(pair)
        unknown: list[Input] = []
        blind = scene.doubts.may_be_blind_work(pair) and not self._scanner.before(pair)
        if blind and not any(scene.ledger.over(pair)):
            scene.ledger.lay(pair, [(0, pair.size)], scene.doubts.blind)
        elif intruder := self.arrivals.intruder(pair):
            if self.arrivals.may_be_old_garbage(pair, intruder):
                unknown = [ownerless(Error.unbounded())] * (a.after != b.after)
            else:
                self.arrivals.examine(pair, intruder)
        self._gaps.close(pair, beside=False, surplus=surplus)
        return self.marked(pair) + unknown

    def marked(self, pair: Pair) -> list[Input]:
        """The traces under which the operand still differs."""
        ours, theirs = self._scene.ledger.over(pair)
        groups: defaultdict[Mark, list[Span]] = defaultdict(list)
        astray = (each for each in (*ours, *theirs) if not each[2].joins(pair))
        for start, stop, mark in (*self._scene.ledger.shared(pair, (ours, theirs)), *astray):
            if mark.trace is not MEANINGLESS and not is_open(mark, pair):
                groups[mark].append((start, stop))
        found = [item for mark, spans in groups.items() if (item := self._input(pair, mark, merged(spans)))]
        found += [
            item._replace(trace=trace, error=trace.error) for item in found for trace in item.trace.beneath
        ]
        # What led to a provisional trace is inherited, whatever becomes of the trace itself.
        earlier = [
            Input(trace, trace.error, item.access)
            for item in found
            for work in item.trace.work or ()
            for trace in work.inputs
            if trace.is_input
        ]
        return found + earlier

    def _input(self, pair: Pair, mark: Mark, spans: list[Span]) -> Input | None:
        trace, error = mark.trace, mark.trace.error
        if not mark.is_all_of(pair) and (both := self._scanner.before(pair)):
            if trace.work and trace.nature is Nature.COMPARED:  # A later op may have completed a part of it.
                select = partial(ever_written, self._scene.sides, pair) if trace.work[0].members else None
                measured = self._scanner.measure(pair, both, spans, select, detailed=False)
                if not measured:
                    self._scene.ledger.lay(pair, spans if mark.joins(pair) else [], None)
                    return None
                error = min(error, error_of(measured.mismatch))
                covered = mark.pair and pair.a.offset <= mark.pair.a.offset and pair.size >= mark.pair.size
                if measured.mismatch.matches and covered and trace.work is not HELD:
                    return Input(
                        Trace(Nature.COMPARED, error), error, pair=pair, spans=spans, completes=trace
                    )
            elif not self._scanner.differs(pair, both, spans):
                self._scene.ledger.lay(pair, spans if mark.joins(pair) else [], None)
                return None
        unmeasured = trace.nature is Nature.UNMEASURED
        worked_on = unmeasured and mark.pair is not None and self._scene.doubts.has_agreed_since(mark.pair)
        beside = (
            worked_on
            or trace.nature is Nature.REARRANGED
            or mark.is_beside(0, pair.a)
            or mark.is_beside(1, pair.b)
            or not mark.joins(pair)
        )
        beside &= not unmeasured or mark.joins(pair)
        words = first_differing_words(self._scanner, pair, spans) if trace.work is HELD else frozenset()
        # An output that was found only at a later op has no content from before its step.
        own = mark.pair if mark.pair and not mark.writers and mark.pair.a.before else None
        access = Access.MAYBE if beside else Access.READ
        return Input(trace, error, access, pair, spans, words, writers=own)

    def examined(self, item: Input, output: Output | None) -> Input:
        """Looks closer at whether a step read an input. `output` is what it left in the same operand."""
        pair, trace = item.pair, item.trace
        if pair is None or not item.spans or item.access not in (Access.READ, Access.MAYBE):
            return item
        # What two paired ops left is a stage of the job, which the next may well bring closer.
        staged = all(work.members and work.members[-1].partner for work in trace.work or (Work(),))
        if (
            any(pair.changed)
            and not (staged and trace.same_stage)
            and self._is_overwritten(item, pair, output)
        ):
            return item._replace(access=Access.OVERWRITTEN)
        if (
            item.access is Access.READ
            and trace.work is HELD
            and like_padding(self._scanner, pair, list(item.spans))
        ):
            return item._replace(access=Access.PADDING)
        return item

    def _is_overwritten(self, item: Input, pair: Pair, output: Output | None) -> bool:
        """Whether the difference has shrunk, and what is left of it is unlike what it was."""
        before, after = self._scanner.before(pair), self._scanner.after(pair)
        if not (before and after):
            return output is None
        spans = list(item.spans)
        old, new = (self._scanner.measure(pair, both, spans, detailed=False) for both in (before, after))
        if not (old and new):
            return old is not None
        if accumulates(self._scanner, pair, spans):
            return False
        was, now = error_of(old.mismatch), error_of(new.mismatch)
        if 4 * new.mismatch.count > old.mismatch.count and not 4 * now.whole < was.whole < math.inf:
            return False
        field = self._scanner.type_of(pair, before, spans).element.fields[0]
        start, width = spans[0][0] // field.scalar.itemsize * field.scalar.itemsize, field.scalar.itemsize
        stop = start + min(spans[-1][1] - start + width - 1, BLOCK_BYTES) // width * width
        if not is_float(field.scalar):
            return True
        with np.errstate(all="ignore"):
            x, y, u, v = (read(each, start, stop, pair.size).view(field.scalar) for each in (*before, *after))
            kept = np.sign(x - y).astype(float) * np.sign(u - v).astype(float)
            return bool(abs(np.nansum(kept)) <= np.count_nonzero(x != y) / 2)

    def unmarked(self, pair: Pair, *, all_read: bool = False) -> tuple[list[Input], bool]:
        """For an operand that differs in bytes that no step left. Also says if it points to other data.

        Bytes that lie close in value are no garbage: their writer stored them again as they were.
        """
        scene, both = self._scene, self._scanner.before(pair)
        marks = scene.ledger.explaining(pair)
        spans = without([(0, pair.size)], merged((start, stop) for start, stop, _ in marks))
        if (
            pair.a.before == pair.b.before
            or not (pair.a.before and pair.b.before and spans)
            or is_only_written(pair)
        ):
            return [], False
        if pair.a.view and any(mark.is_all_of(pair) for *_, mark in marks):
            return [], False  # Its writer filled the tensor, so that step's trace stands for these bytes too.
        written = partial(ever_written, scene.sides, pair)
        if both:
            select = None if pair.a.view else lambda *block: ~written(*block)
            measured = self._scanner.measure(pair, both, spans, select, detailed=False)
        else:
            estimate = estimate_input(self._scanner, pair) if pair.a.view and not marks else None
            measured = Measured(estimate, spans) if estimate else None
        if measured and (error := error_of(measured.mismatch)).whole < RELATED and error.worst < 1:
            return [Input(Trace(Nature.COMPARED, error), error, Access.READ, pair, measured.spans)], False
        if both:
            measured = self._scanner.measure(pair, both, spans, written)
            if not (
                measured
                and (all_read or measured.spans[0][0] < _LEADING_BYTES or pair.a.offset == pair.b.offset == 0)
            ):
                return [], False  # Any that were written may be a neighbour's in a pool.
        elif any(pair.changed) or not self.is_reproducible(pair):
            return [], False
        if pair.a.view or place_of(pair.a) != place_of(pair.b):
            return [], True
        # It lies at the same place in both runs, so it is not the reader that went astray.
        if not self._blame_writer(pair, measured):
            if measured:  # Nothing shows who did go astray.
                return [ownerless(error_of(measured.mismatch), pair)._replace(spans=measured.spans)], True
            self.arrivals.examine(pair, Intruder.OUTSIDE)
        return self.marked(pair), False

    def holds_garbage(self, pair: Pair) -> bool:
        """Whether it differs in bytes that no step wrote, or that one computed from such bytes."""
        both, marked = self._scanner.before(pair), self._scene.ledger.over(pair)
        kinds = (Nature.MEANINGLESS, Nature.GARBLED)
        known = merged(
            (start, stop) for own in marked for start, stop, mark in own if mark.trace.nature not in kinds
        )
        return (
            both is not None
            and not is_only_written(pair)
            and self._scanner.differs(pair, both, without([(0, pair.size)], known))
        )

    def _blame_writer(self, pair: Pair, measured: Measured | None) -> bool:
        """Adds a step for the op that last wrote an operand in one run, if the other run wrote elsewhere."""
        scene, spans = self._scene, measured.spans if measured else [(0, pair.size)]
        found: list[tuple[int, int, Op]] = []
        for run, (side, op, own) in enumerate(zip(scene.sides, pair.ops, (pair.a, pair.b), strict=True)):
            start, stop = own.offset + spans[0][0], own.offset + min(spans[0][1], spans[0][0] + 4096)
            writer = own.allocation and side.history.last_writer(own.allocation, start, stop, op.number)
            if writer and not writer.recycled:
                found.append((writer.op.number - op.number, run, writer.op))
        if not found:
            return False
        _, run, writer_op = max(found, key=lambda each: each[:2])
        partner = self._partner(run, writer_op, pair)
        if partner and _places(partner) != _places(writer_op):
            note = f"in {'AB'[run]} it wrote to memory that it leaves alone in {'BA'[run]}"
            work = Work((member_of(writer_op, partner)._replace(notes=(note,)),))
        elif len(found) == 1:  # Whichever op it was paired with, the other run has none that writes here.
            work = Work((Member(writer_op, None, Cause.MISSING),))
        else:
            return False
        written = max(
            (
                o
                for o in writer_op.operands
                if o.allocation == (pair.b if run else pair.a).allocation and o.after != o.before
            ),
            key=lambda o: o.position,
            default=None,
        )
        output = output_of(scene, pair, measured)._replace(
            delivered=False, written=(None, written) if run else (written, None)
        )
        self._gaps.add_step((Work(), work) if run else (work, Work()), output, pair.ops[run])
        return True

    def _partner(self, run: int, op: Op, pair: Pair) -> Op | None:
        """The op that came as long before the pair in the other run."""
        process, ours, theirs = self._scene.sides[1 - run].process, pair.ops[run], pair.ops[1 - run]
        if op.site.kind is OpKind.LAUNCH:
            found = process.launch(op.launch + theirs.launch - ours.launch)
        else:
            found = process.op(op.number + theirs.number - ours.number)
        return found if found and found.name == op.name else None

    def is_reproducible(self, pair: Pair) -> bool:
        """Whether each run's bytes were written by an op that left them just so in the other run."""
        if is_cut_short(self._scene.sides, pair):  # It is all that an op left, with any padding.
            return False
        sides = zip(self._scene.sides, self._scene.ledger.runs, pair.ops, (pair.a, pair.b), strict=True)
        for side, marks, op, operand in sides:
            start, stop = operand.offset, operand.offset + operand.size
            if operand.allocation is None or any(
                mark.trace is not self._scene.doubts.blind for *_, mark in marks.over(operand, operand.size)
            ):
                return False
            last = side.history.last_writer(operand.allocation, start, stop, op.number)
            if last is None or last.recycled:
                return False
            reached = [
                (o.offset, o.offset + o.size) for o in last.op.operands if o.allocation == operand.allocation
            ]
            if without([(start, stop)], merged(reached)):
                return False
        return True


def _places(op: Op) -> list[Place | None]:
    return [place_of(each) for each in op.operands]


def is_only_written(pair: Pair) -> bool:
    views = zip(pair.ops, (pair.a.view, pair.b.view), strict=True)
    return all(view and view.use is Use.OUTPUT and op.invocation == op.number for op, view in views)
