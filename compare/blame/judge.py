"""Judges one pair of launches, or an op that only one run has."""

from collections.abc import Callable
from dataclasses import replace

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.operands import Pair
from hiptrace.compare.blame.blame import IGNORED, Blame, Write
from hiptrace.compare.blame.deliveries import Deliveries
from hiptrace.compare.blame.estimating import estimate_output
from hiptrace.compare.blame.findings import Findings, Request
from hiptrace.compare.blame.inputs import Input, Inputs, Intruder
from hiptrace.compare.blame.lists import list_extent
from hiptrace.compare.blame.marks import Mark, Taint, sources_of
from hiptrace.compare.blame.noise import STEP, Baseline
from hiptrace.compare.blame.scanning import Scanner, changed_spans
from hiptrace.compare.blame.stale import carries_garbage, depends_on_timing, made_from_garbage
from hiptrace.compare.blame.tables import BlindLaunches
from hiptrace.compare.results import Cause, OperandResult, OpResult, Status
from hiptrace.compare.values.tolerance import Limit
from hiptrace.model.declarations import TypeSource, declaration_of
from hiptrace.model.ops import Gap, MemoryKind, Op, Operand, Role, detail_of
from hiptrace.model.spans import Span, merged

_LARGE_BYTES = 1 << 20


