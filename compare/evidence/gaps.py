"""Steps that only the flow of data shows: the ops between two that are paired, or one that a run lacks.

Each byte that such ops write carries their `Work`. When a paired op is given those bytes in both runs, they
are compared, as the output of a step that consists of both runs' work.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakSet

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.places import Place, place_of
from hiptrace.compare.align.regions import Tensor, is_scratch
from hiptrace.compare.evidence.arithmetic import arithmetic_of, with_sizes
from hiptrace.compare.evidence.estimating import estimate_left
from hiptrace.compare.evidence.garbage import ever_written
from hiptrace.compare.evidence.ledger import Mark, Marked
from hiptrace.compare.evidence.outputs import is_explained, leave, output_of
from hiptrace.compare.evidence.records import (
    HELD,
    HOST,
    MEANINGLESS,
    Doubt,
    Evidence,
    Function,
    Input,
    Member,
    Nature,
    Output,
    Trace,
    Work,
    error_of,
    ownerless,
)
from hiptrace.compare.evidence.scanning import Measured, changed_spans
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.facts.pools import reach_of
from hiptrace.compare.results import Cause
from hiptrace.compare.values.allowance import NO_ERROR, RELATED, Error
from hiptrace.model.declarations import declaration_of
from hiptrace.model.ops import Op, Operand, OpKind, Role
from hiptrace.model.scopes import COPY_OPERATOR
from hiptrace.model.spans import Span, common, merged, without
from hiptrace.model.tensors import Use

_MEMBERS = 256  # Of longer work, the first and the last half of this many ops are kept.
_INPUTS = 16
NO_WORK = Work()


def joined(works: Iterable[Work]) -> Work:
    listed = [work for work in works if any(work)]
    if not listed:
        return NO_WORK
    # The outputs of one op share their members, which an op that reads them all brings hundreds of times.
    distinct = {id(work.members): work.members for work in reversed(listed)}
    numbered = {member.op.number: member for own in reversed(distinct.values()) for member in own}
    members = [numbered[number] for number in sorted(numbered)]
    del members[_MEMBERS // 2 : -_MEMBERS // 2]
    inputs = dict.fromkeys(trace for work in listed for trace in work.inputs)
    unchecked = {op.number: op for work in listed for op in work.unchecked if op.number not in numbered}
    return Work(
        tuple(members),
        tuple(sorted(inputs, key=_weight, reverse=True)[:_INPUTS]),
        tuple(unchecked.values())[-_INPUTS:],
    )


def with_unchecked(evidence: Evidence, works: Sequence[Work]) -> Evidence:
    """For a step that went wrong: adds the ops that wrote those of its inputs which were never compared."""
    assert evidence.ops is not None
    # An op that one run's half of the step reaches back over brings its partner along.
    partners = [[each.partner for each in work.members if each.partner] for work in reversed(works)]
    ours, theirs = (
        sorted({op.number: op for op in (*work.unchecked, *more, *ops)}.values(), key=lambda op: op.number)
        for ops, work, more in zip(evidence.ops, works, partners, strict=True)
    )
    return replace(evidence, ops=(ours, theirs)) if all(evidence.ops) else evidence


def _weight(trace: Trace) -> tuple[bool, float]:
    return trace is HOST or trace.nature is Nature.UNMEASURED, trace.error.worst


def cause_of(op: Op) -> Cause:
    if op.site.kind is OpKind.LAUNCH:
        return Cause.KERNEL
    uploads = any(each.role == Role.SOURCE and each.allocation is None for each in op.operands)
    return Cause.INPUT if uploads else Cause.COPY


def is_open(mark: Mark, pair: Pair) -> bool:
    """Whether what it stands for has not been compared with what the other run has at the pair's place."""
    return mark.trace.work not in (None, HELD) and not mark.joins(pair)


def _is_unrelated(run: int, operand: Operand, mark: Mark) -> bool:
    """Whether it is on another array than a launch is given, and the other run has yet another there."""
    own, members = mark.written[run], mark.trace.work[run].members if mark.trace.work else ()
    elsewhere = own is not None and operand.role == Role.REACHED and own.offset != operand.offset
    return elsewhere and bool(members) and members[-1].recompiled


