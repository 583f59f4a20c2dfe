"""Compares what a step wrote, and leaves its traces in the ledger."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from hiptrace.compare.align.operands import Pair, is_cut_short
from hiptrace.compare.align.tensors import Fit
from hiptrace.compare.evidence.estimating import estimate_output, guess_floats, is_filled
from hiptrace.compare.evidence.garbage import depends_on_timing, may_hold_pointers, may_keep_garbage
from hiptrace.compare.evidence.lists import list_extent
from hiptrace.compare.evidence.records import (
    MEANINGLESS,
    Access,
    Doubt,
    Evidence,
    Input,
    Nature,
    Output,
    Trace,
    Unjudged,
    Work,
    error_of,
)
from hiptrace.compare.evidence.scanning import Measured
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.allowance import GAIN, NO_ERROR, RELATED, Error, allowance_for, largest
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.spans import common, merged, without
from hiptrace.model.steering import replacements_of

_LARGE_BYTES = 1 << 20
_BENEATH = 2  # How many older traces a new one keeps, so that a loop does not pile them up.


def is_comparable(scene: Scene, pair: Pair) -> bool:
    """Tensors of other layouts need their values."""
    return pair.fit is Fit.BYTES or (scene.scanner.after(pair) or scene.scanner.before(pair)) is not None


def compare_output(
    scene: Scene, pair: Pair, inputs: Sequence[Input], *, detailed: bool = False
) -> Output | None:
    """None if the step left no new difference there."""
    a, b, scanner = pair.a, pair.b, scene.scanner
    if a.after and a.after == b.after:
        scene.ledger.lay(pair, [(0, pair.size)], None)
    if a.after == b.after or not (a.after and b.after and any(pair.changed)) or pair.shadowed:
        return None
    if pair.steady_gap is not None:
        scene.doubts.note_agreement(pair)
        return None
    own = [item for item in inputs if item.pair is pair]
    if scanner.after(pair) and (scanner.before(pair) or not (a.before and b.before)):
        # An op with equal inputs may have to be named, and a large operand is too slow to read twice.
        detailed = detailed or scene.request.detailed or not inputs or pair.size > _LARGE_BYTES
        measured = _compare_values(scene, pair, own, detailed)
        return measured and output_of(scene, pair, measured)
    if a.role != Role.REACHED and a.size != b.size:
        return None
    if a.size != b.size and is_cut_short(scene.sides, pair):  # Its bounds depend on what lay there before.
        return output_of(scene, pair, None)._replace(doubt=Doubt.GARBAGE)
    marks = scene.ledger.runs[0].over(a, pair.size)
    was_measured = any(
        mark.is_all_of(pair) and mark.trace.error.whole < math.inf and _is_compared(mark.trace)
        for *_, mark in marks
    )
    guess_floats(scanner, pair, after=True, noisy=any(item.error.whole for item in inputs))
    estimate = estimate_output(scanner, pair, was_measured=was_measured)
    if isinstance(estimate, Measured):
        return output_of(scene, pair, estimate)
    output = output_of(scene, pair, None)
    if estimate:
        return output._replace(doubt=estimate)
    if depends_on_timing(scanner, pair):
        return output._replace(doubt=Doubt.TIMING)
    known = was_measured or not may_keep_garbage(scanner, pair) or is_filled(scanner, pair)
    if a.role == Role.REACHED and may_hold_pointers(scanner, pair):
        return output._replace(doubt=Doubt.ADDRESSES)
    return output if known else output._replace(doubt=Doubt.GARBAGE)


def _is_compared(trace: Trace) -> bool:
    return trace.nature is Nature.COMPARED


def output_of(scene: Scene, pair: Pair, measured: Measured | None) -> Output:
    whole = [(0, max(pair.reach) if pair.a.size == pair.b.size else pair.size)]
    mismatch, spans, only = measured or (None, whole, (0, 0))
    return Output(
        pair,
        spans,
        pair.typed or scene.scanner.declaration(pair).typed,
        mismatch,
        only=only,
        ignored=scene.scanner.treatment(pair).ignore,
        usual=scene.baseline.noise(pair.ops[0], pair.a.path) if scene.baseline else None,
        delivered=scene.sides[0].on_host(pair.a) and not is_replaced(pair),
    )


def output_name(op: Op, operand: Operand, *, in_turn: bool = True) -> Hashable:
    """Shared by a kernel's launches. A library picks kernels by size, so an operator goes by its own."""
    if operand.view and op.site.scope.operators:
        return op.site.scope.operators, operand.view.name if in_turn else None
    return op.name, operand.path if in_turn else None


def is_replaced(pair: Pair) -> bool:
    """Whether `record --against` did so before the host could read it."""
    both = zip(pair.ops, (pair.a, pair.b), strict=True)
    return any(each.position == own.position for op, own in both for each in replacements_of(op, after=True))


