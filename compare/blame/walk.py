"""Walks two processes side by side: in bulk while they agree, op by op where they do not."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from hiptrace.compare.align.aligner import Aligner
from hiptrace.compare.align.backlog import family_of, masked_args
from hiptrace.compare.align.context import context_of, environment_of
from hiptrace.compare.align.operands import Pair, pair_operands, whole_pair
from hiptrace.compare.align.places import Place, Places, place_of
from hiptrace.compare.align.sides import windows_of
from hiptrace.compare.blame.bulk import BulkPairer, Skipped, places_before_window
from hiptrace.compare.blame.copies import CopyJudge
from hiptrace.compare.blame.explain import explain_context, explain_memory, uncaptured_start
from hiptrace.compare.blame.findings import Findings, Request
from hiptrace.compare.blame.inputs import Input
from hiptrace.compare.blame.judge import Judge
from hiptrace.compare.blame.marks import Mark, MarkedSide, Taint
from hiptrace.compare.blame.noise import Baseline
from hiptrace.compare.blame.scanning import Scanner
from hiptrace.compare.results import Cause, OpResult, Pairing, Status, Stretch
from hiptrace.model.ops import Gap, Op, OpKind, detail_of
from hiptrace.model.runs import EndKind
from hiptrace.store.reader import Process

# In a long run, later victims are judged by their digests, unless all are asked for.
_LONG_RUN_OPS, _MEASURED_VICTIMS = 5000, 128
_WORTHWHILE_STRETCH = 32
_LONGEST_PAUSE = 2048
_EXPLAINED = 10
_TAINTED_PLACES = 4096
_COMPARABLE = Gap.SIZE_LIMIT | Gap.POINTER_LIMIT


class Walk:
    def __init__(
        self, pairing: Pairing, a: Process, b: Process, request: Request, baseline: Baseline | None = None
    ) -> None:
        windows, ends = windows_of(a, b), pairing.ends or (None, None)
        self.sides = (
            MarkedSide("A", a, request.rules, windows[0], ends[0]),
            MarkedSide("B", b, request.rules, windows[1], ends[1]),
        )
        self.findings = Findings(pairing, environment=environment_of(a, b))
        self._request = request
        earlier = places_before_window(self.sides, request.rules) if request.earlier_ops_agree else None
        self._places = earlier or Places(self.sides)
        self._aligner = Aligner(self.sides, self._places)
        self._bulk = BulkPairer(self.sides, self._places, request.rules)
        self._judge = Judge(
            Scanner(self.sides, self._places, request.rules), self.findings, request, baseline
        )
        self._copies = CopyJudge(self._judge)
        self.last_paired = [0, 0]
        self._streak: list[OpResult | None] = [None, None]  # The first of the extra ops since the last pair.
        self._trailing: list[OpResult | None] = [None, None]
        self._hurried = a.last_op > _LONG_RUN_OPS and not request.thorough
        self._victims = 0
        self._explained: Counter[Status] = Counter()
        self._tainted: dict[Place, tuple[Pair, Mark]] = {}

    def steps(self, heartbeat: Callable[[], None] = lambda: None) -> Iterator[OpResult | Stretch]:
        self._judge.scanner.on_block = heartbeat
        pause = wait = 0
        while True:
            if wait <= 0:
                skipped = 0
                for stretch in self._skip():
                    skipped += stretch.ops
                    yield stretch
                wait = pause = 2 if skipped >= _WORTHWHILE_STRETCH else min(2 * pause + 4, _LONGEST_PAUSE)
            if not (steps := self._aligner.advance()):
                break
            for a, b in steps:
                wait -= 1
                result = self._paired(a, b) if a and b else self._extra(a, b)
                for each in (*self._judge.side_results, result):
                    if self._request.keep_all and each.status is not Status.SAME:
                        self.findings.differing.append(each)
                self._judge.side_results.clear()
                yield result
        self._finish()

    def _skip(self) -> Iterator[Stretch]:
        a, b = (backlog.resume_point() for backlog in self._aligner.backlogs)
        more = True
        while more and a is not None and b is not None:
            tainted = set(self._tainted) if self._victims > _MEASURED_VICTIMS else set()
            skipped, more = self._bulk.skip((a, b), tainted)
            if skipped:
                a, b = (number + 1 for number in skipped.last)
                self._aligner.backlogs[0].skip_to(a)
                self._aligner.backlogs[1].skip_to(b)
                self._record(skipped)
                extent = (*skipped.first, skipped.ops, skipped.launches, *skipped.last)
                yield Stretch(self.findings.pairing, *extent, skipped.victim_places)

    def _record(self, skipped: Skipped) -> None:
        findings = self.findings
        findings.compared += skipped.compared
        findings.ignored += skipped.ignored
        findings.launches = [count + skipped.launches for count in findings.launches]
        findings.unsure_cleared |= skipped.downloads > 0
        findings.unmeasured += skipped.victims.total()
        self._note_paired(*skipped.last)
        for pair, mark in (self._tainted[place] for place in skipped.tainted if place in self._tainted):
            self._judge.blame.lay(pair, [(0, pair.size)], Mark(Taint.FAULT, mark.sources, math.inf, math.inf))
        for place, count in skipped.victims.items():
            for source in self._tainted[place][1].sources:
                source.victims += count
        for numbers in skipped.other_context:
            if findings.other_context is None and not findings.origins:
                self._revisit(numbers, self._check_context)
        if skipped.shifted and not self._judge.deliveries.saw_shift:
            self._revisit(skipped.shifted, self._judge.deliveries.paired_op)

    def _revisit(self, numbers: tuple[int, int], look: Callable[[OpResult, list[Pair]], None]) -> None:
        a, b = (side.process.op(number) for side, number in zip(self.sides, numbers, strict=True))
        if a and b:
            look(OpResult(self.findings.pairing, a, b), self._pairs(a, b))

    def _pairs(self, a: Op, b: Op) -> list[Pair]:
        if a.site.kind is OpKind.LAUNCH:
            return pair_operands(a, b, self._places)[0]
        return [whole_pair((a, b), x, y) for x in a.operands for y in b.operands if x.role == y.role]

    def _paired(self, a: Op, b: Op) -> OpResult:
        findings, judge = self.findings, self._judge
        result = OpResult(findings.pairing, a, b)
        captured = not (a.gaps | b.gaps) & ~_COMPARABLE.value
        if a.site.kind is OpKind.LAUNCH:
            findings.launches[0] += 1
            findings.launches[1] += 1
            ignored = self._request.rules.ignores(a) or self._request.rules.ignores(b)
            findings.compared += captured and not ignored
            findings.ignored += captured and ignored
            pairs, lone = pair_operands(a, b, self._places)
            if self._request.earlier_ops_agree:
                self._note_displaced(pairs)
            self._learn(pairs)
            for run, operands in enumerate(lone) if a.name != b.name else ():
                for place in filter(None, map(place_of, operands)):
                    self._places.learn_unshared(run, place)
            inputs = judge.launch(result, pairs, lone, self._aligner.may_be_trials)
            if result.status is Status.SAME:
                self._note_steady(pairs, inputs)
        else:
            pairs, inputs = self._pairs(a, b), []
            self._copies.judge(result, pairs)
            self._learn(pairs if a.site.kind is OpKind.COPY else [])
        self._note_paired(a.number, b.number)
        if result.status is Status.SAME:
            judge.deliveries.paired_op(result, pairs)
            if not captured:
                result.status = Status.UNKNOWN
        elif result.status is Status.VICTIM and self._hurried:
            self._victims += 1
            self._note_tainted(pairs)
        elif result.status in (Status.ORIGIN, Status.SUSPECT) or result in (judge.blame.held or ()):
            self._explained[result.status] += 1
            if self._explained[result.status] <= _EXPLAINED:
                explain_memory(judge, result, pairs, inputs)
        if findings.other_context is None and not findings.origins:
            self._check_context(result, pairs)
        return result

    def _learn(self, pairs: list[Pair]) -> None:
        for pair in pairs:
            if (here := place_of(pair.a)) and (there := place_of(pair.b)):
                self._places.learn(here, there)

    def _note_displaced(self, pairs: list[Pair]) -> None:
        """What differs from before the window passes for garbage, unless it is another buffer."""
        for pair in pairs:
            if pair.a.before != pair.b.before and not any(pair.changed):
                pair.result.displaced = self._places.displaced(pair.a, pair.b)

    def _note_steady(self, pairs: list[Pair], inputs: list[Input]) -> None:
        """Garbage beside the data would otherwise keep every launch on that buffer from the quick path."""
        tainted = [item.pair for item in inputs if item.taint > Taint.UNSURE]
        for pair in pairs:
            if pair.a.before != pair.b.before and pair not in tainted:
                place, gap = place_of(pair.a), pair.steady_gap
                if place and gap:
                    self._bulk.pass_over(place, gap)

    def _note_paired(self, a: int, b: int) -> None:
        self._streak = [None, None]
        for run, number in enumerate((a, b)):
            self.last_paired[run] = max(self.last_paired[run], number)
            if (trailing := self._trailing[run]) and trailing.op.number < number:
                self._trailing[run] = None

    def _note_tainted(self, pairs: list[Pair]) -> None:
        if len(self._tainted) > _TAINTED_PLACES:
            self._tainted.clear()
        for pair in pairs:
            if pair.differs and (place := place_of(pair.a)):
                faults = (mark for _, _, mark in self._judge.inputs.marked(pair) if mark.taint is Taint.FAULT)
                if mark := next(faults, None):
                    self._tainted[place] = pair, mark

    def _check_context(self, result: OpResult, pairs: list[Pair]) -> None:
        a, b = pairs[0].ops if pairs else (result.a, result.b)
        if not (a and b):
            return
        x, y = a.site, b.site
        hashes = [site.kernel and site.kernel.code_key for site in (x, y)]
        alike = (x.grid, x.block, x.shared, hashes[0]) == (y.grid, y.block, y.shared, hashes[1])
        alike = alike and all((p.a.size, p.a.offset) == (p.b.size, p.b.offset) for p in pairs)
        if alike and a.name == b.name and masked_args(a) == masked_args(b):
            return
        if not self._request.rules.tolerance.exact:  # Garbage in a struct can pass for a pointer.
            pairs = [pair for pair in pairs if any(pair.changed) and not pair.shadowed]
        if texts := [found.text for found in context_of(self.sides, a, b, pairs, padding=False)]:
            self.findings.other_context, self.findings.other_context_texts = result, texts

    def _extra(self, a: Op | None, b: Op | None) -> OpResult:
        findings, run = self.findings, int(a is None)
        result = OpResult(findings.pairing, a, b)
        op, other = result.op, self.sides[1 - run]
        findings.launches[run] += op.site.kind is OpKind.LAUNCH
        self._judge.extra(result, self._streak[run])
        if failed := self._aligner.backlogs[1 - run].failed.get(family_of(op.site)):
            result.notes.append(
                f"such a call failed in {other.label}: {detail_of(failed).get('error', failed.status)}"
            )
        elif op.site.kernel and len({backlog.total(op.name) for backlog in self._aligner.backlogs}) == 1:
            result.notes.append(
                f"{other.label} launches it as often, but in another order or on other memory"
            )
        if result.status is not Status.EXTRA:
            return result
        self._streak[run] = _leader(self._streak[run], result)
        beyond = self._is_past_the_end(1 - run)
        before = not self.last_paired[run] and (other.starts_anywhere or self._windows_are_shifted)
        if before and not other.starts_anywhere:
            result.cause = Cause.INPUT
            result.notes.append(
                f"{other.label}'s window opens later in the program, as their launches differ before it"
            )
        ignored = op.operands and all(self._request.rules.treatment(op, o).ignore for o in op.operands)
        findings.extra[run] += not (beyond or before)
        if not (beyond or before or ignored or self._copies.continues_short_copy(run, op)):
            findings.first_extra = findings.first_extra or result
            self._judge.deliveries.lone_op(result)
            if op.number > self.last_paired[run] and not other.stops_early:
                self._trailing[run] = _leader(self._trailing[run], result)
        return result

    def _is_past_the_end(self, run: int) -> bool:
        """Whether this run has no ops left to compare, though its program may have had more."""
        side = self.sides[run]
        dismissed = side.process.info.ending.kind is EndKind.DISMISSED
        if not (side.stops_early or dismissed) or self._aligner.backlogs[run].head() is not None:
            return False
        if dismissed and not (
            side.interrupted or self.findings.pairing.ends or side.last_op < side.process.last_op
        ):
            side.interrupted = True
            self.findings.gaps.append(
                f"{side.label}: process {side.process.info.pid} was ended by its parent before it had done"
                " all that its partner did; let workers finish, as with pool.close() and pool.join()"
            )
        return True

    @cached_property
    def _windows_are_shifted(self) -> bool:
        a, b = self.sides
        alike = a.window == b.window and a.process.launches != b.process.launches and a.process.first_op == 1
        rules = self._request.rules
        return (
            alike and not self._request.earlier_ops_agree and places_before_window(self.sides, rules) is None
        )

    def _finish(self) -> None:
        findings = self.findings
        self._judge.deliveries.settle_writes()
        self._copies.settle()
        held, taint = self._judge.blame.held or (None, None)
        trial = taint is Taint.PENDING and held and held.cause is Cause.KERNEL
        if held and trial and held.op.number == self.last_paired[1]:
            findings.add_origin(held.garbled_since or held)  # The last op is no trial.
        findings.settle_flips()
        findings.settle_growth()
        clean = not (findings.origins or findings.growth or findings.unproven)
        for result in filter(None, self._trailing if clean else ()):
            result.notes.append(f"{'B' if result.a else 'A'} ends before it")
            findings.add_origin(result)
        if clean and not findings.origins and self._request.rules.tolerance.exact:
            first_bit = findings.first_bit
            for result in filter(None, (findings.other_context, findings.first_extra)):
                result.notes.append("no value differs because of it, but --exact counts it")
                findings.add_origin(result)
            findings.first_bit = first_bit
        self._judge.deliveries.settle_copies()
        if findings.origins:
            findings.uncaptured_start = uncaptured_start(self.sides[1], findings.origins[0])
        growth = findings.growth
        named = [
            findings.first_bit,
            findings.other_context,
            findings.set_aside,
            findings.guessed,
            findings.unsure,
        ]
        named += [growth.began, growth.exceeded, growth.first_integer] if growth else []
        named += findings.unproven or ()
        for result in dict.fromkeys(filter(None, (*findings.origins, *findings.suspects, *named))):
            explain_context(
                self._judge, result, self._pairs(result.a, result.b) if result.a and result.b else []
            )


def _leader(earlier: OpResult | None, result: OpResult) -> OpResult:
    """The op that stands for a series of extra ones: its first launch, not a memset before that."""
    return earlier if earlier and (earlier.op.site.kernel or not result.op.site.kernel) else result