class LoneOutput(NamedTuple):
    tensor: Tensor
    spans: list[Span]
    work: Work
    trace: Trace


class Gaps:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._used_up: WeakSet[Trace] = WeakSet()
        self.launches = [0, 0]  # Of each run, those without a partner that are in a compared step.
        self._settled: tuple[set[int], set[int]] = set(), set()
        self._last_settled = [0, 0]
        self._recent: tuple[dict[Place, LoneOutput], dict[Place, LoneOutput]] = {}, {}

    def take_unused(self) -> list[dict[Place, LoneOutput]]:
        """For each run, what its kernels have left alone since the last call, and nothing has taken up."""
        recent, self._recent = self._recent, ({}, {})
        if not all(recent):
            return [{}, {}]
        return [
            {place: each for place, each in own.items() if self._is_unused(run, each)}
            for run, own in enumerate(recent)
        ]

    def _is_unused(self, run: int, output: LoneOutput) -> bool:
        operand = output.tensor.operand
        marked = self._scene.ledger.runs[run].over(operand, operand.size)
        intact = [(start, stop) for start, stop, mark in marked if mark.trace is output.trace] == output.spans
        return intact and output.trace not in self._used_up

    def read_by(self, run: int, tensors: Iterable[Tensor]) -> Work:
        """The work and the differences that one run's ops take up through these operands."""
        works = []
        for op, operand, written, _ in tensors:
            if operand.role == Role.DESTINATION or (written and _is_fresh(op, operand)):
                continue
            is_workspace = is_scratch(self._scene.sides[run], operand)
            reach = reach_of(self._scene.sides[run].process, operand)
            for start, _, mark in self._scene.ledger.runs[run].over(operand, reach):
                trace = mark.trace
                writers = trace.work[run].members if trace.work else ()
                if is_workspace and writers and writers[-1].op.invocation != op.invocation:
                    continue  # What one operator leaves in a workspace means nothing to the next.
                if start and trace.work and mark.is_beside(run, operand):
                    continue
                if trace.work and not trace.same_stage:
                    works.append(self._unsettled(run, trace.work[run]))
                    self._used_up.add(trace)
                elif trace is not MEANINGLESS:
                    works.append(Work((), (trace,)))
        return joined(works)

    def _unsettled(self, run: int, work: Work) -> Work:
        """Without the ops of steps that have since been found to agree."""
        if not work.members or work.members[0].op.number > self._last_settled[run]:
            return work
        members = tuple(each for each in work.members if each.op.number not in self._settled[run])
        agreed = work.members[-1].op.number in self._settled[run]
        return Work(members, work.inputs, (work.members[-1].op,) if agreed else work.unchecked)

    def has_agreed(self, run: int, op: Op) -> bool:
        """Whether it has turned out to be part of a step that agrees."""
        return op.number in self._settled[run]

    def settle(self, works: Sequence[Work], *, agree: bool) -> None:
        """Notes that the work of both runs has been compared."""
        for run, work in enumerate(works):
            if not work.members:
                continue
            extra, settled = self._scene.extra[run], self._settled[run]
            numbers = [member.op.number for member in work.members]
            self.launches[run] += sum(bool(op.site.kernel) and op.number in extra for op, *_ in work.members)
            extra.difference_update(numbers)
            if agree:
                settled.update(numbers)
                self._last_settled[run] = max(self._last_settled[run], *numbers)

    def absorbed_by(self, pair: Pair) -> list[Work]:
        """For other kernels: the work under an operand that they may do themselves, as a fused one does.

        So they may, if only the other run's kernel writes it, or if the other run never launches what did.
        """
        works, ledger = [Work(), Work()], self._scene.ledger
        marked = ledger.over(pair)
        sides = zip(self._scene.sides, (pair.a, pair.b), pair.reach, strict=True)
        writes = (
            [bool(changed_spans(side, own, 0, reach)) for side, own, reach in sides] if any(marked) else []
        )
        for run, operand in enumerate((pair.a, pair.b)):
            for start, stop, mark in marked[run]:
                work = mark.trace.work[run] if mark.trace.work else Work()
                if not (work.members and is_open(mark, pair)) or (start and mark.is_beside(run, operand)):
                    continue
                one_sided = not any(is_open(each, pair) for *_, each in marked[1 - run])
                last = work.members[-1]
                foreign = (last.foreign and (one_sided or any(writes))) or (
                    not (last.op.site.kernel or last.odd) and any(writes)
                )
                if foreign or writes[1 - run] > writes[run]:
                    works[run] = joined([works[run], self._unsettled(run, work)])
                    self._used_up.add(mark.trace)
                    ledger.lay_alone(run, operand, [(start, stop)], MEANINGLESS)
                if writes[1 - run] > writes[run] and last.op.site.kernel and start < pair.size:
                    pair.written_earlier = merged([*pair.written_earlier, (start, min(stop, pair.size))])
        return works

    def leave_alone(
        self, run: int, tensor: Tensor, span: Span, work: Work, nature: Nature = Nature.LONE
    ) -> list[Span]:
        """Marks what an op wrote where nothing of the other run's can be compared with it."""
        scene = self._scene
        spans = changed_spans(scene.sides[run], tensor.operand, *span)
        if not spans and tensor.written and _is_fresh(tensor.op, tensor.operand):
            spans = [span]  # The block held those very values before.
        ignored = scene.request.rules.treatment(tensor.op, tensor.operand).ignore
        trace = MEANINGLESS if ignored else Trace(nature, NO_ERROR, (Work(), work) if run else (work, Work()))
        scene.ledger.lay_alone(run, tensor.operand, spans, trace)
        place, is_array = place_of(tensor.operand), tensor.op.site.kernel and not tensor.operand.view
        if spans and place and is_array and trace.nature is Nature.LONE and len(self._recent[run]) < _MEMBERS:
            self._recent[run][place] = LoneOutput(tensor, spans, work, trace)
        return [] if ignored else spans

    def close(self, pair: Pair, *, beside: bool, surplus: bool = True) -> None:
        """Compares the open marks under an operand, and adds their steps.

        `beside` picks those that the op less likely read: a neighbour's, or what a step seemed to use up.
        """
        marked = self._scene.ledger.over(pair)
        if not any(mark.trace.work for own in marked for _, _, mark in own):
            return
        groups: defaultdict[int, list[Span]] = defaultdict(list)
        for run, operand in enumerate((pair.a, pair.b)):
            waiting = [each for each in marked[run] if is_open(each[2], pair)]
            for start, stop, mark in waiting:
                own = mark.written[run]
                if not own or (mark.trace.nature is Nature.SURPLUS and not surplus):
                    continue
                if _is_unrelated(run, operand, mark):
                    continue
                if mark.trace in self._used_up and self._is_left_over(run, pair, mark, waiting):
                    # It looks like scratch, but an op that only reads from its middle may want a row of it.
                    chosen = beside and own.offset < operand.offset and not any(pair.changed)
                else:
                    chosen = mark.is_beside(run, operand) == beside
                if chosen:
                    groups[(own.offset - operand.offset) * beside].append((start, stop))
        for spans in groups.values():
            self._close(pair, merged(spans), marked)

    def has_unrelated(self, pair: Pair) -> bool:
        """Whether `close` leaves marks under it, which the op may have read all the same."""
        sides = zip((0, 1), (pair.a, pair.b), self._scene.ledger.over(pair), strict=True)
        return any(_is_unrelated(run, own, mark) for run, own, marked in sides for *_, mark in marked)

    def _is_left_over(self, run: int, pair: Pair, mark: Mark, waiting: list[Marked]) -> bool:
        """What its own step went on to use is scratch, unless this op reads it by the same pointer."""
        own, operand = mark.written[run], (pair.a, pair.b)[run]
        members = mark.trace.work[run].members if mark.trace.work else ()
        # A kernel or a copy that the other run has too is no helper of another algorithm.
        is_shared = members and (members[-1].is_lone_shared_launch or members[-1].is_longer_copy)
        if own is None or own.view or is_shared:
            return False
        newer = any(_last_op(run, other) > _last_op(run, mark) and not start for start, _, other in waiting)
        overwritten = changed_spans(self._scene.sides[run], operand, 0, pair.reach[run])
        return (
            own.offset != operand.offset
            or (newer and operand.role != Role.SOURCE)
            or bool(overwritten and not overwritten[0][0] and not pair.const)
        )

    def _close(self, pair: Pair, spans: list[Span], marked: Sequence[list[Marked]]) -> None:
        scene = self._scene
        marks = [[mark for start, stop, mark in own if common([(start, stop)], spans)] for own in marked]
        works = self._without_scratch(_works_under(marks), marks)
        # A provisional output that this step goes on with is its own, also where it did not write.
        begun = {mark.trace for own in marks for mark in own if mark.trace.work not in (None, HELD)}
        rest = (each for own in marked for each in own if each[2].trace in begun and each[2].joins(pair))
        spans = merged([*spans, *((start, stop) for start, stop, _ in rest)])
        both_wrote = all(work.members for work in works)
        if not (both_wrote or any(self._unsettled(run, work).members for run, work in enumerate(works))):
            scene.ledger.lay(pair, spans, MEANINGLESS)  # It is the scratch of a step that agreed.
            return
        measured, doubt = None, None
        writers = _last_written(0, marks[0]), _last_written(1, marks[1])
        if both := scene.scanner.before(pair):
            select = partial(ever_written, scene.sides, pair) if not pair.a.view else None
            measured = scene.scanner.measure(pair, both, spans, select)
            if not (measured and measured.mismatch.different):
                scene.ledger.lay(pair, spans, None)
                self.settle(works if both_wrote else (Work(), Work()), agree=True)
                return
        elif estimate := estimate_left(scene.scanner, pair, writers):
            # A sketch does not say which of the steps that wrote an array made its error.
            alone = not any(without([(start, stop)], spans) for own in marked for start, stop, _ in own)
            if alone or estimate.matches:
                measured = Measured(estimate, spans)
            else:
                doubt = Doubt.GARBAGE
        elif both_wrote or any(
            each.partner and each.op.site.kernel for work in works for each in work.members
        ):
            doubt = Doubt.GARBAGE
        a, b = (each._replace(before=None, after=each.before) for each in (pair.a, pair.b))
        output = output_of(scene, replace(pair, a=a, b=b), measured)
        output = output._replace(spans=output.spans if measured else spans, doubt=doubt, written=writers)
        scene.ledger.lay(pair, spans, None)
        self.add_step(works, output._replace(delivered=False), pair.ops[not works[0].members])

    def _without_scratch(self, works: tuple[Work, Work], marks: list[list[Mark]]) -> tuple[Work, Work]:
        """A memset in one run is no partner of what an agreeing step used up there in the other."""
        for run in (0, 1):
            only_set = works[1 - run].members and not any(op.site.kernel for op, *_ in works[1 - run].members)
            used_up = all(mark.trace in self._used_up for mark in marks[run])
            if only_set and used_up and not self._unsettled(run, works[run]).members:
                return (works[0], Work()) if run else (Work(), works[1])
        return works

    def add_step(
        self, works: tuple[Work, Work], output: Output, reader: Op | None, *, held: bool = False
    ) -> None:
        """With a `reader`, it is held too: that op may not read it after all."""
        scene = self._scene
        a, b, cause, notes = _goes_by(works)
        ops = [member.op for member in works[0].members], [member.op for member in works[1].members]
        inputs = [Input(trace, self._error_of(trace, works)) for trace in joined(works).inputs]
        function = Function.OTHER_KERNELS if all(ops) else Function.UNKNOWN
        if all(ops) and error_of(output.mismatch).whole >= RELATED and (text := _lost_memset_text(works)):
            inputs, notes = [*inputs, ownerless(Error.unbounded())], [*notes, text]
        evidence = Evidence(
            a,
            b,
            cause,
            [],
            inputs,
            [],
            ops,
            function,
            arithmetic_of(scene, ops, function),
            notes,
            in_turn=False,
        )
        if all(ops):
            self.settle(works, agree=is_explained(evidence, output))
        if not is_explained(evidence, output):
            evidence = with_unchecked(with_sizes(scene, evidence), works)
        output = leave(scene, evidence, output, works if reader or held else None)
        scene.out_of_turn.append(replace(evidence, outputs=[output], met_by=reader))

    def _error_of(self, trace: Trace, works: tuple[Work, Work]) -> Error:
        """A loop that tests its data on the host may stop a turn earlier or later on any difference."""
        if trace is not HOST:
            return trace.error
        downloads = zip(works, self._scene.last_lone_download, strict=True)
        steered = any(work.members and work.members[0].op.number < last for work, last in downloads)
        return Error.unbounded() if steered else self._scene.host or NO_ERROR


