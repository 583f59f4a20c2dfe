"""Follows what `record --against` did to one of the two runs.

An op's `after` is its own output, and its `before` is what it really got. So where an input was replaced, the
difference that earlier ops had left there shows only in the digest that the replacement keeps. And what
was replaced can no longer come to matter, so one that is far off counts as a result at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.align.places import place_of
from hiptrace.compare.align.regions import Step, Tensor
from hiptrace.compare.evidence.gaps import Gaps, joined, member_of
from hiptrace.compare.evidence.inputs import Inputs
from hiptrace.compare.evidence.outputs import compare_output
from hiptrace.compare.evidence.records import Access, Evidence, Fact, Input, Work
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.evidence.tally import Drift, Tally
from hiptrace.compare.facts.content import changed_operands
from hiptrace.compare.results import Cause
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.runs import steered_side
from hiptrace.model.spans import merged
from hiptrace.model.steering import Replacement, partner_of, replacements_of

_LATER_STAGES = 8


class Replacements:
    def __init__(self, scene: Scene, gaps: Gaps, inputs: Inputs, tally: Tally) -> None:
        self._scene, self._gaps, self._inputs, self._tally = scene, gaps, inputs, tally
        self.run = steered_side(*(side.process.file.info for side in scene.sides))
        # What lone ops had left where it was replaced, by place. The next paired reader compares that.
        self._left: dict[object, Operand] = {}

    def expose(self, step: Step, pairs: list[Pair]) -> None:
        """A call's later launches got the other's values, so a far output before them is compared itself."""
        if self.run is None or len(step.a) + len(step.b) == 2:
            return
        for op, entry, partner in self._outputs(step):
            if entry.far and op is not (step.a, step.b)[self.run][-1]:
                own, other = op.operands[entry.position], partner.operands[entry.source]
                pairs[:] = [each for each in pairs if place_of(self._own(each)) != place_of(own)]
                ends = (other, own) if self.run else (own, other)
                pairs.append(whole_pair((partner, op) if self.run else (op, partner), *ends))

    def before(self, step: Step, pairs: Sequence[Pair]) -> None:
        """Adds the steps that left the replaced inputs."""
        if self.run is None:
            return
        for op in (step.a, step.b)[self.run]:
            self._note_if_premature(op)
        for pair in pairs if self._left else ():
            own = self._own(pair)
            if (left := self._left.pop(place_of(own), None)) and left.size == own.size:
                self._inputs.of(self._as_it_was(pair, left.after))
        for entry, pair in self._listed(step, pairs, after=False):
            if entry.unseen:
                self._note_drift(entry, pair)
            elif entry.own:
                earlier = self._as_it_was(pair, bytes.fromhex(entry.own))
                if pair.a.role == Role.SOURCE:
                    self._gaps.close(earlier, beside=True)
                found = [item for item in self._inputs.of(earlier) if item.pair]
                read = [item for item in found if item.access is Access.READ or pair.a.role == Role.SOURCE]
                self._scene.out_of_turn += [self._as_results(step, read)] * entry.far

    def _note_if_premature(self, op: Op) -> None:
        """Notes an output that may have been far off only because its step was not finished.

        It got the other run's finished result, and a later kernel of the step then changed that further.
        """
        own, other = (self._scene.sides[run].process for run in (self.run or 0, 1 - (self.run or 0)))
        for entry in replacements_of(op, after=True):
            partner = other.op(entry.partner) if entry.far else None
            if partner is None or partner.name == op.name:
                continue
            for later in own.ops(op.number + 1, op.number + _LATER_STAGES):
                sources = {partner_of(later), *(each.partner for each in replacements_of(later, after=True))}
                if sources - {None, entry.partner}:
                    break
                is_of_the_call = later.invocation and later.invocation == op.invocation
                if later.site.kernel and not is_of_the_call and self._goes_on_with(later, op, entry):
                    self._tally.premature = self._tally.premature or op

    def _goes_on_with(self, later: Op, op: Op, entry: Replacement) -> bool:
        """Whether `later` changed the bytes that `op` wrote, and not just their neighbours in a pool."""
        side, own = self._scene.sides[self.run or 0], op.operands[entry.position]
        return any(
            changed_spans(side, operand, start, min(stop, operand.size))
            for operand in later.operands
            if place_of(operand) == place_of(own)
            for start, stop in changed_spans(side, own, 0, own.size)
        )

    def _note_drift(self, entry: Replacement, pair: Pair) -> None:
        """A fault in ops that were not captured shows only in how much had to be replaced after them."""
        side, own = self._scene.sides[self.run or 0], self._own(pair)
        given, left = side.before(own), side.snapshots.get(bytes.fromhex(entry.own or ""), own.size)
        if not (entry.far and given and left):
            return
        whole = replace(pair, reach=(own.size, own.size))
        found = self._scene.scanner.measure(whole, (given, left), [(0, own.size)], detailed=False)
        if found and not found.mismatch.matches:
            drift = Drift(found.mismatch.error, pair.ops[self.run or 0])
            self._tally.drift = max(self._tally.drift or drift, drift, key=lambda each: each.error)

    def after(self, step: Step, evidence: Evidence) -> Iterator[Evidence]:
        """Clears the traces that were replaced."""
        for entry, pair in self._listed(step, evidence.pairs, after=True):
            outputs = [each for each in evidence.outputs if each.pair is pair]
            inputs = [each for each in evidence.inputs if each.pair is pair and each.access is Access.READ]
            left = [span for each in outputs for span in each.spans] or [
                x for each in inputs for x in each.spans
            ]
            self._scene.ledger.lay(pair, [] if self._made_more_of_it(pair, evidence) else merged(left), None)
            # It may have written only some fields of a struct, and what differed in the others still does.
            for each in inputs if outputs and pair.typed and len(pair.typed.element.fields) > 1 else ():
                self._scene.ledger.lay(pair, each.spans, each.trace)
            if entry.far and not outputs:  # The difference has vanished with no step to answer for it.
                self._tally.misplaced = self._tally.misplaced or pair.ops[self.run or 0]
            elif entry.far:
                yield self._as_results(step, [Input(each.trace, each.trace.error) for each in outputs])

    def _made_more_of_it(self, pair: Pair, evidence: Evidence) -> bool:
        """A fused kernel has computed its other outputs from this one, as it was before its replacement."""
        op, paired = pair.ops[self.run or 0], {place_of(self._own(each)) for each in evidence.pairs}
        others = (each for each in changed_operands(op) if each.allocation != self._own(pair).allocation)
        return pair.ops[0].name != pair.ops[1].name and any(place_of(each) not in paired for each in others)

    def teach_places(self, step: Step) -> None:
        """The recording has seen which operands of two other kernels correspond."""
        if self.run is None:
            return
        for op, entry, partner in self._outputs(step):
            other, own = place_of(partner.operands[entry.source]), place_of(op.operands[entry.position])
            if other and own:
                self._scene.places.learn(*((other, own) if self.run else (own, other)))

    def _outputs(self, step: Step) -> Iterator[tuple[Op, Replacement, Op]]:
        """Those that were replaced by the step's own in the other run, with the op that wrote them there."""
        own, other = (step.b, step.a) if self.run else (step.a, step.b)
        partners = {op.number: op for op in other}
        for op in own:
            for entry in replacements_of(op, after=True):
                if entry.partner in partners:
                    yield op, entry, partners[entry.partner]

    def lone(self, run: int, op: Op) -> None:
        if run != self.run:
            return
        self._note_if_premature(op)
        for operand in op.operands:
            if operand.after not in (None, operand.before):
                self._left.pop(place_of(operand), None)
        for after in (False, True):
            for entry in replacements_of(op, after=after):
                compared = after and self._compare_with_source(op, entry)
                self._note(op, entry, paired=compared)
                if after and not compared:
                    self._left[place_of(op.operands[entry.position])] = op.operands[entry.position]

    def _listed(
        self, step: Step, pairs: Sequence[Pair], *, after: bool
    ) -> Iterator[tuple[Replacement, Pair]]:
        if self.run is None:
            return
        partners = {op.number for op in (step.a, step.b)[1 - self.run]}
        for op in (step.a, step.b)[self.run]:
            for entry in replacements_of(op, after=after):
                place = place_of(op.operands[entry.position])
                pair = next((each for each in pairs if place_of(self._own(each)) == place), None)
                agreed = pair is not None and entry.partner in partners
                compared = agreed or (after and pair is None and self._compare_with_source(op, entry))
                self._note(op, entry, paired=compared)
                if pair:
                    yield entry._replace(far=entry.far and agreed), pair

    def _compare_with_source(self, op: Op, entry: Replacement) -> bool:
        """Adds a step for a far output that has no pair here, as when one kernel does the job of two."""
        run, own = self.run or 0, op.operands[entry.position]
        partner = self._scene.sides[1 - run].process.op(entry.partner) if entry.far and not own.view else None
        if partner is None or partner.name == op.name:
            return False
        ends = [(partner, partner.operands[entry.source]), (op, own)]
        (a, x), (b, y) = ends = ends if run else ends[::-1]
        # If both began with the same array, whatever led up to that is no part of the step.
        earlier = [[Tensor(*end, False)] * (x.before != y.before) for end in ends]
        ours, theirs = (
            joined([self._gaps.read_by(side, earlier[side]), Work((member_of(*ops),))])
            for side, ops in enumerate(((a, b), (b, a)))
        )
        pair = whole_pair((a, b), x, y)
        if output := compare_output(self._scene, pair, []):
            self._gaps.add_step((ours, theirs), output, None)
            self._scene.ledger.lay(pair, output.spans, None)
        return output is not None

    def _note(self, op: Op, entry: Replacement, *, paired: bool) -> None:
        self._tally.replaced += 1
        if entry.far and not paired:
            self._tally.misplaced = self._tally.misplaced or op

    def _own(self, pair: Pair) -> Operand:
        return pair.b if self.run else pair.a

    def _as_it_was(self, pair: Pair, digest: bytes | None) -> Pair:
        a, b = (pair.a.before, digest) if self.run else (digest, pair.b.before)
        return replace(pair, a=pair.a._replace(before=a, after=a), b=pair.b._replace(before=b, after=b))

    def _as_results(self, step: Step, inputs: list[Input]) -> Evidence:
        return Evidence(
            step.a[-1], step.b[-1], Cause.KERNEL, inputs=inputs, fact=Fact.REPLACED, in_turn=False
        )
