"""Measures a step that both runs have: two launches, or the two calls of an operator."""

import math
from collections.abc import Sequence
from dataclasses import replace

from hiptrace.compare.align.context import scalar_differences, unmatched_floats
from hiptrace.compare.align.operands import Operands, Pair
from hiptrace.compare.align.regions import Step, Tensor, is_written
from hiptrace.compare.align.tensors import Fit
from hiptrace.compare.evidence.arithmetic import arithmetic_of, function_of, with_sizes
from hiptrace.compare.evidence.beyond import inputs_beyond
from hiptrace.compare.evidence.echo import echoes
from hiptrace.compare.evidence.gaps import Gaps, by_pointer, cause_of, joined, member_of, with_unchecked
from hiptrace.compare.evidence.garbage import (
    NOT_NOISE,
    garbled_part,
    made_from_garbage,
    may_have_stored_addresses,
)
from hiptrace.compare.evidence.host import is_inherited, through_scalars
from hiptrace.compare.evidence.inputs import Inputs
from hiptrace.compare.evidence.lists import regrouped
from hiptrace.compare.evidence.outputs import (
    compare_output,
    is_comparable,
    is_explained,
    is_replaced,
    leave,
)
from hiptrace.compare.evidence.records import (
    HELD,
    HOST,
    MEANINGLESS,
    Access,
    Doubt,
    Evidence,
    Fact,
    Function,
    Input,
    Nature,
    Output,
    Trace,
    Unjudged,
    Work,
    error_of,
    ownerless,
)
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.evidence.stages import is_per_block, is_rearranged, is_same_stage, with_earlier_stages
from hiptrace.compare.evidence.sweeps import Sweeps, deferred_among
from hiptrace.compare.evidence.uncompared import with_ignored_input, with_unread_input
from hiptrace.compare.results import Cause
from hiptrace.compare.values.allowance import NO_ERROR, Error
from hiptrace.model.declarations import declaration_of
from hiptrace.model.ops import Op, Role

_GARBLED = "it seems to have computed with memory that nothing had written"