def _compare_values(scene: Scene, pair: Pair, own: list[Input], detailed: bool) -> Measured | None:
    scanner = scene.scanner
    tolerance = scanner.treatment(pair).tolerance
    usual = scene.baseline and scene.baseline.noise(pair.ops[0], pair.a.path)
    if not (tolerance.unordered or (usual and usual.reordered)):
        found = scanner.output(pair, tolerance, pair.written_earlier, detailed=detailed)
        if not (found and math.isclose(found.mismatch.whole, 1, rel_tol=1e-5)):
            return found
        # An error of just 100% means that each element it changed is zero in one run, as after a ReLU in
        # place. Zeros have no size to measure an error against, so the elements that it kept count too.
        kept = merged(span for item in own if item.error.whole < RELATED for span in item.spans)
        return scanner.output(pair, tolerance, kept, detailed=detailed) if kept else found
    tolerance = replace(tolerance, unordered=True)
    moved = merged(span for item in own if item.error.worst < math.inf for span in item.spans)
    found = scanner.output(pair, tolerance, moved, detailed=detailed)
    if found and not found.mismatch.matches:
        again = scanner.output(pair, tolerance, list_extent(scanner, pair, moved), detailed=detailed)
        return again if again and again.mismatch.count <= found.mismatch.count else found
    return found


def settled_error(evidence: Evidence) -> Error:
    """The largest error among the inputs that are known to be results, and to have been read."""
    return largest(
        [item.error for item in evidence.inputs if item.access is Access.READ and item.trace.work is None]
    )


def is_explained(evidence: Evidence, output: Output) -> bool:
    """Whether an output is within its tolerance, or within what those inputs and rounding allow."""
    if output.is_tolerated or output.mismatch is None:
        return output.is_tolerated
    return allowance_for(output.mismatch, settled_error(evidence), evidence.arithmetic).excess <= 1


def leave(scene: Scene, evidence: Evidence, output: Output, work: tuple[Work, Work] | None) -> Output:
    """Gives an output its trace, and lays that. With `work`, one that is not explained is provisional."""
    pair, spans, mismatch = output.pair, output.spans, output.mismatch
    first = scene.scanner.treatment(pair).tolerance.first
    if first is not None and output.typed:
        compared = [(0, first * output.typed.element.size)]
        scene.ledger.lay(pair, without(spans, compared), MEANINGLESS)
        spans = common(spans, compared)
    trace = output.trace
    if trace is MEANINGLESS and not (output.ignored or (mismatch and not mismatch.different)):
        read = any(not item.trace.work for item in evidence.inputs)
        presumed = NO_ERROR if mismatch else settled_error(evidence)
        if mismatch is None and (output.doubt or output.usual or (read and not work)):
            trace = Trace(Nature.UNMEASURED, presumed)
        elif mismatch is None and presumed.worst:  # Noise may be all there is to it.
            trace = Trace(Nature.UNMEASURED, presumed, work)
        else:
            alike = pair.ops[0].name == pair.ops[1].name and not (pair.a.view or any(output.only))
            related = alike and error_of(mismatch).whole < RELATED
            same_stage = (
                related
                or not evidence.in_turn
                or any(item.trace.work and item.pair for item in evidence.inputs)
            )
            trace = Trace(
                Nature.COMPARED,
                error_of(mismatch),
                None if work is None or is_explained(evidence, output) else work,
                same_stage,
            )
    if trace is not MEANINGLESS and (beneath := _still_beneath(scene, evidence, output)):
        trace = replace(trace, beneath=beneath)
    output = output._replace(trace=trace, spans=spans)
    scene.ledger.lay(pair, spans, trace, output.written)
    scene.doubts.note(evidence, output)
    if output.delivered and evidence.in_turn:
        deliver(scene, output, trace)
        note_parts(scene, evidence.op, trace)
    return output


def _still_beneath(scene: Scene, evidence: Evidence, output: Output) -> tuple[Trace, ...]:
    """A mark covers whole spans, though its step may have written only some fields of each struct there."""
    pair, own = output.pair, output.mismatch.whole if output.mismatch else math.inf
    larger = {
        item.trace: item.error.whole
        for item in evidence.inputs
        if item.pair is pair
        and GAIN * own < item.error.whole < math.inf
        and common(list(item.spans), output.spans)
    }
    after = larger and not pair.a.view and scene.scanner.after(pair)
    found = after and scene.scanner.measure(pair, after, output.spans, detailed=False)
    if not found or (left := error_of(found.mismatch).whole) <= GAIN * own:
        return ()
    return tuple(trace for trace, error in larger.items() if left / GAIN < error < left * GAIN)[:_BENEATH]


def note_parts(scene: Scene, op: Op, trace: Trace) -> None:
    """For what an op gave the host. Whether the host goes on to combine regrouped parts cannot be seen."""
    if trace.regrouping:
        scene.unjudged.setdefault(
            Unjudged.MORE_PARTS if trace.regrouping.recounted else Unjudged.OTHER_PARTS, op
        )


def deliver(scene: Scene, output: Output, trace: Trace) -> None:
    if trace.nature is Nature.UNMEASURED:
        scene.unsure_host = scene.unsure_host or trace
    if trace.nature is not Nature.MEANINGLESS and not output.doubt:
        scene.host = largest([trace.error, *([scene.host] if scene.host else [])])
