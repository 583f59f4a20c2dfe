"""Takes the evidence about each step in turn, and sets its status."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from weakref import WeakKeyDictionary, WeakValueDictionary

from hiptrace.compare.align.bulk import Skipped
from hiptrace.compare.align.context import environment_of
from hiptrace.compare.align.places import place_of
from hiptrace.compare.blame.describe import Describer
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.blame.gains import Gains
from hiptrace.compare.blame.holding import Holding
from hiptrace.compare.blame.lineage import NO_LINEAGE, Held, Lineage, merged
from hiptrace.compare.blame.rules import Case, Source, reason_for, reason_for_fact
from hiptrace.compare.blame.rulings import Ruling, ruling_on
from hiptrace.compare.evidence.outputs import is_explained
from hiptrace.compare.evidence.records import HOST, Access, Evidence, Fact, Nature, Output, Trace
from hiptrace.compare.evidence.routine import Routine, evidence_of
from hiptrace.compare.evidence.walk import Item, Walk
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, OpResult, Pairing, Stretch
from hiptrace.compare.values.allowance import VISIBLE, Error, may_be_cancellation

# A step whose verdict depends on its kernel's usual gain waits until this many more have been measured.
_LOOKAHEAD = 1024
# In a long run, later victims are judged by their digests, unless all are asked for.
_MEASURED_VICTIMS = 128
_CONCERN = {status: rank for rank, status in enumerate(Status)}


class Fold:
    def __init__(self, pairing: Pairing, walk: Walk) -> None:
        self._walk, self._request, self._describer = walk, walk.scene.request, Describer(walk.scene)
        a, b = (side.process for side in walk.scene.sides)
        self.findings = Findings(pairing, walk.tally, environment_of(a, b))
        self._gains, self._holding = Gains(), Holding()
        self._lineages: WeakKeyDictionary[Trace, Lineage] = WeakKeyDictionary()
        self._recent: WeakValueDictionary[tuple[int, int], OpResult] = WeakValueDictionary()  # By run and op.
        self._faded: set[OpResult] = set()  # Those whose difference a step has read, and stayed in tolerance.
        hurried = walk.is_long and not self._request.thorough
        self._victims_left = _MEASURED_VICTIMS if hurried else math.inf

    def steps(self, heartbeat: Callable[[], None] = lambda: None) -> Iterator[OpResult | Stretch]:
        waiting: deque[Item] = deque()
        count, blocked = 0, None  # How many steps it holds, and the first if that is known to need gains.
        for item in self._walk.steps(heartbeat):
            waiting.append(item)
            count += _steps_in(item)
            if isinstance(item, list):
                self._gains.add_routine(item)
                heartbeat()
            elif isinstance(item, Evidence) and item.outputs:
                self._gains.add(item)
            while waiting:
                if count <= _LOOKAHEAD and (waiting[0] is blocked or _needs_gains(waiting[0])):
                    blocked = waiting[0]
                    break
                count -= _steps_in(waiting[0])
                yield from self._take(waiting.popleft())
        while waiting:
            yield from self._take(waiting.popleft())
        self._finish()

    def _take(self, item: Item) -> Iterator[OpResult | Stretch]:
        findings = self.findings
        if isinstance(item, list):
            yield from self._take_routine(item)
            return
        if isinstance(item, Skipped):
            self._count_victims(item)
            yield Stretch(
                findings.pairing, *item.first, item.ops, item.launches, *item.last, item.victim_places
            )
            return
        if item.fact in (Fact.UNFINISHED, Fact.CONTEXT) and (findings.origins or findings.suspects):
            return  # These count only where nothing else does.
        if item.fact is Fact.REPLACED:
            # Once it is replaced, that later steps agree is no sign of a trial.
            held = merged([self._lineage(each.trace) for each in item.inputs]).waiting
            self._promote(each._replace(may_be_trial=False) for each in held)
            return
        result, is_new = self._result_for(item)
        sources = [Source(each, self._lineage(each.trace)) for each in item.inputs]
        sources = self._holding.sources_for(item, result, sources)
        if item.fact:
            self._judge_fact(item, item.fact, result, sources)
        elif item.outputs:
            self._judge_outputs(item, result, sources)
        else:
            self._pass(item, result, sources)
        if item.blind:
            self._note_blind(item.blind, result)
        if self._describer.is_asked_about(result) and not item.shapes:
            known = findings.explained
            if (
                known is None
                or known.status is Status.EXTRA
                or _CONCERN[result.status] > _CONCERN[known.status]
            ):
                findings.explained = result
        if self._request.keep_all and is_new and result.status is not Status.SAME:
            findings.differing.append(result)
        if item.in_turn:
            findings.last = result
            yield result
        if item.a and item.b and item.ops:
            yield from self._other_ops(item, result)

    def _take_routine(self, steps: list[Routine]) -> Iterator[OpResult | Stretch]:
        retired = 0
        for at, step in enumerate(steps):
            if (step.inputs or step.outputs) and not self._pass_routine(step):
                self._gains.retire_routine(steps[retired:at])
                retired = at
                yield from self._take(evidence_of(self._walk.scene, step))
        self._gains.retire_routine(steps[retired:])

    def _pass_routine(self, step: Routine) -> bool:
        """False if a fault may be involved or the verdict has to mention the step, so that it needs a result.

        Otherwise its outputs are within their allowance, and the rules can only say if they are tolerated.
        """
        lineages, findings = self._lineages, self.findings
        inherited = [lineages.get(trace, NO_LINEAGE) for _, trace in step.inputs]
        given = merged([*inherited, self._lineage(HOST)] if step.from_host else inherited)
        if (
            given.sources
            or given.held
            or given.doubt
            or given.first_doubt
            or (step.outputs and not given.began)
        ):
            return False
        for _, trace, mismatch in step.outputs:
            tolerated = mismatch.matches or given.forgives(mismatch)
            if findings.would_mention(mismatch, tolerated=tolerated):
                return False
            findings.note_error(step.a, mismatch, has_grown=not tolerated)
            lineages[trace] = given.through(mismatch, tolerated=tolerated)
        return True

    def _lineage(self, trace: Trace) -> Lineage:
        return self._lineages.get(trace, NO_LINEAGE)

    def _result_for(self, evidence: Evidence) -> tuple[OpResult, bool]:
        """A step that is seen from a later op takes over its own op's result. The flag says it is new."""
        key, of_op = (
            (int(evidence.b is not None), evidence.op.number),
            not (evidence.intruder or evidence.shapes),
        )
        known = self._recent.get(key) if of_op and not evidence.in_turn else None
        result = known if known and not known.status.blames else OpResult(self.findings.pairing, None, None)
        self._describer.outline(evidence, result)
        if of_op:
            self._recent[key] = result
        return result, result is not known

    def _other_ops(self, evidence: Evidence, result: OpResult) -> Iterator[OpResult]:
        """They have no verdict of their own. Those of an operator's call have not been given out yet."""
        for run, (own, ops) in enumerate(zip((result.a, result.b), result.ops, strict=True)):
            for op in (op for op in ops if own and op.number != own.number):
                part = self._recent.get((run, op.number))
                if part and part.reason is Reason.ONE_RUN_ONLY:
                    _set(part, Reason.PART_OF_STEP)
                elif evidence.is_call and own and op.invocation == own.invocation:
                    a, b = (None, op) if run else (op, None)
                    yield OpResult(result.pairing, a, b, Status.EXTRA, Cause.MISSING, Reason.PART_OF_STEP)

    def _pass(self, evidence: Evidence, result: OpResult, sources: list[Source]) -> None:
        """A step that left no difference, or that only one run has."""
        if evidence.a and evidence.b:
            _set(result, Reason.EQUAL if evidence.captured else Reason.NOT_CAPTURED)
            # One that wrote nothing this time, as a swap of a row with itself, has shown no input harmless.
            if any(any(pair.changed) for pair in evidence.pairs):
                self._note_harmless(result, sources)
            return
        result.sources = blamed = _merged(sources).blamed
        _set(result, Reason.AFTER_FAULT if blamed else Reason.ONE_RUN_ONLY)
        for source in blamed:
            source.victims += 1

    def _note_harmless(self, result: OpResult, sources: list[Source]) -> None:
        self._holding.note_harmless(result, sources)
        read = (
            x
            for item, x in sources
            if item.access is Access.READ and item.pair and not any(item.pair.changed)
        )
        self._faded.update(filter(_may_fade, {source for lineage in read for source in lineage.blamed}))

    def _judge_fact(self, evidence: Evidence, fact: Fact, result: OpResult, sources: list[Source]) -> None:
        findings, reason = self.findings, reason_for_fact(fact, sources)
        if evidence.shapes:
            _set(result, Reason.OTHER_SHAPES, Status.NOISE)
            self._lineages[evidence.shapes] = Lineage(
                held=(Held(result, Reason.OTHER_SHAPES),), tolerated=False
            )
            findings.shapes = result
        elif reason.status.blames:
            first_bit = findings.first_bit
            self._blame(result, reason)
            findings.first_bit = first_bit if fact is Fact.CONTEXT else findings.first_bit
        elif reason is Reason.HELD_INPUT:
            self._promote(_merged(sources).waiting)
        elif evidence.in_turn:
            _set(result, reason, Status.VICTIM)

    def _judge_outputs(self, evidence: Evidence, result: OpResult, sources: list[Source]) -> None:
        findings, cases = (
            self.findings,
            [self._case(evidence, output, sources) for output in evidence.outputs],
        )
        reasons = [(case, reason_for(case)) for case in cases]
        for case, reason in reasons:
            # A held difference has come to matter once it reaches the host, or what is known to be a result.
            is_result = case.output.delivered or not (case.output.trace.work or evidence.is_copy)
            if reason is Reason.HELD_INPUT and is_result:
                self._promote(_merged(sources if evidence.is_copy else case.causes or case.held).waiting)
        rulings = [ruling_on(case, reason, result) for case, reason in reasons]
        worst = max(rulings, key=lambda each: (_CONCERN[each.status], each.reason.status.blames))
        self._describer.add_outputs(result, reasons, worst.case)
        if worst.status.blames:
            self._blame(result, worst.reason)
        else:
            _set(result, worst.reason, worst.status)
        if worst.reason in (Reason.UNMEASURED_INPUT, Reason.MAYBE_INPUT) and not worst.lineage.waiting:
            self._suspect_inputs(worst.case, result)
        is_first = findings.first_bit is None and worst.reason not in (Reason.IGNORED, Reason.UNMEASURED)
        if worst.reason.status.blames or is_first or self._describer.is_asked_about(result):
            self._describer.explain(evidence, result, reasons)
        self._gains.retire(evidence)
        lineage = merged([each.lineage for each in rulings])
        if result.status is Status.NOISE and not lineage.waiting:
            self._note_harmless(result, sources)
        for ruling in rulings:
            self._follow(ruling, result)
        blamed = merged([each.lineage for each in rulings]).blamed
        result.sources = [source for source in blamed if source.op is not result.op] if blamed else ()
        for source in result.sources:
            source.victims += 1
        if result.status is Status.VICTIM and self._victims_left < math.inf:
            self._spoil(evidence, lineage)

    def _case(self, evidence: Evidence, output: Output, sources: list[Source]) -> Case:
        tolerance = self._walk.scene.scanner.treatment(output.pair).tolerance
        peers = partial(self._gains.peers, evidence, output)
        default_limits = tolerance.limits is self._request.rules.tolerance.limits
        return Case(
            evidence, output, sources, peers, tolerance.exact, default_limits, self._victims_left <= 0
        )

    def _follow(self, ruling: Ruling, result: OpResult) -> None:
        """Gives an output its lineage, which later steps inherit, and the host if it has the output."""
        (case, reason, lineage, _), output = ruling, ruling.case.output
        self._lineages[output.trace] = lineage
        self._promote(self._holding.follow(case.evidence, output, lineage, result))
        self.findings.note_output(ruling, result)
        if output.delivered and reason is not Reason.IGNORED:
            in_doubt = reason is Reason.UNMEASURED and bool(output.doubt or output.usual)
            if not in_doubt:
                for doubt in lineage.doubts if reason is Reason.UNMEASURED else ():
                    self._suspect_writer(doubt)
                self._promote(lineage.waiting)
                self._lineages[HOST] = merged(
                    [self._lineage(HOST), lineage._replace(held=(), sources=lineage.blamed)]
                )
            self.findings.note_delivery(ruling, result, in_doubt=in_doubt)

    def _suspect_inputs(self, case: Case, result: OpResult) -> None:
        """What kept a step from being named is as much a suspect as the step."""
        findings, unknown = (
            self.findings,
            [each for each in case.sources if each.item.trace.nature is Nature.UNMEASURED],
        )
        doubts = [each for item, lineage in unknown if item.access is Access.READ for each in lineage.doubts]
        for doubt in doubts:
            self._suspect_writer(doubt)
        if unknown and not findings.needs_values:
            findings.needs_values += filter(None, (_merged(unknown).first_doubt, *doubts, result))
        for held in () if unknown else _merged(case.held).waiting:
            self._blame(held.result, Reason.MAYBE_READ)

    def _suspect_writer(self, doubt: OpResult) -> None:
        if not doubt.status.blames:
            self._blame(doubt, Reason.UNMEASURED_OUTPUT)

    def _promote(self, held: Iterable[Held]) -> None:
        for result, reason, may_be_trial in held:
            if not result.status.blames:
                self._describer.add_reader(result)
                # It was a stage of a job that came out right, so what it left may be a leftover.
                left_over = may_be_trial and self._walk.has_agreed(result.a, result.b)
                self._blame(result, Reason.MAYBE_READ if left_over else reason)

    def _blame(self, result: OpResult, reason: Reason) -> None:
        run = self._walk.steered_run
        own = (result.a, result.b)[run] if run is not None else None
        if reason.status is Status.ORIGIN and self.findings.tally.may_be_spoiled(own):
            reason = Reason.MAYBE_INPUT
        _set(result, reason)
        if reason.status is Status.ORIGIN:
            self.findings.add_origin(result)
        else:
            self.findings.add_suspect(result)

    def _note_blind(self, trace: Trace, result: OpResult) -> None:
        result.blind, op = True, result.op
        if result.status is Status.SAME:
            _set(result, Reason.NOT_CAPTURED)
            result.error = math.nan
        self._lineages.setdefault(trace, Lineage(doubt=result))
        if not all(self._request.rules.treatment(op, operand).ignore for operand in op.operands):
            self.findings.blind[1:] = [result]
            self.findings.blind_count += 1

    def _spoil(self, evidence: Evidence, lineage: Lineage) -> None:
        """Once enough victims are measured, the walk may skip those that work on the same memory."""
        self._victims_left -= 1
        if self._victims_left <= 0:
            trace = Trace(Nature.COMPARED, Error.unbounded())
            self._lineages[trace] = lineage._replace(tolerated=False)
            read = [item.pair for item in evidence.inputs if item.pair and self._lineage(item.trace).blamed]
            for pair in (*read, *(output.pair for output in evidence.outputs)):
                if place := place_of(pair.a):
                    self._walk.spoiled[place] = pair, trace

    def _count_victims(self, skipped: Skipped) -> None:
        self.findings.results.differing += skipped.wrong_downloads
        for place, count in skipped.victims.items():
            if spoiled := self._walk.spoiled.get(place):
                for source in self._lineage(spoiled[1]).blamed:
                    source.victims += count

    def _finish(self) -> None:
        findings = self.findings
        self._promote(self._holding.left_at_end(self._walk.last_paired[1]))
        if findings.results.within_tolerance and findings.tally.deliveries:
            findings.suspects = [each for each in findings.suspects if each not in self._faded]
        if doubt := self._walk.scene.doubts.unsettled():
            findings.unsettled = self._lineage(doubt.trace).doubt
        self._describer.finish(findings)


