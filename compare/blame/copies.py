"""Judges a pair of copies or memsets. A faithful copy is never to blame: it carries its source's marks on."""

from dataclasses import replace
from typing import NamedTuple

from hiptrace.compare.align.context import row_differences
from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.blame.blame import CARRIED, IGNORED, UNSURE
from hiptrace.compare.blame.estimating import estimate_source
from hiptrace.compare.blame.inputs import Input, Intruder
from hiptrace.compare.blame.judge import Judge
from hiptrace.compare.blame.marks import Mark, Taint, sources_of
from hiptrace.compare.blame.stale import like_padding
from hiptrace.compare.results import Cause, OpResult, Status
from hiptrace.model.declarations import TypeSource
from hiptrace.model.ops import Op, Role, detail_of
from hiptrace.model.spans import Span, merged, without

_REMEMBERED_COPIES = 64


class _ShortCopy(NamedTuple):
    """A copy that gave one run's host less than the other's."""

    result: OpResult
    run: int
    allocation: int | None
    lacking: list[Span]


class CopyJudge:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._scanner = judge, judge.scanner
        self._blame, self._findings = judge.blame, judge.findings
        # Of copies that took garbage to the host, which may send it back.
        self._stale_sizes: set[int] = set()
        self._short: _ShortCopy | None = None

    def judge(self, result: OpResult, pairs: list[Pair]) -> None:
        result.cause = Cause.COPY
        dst = next((pair for pair in pairs if pair.a.role == Role.DESTINATION), None)
        src = next((pair for pair in pairs if pair.a.role == Role.SOURCE), None)
        if dst is None:
            return
        rows = any(op.detail and "width" in op.detail and "width" in detail_of(op) for op in dst.ops)
        if src and not rows:
            # Without waiting, the host's side of a copy may have no digest. It is what was copied.
            dst.a = dst.a._replace(before=None, after=dst.a.after or src.a.before)
            dst.b = dst.b._replace(before=None, after=dst.b.after or src.b.before)
        to_host = src is not None and self._scanner.sides[0].on_host(dst.a)
        if dst.a.after is None or dst.b.after is None:
            return
        if dst.a.after == dst.b.after:
            self._findings.unsure_cleared |= to_host
            return
        faithful = src is not None and not rows
        faithful = faithful and all(s.before in (None, d.after) for s, d in ((src.a, dst.a), (src.b, dst.b)))  # type: ignore[union-attr]
        if src and (src.a.allocation is None or src.b.allocation is None):
            same_data = src.a.before == src.b.before
            self._upload(
                result, dst, src, wrong=(same_data and not faithful) or bool(row_differences(*dst.ops))
            )
        elif src and faithful:
            self._carry(result, dst, src, to_host)
        else:
            inputs = self._judge.differing_inputs(src) if src else self._blame.from_host()
            self._judge.conclude(result, pairs, self._judge.outputs([dst], inputs), inputs, None)
        if src and to_host and dst.a.size != dst.b.size:
            self.settle()
            run = int(dst.b.size < dst.a.size)
            short, longer = (src.b, src.a) if run else (src.a, src.b)
            if not self._findings.origins:
                lacking = [(short.offset + short.size, short.offset + longer.size)]
                self._short = _ShortCopy(result, run, short.allocation, lacking)
                if self._holds_doubt(src):  # Later pieces are not compared, so they cannot clear it.
                    self.settle()

    def _holds_doubt(self, src: Pair) -> bool:
        """Whether a difference that was set aside lies where only the longer of two copies reaches."""
        sides = zip(self._scanner.sides, (src.a, src.b), strict=True)
        return any(
            stop > src.size and mark.taint in (Taint.UNSURE, Taint.PENDING)
            for side, own in sides
            for _, stop, mark in side.marks.over(own, max(src.reach))
        )

    def continues_short_copy(self, run: int, op: Op) -> bool:
        """Takes in an extra op, since one run may copy back in pieces what the other copies at once."""
        short = self._short
        if short is None or short.run != run:
            return False
        sources = [o for o in op.operands if o.role == Role.SOURCE and o.allocation == short.allocation]
        lacking = without(short.lacking, [(o.offset, o.offset + o.size) for o in sources])
        self._short = short._replace(lacking=lacking) if lacking else None
        return lacking != short.lacking

    def settle(self) -> None:
        """Blames the last short copy, if nothing has made up for it."""
        short, self._short = self._short, None
        if short and short.result.a and short.result.b:
            a, b = (op.operands[0].size for op in (short.result.a, short.result.b))
            short.result.notes.append(f"it copies {a:,} bytes to the host in A, and {b:,} in B")
            self._findings.add_origin(short.result)

    def _upload(self, result: OpResult, dst: Pair, src: Pair, *, wrong: bool) -> None:
        result.cause = Cause.COPY if wrong else Cause.INPUT
        inputs = [] if wrong else self._blame.from_host()
        writes = self._judge.outputs([dst], inputs)
        hold = None
        if writes and not wrong:
            hold = Taint.PENDING if dst.size in self._stale_sizes else self._judge.doubt_about(dst)
            if dst.a.before and src.a.before == src.b.before:
                return  # Only the padding between rows differs.
        self._judge.conclude(result, [dst], writes, inputs, hold)

    def _carry(self, result: OpResult, dst: Pair, src: Pair, to_host: bool) -> None:
        judge, findings = self._judge, self._findings
        src.a, src.b = src.a._replace(before=dst.a.after), src.b._replace(before=dst.b.after)
        both = self._scanner.before(src)
        if self._scanner.treatment(dst).ignore:
            self._blame.lay(dst, [(0, dst.size)], Mark(Taint.IGNORED))
            return
        explained = src.a.size == src.b.size and judge.pin_on_blind_launch(src, result if to_host else None)
        comparable = both or (src.a.size == src.b.size and judge.inputs.is_reproducible(src))
        intruder = judge.inputs.intruder(src) if comparable else None
        # Before a hunt's window each place agreed with its partner, but this is another place.
        displaced = (
            intruder is Intruder.OLD
            and judge.request.earlier_ops_agree
            and self._scanner.places.displaced(src.a, src.b)
        )
        if comparable and (intruder is None or displaced):
            judge.intrusion(src, Intruder.ELSEWHERE)
        find = judge.inputs.find if explained else judge.differing_inputs
        inputs = find(src) if both or src.a.size == src.b.size else []
        if to_host:
            inputs = [item for item in inputs if not self._is_returned_padding(item)]
            self._blame.promoter.promote([item for item in inputs if _waits(item)])
            inputs = [self._delivered(result, item) for item in inputs]
        self._blame.lay(dst, [(0, dst.size)], Mark(Taint.STALE, written=dst.result))
        for item in sorted(inputs, key=lambda item: item.taint):
            mark = replace(
                item.mark, error=item.error, written=item.mark.written if _waits(item) else dst.result
            )
            if to_host and item.taint is Taint.NOISE:
                mark.laid_as = Taint.NOISE
            self._blame.lay(dst, item.spans, mark)
            if to_host:
                self._blame.reach_host(mark)
        self._grade(result, dst, src, inputs, to_host)
        if to_host and result.status is Status.VICTIM and len(findings.sent) < _REMEMBERED_COPIES:
            findings.sent[dst.a.after, dst.b.after] = sources_of(item.mark for item in inputs)[0]
        judge.conclude(result, [dst, src], [], [], None)

    def _is_returned_padding(self, item: Input) -> bool:
        """The host gets back the garbage that it uploaded between the fields of its structs."""
        source, written = item.mark.sources[0] if _waits(item) else None, item.mark.written
        if not (source and source.cause is Cause.INPUT and source.a and source.b):
            return False
        if not (written and written.a and written.b and item.mismatch):
            return False
        a, b = (operand._replace(before=operand.after) for operand in (written.a, written.b))
        upload = whole_pair((source.a, source.b), a, b)
        return like_padding(self._scanner, upload, [(0, upload.size)], recurring=True)

    def _delivered(self, result: OpResult, item: Input) -> Input:
        """What reaches the host matters, whatever was thought of it before."""
        typed = item.pair and item.pair.result.typed
        if item.taint is Taint.NOISE and item.mismatch and typed and typed.source is TypeSource.GUESS:
            self._findings.guessed = self._findings.guessed or result
        if not _waits(item):
            return item
        return item._replace(taint=Taint.FAULT, mark=replace(item.mark, laid_as=Taint.FAULT))

    def _grade(self, result: OpResult, dst: Pair, src: Pair, inputs: list[Input], to_host: bool) -> None:
        top = max((item.taint for item in inputs), default=Taint.STALE)
        both, operand = self._scanner.before(src), dst.result
        if both is None and top is not Taint.IGNORED and self._agrees_by_sketches(result, dst, src, inputs):
            self._findings.unsure_cleared |= to_host
            return
        if both is None and top < Taint.PENDING and top is not Taint.IGNORED:
            operand.output_differs, operand.forgiven = True, UNSURE
            if to_host:
                self._blame.note_unsure(result)
                self._findings.unsure_copied = self._findings.unsure_copied or result
                if top is Taint.UNSURE:
                    self._blame.unsure_host = Mark(top, sources_of(item.mark for item in inputs))
            return
        if top is Taint.STALE:
            if to_host and both and self._scanner.differs(src, both, [(0, src.size)]):
                self._findings.stale_copied = self._findings.stale_copied or result
                self._stale_sizes.add(dst.size)
            return
        operand.output_differs = True
        result.error = result.input_error = max(item.error for item in inputs)
        result.status = {Taint.FAULT: Status.VICTIM, Taint.GROWTH: Status.GROWTH}.get(top, Status.NOISE)
        if result.status is Status.NOISE:
            operand.forgiven = IGNORED if top is Taint.IGNORED else CARRIED
        for source in sources_of(item.mark for item in inputs) if top is Taint.FAULT else ():
            if _number(source.a) != _number(result.a):
                source.victims += 1
        if both and (self._judge.request.detailed or self._judge.request.thorough):
            spans = merged(span for item in inputs if item.taint > Taint.STALE for span in item.spans)
            if measured := self._scanner.measure(src, both, spans, detailed=self._judge.request.detailed):
                operand.output, operand.typed, result.rtol = measured[0], src.result.typed, measured[0].rtol

    def _agrees_by_sketches(self, result: OpResult, dst: Pair, src: Pair, inputs: list[Input]) -> bool:
        """Whether all that is copied is within tolerance, or within the rounding that was forgiven before."""
        found = (
            estimate_source(self._scanner, src)
            if all(item.taint < Taint.PENDING for item in inputs)
            else None
        )
        allowance = max((item.allowance for item in inputs), default=0)
        if not found or not (
            found.matches or (found.rtol < allowance >= found.error and not found.concentrated)
        ):
            return False
        operand = dst.result
        operand.output_differs, operand.output, operand.forgiven = True, found, CARRIED
        operand.typed = self._scanner.declaration(src).typed
        result.status, result.rtol = Status.NOISE, found.rtol
        result.error = result.input_error = found.error
        self._findings.identical = False
        return True


def _waits(item: Input) -> bool:
    return item.taint is Taint.PENDING or (item.taint is Taint.STALE and bool(item.mark.sources))


def _number(op: Op | None) -> int | None:
    return op and op.number
