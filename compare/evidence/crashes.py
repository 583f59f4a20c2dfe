"""Finds the launch in which one run died. If the other run got past that point, it is where they part."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.align.places import place_of
from hiptrace.compare.align.regions import Step
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.inputs import Inputs
from hiptrace.compare.evidence.records import Evidence, Fact
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.facts.crashes import CRASH_SIGNALS
from hiptrace.model.ops import COMPARABLE, Gap, Op, detail_of
from hiptrace.model.runs import EndKind


def are_captured(ops: Sequence[Op]) -> bool:
    return not any(op.gaps & ~COMPARABLE.value for op in ops)


def _has_died(side: Side) -> bool:
    ending = side.process.info.ending
    return ending.kind is EndKind.SIGNAL and ending.code in CRASH_SIGNALS


def _is_fatal(side: Side, op: Op) -> bool:
    in_flight = op.gaps & Gap.IN_FLIGHT.value and _has_died(side)
    return bool(op.site.kernel and (in_flight or (op.gaps and "fault" in detail_of(op))))


class Crashes:
    def __init__(self, scene: Scene, inputs: Inputs) -> None:
        self._scene, self._inputs, self._found = scene, inputs, False

    def noted(self, evidence: Evidence, step: Step) -> Evidence:
        """With the fact of the crash, if one run died in this step alone."""
        for run, (own, other) in enumerate(((step.a, step.b), (step.b, step.a))):
            side = self._scene.sides[run]
            op = next((op for op in own if _is_fatal(side, op)), None)
            if op is None or self._found or not are_captured(other):
                continue
            if not other and self._scene.sides[1 - run].stops_early:  # It may have been about to.
                continue
            # Only a tracer that waits for each launch knows which of those under way it was.
            self._found = side.process.info.waited and not side.process.was_queued(op)
            how = detail_of(op).get("fault") or str(side.process.info.ending).removeprefix("cut off: ")
            verb = "crashed" if self._found else "was under way when the program crashed"
            is_own = not (other and other[-1].name == op.name)
            unmet = self._unmet(run, op) if is_own else ()
            unfilled = [item for pair in unmet for item in self._inputs.of(pair)]
            if is_own and not run:  # A step goes by B's op, which would name a kernel that did not crash.
                evidence = replace(evidence, a=op, b=None)
            return replace(
                evidence,
                inputs=[*evidence.inputs, *unfilled],
                fact=Fact.CRASHED if self._found else Fact.IN_FLIGHT,
                notes=[f"it {verb} in {side.label} only: {how}"],
            )
        return evidence

    def _unmet(self, run: int, op: Op) -> Iterator[Pair]:
        """The inputs of a kernel of one run's own, each with what a longer copy left there in the other."""
        places, marks = self._scene.places, self._scene.ledger.runs[1 - run]
        for own in op.operands:
            if not ((here := place_of(own)) and (there := (places.in_a if run else places.in_b).get(here))):
                continue
            for *_, mark in marks.over(own._replace(allocation=there[0], offset=there[1]), own.size):
                members = mark.trace.work[1 - run].members if mark.trace.work else ()
                left = mark.written[1 - run]
                if members and members[-1].is_longer_copy and left and place_of(left) == there:
                    # As the op after the copy would be given it.
                    copy = members[-1].op._replace(number=members[-1].op.number + 1)
                    left = left._replace(before=left.after)
                    yield whole_pair((copy, op), left, own) if run else whole_pair((op, copy), own, left)