def _works_under(marks: Sequence[list[Mark]]) -> tuple[Work, Work]:
    """A provisional trace that only one run took up was no result, so its work is part of the step."""
    works = [
        joined(
            mark.trace.work[run] if mark.trace.work else Work((), (mark.trace,))
            for mark in own
            if mark.trace is not MEANINGLESS
        )
        for run, own in enumerate(marks)
    ]
    for run, work in enumerate(list(works)):
        halves = [
            each
            for each in work.inputs
            if each.work not in (None, HELD) and each not in works[1 - run].inputs
        ]
        kept = work._replace(inputs=tuple(each for each in work.inputs if each not in halves))
        works[run] = joined([kept, *(each.work[run] for each in halves if each.work)])
    return works[0], works[1]


def _goes_by(works: tuple[Work, Work]) -> tuple[Op | None, Op | None, Cause, list[str]]:
    """The ops that a step is named after.

    That is the one op that the other run has no counterpart for, or else launches rather than the memsets
    and uploads around them.
    """
    launches = [[each for each in work.members if each.op.site.kernel] or work.members for work in works]
    odd = [(run, each) for run in (0, 1) for each in launches[run] if each.odd]
    odd = odd or [(run, each) for run in (0, 1) for each in works[run].members if each.is_longer_copy]
    if all(launches) and len(odd) != 1:
        ours, theirs = map(_main, launches)
        return ours.op, theirs.op, cause_of(theirs.op), list(theirs.notes) * (ours.op.name == theirs.op.name)
    run = int(not launches[0])
    first = works[run].members[0]
    # A series that one run lacks goes by its start. Kernels that it never has may be trials: the last counts.
    lone = launches[run][-1 if launches[run][-1].foreign else 0]
    run, (op, partner, cause, notes, *_) = (
        odd[0] if len(odd) == 1 else (run, first if first.partner else lone)
    )
    return (partner, op, cause, list(notes)) if run else (op, partner, cause, list(notes))


