"""Measures a pair of copies or memsets. A faithful copy makes no difference: it carries its source's on."""

import math
from dataclasses import replace

import numpy as np

from hiptrace.compare.align.context import row_differences
from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.regions import Step
from hiptrace.compare.evidence.deliveries import is_other_stage
from hiptrace.compare.evidence.estimating import estimate_input, guess_floats
from hiptrace.compare.evidence.gaps import Gaps, member_of
from hiptrace.compare.evidence.garbage import (
    copies_addresses,
    ever_written,
    like_padding,
    may_be_padded,
    may_hold_pointers,
)
from hiptrace.compare.evidence.host import from_host
from hiptrace.compare.evidence.inputs import Inputs
from hiptrace.compare.evidence.launches import Launches
from hiptrace.compare.evidence.outputs import compare_output, deliver, leave, note_parts, output_of
from hiptrace.compare.evidence.records import (
    HELD,
    MEANINGLESS,
    Access,
    Doubt,
    Evidence,
    Input,
    Intruder,
    Nature,
    Output,
    Trace,
    Unjudged,
    Work,
    error_of,
)
from hiptrace.compare.evidence.scanning import Both, Measured
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.results import Cause
from hiptrace.compare.values.allowance import largest
from hiptrace.model.elements import Array, is_float
from hiptrace.model.ops import Op, Role, detail_of
from hiptrace.model.spans import merged
from hiptrace.store.queries.operands import users

_EARLIER_COPIES = 16


