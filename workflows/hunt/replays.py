"""Settles a hunt's suspects, and its origins that are only likely, by replaying them on the other's inputs.

The code that this executes comes from runs that the hunt has just recorded.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hiptrace.compare.align.context import context_of, scalar_differences
from hiptrace.compare.align.places import place_of
from hiptrace.compare.align.sides import Side
from hiptrace.compare.blame.verdict import suspect_other_scalar
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, DiffResult, Growth, OpResult, Remark, Stretch, Topic, precedes
from hiptrace.model.ops import Op, Role
from hiptrace.report.wording.differences import brief
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.replays import output_text
from hiptrace.report.wording.steps import ops_of
from hiptrace.store.reader import Process, Run
from hiptrace.workflows.hunt.reruns import Comparer, Outcome
from hiptrace.workflows.replay.bench import Bench
from hiptrace.workflows.replay.cross import Crossed, Finding, cross, is_same_call
from hiptrace.workflows.replay.errors import CannotReplayError
from hiptrace.workflows.replay.partners import partner_of
from hiptrace.workflows.replay.sources import Source

_BY_NOISE = (Reason.BEYOND, Reason.FAR_BEYOND)  # If such a step is cleared, rounding explains its error.
_TESTED = (*_BY_NOISE, Reason.MAYBE_INPUT, Reason.UNMEASURED_INPUT)
_MOST_STEPS, _MOST_VICTIMS = 32, 512


def settle_by_replay(
    outcome: Outcome, comparer: Comparer, seconds: float, say: Callable[[str], None]
) -> None:
    """Changes `outcome.result`. `seconds` is the time limit of one kernel."""
    result = outcome.result
    doubted = [op for op in (*result.origins, *result.suspects) if op.reason in _TESTED and _has_code(op)]
    if not doubted:
        return
    say(f"replaying {counted(len(doubted[:_MOST_STEPS]), 'step')} on the other run's inputs")
    with Run(outcome.proof[0]) as a, Run(outcome.proof[1]) as b, Bench(seconds) as bench:
        judge = _Judge(bench, (a, b), comparer, result)
        cleared = [step for step in doubted[:_MOST_STEPS] if judge.clears(step)]
        if cleared and len(cleared) == result.origin_count + len(result.suspects):
            cleared = judge.explain_without(cleared, outcome)
    _drop(result, cleared)
    suspect_other_scalar(result)


def _has_code(step: OpResult) -> bool:
    ops = [op for own in ops_of(step) for op in own]
    return bool(step.a and step.b) and all(op.site.kernel and op.site.kernel.image for op in ops)


def _makes_nan(step: OpResult) -> bool:
    """Or an Inf. Nobody can accept that as rounding, so the step that made it stays named."""
    found = step.culprit and step.culprit.output
    return bool(found and found.error == math.inf and not found.integers and step.status is Status.ORIGIN)


@dataclass
class _Judge:
    bench: Bench
    runs: tuple[Run, Run]
    comparer: Comparer
    result: DiffResult

    def clears(self, step: OpResult, *, poison: bool = True) -> bool:
        """A step that the replays convict becomes a confirmed origin here. One left open gets a note."""
        try:
            if step.cause is not Cause.KERNEL or any(each.displaced for each in step.operands):
                raise CannotReplayError("its pointers lead to other data than A's")
            for op in ops_of(step)[1]:
                a, b = self._source(0, step, partner_of(step, op)), self._source(1, step, op)
                crossed = cross(self.bench, a, b, step, self.comparer.rules, poison=poison)
                if crossed.finding is not Finding.ALIKE:
                    self._confirm(step, crossed, a, b)
                    return False
            if any(each.unwritten for each in step.operands):
                raise CannotReplayError("one run leaves elements unwritten")
        except CannotReplayError as error:
            self._note(f"replay could not settle {self._name(step)}: {error}")
            return False
        if _makes_nan(step):
            step.notes.append("on A's inputs it gives A's output, so it is fragile rather than miscompiled")
            return False
        return True

    def explain_without(self, cleared: list[OpResult], outcome: Outcome) -> list[OpResult]:
        """For a verdict that would have nobody left to blame. Returns the steps that may be dropped."""
        result = self.result
        if unexplained := [step for step in cleared if step.reason not in _BY_NOISE]:
            for step in unexplained:
                step.notes.append("replayed on A's inputs it gives A's output, so look at what it was given")
            return [step for step in cleared if step not in unexplained]
        victims, unseen = _victims(outcome, self.comparer)
        changed = [step for step in victims if step.op.site.kernel and _may_differ(step)]
        unseen += sum(not _has_code(step) for step in changed) + len(changed[_MOST_VICTIMS:])
        for step in filter(_has_code, changed[:_MOST_VICTIMS]):
            unseen += not self.clears(step, poison=False)
            if step.status is Status.ORIGIN:
                step.victims = sum(each.pairing == step.pairing and precedes(step, each) for each in victims)
                return cleared
        if unseen or (self.runs[1].info.last_launch or math.inf) < result.coverage.launches_b:
            text = f"not all ops after {self._name(cleared[0])} were judged once replay had cleared it"
            result.coverage.gaps.append(Remark(text, Topic.UNSETTLED))
        largest = max((step.error for step in (*cleared, *victims) if not math.isnan(step.error)), default=0)
        began = result.first_bit_difference or cleared[0]
        result.growth = result.growth or Growth(began, cleared[0])
        result.growth.largest_error = max(result.growth.largest_error, largest)
        return cleared

    def _source(self, side: int, step: OpResult, op: Op) -> Source:
        """The op as its file has it. A verdict may also name ops of windows that were not kept."""
        processes, index = self.runs[side].processes, (step.pairing.a, step.pairing.b)[side]
        found = processes[index].op(op.number) if index < len(processes) else None
        if found is None or found.start != op.start:
            raise CannotReplayError("its values were not kept")
        return Source(processes[index], found)

    def _confirm(self, step: OpResult, crossed: Crossed, a: Source, b: Source) -> None:
        # Another kernel, or another grid, may leave other things in its workspace.
        same_call = is_same_call(a, b)
        blamed = {place_of(each.a) for each in step.operands if each.a and each.exceeds}
        wrong = [
            each
            for each in crossed.outputs
            if place_of(each.part.operand) in blamed and (same_call or each.part.operand.view)
        ]
        if not wrong or any(each.mismatch.reordered for each in wrong):
            raise CannotReplayError("what it leaves otherwise on A's inputs may be only its own way to work")
        if crossed.finding is Finding.OTHER_LAUNCH and self._host_had_other_data(a, b):
            raise CannotReplayError(
                "its scalars may be why it differs, and the host had other data for those"
            )
        result = self.result
        result.suspects = [each for each in result.suspects if each is not step]
        if step.status is not Status.ORIGIN:
            later = (n for n, each in enumerate(result.origins) if each.op.launch > step.op.launch)
            result.origins.insert(next(later, len(result.origins)), step)
            result.origin_count += 1
        step.status, step.reason, result.growth = Status.ORIGIN, Reason.REPLAYED, None
        if step.b and step.b.number == b.op.number:  # A diff does not describe a victim.
            sides = Side("A", a.process, self.comparer.rules), Side("B", b.process, self.comparer.rules)
            step.context = step.context or [each.text for each in context_of(sides, a.op, b.op, [])]
            step.stack = b.process.stack(b.op.site.stack)
        step.notes.append(f"replayed on A's inputs, it gives {output_text(wrong[0])}")

    def _host_had_other_data(self, a: Source, b: Source) -> bool:
        """Before these launches. Another process may have sent it some, too."""
        ours, theirs = (list(_deliveries(each.process, each.op)) for each in (a, b))
        return self.result.processes > 1 or ours != theirs or None in ours

    def _name(self, step: OpResult) -> str:
        return brief(step, self.result.processes)

    def _note(self, text: str) -> None:
        self.result.coverage.notes.insert(0, Remark(text, Topic.HUNT))


def _deliveries(process: Process, until: Op) -> Iterator[bytes | None]:
    """The digests of all that the GPU left where the host can read it. None for what was not captured."""
    for op in process.ops(1, until.number - 1):
        for operand in (each for each in op.operands if each.role in (Role.REACHED, Role.DESTINATION)):
            if operand.allocation is None or process.allocation(operand.allocation).kind.host_visible:
                yield operand.after


def _victims(outcome: Outcome, comparer: Comparer) -> tuple[list[OpResult], int]:
    """The steps that the diff excused because of an earlier one, and how many more it passed over."""
    victims, skipped = list[OpResult](), list[int]()

    def observe(step: OpResult | Stretch) -> None:
        if isinstance(step, Stretch):
            skipped.extend(step.victims)
        elif step.status is Status.VICTIM:
            victims.append(step)

    with Run(outcome.proof[0]) as a, Run(outcome.proof[1]) as b:
        comparer.diff(a, b, observe)
    return victims, len(skipped)


def _may_differ(step: OpResult) -> bool:
    """The same code with the same scalars is the same function, and needs no replay."""
    theirs, ours = ops_of(step)
    return len(theirs) != len(ours) or any(
        not (a.site.kernel and b.site.kernel and a.site.kernel.code_key)
        or (a.site.kernel.code_key, a.site.geometry) != (b.site.kernel.code_key, b.site.geometry)
        or scalar_differences(a, b)
        for a, b in zip(theirs, ours, strict=True)
    )


def _drop(result: DiffResult, cleared: list[OpResult]) -> None:
    result.origin_count -= sum(step.status is Status.ORIGIN for step in cleared)
    result.origins = [step for step in result.origins if step not in cleared]
    result.suspects = [step for step in result.suspects if step not in cleared]
    for step in cleared:
        step.status, step.reason = Status.GROWTH, Reason.CLEARED_BY_REPLAY
    if cleared:
        more = f" and {counted(len(cleared) - 1, 'more step')}" * (len(cleared) > 1)
        text = f"replay cleared {brief(cleared[0], result.processes)}{more}: {Reason.CLEARED_BY_REPLAY.text}"
        result.coverage.notes.insert(0, Remark(text, Topic.HUNT))
