"""Turns evidence into what a reader sees. It is brief for every op, and full for the few that are named."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from hiptrace.compare.align.context import context_of
from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.sides import Side
from hiptrace.compare.blame.coverage import locate
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.blame.rules import Case
from hiptrace.compare.evidence.records import Access, Evidence, Function, Input, Intruder, Output
from hiptrace.compare.evidence.scanning import mask_of, read
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.facts.footprints import footprints
from hiptrace.compare.facts.lapses import last_given
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, OperandResult, OpResult, Writer
from hiptrace.compare.values.allowance import GAIN
from hiptrace.compare.values.comparer import unequal
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.tolerance import Limit
from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.ops import Operand
from hiptrace.model.spans import Span

_OPERANDS = 16
_EXPLAINED = 32  # Ops for each reason. Each costs a search of the run.
_SCANNED_BYTES = 64 << 20
_SAMPLE_BYTES = 256
_FORGIVEN = {
    Reason.IGNORED: "ignored",
    Reason.WITHIN_BASELINES: "within the noise of the baselines",
    Reason.FORGIVEN_BEFORE: "no larger than the rounding in its inputs",
    Reason.UNMEASURED: (
        "only digests were kept, and it may be stale bytes, addresses, rounding or another stream's work"
    ),
}
Verdicts = Sequence[tuple[Case, Reason]]


class Describer:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._scanner, self._sides = scene, scene.scanner, scene.sides
        self._explained: Counter[tuple[Reason, Status]] = Counter()
        self._pairs: WeakKeyDictionary[OpResult, Sequence[Pair]] = WeakKeyDictionary()
        self._intruders: WeakKeyDictionary[OpResult, Intruder] = WeakKeyDictionary()
        self._readers: WeakKeyDictionary[OpResult, str] = WeakKeyDictionary()

    def outline(self, evidence: Evidence, result: OpResult) -> None:
        result.a, result.b, result.cause = evidence.a, evidence.b, evidence.cause
        result.notes = list(evidence.notes)
        result.ops = evidence.all_ops
        result.predates = evidence.intruder is not None and evidence.intruder.predates
        result.lapses = evidence.lapses if evidence.intruder is Intruder.STRAY else (None, None)
        read = [item for item in evidence.inputs if item.access is not Access.OVERWRITTEN]
        result.inputs_equal = not (read or evidence.displaced)
        result.on_trust = evidence.on_trust
        result.other_scalars = evidence.function is Function.OTHER_SCALARS
        if evidence.outputs or evidence.fact or evidence.inputs:
            self._pairs[result] = evidence.pairs or self._pairs.get(result, ())
            by_pair: dict[Pair, OperandResult] = {}
            for item, pair in ((item, item.pair) for item in read if item.pair):
                operand = _operand(by_pair, pair)
                operand.input_differs = True
                operand.input_error = max(operand.input_error, item.error.worst)
            for pair in evidence.displaced:
                _operand(by_pair, pair).displaced = True
            result.operands = list(by_pair.values())
        if evidence.intruder:
            self._intruders[result] = evidence.intruder
        if evidence.met_by and evidence.cause is Cause.MISSING:
            # The reader is of the run that has the op, and the other run numbers its launches otherwise.
            self._readers[result] = f"{locate(evidence.met_by)} of {'A' if evidence.a else 'B'}"

    def add_outputs(self, result: OpResult, verdicts: Verdicts, worst: Case) -> None:
        for case, reason in verdicts:
            output, pair = case.output, case.output.pair
            a, b = _written_through(output)
            operand = next(
                (each for each in result.operands if each.a is a and each.b is b and not each.output_differs),
                None,
            )
            if operand is None:
                result.operands.append(operand := OperandResult(a, b, pair.size))
            operand.typed, operand.output = output.typed, _as_writer_counts(output)
            operand.output_differs = output.mismatch is None or output.mismatch.different > 0
            operand.forgiven, (operand.only_a, operand.only_b) = _FORGIVEN.get(reason), output.only
        if len(result.operands) > 1:
            result.operands.sort(key=_likeliest_first(verdicts))
        mismatch, result.allowance = worst.output.mismatch, worst.allowance
        result.input_error = max((item.error.worst for item in worst.read), default=0)
        result.error = (
            mismatch.error
            if mismatch
            else result.input_error
            if worst.evidence.is_copy and result.input_error
            else math.nan
        )
        result.rtol = mismatch.rtol if mismatch else 0

    def add_reader(self, result: OpResult) -> None:
        if result in self._readers:
            result.notes.append(f"that first mattered to {self._readers[result]}")

    def explain(self, evidence: Evidence, result: OpResult, verdicts: Verdicts) -> None:
        """Adds the indices of what stands out from the noise, stale bytes and last writers."""
        self._explained[result.reason, result.status] += 1
        if self._explained[result.reason, result.status] > _EXPLAINED and not self.is_asked_about(result):
            return
        for case, reason in verdicts:
            operand = next((each for each in result.operands if each.output is case.output.mismatch), None)
            if operand and operand.values and evidence.in_turn and not evidence.is_copy:
                self._sharpen(case, operand, named=reason.status is Status.ORIGIN)
                self._note_unwritten(case.output.pair, operand, result)
        result.other_gains = next(
            (case.peers.gains for case, _ in verdicts if case.allowance is result.allowance),
            [],
        )
        for pair in (
            evidence.pairs[:_OPERANDS] if result.reason.status in (Status.ORIGIN, Status.SUSPECT) else ()
        ):
            own = [
                item
                for item in evidence.inputs
                if item.pair is pair and item.access is not Access.OVERWRITTEN
            ]
            self._explain_input(result, pair, own)

    def is_asked_about(self, result: OpResult) -> bool:
        run, launch = self._scene.request.explained or (0, 0)
        return any(op.launch == launch and op.site.kernel for op in result.ops[run])

    def _sharpen(self, case: Case, operand: OperandResult, *, named: bool) -> None:
        """An origin's count leaves out the elements that noise explains."""
        output, mismatch, pair = case.output, operand.values, case.output.pair
        tolerance = self._scanner.treatment(pair).tolerance
        assert mismatch is not None
        noise = case.allowance.worst if case.allowance and case.is_noisy and named else 0
        floor = max(noise, output.usual.limit if output.usual else 0)
        if (
            (output.usual or mismatch.rtol)
            and mismatch.rtol < floor < mismatch.error
            and not mismatch.matches
        ):
            limit = Limit(rtol=floor, scaled=True)
            tolerance = replace(tolerance, limits=dict.fromkeys(tolerance.limits, limit), exact=False)
        elif mismatch.first is not None:
            return
        else:
            floor = 0
        if not tolerance.unordered and (found := self._scanner.output(pair, tolerance, [], detailed=True)):
            operand.output, operand.noise = replace(found.mismatch, rtol=mismatch.rtol), floor

    def _note_unwritten(self, pair: Pair, operand: OperandResult, result: OpResult) -> None:
        """An element that one run did not change may have been stored again as it was.

        It was left unwritten only if the op changed others, and it holds another kernel's varied values.
        """
        run, mismatch = int(operand.only_a > 0), operand.values
        before, after = self._scanner.before(pair), self._scanner.after(pair)
        if not (
            (operand.only_a or operand.only_b)
            and operand.typed
            and mismatch
            and mismatch.first
            and before
            and after
        ):
            return
        size = operand.typed.element.size
        start = mismatch.first.index * size
        stop = start + max(min(_SAMPLE_BYTES // size, operand.only_a or operand.only_b), 1) * size
        old, new = (read(both[run], start, stop, pair.size) for both in (before, after))
        if (old[:size] != new[:size]).any():
            return
        writers = self._writers(pair, (start, min(start + size, pair.size)), (run,))
        garbage = (read(before[1 - run], start, stop, pair.size) != old).any() and not writers
        left = old.reshape(-1, size)[~unequal(old, new, size)]
        foreign = (
            all(writer.op.name != result.name for writer in writers) and len(np.unique(left, axis=0)) > 1
        )
        operand.unwritten = bool(garbage or foreign)
        operand.writers += writers

    def _explain_input(self, result: OpResult, pair: Pair, inputs: list[Input]) -> None:
        operand = next((each for each in result.operands if each.a is pair.a and each.b is pair.b), None)
        if inputs and operand:
            operand.writers += self._input_writers(pair, inputs)
        elif pair.a.before != pair.b.before and (stale := self._stale_left(pair)):
            if operand is None:
                result.operands.append(operand := OperandResult(pair.a, pair.b, pair.size))
            operand.stale_bytes = stale[0]
            operand.writers += self._writers(pair, stale[1], (0, 1))

    def _input_writers(self, pair: Pair, inputs: list[Input]) -> list[Writer]:
        worst = max(inputs, key=lambda item: item.error.worst)
        if not worst.writers:
            return self._writers(pair, worst.spans[0], (0, 1)) if worst.spans else []
        # What a loop stores again unchanged keeps its old mark, so among like errors the latest counts.
        alike = (item.writers for item in inputs if GAIN * item.error.worst >= worst.error.worst)
        latest = max(filter(None, alike), key=lambda each: each.ops[0].number)
        # Digests cannot tell a write through a lower pointer from one to a neighbour in the same block.
        if latest.a.offset < pair.a.offset and not (pair.a.view or self._scanner.before(pair)):
            return []
        return [Writer(side.label, op, False) for side, op in zip(self._sides, latest.ops, strict=True)]

    def _stale_left(self, pair: Pair) -> tuple[int, Span] | None:
        """How many bytes differed before an op and were left so, and where the first of them lie."""
        before, after = self._scanner.before(pair), self._scanner.after(pair)
        if not before:
            return None
        spans = before[0].unlike(before[1], 0, pair.size)
        count, scanned, first = 0, 0, None
        for start, a, b, raw_b in self._scanner.blocks(pair, before, spans, None):
            stale = (a != b) & mask_of(spans, start, len(a))
            if after:
                now_a, now_b = (read(side, start, start + len(a), pair.size) for side in after)
                stale &= ~(unequal(a, now_a, 4) | unequal(raw_b, now_b, 4)).repeat(4)
            if first is None and stale.any():
                at = start + int(stale.argmax())
                first = (at - at % 4, min(at - at % 4 + 4, pair.size))
            count, scanned = count + 4 * int(np.count_nonzero(stale.view(np.uint32))), scanned + len(a)
            if scanned > _SCANNED_BYTES:
                break
        return (min(count, pair.size), first) if first else None

    def _writers(self, pair: Pair, span: Span, runs: tuple[int, ...]) -> list[Writer]:
        found = []
        for run in runs:
            side, operand = self._sides[run], (pair.a, pair.b)[run]
            if operand.allocation is not None:
                start, stop = operand.offset + span[0], operand.offset + min(span[1], span[0] + 4096)
                if writer := side.history.last_writer(operand.allocation, start, stop, pair.ops[run].number):
                    found.append(Writer(side.label, *writer))
        return found

    def finish(self, findings: Findings) -> None:
        """Adds the stacks and the context of the ops that a verdict may name."""
        growth = findings.growth
        named = [findings.first_bit, findings.shapes, findings.set_aside, findings.guessed, findings.unsure]
        named += [
            findings.results.worst,
            findings.explained,
            *([growth.began, growth.exceeded, growth.first_integer] if growth else []),
        ]
        for result in dict.fromkeys(filter(None, (*findings.origins, *findings.suspects, *named))):
            self.add_context(result)
        if findings.origins:
            findings.uncaptured_start = _uncaptured_start(self._sides[1], findings.origins[0])

    def add_context(self, result: OpResult) -> None:
        sides = self._sides
        side = sides[result.b is not None]
        result.stack = side.process.stack(result.op.site.stack)
        uses = {
            each.position: use
            for each, use in zip(result.op.operands, footprints(side.process, result.op), strict=True)
        }
        if result.a and result.b:
            result.context = [
                found.text
                for found in context_of(sides, result.a, result.b, list(self._pairs.get(result, ())))
            ]
        for operand in result.operands:
            side, op, own = (sides[1], result.b, operand.b) if operand.b else (sides[0], result.a, operand.a)
            if not (op and own):
                continue
            operand.memory = side.memory(own)
            if not _is_of(op.operands, own):
                continue
            operand.footprint = uses.get(own.position) if op is result.op else None
            result.notes += self._stray_writers(result, operand)
            if result.predates and (user := last_given(side.process, op, own)):
                result.last_given = user[0].window_launch
            if self._intruders.get(result) is Intruder.UNSEEN:
                unseen = side.history.unseen_writes.get(own.allocation or 0)
                if first := unseen and side.process.op(unseen[0]):
                    result.notes.append(f"the first of those is {locate(first)}")
            if operand.typed is None and operand.output_differs:
                declaration = side.types.declaration(op, own)
                typed, hints = declaration.typed, declaration.hints
                operand.typed = typed or (Typed(hints[0], TypeSource.TEMPLATE) if len(hints) == 1 else None)

    def _stray_writers(self, result: OpResult, operand: OperandResult) -> Iterator[str]:
        """No operand reaches past its allocation, so a kernel that writes there looks like an outsider."""
        ends = zip(self._sides, result.lapses, (result.a, result.b), (operand.a, operand.b), strict=True)
        for side, lapse, op, own in ends:
            if not (lapse and lapse.launches and op and own and own.allocation):
                continue
            yield f"in {side.label} it was intact after {locate(lapse.seen)}, so {lapse.text}"
            if suspect := side.history.overrun_suspect(own.allocation, lapse, op.number):
                where = f"in {side.label}, {locate(suspect)}"
                yield f"{where} filled the block just below, and may have overrun it"


def _operand(by_pair: dict[Pair, OperandResult], pair: Pair) -> OperandResult:
    return by_pair.setdefault(pair, OperandResult(pair.a, pair.b, pair.size))


def _is_of(operands: Sequence[Operand], own: Operand) -> bool:
    """An operand of a step may belong to another of its ops."""
    return own.position < len(operands) and operands[own.position][:6] == own[:6]


def _likeliest_first(verdicts: Verdicts) -> Callable[[OperandResult], tuple[bool, bool, int]]:
    """Where only digests show a write into a pool, the operand that lies highest is nearest to it."""
    outputs = [case.output for case, _ in verdicts]
    by_digests = len(outputs) > 1 and not any(each.mismatch and each.mismatch.first for each in outputs)
    if not by_digests:
        return lambda operand: (False, False, own.position if (own := operand.a or operand.b) else 0)
    const = {id(each.pair.a) for each in outputs if each.pair.const}
    highest = {
        a.allocation: a.offset
        for a in sorted((each.pair.a for each in outputs if not each.pair.const), key=lambda a: a.offset)
    }

    def rank(operand: OperandResult) -> tuple[bool, bool, int]:
        own = operand.a or operand.b
        assert own is not None
        return id(own) in const, own.offset < highest.get(own.allocation, 0), own.position

    return rank


def _written_through(output: Output) -> tuple[Operand | None, Operand | None]:
    """The writers' operands, unless theirs begin beyond the difference, as the last of a batch does."""
    pair, written = output.pair, output.written
    start = output.spans[0][0] if output.spans else 0
    both = zip((pair.a, pair.b), written or (), strict=False)
    beyond = any(then and then.offset > now.offset + start for now, then in both)
    return (pair.a, pair.b) if beyond or not written else written


def _as_writer_counts(output: Output) -> Mismatch | None:
    """A mismatch that was found at a later op, with indices from the pointer through which it was written."""
    found, pair = output.mismatch, output.pair
    if not (found and output.typed):
        return found
    ours, theirs = _written_through(output)
    now, then = (pair.b, theirs) if theirs else (pair.a, ours)
    if then is None or then.allocation != now.allocation or then.offset == now.offset:
        return found
    shift = (now.offset - then.offset) // output.typed.element.size
    first, worst = (each and each._replace(index=each.index + shift) for each in (found.first, found.worst))
    return replace(found, first=first, worst=worst, last_index=None, pattern=None)


def _uncaptured_start(side: Side, origin: OpResult) -> str | None:
    """The path of an operand with bytes before it that no launch was given, as ghost cells often are."""
    op = origin.b if origin.cause is Cause.KERNEL else None
    inner = [operand for operand in op.operands if operand.offset][:_OPERANDS] if op else []
    return next((o.path for o in inner if op and not side.history.was_reached_below(o, op.number)), None)