def _lost_memset_text(works: tuple[Work, Work]) -> str | None:
    """Words for the one memset that a run lacks. Its own kernels may need none, or may have read garbage."""
    memsets = [[each for each in work.members if each.op.site.kind is OpKind.MEMSET] for work in works]
    for label, own, other in zip("AB", memsets, memsets[::-1], strict=True):
        if not other and (lost := next((each.op for each in own if each.odd), None)):
            return f"only {label} first sets memory that the step is given, by {lost.name} (op {lost.number})"
    return None


def _main(members: Sequence[Member]) -> Member:
    """The last op, but for a copy that merely follows."""
    return next(
        (each for each in reversed(members) if each.op.site.scope.operator != COPY_OPERATOR), members[-1]
    )


def _last_op(run: int, mark: Mark) -> int:
    members = mark.trace.work[run].members if mark.trace.work else ()
    return members[-1].op.number if members else 0


def _last_written(run: int, marks: list[Mark]) -> Operand | None:
    """The nearest pointer describes a difference best."""
    own = [operand for mark in marks if mark.trace.work and (operand := mark.written[run])]
    return max(own, key=lambda operand: operand.offset, default=None)


def _is_fresh(op: Op, operand: Operand) -> bool:
    """Whether an operator's first op is given this output, so that what lay there means nothing."""
    return bool(operand.view and operand.view.use is Use.OUTPUT and op.invocation == op.number)


def by_pointer(tensors: Iterable[Tensor]) -> list[Tensor]:
    """In the order to mark them in: the last mark stays, and in a pool that must be the nearest pointer's."""
    return sorted(
        tensors, key=lambda each: (not declaration_of(each.op, each.operand).const, each.operand.offset)
    )


def member_of(op: Op, partner: Op | None) -> Member:
    return Member(op, partner, cause_of(op))
