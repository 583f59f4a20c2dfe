"""Decides, before and after each op of the steered program, which of its operands get A's values."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.align.regions import Tensor, is_scratch, tensors_of
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.gaps import by_pointer
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.facts.content import own_size
from hiptrace.compare.rules import Rules
from hiptrace.compare.steering.differences import Difference, Differences
from hiptrace.compare.steering.follower import Follower
from hiptrace.compare.steering.likeness import Likeness, Partners, Vote
from hiptrace.compare.steering.marks import Marks, Why
from hiptrace.compare.steering.memory import Memory
from hiptrace.compare.steering.remarks import Remarks
from hiptrace.compare.steering.script import Script, job_of
from hiptrace.compare.values.allowance import RELATED, Arithmetic
from hiptrace.compare.values.scalars import unit_of
from hiptrace.model.declarations import TypeSource, declaration_of
from hiptrace.model.elements import ElementType, is_float
from hiptrace.model.ops import Gap, Op, Operand, Role
from hiptrace.model.selectors import op_matches
from hiptrace.model.spans import Span, common, merged
from hiptrace.model.steering import ChunkLists, Orders, Replacement, Write
from hiptrace.store.reader import Process

_AHEAD, _BEHIND = 48, 16  # How many of A's ops may have left what a kernel of B's own has.
_PROBED_BYTES = 1024
_DISTINCT_BYTES = 16  # An output with fewer, such as zeros or one number, says nothing of the place.
_Writes = Generator[Write, bytes | None, bool]


class _Found(NamedTuple):
    """An output of A's that lies within rounding of B's."""

    index: int  # type: ignore[assignment]
    pair: Pair
    difference: Difference
    telling: bool


class ProcessGuide:
    def __init__(
        self, process: Process, rules: Rules, repair: Sequence[str], remarks: Remarks, *, other_waves: bool
    ) -> None:
        self._side, self._rules, self._repair, self._remarks = (
            Side("A", process, rules),
            rules,
            repair,
            remarks,
        )
        self._other_waves = other_waves
        self._memory = Memory(process.file, self._side.snapshots)
        self._differences, self._marks = Differences(self._side, self._memory), (Marks(), Marks())
        self._likeness = Likeness(self._side, self._differences, self._marks, noisy=bool(repair))
        adrift = self._side.starts_anywhere or process.first_op > 1
        self.script = Script(process)
        self._follower = Follower(self.script, self._likeness, self._note_passed, adrift=adrift)
        self._partners: dict[int, Partners | None] = {}  # Of B's ops that are under way.

    def consult(self, op: Op, chunk_lists: ChunkLists, *, after: bool) -> Orders:
        yield from self._memory.fetch(op, chunk_lists, after=after)
        if not after:
            # An upload or a memset is known by what it writes.
            if op.site.kernel or any(each.before and each.role == Role.SOURCE for each in op.operands):
                partners = self._partners[op.number] = self._follower.pair(op)
                return (yield from self._replace_inputs(partners)) if partners else []
            return []
        partners = self._partners.pop(op.number) if op.number in self._partners else self._follower.pair(op)
        if partners:
            self._remarks.note_placed(op)
        if not (_has_values(op) and (not partners or _has_values(partners.ops[0]))):
            for operand in op.operands:
                if operand.role != Role.SOURCE:
                    self._marks[1].put(operand, [(0, operand.size)], Why.UNSEEN)
            return []
        if partners and partners.is_one_kernel:
            return (yield from self._replace_outputs(partners, op))
        return (yield from self._replace_lone_outputs(op, placed=partners is not None))

    def _replace_inputs(self, partners: Partners) -> Orders:
        """What ops with no partner have left, now that both runs are seen to take it up."""
        done = []
        for pair in partners.pairs:
            marks = self._likeness.marks_under(pair) if pair.a.before and pair.b.before else []
            if not marks or pair.a.before == pair.b.before:
                self._mark(pair, [(0, pair.size)] if marks else [], None)
                continue
            element = self._floats_in(pair)
            if element is None or (pair.a.role == Role.SOURCE and self._side.on_host(pair.a)):
                continue
            entry = Replacement(pair.b.position, partners.ops[0].number, far=False)
            unseen = merged(mark[:2] for mark in marks if mark.why is Why.UNSEEN and not self._repair)
            drifted = self._differences.drifted(pair, element, unseen) if unseen else None
            if drifted and (yield from self._write(pair, drifted)):
                done.append(entry)
                continue
            marks = [mark for mark in marks if mark.chosen or not (self._repair or mark.why is Why.UNSEEN)]
            spans = merged(mark[:2] for mark in marks)
            found = self._differences.given(pair, element, spans) if spans else None
            if found is None or found.others:
                continue
            far = not found.is_rounding(_arithmetic(partners.ops, element, other_kernels=True))
            if far and not self._is_result(partners, pair, spans, {mark.why for mark in marks}):
                continue
            if (yield from self._write(pair, found)) and pair.b.before:
                done.append(entry._replace(far=far, own=pair.b.before.hex()))
        return done

    def _is_result(self, partners: Partners, pair: Pair, spans: list[Span], whys: set[Why]) -> bool:
        """Whether an input that is far off is to be replaced all the same, before it can show its effect."""
        if not partners.ops[0].site.kernel:
            to_host = any(self._side.on_host(each) for each in partners.ops[0].operands)
            return to_host and pair.a.size == pair.b.size and whys == {Why.ALONE}
        return bool(self._repair) and self._likeness.is_read(pair, spans) and not _counts_differ(partners.ops)

    def _replace_outputs(self, partners: Partners, op: Op) -> Orders:
        a, done = partners.ops[0], []
        chosen = self._is_chosen(0, a, alone=False) or self._is_chosen(1, op, alone=False)
        pairs = [pair for pair in self._likeness.pairs_of(a, op) if pair.b.allocation is not None]
        outputs = [pair for pair in pairs if any(pair.changed) and not pair.shadowed]
        found = {pair: self._written(pair) for pair in outputs if chosen and pair.a.after != pair.b.after}
        same_job = self._is_same_job(partners) and all(each and not each.others for each in found.values())
        for pair in outputs:
            difference, element = found.get(pair), self._floats_in(pair)
            if difference and element and not difference.others:
                far = not difference.is_rounding(_arithmetic((a, op), element, other_kernels=False))
                if not far or (same_job and (op.site.kernel or self._is_related_upload(a, difference))):
                    self._mark_written(pair, None)
                    if (yield from self._write(pair, difference)):
                        done.append(Replacement(pair.b.position, a.number, far))
                    continue
            equal = pair.a.after == pair.b.after or not chosen or (difference and _is_equal(difference))
            if not equal and element is None:
                self._note_type(pair)
            why = (
                Why.APART
                if op.site.kernel or partners.votes[Vote.APART] * self._is_from_gpu(a)
                else Why.ALONE
            )
            self._mark_written(pair, None if equal else why, chosen=bool(self._repair))
        for pair in outputs if chosen and not op.site.kernel else ():  # One copy may be the longer.
            for marks, own in zip(self._marks, (pair.a, pair.b), strict=True):
                marks.put(own, merged([(pair.size, own.size)]), Why.ALONE, chosen=bool(self._repair))
        if any(each.far for each in done) and not self._repair:
            done += yield from self._replace_causes([pair for pair in pairs if pair not in outputs])
        return done

    def _replace_causes(self, inputs: list[Pair]) -> Orders:
        """Inputs that were far off have now shown that they matter. Later readers get A's."""
        done = []
        for pair in inputs:
            spans = merged(mark[:2] for mark in self._likeness.marks_under(pair) if mark.why is Why.ALONE)
            element = self._floats_in(pair) if spans else None
            found = self._differences.given(pair, element, spans) if element else None
            if found and not found.others and (yield from self._write(pair, found)):
                done.append(Replacement(pair.b.position, pair.ops[0].number, far=False))
        return done

    def _is_same_job(self, partners: Partners) -> bool:
        """Blocks or waves of another size may leave other parts, and other integers mean other work."""
        a, b = partners.ops
        if not a.site.kernel:
            return True
        regridded = a.site.geometry != b.site.geometry or (self._other_waves and _writes_little(a))
        unexplained = partners.votes[Vote.APART] and not self._repair
        return job_of(a) == job_of(b) and not (regridded or unexplained or _counts_differ(partners.ops))

    def _is_related_upload(self, a: Op, difference: Difference) -> bool:
        """Unrelated data may be the same matrix in the layout that B's own kernels want."""
        return not self._is_from_gpu(a) and difference.floats.whole < RELATED

    def _is_from_gpu(self, copy: Op) -> bool:
        return any(each.role == Role.SOURCE and not self._side.on_host(each) for each in copy.operands)

    def _replace_lone_outputs(self, op: Op, *, placed: bool) -> Orders:
        """For a kernel that A lacks here: what is within rounding of something that A wrote nearby."""
        done, chosen = [], self._is_chosen(1, op, alone=True)
        for operand, spans in self._outputs_of(1, op):
            found = self._find_output(op, operand, spans) if op.site.kernel and spans else None
            if found and found.telling:
                self._follower.move_to(found.index, take=False)
                placed = True
            if not (found and chosen):
                self._marks[1].put(operand, spans, Why.ALONE, chosen=chosen and bool(self._repair))
            elif (yield from self._write(found.pair, found.difference)):
                done.append(Replacement(operand.position, found.pair.ops[0].number, far=False))
        if placed:
            self._remarks.note_placed(op)
        elif op.site.kernel:
            self._remarks.note_unplaced(op, known=self.script.has(job_of(op)))
        return done

    def _find_output(self, op: Op, operand: Operand, spans: list[Span]) -> _Found | None:
        script = self.script
        ahead = script.between(script.place, script.place + 4 * _AHEAD)
        behind = script.between(script.place - 1, script.place - 4 * _BEHIND, -1)
        start = spans[0][0] - spans[0][0] % 16
        probe = [(start, min(start + _PROBED_BYTES, spans[0][1]))]
        for index in chain(islice(ahead, _AHEAD), islice(behind, _BEHIND)):
            a = script.ops[index]
            for own in a.operands if a.site.kernel else ():
                if own.after in (None, own.before) or is_scratch(self._side, own):
                    continue
                pair = whole_pair((a, op), own, operand)
                pair.reach = (pair.reach[0], min(pair.reach[1], spans[-1][1] + -spans[-1][1] % 16))
                whole = own.view or own.size >= spans[-1][1]
                if not (whole and (element := self._floats_in(pair))):
                    continue
                left = replace(
                    pair, a=own._replace(before=own.after), b=operand._replace(before=operand.after)
                )
                sample = self._differences.given(left, element, common(probe, spans))
                if not sample or sample.others or sample.floats.whole > RELATED / 2:
                    continue
                found = self._differences.written(pair, element, by_b_alone=True)
                if found and found.is_rounding(_arithmetic((a, op), element, other_kernels=True)):
                    content = self._side.after(own)
                    values = set(content.read(*probe[0]).tobytes()) if content else set()
                    wrote = own.view or changed_spans(self._side, own, *probe[0])
                    if wrote:
                        return _Found(index, pair, found, len(values) >= _DISTINCT_BYTES)
        return None

    def _note_passed(self, op: Op) -> None:
        chosen = bool(self._repair) and self._is_chosen(0, op, alone=True)
        for operand, spans in self._outputs_of(0, op):
            self._marks[0].put(operand, spans, Why.ALONE, chosen=chosen)

    def _outputs_of(self, run: int, op: Op) -> Iterator[tuple[Operand, list[Span]]]:
        """In a pool an operand changes with its neighbours, so it ends where the next output begins."""
        tensors: list[Tensor] = [each for each in tensors_of([op]) if each.operand.allocation is not None]
        changed = [each for each in tensors if each.operand.after not in (None, each.operand.before)]
        writable = [each.operand for each in changed if not declaration_of(op, each.operand).const]
        for _, operand, *_ in by_pointer(changed):
            if operand in writable:
                size = operand.size if operand.view else own_size(operand, writable)
                yield operand, self._changed(run, operand, size)

    def _changed(self, run: int, operand: Operand, size: int) -> list[Span]:
        if run:
            return self._differences.changed_in_b(operand.before, operand.after, operand.size, size)
        return changed_spans(self._side, operand, 0, size)

    def _is_chosen(self, run: int, op: Op, *, alone: bool) -> bool:
        """Under --repair, an op `alone` also counts if it goes on with the output of one that is named."""
        if not self._repair or any(op_matches(pattern, op.site) for pattern in self._repair):
            return True
        marks = (mark for each in op.operands if alone for mark in self._marks[run].over(each, each.size))
        return any(mark.chosen and mark.pointer <= 0 for mark in marks)

    def _written(self, pair: Pair) -> Difference | None:
        """Under a guessed type too, which can show that two outputs are equal."""
        return self._differences.written(pair, self._side.types.type_of(pair.ops[0], pair.a).element)

    def _floats_in(self, pair: Pair) -> ElementType | None:
        """The operand's type, if that is known, is the same in both runs, and has floats."""
        ours = self._side.types.type_of(pair.ops[0], pair.a)
        theirs = None if ours.source is TypeSource.USER else declaration_of(pair.ops[1], pair.b).typed
        if ours.source is TypeSource.GUESS or (theirs and theirs.element.dtype != ours.element.dtype):
            return None
        ignored = self._rules.treatment(pair.ops[0], pair.a).ignore
        return ours.element if ours.element.has_floats and not ignored else None

    def _note_type(self, pair: Pair) -> None:
        typed = self._side.types.type_of(pair.ops[0], pair.a)
        if typed.source is TypeSource.GUESS and typed.element.has_floats and pair.ops[1].site.kernel:
            self._remarks.note_untyped(pair.ops[1], pair.b, typed.element)

    def _write(self, pair: Pair, difference: Difference) -> _Writes:
        """Whether it changed anything."""
        for offset, content in difference.patches:
            if (yield Write(pair.b.position, offset, content)) is None:
                self._remarks.note_failed_write(pair.ops[1])
                return False
        self._mark(pair, difference.spans, None)
        return bool(difference.patches)

    def _mark(self, pair: Pair, spans: list[Span], why: Why | None, *, chosen: bool = False) -> None:
        for marks, operand in zip(self._marks, (pair.a, pair.b), strict=True):
            marks.put(operand, spans, why, chosen=chosen)

    def _mark_written(self, pair: Pair, why: Why | None, *, chosen: bool = False) -> None:
        if why or any(
            marks.over(own, pair.size) for marks, own in zip(self._marks, (pair.a, pair.b), strict=True)
        ):
            spans = merged([*self._changed(0, pair.a, pair.size), *self._changed(1, pair.b, pair.size)])
            self._mark(pair, spans, why, chosen=chosen)


def _has_values(op: Op) -> bool:
    return not op.gaps & ~Gap.POINTER_LIMIT.value


def _is_equal(difference: Difference) -> bool:
    return not (difference.others or difference.patches)


def _counts_differ(ops: tuple[Op, Op]) -> bool:
    """Whether a scalar differs that is no float."""
    return any(
        each.certain and each.error == float("inf") for each in scalar_differences(*ops, padding=False)
    )


def _writes_little(launch: Op) -> bool:
    """Whether an output has so few bytes that it could hold a number for each wave."""
    (x, y, z), (width, height, depth) = launch.site.geometry
    threads = x * y * z * width * height * depth
    return any(each.after != each.before and each.size < threads for each in launch.operands)


def _arithmetic(ops: tuple[Op, Op], element: ElementType, *, other_kernels: bool) -> Arithmetic:
    """As a diff would find it for a step of one launch."""
    scalar = next(field.scalar for field in element.fields if is_float(field.scalar))
    elements = max(each.size for each in ops[0].operands) // scalar.itemsize
    library = other_kernels and bool(ops[0].site.scope.operators)
    return Arithmetic(1, elements, 0, other_kernels, narrowest=unit_of(scalar), library=library)