class Launches:
    def __init__(self, scene: Scene, gaps: Gaps, inputs: Inputs) -> None:
        self._scene, self._gaps, self._inputs = scene, gaps, inputs
        self.sweeps = Sweeps(scene)

    def measure(self, step: Step, operands: Operands) -> Evidence:
        scene, a, b = self._scene, step.a[-1], step.b[-1]
        pairs, lone = [], [list(own) for own in operands.lone]
        for pair in operands.pairs:
            if is_comparable(scene, pair):
                pairs.append(pair)
            else:
                if pair.fit.reshaped and is_written(pair.a) and pair.sure and step.sure:
                    scene.unjudged.setdefault(Unjudged.OTHER_LENGTH, pair.ops[1])
                for own, op, operand in zip(lone, pair.ops, (pair.a, pair.b), strict=True):
                    own.append(Tensor(op, operand, is_written(operand)))
        blind = scene.doubts.blind_trace(a, b)
        data = [pair for pair in pairs if not (blind and declaration_of(pair.ops[0], pair.a).table)]
        ends = self._uneven_ends(step, pairs)
        # What its other operands hold is not compared, so the step reaches back over the ops that wrote it.
        earlier = [self._gaps.read_by(run, own) for run, own in enumerate(lone)]
        begun = []  # Operands that one run's earlier launches of this very step have worked on.
        for pair in data if a.name != b.name and not a.invocation else ():
            absorbed = self._gaps.absorbed_by(pair)
            earlier = [joined(both) for both in zip(earlier, absorbed, strict=True)]
            begun += [pair] * any(work.members for work in absorbed)
        inputs = [item for pair in data for item in self._inputs.of(pair, surplus=not ends)]
        for pair, reach in ends.items():
            pair.reach = reach
        inputs += [Input(trace, trace.error) for trace in joined(earlier).inputs]
        inputs += [Input(blind, blind.error)] if blind else []
        short_copy = _short_copy_text(earlier)
        inputs += [ownerless(Error.unbounded())] if short_copy else []
        outputs = [output for pair in pairs if (output := compare_output(scene, pair, inputs))]
        if any(op.gaps for op in (*step.a, *step.b)) and (deferred := deferred_among(pairs)):
            inputs += [item for pair in deferred for item in self._inputs.marked(pair)]
            outputs += self.sweeps.outputs(deferred, inputs)
        inputs += self._other_shapes(step, operands.pairs, uneven=bool(ends))
        ops = _after(earlier[0], step.a), _after(earlier[1], step.b)
        writer = next((each.pair.ops for each in outputs if not each.is_tolerated), (a, b))
        evidence = Evidence(
            *writer,
            cause_of(b),
            outputs,
            inputs,
            pairs,
            ops,
            notes=[short_copy] if short_copy else [],
            blind=blind,
            is_call=len(step.a) + len(step.b) > 2,
            may_be_trial=not step.sure,
        )
        if outputs:
            evidence = self._with_context(evidence, step)
        agree = all(is_explained(evidence, output) for output in outputs)
        if not agree:
            beyond = inputs_beyond(scene, evidence)
            evidence = with_unread_input(scene, self._looked_closer(evidence, data, begun, beyond))
            evidence = with_ignored_input(scene, evidence)
            evidence = self.sweeps.with_doubts(with_earlier_stages(with_unchecked(evidence, earlier)))
        if any(any(pair.changed) for pair in pairs):
            self._gaps.settle(earlier, agree=agree)
        uneven = any(pair.reach[0] != pair.reach[1] for pair in pairs)
        if not (outputs or uneven or any(each.written for own in lone for each in own)):
            return evidence
        if agree and not (uneven or any(lone)):  # Nothing is provisional, so nothing needs the step's work.
            return replace(evidence, outputs=[self._leave(evidence, each, step, None) for each in outputs])
        works = self._works(step, evidence.inputs, earlier)
        self._leave_alone(lone, works)
        for pair in pairs:
            self.mark_surplus(pair, works)
            self.sweeps.note_ends(pair, inputs)
        if not agree and sum(each.is_lost_launch for work in earlier for each in work.members) == 1:
            # As for any step that holds the one launch that a run lacks, the step goes by that.
            for output in evidence.outputs:
                self._gaps.add_step(works, output, None)
            return replace(evidence, outputs=[], ops=(step.a, step.b))
        left = [self._leave(evidence, output, step, works) for output in evidence.outputs]
        # A tensor that could not be compared is presumed to be as far off as the step's other outputs.
        if traces := tuple(each.trace for each in left if each.mismatch and not each.trace.work):
            tensors = [[each for each in own if each.written and each.operand.view] for own in lone]
            self._leave_alone(tensors, [joined([work, Work((), traces)]) for work in works])
        return replace(evidence, outputs=left)

    def _leave_alone(self, lone: Sequence[list[Tensor]], works: Sequence[Work]) -> None:
        for run, own in enumerate(lone):
            for tensor in by_pointer(own):
                self._gaps.leave_alone(run, tensor, (0, tensor.operand.size), works[run])

    def mark_surplus(self, pair: Pair, works: tuple[Work, Work]) -> None:
        """Marks what one run wrote beyond the end of the other's operand."""
        if pair.reach[0] != pair.reach[1] and not pair.shadowed:
            run, values = int(pair.reach[1] > pair.size), self._scene.scanner.after(pair) is not None
            if values or pair.a.role != Role.REACHED:  # The digests of a launch stand for all of its operand.
                tensor = Tensor(pair.ops[run], (pair.a, pair.b)[run], False)
                span = (pair.size if values else 0, pair.reach[run])
                self._gaps.leave_alone(run, tensor, span, works[run], Nature.SURPLUS)

    def _with_context(self, evidence: Evidence, step: Step) -> Evidence:
        scene, ops = self._scene, evidence.ops or (step.a, step.b)
        if all(output.is_tolerated for output in evidence.outputs) and not scene.host:
            return evidence
        scalars = scalar_differences(step.a[-1], step.b[-1])
        own = [each for each in scalars if not is_inherited(scene, each)]
        function = function_of(scene.sides, ops, own)
        floats = (each.error for each in own if each.certain and each.error < math.inf and not each.integer)
        if function is Function.OTHER_KERNELS and scene.host:
            scalars = [*scalars, *unmatched_floats(*ops)]
        inputs = [*evidence.inputs, *through_scalars(scene, scalars)]
        return replace(
            evidence,
            inputs=inputs,
            function=function,
            scalar_error=max(floats, default=0),
            arithmetic=arithmetic_of(scene, ops, function),
        )

    def _looked_closer(
        self, evidence: Evidence, pairs: list[Pair], begun: list[Pair], beyond: list[Input]
    ) -> Evidence:
        """Gathers what is too costly for every step: all that could excuse an output, or describe it."""
        scene, inputs, displaced, stale = self._scene, [*evidence.inputs, *beyond], [], []
        for pair in pairs:
            if pair.a.before != pair.b.before and pair.a.before and pair.b.before:
                self._gaps.close(pair, beside=True)
                inputs += [ownerless(Error.unbounded())] * self._gaps.has_unrelated(pair)
                unmarked, elsewhere = ([], False) if pair in begun else self._inputs.unmarked(pair)
                known = {item.trace for item in inputs}
                fresh = [*self._inputs.marked(pair), *unmarked] if scene.out_of_turn else unmarked
                inputs += {item.trace: item for item in fresh if item.trace not in known}.values()
                displaced += [pair] * elsewhere
                reached = (*beyond, *(item for item in inputs if item.pair is pair))
                near = not (unmarked or elsewhere or any(map(_is_far_off, reached)))
                stale += [pair] * (near and self._inputs.holds_garbage(pair))
        if displaced and scene.host:  # The host may have chosen other buffers.
            inputs.append(Input(HOST, NO_ERROR, Access.MAYBE))
        by_pair = {output.pair: output for output in evidence.outputs}
        inputs = [
            self._inputs.examined(item, by_pair.get(item.pair) if item.pair else None) for item in inputs
        ]
        evidence = with_sizes(scene, replace(evidence, inputs=inputs, displaced=displaced))
        outputs = [part for output in evidence.outputs for part in self._parts(evidence, output, stale)]
        garbled = any(output.trace.nature is Nature.GARBLED for output in outputs)
        return replace(evidence, outputs=outputs, notes=[*evidence.notes, *[_GARBLED] * garbled])

    def _parts(self, evidence: Evidence, output: Output, stale: list[Pair]) -> list[Output]:
        """An output in detail, with any part that comes from garbage by itself."""
        scene, pair = self._scene, output.pair
        if is_explained(evidence, output) or not (output.mismatch and scene.scanner.after(pair)):
            return [output]
        if output.mismatch.first is None:
            output = compare_output(scene, pair, evidence.inputs, detailed=True) or output
        mismatch, terms = output.mismatch, evidence.arithmetic.input_elements
        reduces = mismatch and not mismatch.reordered and 2 * mismatch.compared <= terms
        spoiled = any(item.trace.work and item.pair is not pair for item in evidence.inputs)
        # `record --against` replaces only what it knows not to follow the grid, and no later op can tell.
        may_be_parts = reduces and not spoiled and is_per_block(output) and not is_replaced(pair)
        found = regrouped(scene.scanner, pair) if may_be_parts else None
        if found and is_explained(evidence, output._replace(mismatch=found.total)):
            trace = Trace(Nature.REGROUPED, error_of(found.total), regrouping=found)
            return [output._replace(mismatch=found.total, trace=trace)]
        garbled = Trace(Nature.GARBLED, Error.unbounded(), HELD)
        parts = garbled_part(scene.scanner, output, stale) if stale else None
        if parts and (
            parts[1] is None or is_explained(evidence, output._replace(mismatch=parts[1].mismatch))
        ):
            return [
                output._replace(mismatch=part.mismatch, spans=part.spans, trace=trace)
                for part, trace in zip(parts, (garbled, output.trace), strict=True)
                if part
            ]
        if stale and made_from_garbage(scene.scanner, output, fresh=pair in stale):
            return [output._replace(trace=garbled)]
        return [output._replace(echoes=echoes(scene.scanner, output, evidence.inputs))]

    def _leave(
        self, evidence: Evidence, output: Output, step: Step, works: tuple[Work, Work] | None
    ) -> Output:
        """It is provisional if it may be no result by itself, unless the host can read it."""
        scene = self._scene
        if scene.request.rules.tolerance.exact:
            return leave(scene, evidence, output, None)
        floats = not output.typed or output.typed.element.has_floats
        unsized = floats and not (output.mismatch or output.doubt)
        if unsized and evidence.function.differs and scene.is_recompiled:
            output = output._replace(doubt=Doubt.ROUNDING)
        if may_have_stored_addresses(scene.scanner, output):
            if evidence.function is Function.SAME or scene.is_recompiled:
                output = output._replace(doubt=Doubt.MAYBE_ADDRESSES)
            elif not output.delivered:  # It may be the one kernel that changed, so it is held.
                return leave(scene, evidence, output, works)
        if output.delivered or works is None:
            return leave(scene, evidence, output, None)
        plain = output.trace is MEANINGLESS
        if plain and is_rearranged(evidence, output) and not is_explained(evidence, output):
            output = output._replace(trace=Trace(Nature.REARRANGED, error_of(output.mismatch), works))
        return leave(scene, evidence, output, None if is_same_stage(evidence, output, step) else works)

    def _works(self, step: Step, inputs: Sequence[Input], earlier: list[Work]) -> tuple[Work, Work]:
        settled = Work((), tuple(item.trace for item in inputs if item.trace.is_input))
        ours, theirs = (
            joined(
                [
                    Work(tuple(member_of(op, other[-1]) for op in own)),
                    settled,
                    Work(earlier[run].members),
                    *(Work(item.trace.work[run].members) for item in inputs if item.trace.work),
                ]
            )
            for run, (own, other) in enumerate(((step.a, step.b), (step.b, step.a)))
        )
        return ours, theirs

    def _uneven_ends(self, step: Step, pairs: list[Pair]) -> dict[Pair, tuple[int, int]]:
        """How far each run wrote its outputs, for a launch that works on more rows in one of them."""
        scene, a, b = self._scene, step.a[-1], step.b[-1]
        if a.site.grid == b.site.grid and not scene.shapes:
            return {}
        marks = (mark for pair in pairs for own in scene.ledger.over(pair) for *_, mark in own)
        if not any(mark.trace.nature is Nature.SURPLUS for mark in marks):
            return {}
        ends = {}
        for pair in (
            pair for pair in pairs if all(pair.changed) and not pair.shadowed and scene.scanner.after(pair)
        ):
            sides = zip(scene.sides, (pair.a, pair.b), pair.reach, strict=True)
            spans = [changed_spans(side, own, 0, reach) for side, own, reach in sides]
            x, y = (-(-own[-1][1] // 4) * 4 if own else 0 for own in spans)
            if x != y and min(x, y):
                ends[pair] = min(x, pair.reach[0]), min(y, pair.reach[1])
        return ends

    def _other_shapes(self, step: Step, pairs: list[Pair], *, uneven: bool) -> list[Input]:
        """Notes where shapes first differ. Rows that one run lacks explain an output that sums over them."""
        scene, reshaped = self._scene, [pair for pair in pairs if pair.fit.reshaped]
        if not (reshaped or uneven):
            return []
        written = [pair for pair in pairs if is_written(pair.a)]
        longer = [pair for pair in written if pair.fit.reshaped and pair.sure and step.sure]
        if (longer or uneven) and scene.shapes is None:
            scene.shapes = Trace(Nature.COMPARED, Error.unbounded(), HELD)
            notes = [_shapes_text(pair) for pair in longer[:1]] or ["it works on more rows in one run"]
            found = Evidence(
                step.a[-1], step.b[-1], Cause.INPUT, notes=notes, fact=Fact.SHAPES, in_turn=False
            )
            scene.out_of_turn.append(replace(found, shapes=scene.shapes))
        scene.ragged |= any(pair.fit is Fit.RAGGED for pair in longer)
        # Of arrays that differ along an inner axis, the rows of a flattened view do not correspond.
        flattened = scene.ragged and any(
            pair.a.view and len(pair.a.view.shape or ()) <= 2 for pair in reshaped
        )
        for pair in written if reshaped and (flattened or scene.shapes is None) else ():
            pair.sure = False
        summed = reshaped and not any(pair.fit.reshaped for pair in written)
        return [Input(scene.shapes, scene.shapes.error)] if scene.shapes and summed else []


def _after(earlier: Work, ops: Sequence[Op]) -> list[Op]:
    if not earlier.members:
        return list(ops)
    return sorted([*(each.op for each in earlier.members), *ops], key=lambda op: op.number)


def _short_copy_text(earlier: list[Work]) -> str | None:
    """Words for a copy that left a part of the step's inputs unfilled in one run."""
    for other, work in zip("BA", earlier, strict=True):
        if short := next((each.partner for each in work.members if each.is_longer_copy), None):
            return f"{other} copied less into one of its inputs, by {short.name} (op {short.number})"
    return None


def _is_far_off(item: Input) -> bool:
    """Whether what a step left there could be taken for garbage."""
    return (
        (item.error.worst > NOT_NOISE or item.trace.nature is Nature.UNMEASURED)
        and item.trace.nature is not Nature.GARBLED
        and item.trace.work is not HELD
    )


def _shapes_text(pair: Pair) -> str:
    ours, theirs = (list(each.view.shape or ()) if each.view else [] for each in (pair.a, pair.b))
    return f"the shapes differ: {ours} in A, {theirs} in B"
