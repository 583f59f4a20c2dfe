"""Decides, from an op's differing inputs and outputs, whether it is an origin, and marks what it wrote."""

import math
from typing import NamedTuple

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.blame.findings import Findings, Request
from hiptrace.compare.blame.inputs import Input, Inputs
from hiptrace.compare.blame.marks import Mark, Taint, link_of, sources_of
from hiptrace.compare.blame.noise import JUMP, STEP, Baseline, jumps
from hiptrace.compare.blame.promotion import Promoter
from hiptrace.compare.blame.scanning import Scanner
from hiptrace.compare.blame.stale import depends_on_timing, may_hold_pointers, may_keep_garbage
from hiptrace.compare.results import Growth, OpResult, Status
from hiptrace.model.declarations import TypeSource, declaration_of
from hiptrace.model.ops import Role
from hiptrace.model.spans import Span, common, without

IGNORED, UNSURE, CARRIED, USUAL = (
    "ignored",
    "only digests were kept, and it may be stale bytes, addresses, rounding or another stream's work",
    "no larger than the rounding in its inputs",
    "within the noise of the baselines",
)
Sources = tuple[OpResult, ...]


class Write(NamedTuple):
    """Where an output differs."""

    pair: Pair
    spans: list[Span]

    @property
    def error(self) -> float:
        return self.pair.result.output.error if self.pair.result.output else math.nan