class Copies:
    def __init__(self, scene: Scene, gaps: Gaps, inputs: Inputs, launches: Launches) -> None:
        self._scene, self._scanner = scene, scene.scanner
        self._gaps, self._inputs, self._launches = gaps, inputs, launches
        self._stale_sizes: set[int] = (
            set()
        )  # Of copies that took garbage to the host, which may send it back.
        self.stale_download: Op | None = None

    def measure(self, step: Step, pairs: list[Pair]) -> Evidence:
        scene, (a,), (b,) = self._scene, step.a, step.b
        evidence = Evidence(a, b, Cause.COPY, pairs=pairs)
        dst = next((pair for pair in pairs if pair.a.role == Role.DESTINATION), None)
        src = next((pair for pair in pairs if pair.a.role == Role.SOURCE), None)
        if dst is None:
            return evidence
        rows = any(op.detail and "width" in op.detail and "width" in detail_of(op) for op in dst.ops)
        if src and not rows:
            # Without waiting, the host's side of a copy may have no digest. It is what was copied.
            dst.a = dst.a._replace(before=None, after=dst.a.after or src.a.before)
            dst.b = dst.b._replace(before=None, after=dst.b.after or src.b.before)
        if dst.a.after is None or dst.b.after is None:
            return evidence
        if dst.a.after == dst.b.after:
            for pair in pairs:
                scene.ledger.lay(pair, [(0, pair.size)], None)
            return evidence
        ends = ((src.a, dst.a), (src.b, dst.b)) if src and not rows else ()
        faithful = bool(ends) and all(source.before in (None, target.after) for source, target in ends)
        if src and (src.a.allocation is None or src.b.allocation is None):
            evidence = self._upload(evidence, dst, src, faithful=faithful)
        elif src and faithful:
            evidence = self._carry(evidence, dst, src)
        else:
            inputs = self._inputs.of(src) if src else from_host(scene)
            evidence = self._written(replace(evidence, inputs=inputs), compare_output(scene, dst, inputs))
        traces = tuple(item.trace for item in evidence.inputs)
        odd = self._has_equal_room(dst)
        ours, theirs = (Work((member_of(*ops)._replace(odd=odd),), traces) for ops in ((a, b), (b, a)))
        self._launches.mark_surplus(dst, (ours, theirs))
        return evidence

    def _has_equal_room(self, dst: Pair) -> bool:
        """Whether both destinations are as long, so that a shorter copy leaves a part of its own unfilled."""
        ours, theirs = (
            own.allocation and side.process.allocation(own.allocation).size - own.offset
            for side, own in zip(self._scene.sides, (dst.a, dst.b), strict=True)
        )
        return ours == theirs and not dst.a.view

    def _written(self, evidence: Evidence, output: Output | None, *, held: bool = False) -> Evidence:
        outputs = [leave(self._scene, evidence, output, HELD if held else None)] if output else []
        return replace(evidence, outputs=outputs)

    def _upload(self, evidence: Evidence, dst: Pair, src: Pair, *, faithful: bool) -> Evidence:
        scene, same_data = self._scene, src.a.before == src.b.before
        output = compare_output(scene, dst, [])
        if (same_data and not faithful and not dst.a.before) or row_differences(*dst.ops):
            return self._written(evidence, output)
        if output is None or (dst.a.before and same_data):  # Only the padding between rows differs.
            return evidence
        held = dst.size in self._stale_sizes or may_be_padded(self._scanner, dst)
        if output.mismatch is None and (held or copies_addresses(dst)):
            output = output._replace(doubt=Doubt.GARBAGE if held else Doubt.ADDRESSES)
        evidence = replace(evidence, cause=Cause.INPUT, inputs=from_host(scene))
        return self._written(evidence, output._replace(delivered=False), held=held)

    def _carry(self, evidence: Evidence, dst: Pair, src: Pair) -> Evidence:
        scene, to_host = self._scene, self._scene.sides[0].on_host(dst.a)
        src.a, src.b = src.a._replace(before=dst.a.after), src.b._replace(before=dst.b.after)
        both = self._scanner.before(src)
        if self._scanner.treatment(dst).ignore:
            scene.ledger.lay(dst, [(0, dst.size)], MEANINGLESS)
            return evidence
        if to_host and is_other_stage(scene, src):
            self._leave_unjudged(Unjudged.OTHER_STAGE, evidence.op)
            return evidence
        inputs = self._sources(src) if both or src.a.size == src.b.size else []
        inputs = [item for item in inputs if not (to_host and self._is_returned_padding(item))]
        scene.ledger.lay(dst, [(0, dst.size)], MEANINGLESS)
        for item in sorted((item for item in inputs if item.pair), key=lambda item: item.error.worst):
            scene.ledger.lay(dst, item.spans, item.trace)
        if both:
            measured = self._compare(src, both, inputs) if to_host or scene.request.thorough else None
            if to_host and not measured and self._scanner.differs(src, both, [(0, src.size)]) and not inputs:
                self.stale_download = self.stale_download or evidence.op
                self._stale_sizes.add(dst.size)
            output = output_of(scene, dst, measured) if measured or (inputs and not to_host) else None
        else:
            output = (
                self._estimate(dst, src, inputs) if src.a.size == src.b.size and (inputs or to_host) else None
            )
        if to_host and not both and src.a.size != src.b.size:
            self._leave_unjudged(Unjudged.OTHER_LENGTH, evidence.op)
        for item in inputs:
            if to_host and item.pair:
                note_parts(scene, evidence.op, item.trace)
        if output is None:
            return replace(evidence, inputs=inputs, is_copy=True)
        read = largest(item.error for item in inputs)
        trace = (
            Trace(Nature.COMPARED, error_of(output.mismatch))
            if output.mismatch
            else Trace(Nature.UNMEASURED, read)
        )
        output = output._replace(typed=src.typed or output.typed, trace=trace, delivered=to_host)
        if to_host:
            deliver(scene, output, trace)
        return replace(evidence, outputs=[output], inputs=inputs, is_copy=True)

    def _leave_unjudged(self, why: Unjudged, download: Op) -> None:
        """The host may now hold other data, so what it supplies later is in doubt too."""
        scene = self._scene
        scene.unjudged.setdefault(why, download)
        scene.unsure_host = scene.unsure_host or Trace(Nature.UNMEASURED)

    def _sources(self, src: Pair) -> list[Input]:
        """A copy reads all that it is given, and any other data there shows that a pointer went astray."""
        scene, arrivals = self._scene, self._inputs.arrivals
        self._gaps.close(src, beside=True)
        intruder = arrivals.intruder(src)
        inputs = self._inputs.of(src)
        if intruder is None and not any(item.trace is scene.doubts.blind for item in inputs):
            found, displaced = self._inputs.unmarked(src, all_read=True)
            if displaced:
                arrivals.examine(src, Intruder.ELSEWHERE)
            inputs = (
                self._inputs.marked(src) if displaced else [*inputs, *(x for x in found if x not in inputs)]
            )
        return [item._replace(access=Access.READ) if item.pair else item for item in inputs]

    def _compare(self, src: Pair, both: Both, inputs: list[Input]) -> Measured | None:
        """A copy cannot make an error larger, so whatever lies further apart than its inputs is garbage."""
        own = [item for item in inputs if item.pair and item.trace.nature is not Nature.REGROUPED]
        spans, widest = (
            merged(span for item in own for span in item.spans),
            largest(item.error for item in own).widest,
        )
        if not spans:
            totals = (
                Measured(x.trace.regrouping.total, list(x.spans))
                for x in inputs
                if x.pair and x.trace.regrouping
            )
            return next(totals, None)
        element = self._scanner.type_of(src, both, spans).element
        scalar = element.fields[0].scalar

        def select(start: int, a: Array, b: Array) -> Array:
            if widest == math.inf or len(element.fields) > 1 or not is_float(scalar):
                return ever_written(self._scene.sides, src, start, a, b) if not src.a.view else a == a
            with np.errstate(all="ignore"):
                gap = np.abs(a.view(scalar).astype(float) - b.view(scalar).astype(float))
            return np.asarray(gap <= 2 * widest).repeat(scalar.itemsize)

        return self._scanner.measure(src, both, spans, select, detailed=self._scene.request.detailed)

    def _estimate(self, dst: Pair, src: Pair, inputs: list[Input]) -> Output:
        guess_floats(self._scanner, src, after=False, noisy=bool(inputs))
        estimate = estimate_input(self._scanner, src)
        # A NaN that a measured step left is no garbage either.
        made = estimate and estimate.error == math.inf and any(map(_was_compared, inputs))
        clean = made or (estimate and estimate.matches) or self._holds_no_garbage(src, inputs)
        measured = Measured(estimate, [(0, src.size)]) if estimate and clean else None
        return output_of(self._scene, dst, measured)._replace(doubt=None if clean else Doubt.GARBAGE)

    def _holds_no_garbage(self, src: Pair, inputs: list[Input]) -> bool:
        doubts = self._scene.doubts
        if may_hold_pointers(self._scanner, src) or (
            doubts.is_blind_ignored and any(x.trace is doubts.blind for x in inputs)
        ):
            return False
        if src.a.view or any(_was_compared(item) and item.error.whole < math.inf for item in inputs):
            return True
        ours, theirs = (
            {
                operand.before or operand.after
                for _, operand in users(
                    side.process,
                    own.allocation,
                    range(own.offset, own.offset + 1),
                    range(op.number),
                    _EARLIER_COPIES,
                    latest=True,
                )
                if operand.size == own.size
            }
            for side, op, own in zip(self._scene.sides, src.ops, (src.a, src.b), strict=True)
        )
        # Bytes that once agreed have been written.
        return bool((ours & theirs) - {None}) or self._inputs.is_reproducible(src)

    def _is_returned_padding(self, item: Input) -> bool:
        """The host gets back the garbage that it uploaded between the fields of its structs."""
        marks = self._scene.ledger.over(item.pair)[0] if item.pair and item.trace.work is HELD else []
        upload = next((mark.pair for *_, mark in marks if mark.trace is item.trace), None)
        if upload is None or item.trace.nature is not Nature.COMPARED or not self._scanner.after(upload):
            return False
        a, b = (operand._replace(before=operand.after) for operand in (upload.a, upload.b))
        return like_padding(self._scanner, replace(upload, a=a, b=b), [(0, upload.size)], recurring=True)


def _was_compared(item: Input) -> bool:
    return item.pair is not None and item.trace.nature is Nature.COMPARED
