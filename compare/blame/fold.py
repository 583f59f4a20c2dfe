"""Takes the evidence about each step in turn, and sets its status. Nothing else does."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from weakref import WeakKeyDictionary, WeakValueDictionary

from hiptrace.compare.align.bulk import Skipped
from hiptrace.compare.align.context import environment_of
from hiptrace.compare.align.places import place_of
from hiptrace.compare.blame.describe import Describer
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.blame.gains import Gains
from hiptrace.compare.blame.lineage import NO_LINEAGE, Held, Lineage, merged
from hiptrace.compare.blame.rules import Case, Source, reason_for, reason_for_fact
from hiptrace.compare.evidence.outputs import is_explained
from hiptrace.compare.evidence.records import HOST, Access, Evidence, Fact, Input, Nature, Output, Trace
from hiptrace.compare.evidence.walk import Walk
from hiptrace.compare.results import Cause, Growth, OpResult, Pairing, Reason, Status, Stretch
from hiptrace.compare.values.allowance import Error
from hiptrace.model.declarations import TypeSource

# A step whose verdict depends on its kernel's usual gain waits until this many more have been measured.
_LOOKAHEAD = 1024
# In a long run, later victims are judged by their digests, unless all are asked for.
_LONG_RUN_OPS, _MEASURED_VICTIMS = 5000, 128
_LASTING = 256  # A difference that this many steps have passed on is no partial result.
_REMEMBERED_DOWNLOADS = 64
_SEVERITY = {status: rank for rank, status in enumerate(Status)}
_BLAMING = (Status.ORIGIN, Status.SUSPECT)


class Fold:
    def __init__(self, pairing: Pairing, walk: Walk) -> None:
        self._walk, self._request, self._describer = walk, walk.scene.request, Describer(walk.scene)
        a, b = (side.process for side in walk.scene.sides)
        self.findings = Findings(pairing, walk.tally, environment_of(a, b))
        self._gains = Gains()
        self._lineages: WeakKeyDictionary[Trace, Lineage] = WeakKeyDictionary()
        self._recent: WeakValueDictionary[tuple[int, int], OpResult] = WeakValueDictionary()  # By run and op.
        self._unread: dict[
            Trace, Sequence[Held]
        ] = {}  # Held, though each run's op is known to do the same job.
        # By a held op's name, a kernel that it left alone and its operand: the words of a struct that differed.
        self._harmless: dict[tuple[str, str, str], set[int]] = {}
        self._faded: set[OpResult] = set()  # Suspects whose difference has gone back within tolerance.
        self._victims_left = (
            _MEASURED_VICTIMS if a.last_op > _LONG_RUN_OPS and not self._request.thorough else math.inf
        )

    def steps(self, heartbeat: Callable[[], None] = lambda: None) -> Iterator[OpResult | Stretch]:
        waiting: deque[Evidence | Skipped] = deque()
        for item in self._walk.steps(heartbeat):
            waiting.append(item)
            if isinstance(item, Evidence) and item.outputs:
                self._gains.add(item)
            while waiting and (len(waiting) > _LOOKAHEAD or not _needs_gains(waiting[0])):
                yield from self._take(waiting.popleft())
        while waiting:
            yield from self._take(waiting.popleft())
        self._finish()

    def _take(self, item: Evidence | Skipped) -> Iterator[OpResult | Stretch]:
        if isinstance(item, Skipped):
            for place, count in item.victims.items():
                for source in (
                    self._lineage(self._walk.spoiled[place][1]).blamed if place in self._walk.spoiled else ()
                ):
                    source.victims += count
            yield Stretch(
                self.findings.pairing, *item.first, item.ops, item.launches, *item.last, item.victim_places
            )
            return
        if item.fact in (Fact.UNFINISHED, Fact.CONTEXT) and (self.findings.origins or self.findings.suspects):
            return
        result, is_new = self._result_for(item)
        sources = [Source(each, self._lineage(each.trace)) for each in item.inputs]
        sources = [each for each in sources if not self._is_known_harmless(each, result)]
        for each in item.inputs if item.a and item.b else ():
            self._unread.pop(each.trace, None)
        if item.fact:
            self._judge_fact(item, result, sources)
        elif item.outputs:
            self._judge(item, result, sources)
            self._gains.retire(item)
        else:
            self._pass(item, result, sources)
        if self._describer.is_asked_about(result) and not item.shapes:
            known = self.findings.explained
            # A later view of its step counts only if that finds more.
            if (
                known is None
                or known.status is Status.EXTRA
                or _SEVERITY[result.status] > _SEVERITY[known.status]
            ):
                self.findings.explained = result
        for run, ops in enumerate(item.ops or ()) if item.a and item.b else ():
            for part in filter(None, (self._recent.get((run, op.number)) for op in ops)):
                if part.reason is Reason.ONE_RUN_ONLY:
                    self._set(part, Status.EXTRA, Reason.PART_OF_STEP)
        if item.blind:
            self._note_blind(item, result)
        if self._request.keep_all and is_new and result.status is not Status.SAME:
            self.findings.differing.append(result)
        if item.in_turn:
            yield result
            yield from self._others_of(item, result)

    def _lineage(self, trace: Trace) -> Lineage:
        return self._lineages.get(trace, NO_LINEAGE)

    def _result_for(self, evidence: Evidence) -> tuple[OpResult, bool]:
        """A step that is seen from a later op takes over the result that its own op was given."""
        key = (int(evidence.b is not None), evidence.op.number)
        known = None if evidence.in_turn or evidence.intruder or evidence.shapes else self._recent.get(key)
        if known is None or known.status in _BLAMING:
            known = None
        result = known or OpResult(self.findings.pairing, evidence.a, evidence.b)
        if evidence.in_turn or not (evidence.intruder or evidence.shapes):
            self._recent[key] = result
        self._describer.outline(evidence, result)
        return result, known is None

    def _others_of(self, evidence: Evidence, result: OpResult) -> Iterator[OpResult]:
        """The other ops of an operator's call have no verdict of their own."""
        for run, ops in enumerate(evidence.ops or ()):
            own = result.b if run else result.a
            for op in ops:
                if (
                    own
                    and op.number != own.number
                    and op.invocation
                    and op.invocation == own.invocation
                    and evidence.is_call
                ):
                    ours, theirs = (None, op) if run else (op, None)
                    yield OpResult(
                        result.pairing, ours, theirs, Status.EXTRA, Cause.MISSING, Reason.PART_OF_STEP
                    )

    def _is_known_harmless(self, source: Source, result: OpResult) -> bool:
        waiting = source.lineage.waiting
        unsure = source.item.access in (Access.MAYBE, Access.PADDING)
        known = [self._harmless.get(_meeting(each, result, source.item)) for each in waiting]
        return bool(unsure and waiting) and all(
            words is not None and words >= source.item.words for words in known
        )

    def _pass(self, evidence: Evidence, result: OpResult, sources: list[Source]) -> None:
        """A step that left no difference, or that only one run has."""
        if evidence.a and evidence.b:
            status = Status.SAME if evidence.captured else Status.UNKNOWN
            self._set(result, status, Reason.EQUAL if evidence.captured else Reason.NOT_CAPTURED)
            self._note_harmless(result, sources)
        elif blamed := merged([each.lineage for each in sources]).blamed:
            self._set(result, Status.VICTIM, Reason.AFTER_FAULT)
            for source in blamed:
                source.victims += 1
        else:
            self._set(result, Status.EXTRA, Reason.ONE_RUN_ONLY)

    def _note_harmless(self, result: OpResult, sources: list[Source]) -> None:
        for item, lineage in sources:
            for held in lineage.waiting:
                self._harmless.setdefault(_meeting(held, result, item), set()).update(item.words)
            if item.access is Access.READ and item.pair and not any(item.pair.changed):
                self._faded.update(lineage.blamed)

    def _judge_fact(self, evidence: Evidence, result: OpResult, sources: list[Source]) -> None:
        assert evidence.fact is not None
        reason = reason_for_fact(evidence.fact, sources)
        if evidence.shapes:
            self._set(result, Status.NOISE, Reason.OTHER_SHAPES)
            self._lineages[evidence.shapes] = Lineage(
                held=(Held(result, Reason.OTHER_SHAPES),), tolerated=False
            )
            self.findings.shapes = result
        elif reason.status in _BLAMING:
            first_bit = self.findings.first_bit
            self._blame(result, reason)
            self.findings.first_bit = first_bit if evidence.fact is Fact.CONTEXT else self.findings.first_bit
        elif reason is Reason.HELD_INPUT:
            self._promote(merged([each.lineage for each in sources]).waiting, evidence)
        elif evidence.in_turn:
            self._set(result, Status.VICTIM, reason)

    def _judge(self, evidence: Evidence, result: OpResult, sources: list[Source]) -> None:
        rules, findings = self._request.rules, self.findings
        findings.identical = False
        verdicts = []
        for output in evidence.outputs:
            tolerance = self._walk.scene.scanner.treatment(output.pair).tolerance
            gains = partial(self._gains.others, evidence, output)
            case = Case(
                evidence,
                output,
                sources,
                gains,
                tolerance.exact,
                tolerance.limits is rules.tolerance.limits,
                self._victims_left <= 0,
            )
            verdicts.append((case, reason_for(case)))
        for case, reason in verdicts:
            if reason is Reason.HELD_INPUT and (
                case.output.delivered or not case.output.trace.work and not evidence.is_copy
            ):
                self._promote(
                    merged(
                        [each.lineage for each in (case.held if not evidence.is_copy else sources)]
                    ).waiting,
                    evidence,
                )
        lineages = [self._lineage_of(case, reason, result) for case, reason in verdicts]
        statuses = [
            _status_of(reason, lineage, result)
            for (_, reason), lineage in zip(verdicts, lineages, strict=True)
        ]
        worst = max(
            range(len(verdicts)), key=lambda at: (_SEVERITY[statuses[at]], verdicts[at][1].status in _BLAMING)
        )
        case, reason = verdicts[worst]
        self._describer.add_outputs(result, verdicts, case)
        if statuses[worst] in _BLAMING:
            self._blame(result, reason)
        else:
            self._set(result, statuses[worst], reason)
        if reason in (Reason.UNMEASURED_INPUT, Reason.MAYBE_INPUT) and result.status in (
            Status.SUSPECT,
            Status.VICTIM,
        ):
            self._suspect_inputs(case, result)
        if (
            reason.status in _BLAMING
            or self._describer.is_asked_about(result)
            or (findings.first_bit is None and reason not in (Reason.IGNORED, Reason.UNMEASURED))
        ):
            self._describer.explain(evidence, result, verdicts)
        if result.status is Status.NOISE and not any(each.waiting for each in lineages):
            self._note_harmless(result, sources)
        for (case, reason), lineage in zip(verdicts, lineages, strict=True):
            self._lineages[case.output.trace] = lineage
            self._note(evidence, case.output, reason, lineage, result)
        for source in merged(lineages).blamed:
            source.victims += source is not result and source.op is not result.op
        if result.status is Status.VICTIM and self._victims_left < math.inf:
            self._spoil(evidence, merged(lineages))

    def _lineage_of(self, case: Case, reason: Reason, result: OpResult) -> Lineage:
        output, mismatch = case.output, case.output.mismatch
        read = [each for each in case.sources if each.item.access is not Access.OVERWRITTEN]
        inherited = merged([each.lineage for each in read])
        if reason is Reason.IGNORED:
            return NO_LINEAGE
        if reason.status in _BLAMING:
            if case.evidence.is_copy:
                return Lineage(sources=(inherited.doubt,) if inherited.doubt else (), tolerated=False)
            if output.trace.work:
                return Lineage(held=(Held(result, reason),), tolerated=False)
            return Lineage(sources=(result,), tolerated=False)
        tolerated = reason.status is Status.NOISE
        forgiven = inherited.forgiven
        if tolerated and mismatch:
            forgiven = max(forgiven, mismatch.rtol, 2 * mismatch.error * (not case.default_limits))
        doubt = None
        if reason is Reason.UNMEASURED:
            doubts = merged([each.lineage for each in read if each.item.access is Access.READ])
            doubt = doubts.doubt or result
        held = inherited.waiting if reason in (Reason.HELD_INPUT, Reason.UNMEASURED) else ()
        began = inherited.began or (None if held or inherited.blamed or doubt else result)
        if reason is Reason.UNMEASURED and not held:
            tolerated = inherited.tolerated
        return Lineage(
            began,
            inherited.blamed,
            held,
            doubt,
            forgiven,
            tolerated,
            doubt and (inherited.first_doubt or doubt),
        )

    def _note(
        self, evidence: Evidence, output: Output, reason: Reason, lineage: Lineage, result: OpResult
    ) -> None:
        """Keeps what the verdict has to say of one output, beyond who is to blame."""
        findings, mismatch = self.findings, output.mismatch
        if reason is Reason.IGNORED:
            return
        garbled = output.trace.nature is Nature.GARBLED
        if lineage.waiting and evidence.in_turn and evidence.op.site.kernel and not garbled:
            if output.pair.sure and not evidence.may_be_trial:
                self._unread[output.trace] = lineage.waiting
            for held in lineage.waiting:
                held.result.victims += held.result is not result and output is evidence.outputs[0]
            self._promote([held for held in lineage.waiting if held.result.victims > _LASTING], None)
        own = next((each for each in lineage.waiting if each.result is result), None)
        if own:
            findings.set_aside = findings.set_aside or (result if evidence.a and evidence.b else None)
            self._last_held = own if evidence.in_turn and evidence.op.site.kernel else self._last_held
        elif reason is Reason.UNMEASURED:
            findings.unsure = findings.unsure or result
        elif not lineage.waiting and not (mismatch and not mismatch.different):
            findings.first_bit = findings.first_bit or result
        guessed = output.typed and output.typed.source is TypeSource.GUESS and mismatch and mismatch.error
        if guessed and not (
            lineage.blamed
            or lineage.waiting
            or evidence.is_copy
            and lineage.began is not result
            and findings.guessed
        ):
            findings.guessed = findings.guessed or result
        if result.hidden > (findings.estimated.hidden if findings.estimated else 0):
            findings.estimated = result
        if not (lineage.tolerated or lineage.blamed or lineage.waiting or lineage.doubt):
            growth = findings.growth = findings.growth or Growth(lineage.began or result, result)
            findings.last_growth = evidence.a.number if evidence.a else findings.last_growth
            if mismatch and mismatch.integers:
                growth.first_integer = growth.first_integer or result
            elif mismatch:
                growth.largest_error = max(growth.largest_error, mismatch.error)
        if mismatch and evidence.a and not lineage.waiting:
            findings.last_difference = max(findings.last_difference, evidence.a.number)
            findings.widest = max(findings.widest[0], mismatch.error), max(findings.widest[1], mismatch.atol)
        if output.delivered:
            self._deliver(output, reason, lineage, result)

    _last_held: Held | None = None

    def _deliver(self, output: Output, reason: Reason, lineage: Lineage, result: OpResult) -> None:
        findings = self.findings
        if (
            lineage.waiting
            and reason is not Reason.HELD_INPUT
            and not (output.doubt and reason is Reason.UNMEASURED)
        ):
            self._promote(lineage.waiting, None)
        if reason is Reason.UNMEASURED and (output.doubt or output.usual):
            findings.unsure_result = findings.unsure_result or result
            findings.needs_values += (
                filter(None, (lineage.doubt, result)) if findings.unsure_result is result else ()
            )
            return
        if reason is Reason.UNMEASURED and lineage.doubt:
            findings.add_suspect(lineage.doubt)
        findings.results.add(
            result, output.mismatch, tolerated=lineage.tolerated and reason is not Reason.UNMEASURED
        )
        self._lineages[HOST] = merged(
            [self._lineage(HOST), lineage._replace(held=(), sources=lineage.blamed)]
        )
        if lineage.blamed and len(findings.sent) < _REMEMBERED_DOWNLOADS:
            findings.sent[output.pair.a.after, output.pair.b.after] = lineage.blamed[0]

    def _suspect_inputs(self, case: Case, result: OpResult) -> None:
        """What kept a step from being named is as much a suspect as the step."""
        unknown = [each for each in case.sources if each.item.trace.nature is Nature.UNMEASURED]
        read = [each.lineage for each in unknown if each.item.access is Access.READ]
        doubts = [each.doubt for each in read if each.doubt]
        for suspect in doubts:
            self.findings.add_suspect(suspect)
        if unknown and not self.findings.needs_values:
            self.findings.needs_values += filter(
                None, (merged([each.lineage for each in unknown]).first_doubt, *doubts, result)
            )
        for held in merged([each.lineage for each in case.held]).waiting if not unknown else ():
            self._blame(held.result, Reason.MAYBE_READ)

    def _promote(self, held: Sequence[Held], reader: Evidence | None) -> None:
        for result, reason in held:
            if result.status not in _BLAMING:
                self._describer.add_reader(result, reader)
                self._blame(result, reason)

    def _blame(self, result: OpResult, reason: Reason) -> None:
        self._set(result, reason.status, reason)
        if reason.status is Status.ORIGIN:
            self.findings.add_origin(result)
        else:
            self.findings.add_suspect(result)

    @staticmethod
    def _set(result: OpResult, status: Status, reason: Reason) -> None:
        result.status, result.reason = status, reason

    def _note_blind(self, evidence: Evidence, result: OpResult) -> None:
        assert evidence.blind is not None
        findings, rules = self.findings, self._request.rules
        result.blind = True
        if result.status is Status.SAME:
            self._set(result, Status.UNKNOWN, Reason.NOT_CAPTURED)
            result.error = math.nan
        self._lineages.setdefault(evidence.blind, Lineage(doubt=result))
        if not all(rules.treatment(evidence.op, operand).ignore for operand in evidence.op.operands):
            findings.blind[1:] = [result]
            findings.blind_count += 1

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

    def _finish(self) -> None:
        findings, last = self.findings, self._last_held
        if last and last.result.op.number == self._walk.last_paired[1]:
            self._promote([last], None)  # The last op is no trial.
        harmless = {name for name, *_ in self._harmless}
        self._promote(
            [held for own in self._unread.values() for held in own if held.result.name not in harmless], None
        )
        if findings.results.within_tolerance and findings.tally.deliveries:
            findings.suspects = [
                each
                for each in findings.suspects
                if each not in self._faded or each.reason is not Reason.BEYOND
            ]
        if doubt := self._walk.scene.doubts.unsettled():
            findings.unsettled = self._lineage(doubt.trace).doubt
        self._describer.finish(findings)


def _meeting(held: Held, reader: OpResult, item: Input) -> tuple[str, str, str]:
    return held.result.name, reader.name, item.pair.a.path if item.pair else ""


def _needs_gains(item: Evidence | Skipped) -> bool:
    if isinstance(item, Skipped) or item.is_copy:
        return False
    return not all(output.mismatch is None or is_explained(item, output) for output in item.outputs)


def _status_of(reason: Reason, lineage: Lineage, result: OpResult) -> Status:
    if reason.status in _BLAMING:
        return (
            reason.status
            if result in lineage.sources
            else Status.VICTIM
            if lineage.sources
            else Status.NOISE
            if result.a and result.b
            else Status.EXTRA
        )
    if reason.status is Status.NOISE:
        return Status.NOISE
    if lineage.blamed:
        return Status.VICTIM
    return Status.NOISE if lineage.waiting and reason is Reason.HELD_INPUT else reason.status