class Blame:
    def __init__(
        self,
        scanner: Scanner,
        inputs: Inputs,
        findings: Findings,
        request: Request,
        baseline: Baseline | None,
    ) -> None:
        self._scanner, self._inputs, self._findings = scanner, inputs, findings
        self._request, self._baseline = request, baseline
        self.promoter = Promoter(scanner, inputs, findings)
        self.host: Mark | None = None  # Stands for all the differing data that the host has received.
        self.unsure_host: Mark | None = None  # The same, for data that may differ only in stale bytes.
        self.held: tuple[OpResult, Taint] | None = None  # The last op that was set aside, and how.
        self._victim_errors: dict[str, float] = {}  # By kernel, when it was last a victim.
        self._unsure_kernels: set[str] = set()

    def settle(
        self, result: OpResult, writes: list[Write], inputs: list[Input], hold: Taint | None = None
    ) -> None:
        """With `hold`, an op that would be an origin is set aside under that taint instead."""
        live = [
            item if hold else self.promoter.used(item)
            for item in inputs
            if item.taint > Taint.STALE and not item.apart
        ]
        top = max((item.taint for item in live), default=Taint.STALE)
        result.input_error = max((item.error for item in live if item.taint >= Taint.NOISE), default=0)
        if any(
            item.mark.raced and item.pair and not depends_on_timing(self._scanner, item.pair) for item in live
        ):
            self._findings.outlasted = self._findings.outlasted or result
        for write in writes:
            self._findings.identical = False
            self._forgive(result, write, live, top)
        counted = [write for write in writes if write.pair.result.output_differs]
        exceeding = [write for write in counted if write.pair.result.exceeds]
        if worst := max(exceeding or counted, key=lambda write: write.error, default=None):
            result.error = worst.error
            result.rtol = worst.pair.result.output.rtol if worst.pair.result.output else 0
        if exceeding:
            taint, sources = self._blame(result, exceeding, live, hold)
        else:
            taint, sources = self._excuse(result, counted, live, top)
        if taint is Taint.FAULT and result not in sources and counted:
            for source in sources:
                source.victims += 1
        for write in writes:
            self._mark(result, write, taint, sources, live)

    def reach_host(self, mark: Mark) -> None:
        if mark.taint not in (Taint.NOISE, Taint.GROWTH, Taint.FAULT):
            return
        both = [mark, self.host] if self.host else [mark]
        self.host = Mark(
            max(each.taint for each in both),
            sources_of(both),
            max(each.error for each in both),
            math.inf,
            max(each.allowance for each in both),
            any(each.integers for each in both),
        )

    def from_host(self) -> list[Input]:
        return [Input(None, self.host, [], self.host.taint, self.host.error)] if self.host else []

    def note_unsure(self, result: OpResult) -> None:
        result.status = Status.UNKNOWN
        self._findings.unsure = self._findings.unsure or result
        if result.name not in self._unsure_kernels:
            self._unsure_kernels.add(result.name)
            self._findings.unsure_cleared = False

    def _forgive(self, result: OpResult, write: Write, live: list[Input], top: Taint) -> None:
        pair, operand, mismatch = write.pair, write.pair.result, write.pair.result.output
        treatment = self._scanner.treatment(pair)
        noise = self._baseline.noise(pair.ops[0], pair.a.path) if self._baseline else None
        if treatment.ignore:
            operand.forgiven = IGNORED
        elif not operand.exceeds:
            guessed = operand.typed and operand.typed.source is TypeSource.GUESS
            if (
                guessed
                and mismatch
                and operand.output_differs
                and not (mismatch.reordered and not mismatch.error)
            ):
                self._findings.guessed = self._findings.guessed or result
        elif mismatch is None:
            # Another kernel may do the work of an op that its run lacks.
            pending = any(item.pair is pair and item.taint is Taint.PENDING for item in live)
            explained = top is Taint.FAULT or (pending and pair.ops[0].name == pair.ops[1].name)
            stale = may_keep_garbage(self._scanner, pair) or depends_on_timing(self._scanner, pair)
            excused = noise or top in (Taint.NOISE, Taint.GROWTH) or (stale and not explained)
            clean_launch = top is not Taint.FAULT and pair.a.role == Role.REACHED
            if excused or (clean_launch and may_hold_pointers(self._scanner, pair)):
                operand.forgiven = UNSURE
        elif noise and math.isnan(noise.error):
            operand.forgiven = UNSURE
        elif noise and (
            noise.covers_integers(mismatch.count, mismatch.max_abs)
            if mismatch.integers
            else mismatch.error <= noise.limit
        ):
            operand.forgiven = USUAL
        elif (
            live
            and not mismatch.integers
            and treatment.tolerance.limits is self._request.rules.tolerance.limits
        ):
            allowance = max(item.allowance for item in live)
            carried = mismatch.error <= min(allowance, STEP * result.input_error)
            if carried and allowance > mismatch.rtol and not treatment.tolerance.exact:
                operand.forgiven = CARRIED

    def _excuse(
        self, result: OpResult, counted: list[Write], live: list[Input], top: Taint
    ) -> tuple[Taint, Sources]:
        self.promoter.note_harmless(result, live)
        if unsure := [write.pair.a for write in counted if write.pair.result.forgiven == UNSURE]:
            self.note_unsure(result)
            if any(map(self._scanner.sides[0].on_host, unsure)):
                self._findings.unsure_mapped = self._findings.unsure_mapped or result
        elif counted:
            result.status = Status.NOISE
        if top is Taint.FAULT:
            return top, _sources(live, top)
        noisy = _sources(live, Taint.GROWTH) or _sources(live, Taint.NOISE)
        return Taint.NOISE, noisy or _sources(live, Taint.UNSURE) or (result,)

    def _blame(
        self, result: OpResult, writes: list[Write], live: list[Input], hold: Taint | None
    ) -> tuple[Taint, Sources]:
        if not any(item.taint is Taint.FAULT for item in live):
            waiting = [item for item in live if item.taint is Taint.PENDING]
            causes = [item for item in waiting if self.promoter.explains(result, item)]
            self.promoter.promote(causes)
            live = [item for item in live if item.taint is not Taint.PENDING]
            live += [item._replace(taint=Taint.FAULT) for item in causes]
            result.input_error = max((item.error for item in live if item.taint >= Taint.NOISE), default=0)
        if faults := [item for item in live if item.taint is Taint.FAULT]:
            if not self._inherits(result, writes, faults):
                return self._origin(result, hold)
            return Taint.FAULT, _sources(faults, Taint.FAULT)
        grown = _sources(live, Taint.GROWTH)
        noisy = grown or _sources(live, Taint.NOISE)
        integers = any(write.pair.result.output and write.pair.result.output.integers for write in writes)
        tables = {operand.parent for operand in result.a.operands} if result.a else set()
        data = [item for item in live if item.pair and item.pair.a.position not in tables]
        data += [item for item in live if item.pair is None]
        unsure = _sources(data, Taint.UNSURE)
        # An input of unknown error may explain any jump.
        unexplained = unsure and jumps(result.error, result.input_error)
        if not noisy or unexplained or (not grown and (integers or self._baseline)):
            for source in unsure:
                self._findings.add_suspect(source)
            if unsure and hold is None:
                self._findings.add_unproven(result, _likeliest(result, data)[0])
                return Taint.FAULT, (result,)
            if noisy and hold is None and not self._baseline:
                self._findings.add_flip(result, noisy[0])
                return Taint.FAULT, (result,)
            return self._origin(result, hold)
        steep = not integers and not all(_grew_in_place(write, live) for write in writes)
        if steep and jumps(result.error, result.input_error):
            return self._origin(result, hold)
        result.status = Status.GROWTH
        if self._findings.growth is None:
            self._findings.stepped = steep and result.error > STEP * result.input_error
        growth = self._findings.growth = self._findings.growth or Growth(noisy[0], result)
        self._findings.growth_ops += 1
        if integers:
            growth.first_integer = growth.first_integer or result
        else:
            growth.largest_error = max(growth.largest_error, result.error)
        return Taint.GROWTH, noisy

    def _origin(self, result: OpResult, hold: Taint | None) -> tuple[Taint, Sources]:
        if hold is None:
            self._findings.add_origin(result)
            return Taint.FAULT, (result,)
        if hold is Taint.UNSURE:
            self.note_unsure(result)
        else:
            result.status = Status.NOISE
            self._findings.set_aside = self._findings.set_aside or result
            self.held = result, hold
        return hold, (result.garbled_since or result,)

    def _inherits(self, result: OpResult, writes: list[Write], faults: list[Input]) -> bool:
        """Sets the status of an op with faulty inputs. False if they are far too slight to explain it."""
        last = self._victim_errors.get(result.name)
        error, inherited = result.error, result.input_error
        self._victim_errors[result.name] = error
        doubtful = jumps(error, inherited) and not (last and error <= STEP * last)
        if doubtful and JUMP * inherited < error < math.inf:
            # Cancellation raises the relative error but not the absolute, and an integer flips at any excuse.
            floats = [out for write in writes if (out := write.pair.result.output) and not out.integers]
            if any(out.max_abs > STEP * max(item.mark.max_abs for item in faults) for out in floats):
                return False
        if last is None and not doubtful:
            doubtful = all(item.beside or self._inputs.overwritten(item) for item in faults)
        result.status = Status.SUSPECT if doubtful else Status.VICTIM
        if doubtful:
            self._findings.add_suspect(result)
        return True

    def _mark(
        self, result: OpResult, write: Write, taint: Taint, sources: Sources, live: list[Input]
    ) -> None:
        pair, operand, mismatch = write.pair, write.pair.result, write.pair.result.output
        tolerance, spans = self._scanner.treatment(pair).tolerance, write.spans
        if tolerance.first is not None and operand.typed:
            compared = [(0, tolerance.first * operand.typed.element.size)]
            self.lay(pair, without(spans, compared), Mark(Taint.IGNORED, written=operand))
            spans = common(spans, compared)
        mark = Mark(
            taint, sources, math.inf, math.inf, written=operand, read_below=_const_offsets_below(pair)
        )
        if mismatch:
            mark.error, mark.max_abs, mark.integers = mismatch.error, mismatch.max_abs, mismatch.integers
        if not operand.output_differs:
            mark = Mark(Taint.STALE, written=operand)
        elif operand.forgiven == IGNORED:
            mark = Mark(Taint.IGNORED, written=operand)
        elif operand.forgiven == UNSURE:
            raced = mismatch is None and depends_on_timing(self._scanner, pair)
            mark = Mark(Taint.UNSURE, _likeliest(result, live), raced=raced, written=operand)
        elif mismatch and not operand.exceeds:
            own_rule = tolerance.limits is not self._request.rules.tolerance.limits
            mark.allowance = max(
                mismatch.rtol, 2 * mismatch.error * own_rule, *(item.allowance for item in live)
            )
            if taint is not Taint.FAULT or result.status is Status.ORIGIN:
                mark.laid_as = Taint.NOISE
        self.lay(pair, spans, mark)

    def lay(self, pair: Pair, spans: list[Span], mark: Mark) -> None:
        if not spans:
            return
        if mark.laid_as is not Taint.PENDING:
            mark.checked = (pair.a.after, pair.b.after), None
        a, b = self._scanner.sides
        mark.link = link_of(pair.a, pair.b)
        a.marks.put(pair.a, spans, mark)
        b.marks.put(pair.b, spans, mark)
        if (a.on_host(pair.a) and pair.a.before is not None) or pair.a.allocation is None:
            self.reach_host(mark)


def _sources(inputs: list[Input], taint: Taint) -> Sources:
    marks = [item.mark for item in inputs if item.taint is taint]
    return sources_of(marks) if marks else ()


def _const_offsets_below(pair: Pair) -> frozenset[int]:
    op, own = pair.ops[0], pair.a
    below = (o for o in op.operands if o.allocation == own.allocation and o.offset < own.offset)
    return frozenset(o.offset for o in below if declaration_of(op, o).const)


def _likeliest(result: OpResult, inputs: list[Input]) -> Sources:
    """Where a difference in digests began. One that both runs have since worked on alike was just garbage."""
    return _sources([item for item in inputs if not item.rewritten], Taint.UNSURE) or (result,)


def _grew_in_place(write: Write, live: list[Input]) -> bool:
    """Whether the operand was about as far off before, so that only a value near zero makes it look worse."""
    mismatch = write.pair.result.output
    before = max(
        (item.mark.max_abs for item in live if item.pair is write.pair and item.taint >= Taint.NOISE),
        default=0,
    )
    return mismatch is not None and mismatch.error < math.inf and mismatch.max_abs <= STEP * before