class Judge:
    def __init__(
        self, scanner: Scanner, findings: Findings, request: Request, baseline: Baseline | None
    ) -> None:
        self.scanner, self.findings, self.request, self._baseline = scanner, findings, request, baseline
        self.inputs = Inputs(scanner)
        self.blame = Blame(scanner, self.inputs, findings, request, baseline)
        self.blind = BlindLaunches(scanner, self.inputs, findings, request.rules, noisy=baseline is not None)
        self.side_results: list[OpResult] = []  # Differing host data, met at some op.
        self.deliveries = Deliveries(scanner.sides, findings)

    def launch(
        self,
        result: OpResult,
        pairs: list[Pair],
        lone: list[list[Operand]],
        is_trial: Callable[[Op, Op], bool],
    ) -> list[Input]:
        result.blind = self.blind.includes(result)
        data = [p for p in pairs if not declaration_of(p.ops[0], p.a).table] if result.blind else pairs
        inputs = [item for pair in data for item in self.differing_inputs(pair)]
        writes = self.outputs(pairs, inputs)
        hold = None
        if writes:
            inputs += self._through_scalars(*pairs[0].ops, writes, inputs)
            inputs += [self.blind.unseen_input(result)] if result.blind else []
            hold = self._doubt(
                result, pairs, [write for write in writes if write.pair.result.exceeds], inputs, is_trial
            )
            if result.garbled_since:
                inputs = [item for item in inputs if not _is_garbled(item)]
        self.conclude(result, pairs, writes, inputs, hold)
        if result.blind:
            self.blind.note(result)
        for run, operands in enumerate(lone):
            for operand in operands:
                self._hold(result, inputs, run, operand, (0, operand.size))
        return inputs

    def _doubt(
        self,
        result: OpResult,
        pairs: list[Pair],
        exceeding: list[Write],
        inputs: list[Input],
        is_trial: Callable[[Op, Op], bool],
    ) -> Taint | None:
        """How a launch's output is set aside, if it may be no result at all."""
        top = max((item.taint for item in inputs), default=Taint.STALE)
        if not exceeding or top is Taint.FAULT:
            return None
        scanner = self.scanner
        stale = [pair for pair in pairs if pair.a.before != pair.b.before and not pair.result.input_differs]
        if (
            stale
            and top < Taint.GROWTH
            and all(carries_garbage(scanner, *write, stale) for write in exceeding)
        ):
            return Taint.STALE
        earlier = next((item.mark.sources[0] for item in inputs if _is_garbled(item)), None)
        if (stale or earlier) and all(made_from_garbage(scanner, self.inputs, *write) for write in exceeding):
            result.garbled_since = earlier or result
            result.notes.append("it seems to have computed with memory that nothing had written")
        mapped = any(scanner.sides[0].on_host(write.pair.a) for write in exceeding)
        return Taint.PENDING if not mapped and (result.garbled_since or is_trial(*pairs[0].ops)) else None

    def _through_scalars(self, a: Op, b: Op, writes: list[Write], inputs: list[Input]) -> list[Input]:
        """What the host may have passed on, of the differing data that it received."""
        host, unsure = self.blame.host, self.blame.unsure_host
        measured = any(write.pair.result.values for write in writes)
        if not (host or unsure) or (not measured and any(item.taint is Taint.FAULT for item in inputs)):
            return []
        scalars = scalar_differences(a, b)
        # Digests do not say whether it was an integer that reached the host.
        if host and any(host.integers or not measured or not scalar.integer for scalar in scalars):
            return self.blame.from_host()
        return [Input(None, unsure, [], Taint.UNSURE, 0)] if unsure and scalars else []

    def differing_inputs(self, pair: Pair) -> list[Input]:
        if pair.a.before == pair.b.before or pair.a.before is None or pair.b.before is None:
            return []
        if not self.pin_on_blind_launch(pair) and (intruder := self.inputs.intruder(pair)):
            # What a hunt has cleared before its window does not excuse a write by the host inside it.
            rewritten = (pair.a.outside or pair.b.outside) and self.scanner.sides[0].on_host(pair.a)
            cleared = intruder is Intruder.OLD and self.request.earlier_ops_agree
            self.intrusion(pair, Intruder.HOST if cleared and rewritten else intruder)
        return self.inputs.find(pair)

    def pin_on_blind_launch(self, pair: Pair, delivery: OpResult | None = None) -> bool:
        if mark := self.blind.explain(pair, delivery):
            self.blame.lay(pair, [(0, pair.size)], mark)
        return mark is not None

    def outputs(self, pairs: list[Pair], inputs: list[Input]) -> list[Write]:
        # An op with clean inputs may have to be named, and a large operand is too slow to read twice.
        clean = all(item.taint is Taint.STALE for item in inputs)
        writes = []
        for pair in pairs:
            if pair.a.after != pair.b.after and pair.a.after and pair.b.after and not pair.shadowed:
                detailed = clean or self.request.detailed or pair.size > _LARGE_BYTES
                unlike = any(pair.changed) and pair.steady_gap is None
                if unlike and (spans := self._output(pair, inputs, detailed)):
                    writes.append(Write(pair, spans))
        return writes

    def conclude(
        self,
        result: OpResult,
        pairs: list[Pair],
        writes: list[Write],
        inputs: list[Input],
        hold: Taint | None,
    ) -> None:
        findings = self.findings
        if writes or inputs:
            self.blame.settle(result, writes, inputs, hold)
        differs = any(w.pair.result.output_differs and w.pair.result.forgiven != IGNORED for w in writes)
        if differs and findings.first_bit is None and hold is None and result.status is not Status.UNKNOWN:
            findings.first_bit = result
        growth = findings.growth
        named = result.status in (Status.ORIGIN, Status.SUSPECT) or result in (
            findings.first_bit,
            findings.guessed,
        )
        if named or hold is Taint.PENDING or (growth and result in (growth.exceeded, growth.first_integer)):
            for write in writes:
                self._describe(result, write.pair, inputs)
        # Where only digests show a write into a pool, the operand that lies highest is nearest to it.
        shown = [pair for pair in pairs if pair.differs]
        if len(writes) > 1 and not writes[0].pair.result.values:
            highest = {a.allocation: a.offset for a in sorted(_targets(writes), key=lambda a: a.offset)}
            shown.sort(key=lambda pair: (pair.const, pair.a.offset < highest.get(pair.a.allocation, 0)))
        result.operands += [pair.result for pair in shown]
        findings.note_estimate(result)
        for pair in pairs:
            if pair.reach[0] != pair.reach[1] and not pair.shadowed:
                run, values = int(pair.reach[1] > pair.size), self.scanner.after(pair) is not None
                if values or pair.a.size != pair.b.size:  # Otherwise the digests have compared all of it.
                    beyond = (pair.size if values else 0, pair.reach[run])
                    self._hold(result, inputs, run, pair.b if run else pair.a, beyond)

    def intrusion(self, pair: Pair, intruder: Intruder) -> None:
        """Judges data that reached an operand without any compared op, as if an op had put it there."""
        a, b = (o._replace(before=None, after=o.before) for o in (pair.a, pair.b))
        arrival = Pair(pair.ops, a, b, pair.reach)
        cause = Cause.COPY if intruder is Intruder.ELSEWHERE else Cause.INPUT
        result = OpResult(self.findings.pairing, *pair.ops, cause=cause, notes=[intruder.value])
        if intruder is Intruder.HOST and pair.a.offset != pair.b.offset:
            result.notes = [f"{pair.a.path} points to another offset, or {intruder.value}"]
        older = intruder.predates
        hold = Taint.PENDING if older else None
        if both := self.scanner.before(pair):
            found = self.inputs.unexplained(pair, both, intruder)
            if found is None:
                return
            arrival.result.typed, (arrival.result.output, spans) = pair.result.typed, found
            hold = hold or (self.doubt_about(arrival) if cause is Cause.INPUT else None)
        else:
            # Digests cannot tell a write by the host from garbage, but garbage is overwritten and not read.
            rewritten = pair.a.outside or pair.b.outside or cause is Cause.COPY
            if not rewritten and (self.inputs.marked(pair) or (not older and all(pair.changed))):
                return
            uploaded = pair.a.role == Role.SOURCE and not older
            spans, hold = [(0, pair.size)], self.doubt_about(arrival) if uploaded else Taint.PENDING
            if pair.a.role == Role.REACHED and depends_on_timing(self.scanner, pair):
                hold = Taint.UNSURE
        arrival.result.output_differs = True
        result.operands.append(arrival.result)
        if intruder is Intruder.OLD and self.request.earlier_ops_agree:
            mismatch = arrival.result.output
            error = min(mismatch.error, mismatch.rtol) if mismatch else 0
            known = Mark(Taint.NOISE, (result,), error, allowance=error, written=arrival.result)
            noisy = mismatch and mismatch.count < mismatch.different / 2
            self.blame.lay(arrival, spans, known if noisy else Mark(Taint.STALE, written=arrival.result))
            return
        passed_on = self.blame.from_host() if cause is Cause.INPUT and not older else []
        self.blame.settle(result, [Write(arrival, spans)], passed_on, hold)
        if hold is None:
            self.findings.first_bit = self.findings.first_bit or result
        self.side_results.append(result)

    def doubt_about(self, upload: Pair) -> Taint | None:
        """Structs from the host hold padding and addresses, so they count only once they change a result."""
        side, declaration = self.scanner.sides[0], self.scanner.declaration(upload)
        typed, values = upload.result.typed or declaration.typed, upload.result.values is not None
        if not values and all("pointers" in detail_of(op) for op in upload.ops):
            return Taint.UNSURE
        known = (
            typed and typed.source not in (TypeSource.GUESS, TypeSource.TEMPLATE) and not declaration.struct
        )
        if typed and known and (values or not typed.element.dtype.names):
            return None
        holder = upload.a.allocation in side.history.pointer_holders
        unfollowed = any(count.gaps & Gap.POINTER_LIMIT for count in side.process.gaps)
        if declaration.struct or (typed and typed.element.is_padded) or holder or unfollowed:
            return Taint.PENDING if values else Taint.UNSURE
        return Taint.PENDING if side.memory(upload.a) is MemoryKind.SYMBOL else None

    def extra(self, result: OpResult, previous: OpResult | None) -> None:
        """`previous` is the first of the extra ops that came just before it in the same run, if any."""
        run, op = int(result.a is None), result.op
        side = self.scanner.sides[run]
        marks = [mark for operand in op.operands for _, _, mark in side.marks.over(operand, operand.size)]
        faults = [mark for mark in (*marks, self.blame.host) if mark and mark.taint is Taint.FAULT]
        result.status, result.cause = Status.VICTIM if faults else Status.EXTRA, Cause.MISSING
        sources = sources_of(faults) if faults else (result,)
        if faults:
            for source in sources:
                source.victims += 1
        elif previous and any(previous in mark.sources for mark in marks):
            sources = (previous,) if previous.op.site.kernel or not op.site.kernel else sources
        # The last mark stays, and in a pool that should be the nearest pointer's.
        for operand in sorted(op.operands, key=lambda o: (not declaration_of(op, o).const, o.offset)):
            if spans := changed_spans(side, operand, 0, operand.size):
                self._lay_alone(result, op, run, operand, spans, sources)
        result.blind = self.blind.includes(result)
        if result.blind:
            self.blind.note(result)

    def _hold(self, result: OpResult, inputs: list[Input], run: int, operand: Operand, span: Span) -> None:
        """Sets aside what a paired op wrote where the other run's op does not reach."""
        op = result.b if run else result.a
        if op and (spans := changed_spans(self.scanner.sides[run], operand, *span)):
            faults = [item.mark for item in inputs if item.taint is Taint.FAULT]
            inherited = faults and result.status is not Status.ORIGIN
            self._lay_alone(result, op, run, operand, spans, sources_of(faults) if inherited else (result,))

    def _lay_alone(
        self,
        result: OpResult,
        op: Op,
        run: int,
        operand: Operand,
        spans: list[Span],
        sources: tuple[OpResult, ...],
    ) -> None:
        side = self.scanner.sides[run]
        written = OperandResult(None if run else operand, operand if run else None, operand.size)
        ignored = self.request.rules.treatment(op, operand).ignore
        # What digests could not pin on an op does not become its fault by being used.
        doubt = Taint.UNSURE if sources[0].status in (Status.UNKNOWN, Status.SUSPECT) else Taint.PENDING
        mark = Mark(Taint.IGNORED if ignored else doubt, sources, written=written)
        mark.alone = result if result.status is Status.EXTRA else None
        side.marks.put(operand, spans, mark)
        if operand.role == Role.REACHED and not ignored and sources[0].status is Status.EXTRA:
            self.deliveries.lone_write(sources[0], operand, spans[0][0], written)

    def _describe(self, result: OpResult, pair: Pair, inputs: list[Input]) -> None:
        """Finds the indices and patterns of an output. Only what exceeds the known noise counts."""
        mismatch = pair.result.values
        noise = self._baseline and self._baseline.noise(pair.ops[0], pair.a.path)
        inherited = STEP * result.input_error if result.status is Status.ORIGIN else 0
        floor = max(noise.limit if noise else 0, inherited)
        if (
            mismatch
            and pair.result.exceeds
            and (noise or mismatch.rtol)
            and mismatch.rtol < floor < mismatch.error
        ):
            self._output(pair, inputs, True, Limit(rtol=floor, scaled=True))
        elif mismatch and mismatch.first is None:
            self._output(pair, inputs, True)

    def _output(
        self, pair: Pair, inputs: list[Input], detailed: bool, limit: Limit | None = None
    ) -> list[Span]:
        if self.scanner.after(pair) is None or (
            pair.a.before and pair.b.before and not self.scanner.before(pair)
        ):
            pair.result.output_differs = pair.a.role == Role.REACHED or pair.a.size == pair.b.size
            reach = max(pair.reach) if pair.a.size == pair.b.size else pair.size
            if not pair.result.output_differs:
                return []
            return estimate_output(self.scanner, pair, inputs) or [(0, reach)]
        tolerance = self.scanner.treatment(pair).tolerance
        noise = self._baseline and self._baseline.noise(pair.ops[0], pair.a.path)
        if limit:
            tolerance = replace(tolerance, limits=dict.fromkeys(tolerance.limits, limit), exact=False)
        if noise and noise.reordered:
            tolerance = replace(tolerance, unordered=True)
        earlier = (
            item for item in inputs if tolerance.unordered and item.pair is pair and item.taint is Taint.NOISE
        )
        moved = merged(span for item in earlier for span in item.spans)
        spans = self.scanner.output(pair, tolerance, moved, detailed=detailed)
        first_try = pair.result.output
        if tolerance.unordered and first_try and pair.result.exceeds:
            again = self.scanner.output(
                pair, tolerance, list_extent(self.scanner, pair, moved), detailed=detailed
            )
            if again and pair.result.output and pair.result.output.count <= first_try.count:
                return again
            pair.result.output, pair.result.output_differs = first_try, True
        return spans


def _is_garbled(item: Input) -> bool:
    return item.taint is Taint.PENDING and item.mark.sources[0].garbled_since is not None


def _targets(writes: list[Write]) -> list[Operand]:
    return [write.pair.a for write in writes if not write.pair.const]