def follow_between_ranks(found: Sequence[Findings]) -> None:
    """An upload is no origin if another process's fault may have reached it through the hosts."""
    sent = {digests: source for findings in found for digests, source in findings.sent.items()}
    for findings in found:
        for origin in [origin for origin in findings.origins if origin.cause is Cause.INPUT]:
            # Data that one rank's host sent and another's received shows which came first.
            arrived = origin.culprit
            source = (
                sent.get((arrived.a.after, arrived.b.after)) if arrived and arrived.a and arrived.b else None
            )
            if source and source.pairing != origin.pairing and source.cause is not Cause.INPUT:
                _set(origin, Reason.AFTER_FAULT)
                origin.sources = (source,)
                source.victims += 1 + origin.victims
                source.notes.append(f"it reached {_rank(origin)} through the host")
            elif any(each.pairing != origin.pairing and _could_reach(each, origin) for each in sent.values()):
                _set(origin, Reason.MAYBE_INPUT)
                findings.suspects.insert(0, origin)
            else:
                continue
            findings.origins.remove(origin)
            findings.origin_count -= 1


def _could_reach(source: OpResult, arrival: OpResult) -> bool:
    """Ranks run in step, and their hosts combine what they exchange, so the digests need not match."""
    ranked = source.pairing.rank is not None and arrival.pairing.rank is not None
    return (
        ranked
        and source.status is Status.ORIGIN
        and source.cause is not Cause.INPUT
        and source.op.launch <= arrival.op.launch
    )


def _rank(result: OpResult) -> str:
    return f"process {result.pairing.b}" if result.pairing.rank is None else f"rank {result.pairing.rank}"


def _set(result: OpResult, reason: Reason, status: Status | None = None) -> None:
    result.status, result.reason = status or reason.status, reason


def _may_fade(result: OpResult) -> bool:
    """Whether a suspect may be dropped once a step that reads its output agrees.

    An operator's tensor is a result, even if adding it to a larger one hides its error.
    """
    if result.reason is not Reason.BEYOND:
        return False
    culprit = result.culprit
    return not (culprit and culprit.b and culprit.b.view and result.error > VISIBLE)


def _merged(sources: Iterable[Source]) -> Lineage:
    return merged([each.lineage for each in sources])


def _steps_in(item: Item) -> int:
    return len(item) if isinstance(item, list) else 1


def _needs_gains(item: Item) -> bool:
    if not isinstance(item, Evidence) or item.is_copy:
        return False
    excessive = [each.mismatch for each in item.outputs if each.mismatch and not is_explained(item, each)]
    return any(item.inputs or may_be_cancellation(each, (), item.arithmetic) for each in excessive)
