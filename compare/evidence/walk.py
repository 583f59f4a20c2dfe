"""Walks two processes side by side: in bulk while they agree, a step at a time where they do not."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from hiptrace.compare.align.aligner import Aligner
from hiptrace.compare.align.backlog import masked_args
from hiptrace.compare.align.bulk import BulkPairer, Skipped, pair_off_before_window
from hiptrace.compare.align.context import context_of
from hiptrace.compare.align.operands import Pair, pair_operands
from hiptrace.compare.align.places import Place, Places, place_of
from hiptrace.compare.align.regions import Operators, Step, Tensor, family_of, is_written
from hiptrace.compare.align.sides import Side, windows_of
from hiptrace.compare.align.unordered import UnorderedPairer
from hiptrace.compare.evidence.baseline import Baseline
from hiptrace.compare.evidence.by_products import compare_by_products
from hiptrace.compare.evidence.copies import Copies
from hiptrace.compare.evidence.crashes import Crashes, are_captured
from hiptrace.compare.evidence.deliveries import Deliveries, download_in
from hiptrace.compare.evidence.doubts import Doubts
from hiptrace.compare.evidence.gaps import Gaps, by_pointer, joined
from hiptrace.compare.evidence.inputs import Inputs
from hiptrace.compare.evidence.launches import Launches
from hiptrace.compare.evidence.records import HOST, Evidence, Fact, Input, Member, Trace, Work
from hiptrace.compare.evidence.replacements import Replacements
from hiptrace.compare.evidence.routine import Routine, Routines
from hiptrace.compare.evidence.scanning import Scanner
from hiptrace.compare.evidence.scene import Request, Scene
from hiptrace.compare.evidence.tally import Tally
from hiptrace.compare.evidence.trials import Trials
from hiptrace.compare.results import Cause, Pairing
from hiptrace.compare.values.allowance import NO_ERROR, Error
from hiptrace.model.ops import Op, OpKind, detail_of
from hiptrace.model.runs import EndKind
from hiptrace.store.reader import Process

_WORTHWHILE_STRETCH = 32
_LONGEST_PAUSE = 2048
_SPOILED_PLACES = 4096
_LONG_RUN_OPS = 5000
_UNRELATED_OPS = 128  # With so many extra ops in each run, no partners are sought for later victims.

Item = Evidence | Skipped | list[Routine]


class Walk:
    def __init__(
        self, pairing: Pairing, a: Process, b: Process, request: Request, baseline: Baseline | None = None
    ) -> None:
        rules, windows, ends = request.rules, windows_of(a, b), pairing.ends or (None, None)
        sides = Side("A", a, rules, windows[0], ends[0]), Side("B", b, rules, windows[1], ends[1])
        places = Places(sides)
        self.scene = scene = Scene(
            sides, places, Scanner(sides, places, rules), request, baseline, Doubts(sides, rules)
        )
        self.tally, self.last_paired = Tally(), [0, 0]
        self._pairing, operators = pairing, Operators(sides)
        self._aligner = Aligner(sides, places, operators)
        self._bulk = BulkPairer(sides, places, rules, whole_calls=operators.in_both)
        if request.explained:
            run, launch = request.explained
            self._bulk.stop_at = run, sides[run].process.op_of_launch(launch)
        self._gaps = Gaps(scene)
        inputs = Inputs(scene, self._gaps)
        self._launches = Launches(scene, self._gaps, inputs)
        self._copies = Copies(scene, self._gaps, inputs, self._launches)
        self._deliveries = Deliveries(scene, self._gaps)
        self._replacements = Replacements(scene, self._gaps, inputs, self.tally)
        self._crashes = Crashes(scene, inputs)
        self._trials = Trials(scene, self.tally)
        self._first_extra: Evidence | None = None
        self._trailing: list[Evidence | None] = [None, None]  # The first extra op since the last pair.
        self._miscounted: set[str] = set()  # Kernels whose totals do not show which run lost a launch.
        # Places in A whose readers need not be measured, with what lies there. Blame fills it in.
        self.spoiled: dict[Place, tuple[Pair, Trace]] = {}
        self.is_long = sides[0].last_op > _LONG_RUN_OPS
        brief = self.is_long and request.brief and self._replacements.run is None
        brief &= not any(side.starts_anywhere or side.window.first > 1 for side in sides)
        tolerance = rules.tolerance
        plain = not (baseline or tolerance.exact or tolerance.unordered or tolerance.first)
        plain &= not self._aligner.recompiled
        self._routines = Routines(scene, operators, self._aligner.is_balanced) if brief and plain else None
        singly = not (operators.in_both or rules.ignore_anything)
        self._unordered = UnorderedPairer(sides, places) if brief and singly else None

    def steps(self, heartbeat: Callable[[], None] = lambda: None) -> Iterator[Item]:
        self.scene.scanner.on_block = heartbeat
        pause = wait = 0
        is_in_step = False  # Whether the last step was a pair, after which no work waits to be compared.
        while True:
            if wait <= 0:
                count = 0
                for skipped in self._skip():
                    count += skipped.ops
                    yield skipped
                wait = pause = 2 if count >= _WORTHWHILE_STRETCH else min(2 * pause + 4, _LONGEST_PAUSE)
            if is_in_step and (routine := self._take_routine()):
                wait -= len(routine)
                yield routine
                continue
            if not (steps := self._aligner.advance()):
                break
            for step in steps:
                wait -= 1
                for run, ops in enumerate((step.a, step.b)):
                    self._catch_up(run, ops[0].number if ops else 0)
                is_in_step = bool(step.a and step.b) and step.a[-1].name == step.b[-1].name
                evidence = self._paired(step) if step.a and step.b else self._lone(step)
                yield from self._out_of_turn()
                yield evidence
                yield from self._replacements.after(step, evidence) if step.a and step.b else ()
        yield from self._finish()

    @property
    def steered_run(self) -> int | None:
        return self._replacements.run

    def has_agreed(self, a: Op | None, b: Op | None) -> bool:
        """Whether two partners have since been found to be part of a longer step, which agrees."""
        return bool(a and b and self._gaps.has_agreed(0, a) and self._gaps.has_agreed(1, b))

    def _catch_up(self, run: int, number: int) -> None:
        """Marks what was written before that op, though by no step."""
        self._trials.set_aside(run, number)
        self._launches.sweeps.mark_strays(run, number)

    def _out_of_turn(self) -> list[Evidence]:
        found, self.scene.out_of_turn = self.scene.out_of_turn, []
        return found

    def _skip(self) -> Iterator[Skipped]:
        a, b = (backlog.resume_point() for backlog in self._aligner.backlogs)
        more = self._replacements.run is None  # Equal digests do not show what was replaced.
        while more and a is not None and b is not None:
            if len(self.spoiled) > _SPOILED_PLACES:
                self.spoiled.clear()
            skipped, more = self._bulk.skip((a, b), set(self.spoiled))
            if not skipped and self._unordered:
                skipped = self._skip_unordered(self._unordered, (a, b))
                more = skipped is not None
            elif skipped and self._unordered:
                more = True  # What stopped it may be only the order.
            if skipped:
                a, b = (number + 1 for number in skipped.last)
                self._aligner.backlogs[0].skip_to(a)
                self._aligner.backlogs[1].skip_to(b)
                self._take_in(skipped)
                yield skipped

    def _skip_unordered(self, pairer: UnorderedPairer, first: tuple[int, int]) -> Skipped | None:
        unrelated = self.spoiled and min(map(len, self.scene.extra)) > _UNRELATED_OPS
        return pairer.skip_equal(first) or (
            pairer.skip_victims(first, set(self.spoiled)) if unrelated else None
        )

    def _take_routine(self) -> list[Routine]:
        backlogs, tally = self._aligner.backlogs, self.tally
        if not self._routines or self.scene.doubts.blind or self.scene.shapes:
            return []
        a, b = (backlog.resume_point() for backlog in backlogs)
        if a is None or b is None:
            return []
        self._catch_up(0, a)
        self._catch_up(1, b)
        if not (steps := self._routines.take(a, b)):
            return []
        for backlog, last in zip(backlogs, steps[-1][:2], strict=True):
            backlog.skip_to(last + 1)
        self._note_paired(steps[-1].a, steps[-1].b)
        launches = sum(step.form.is_launch for step in steps)
        tally.compared += launches
        tally.launches = [count + launches for count in tally.launches]
        for step in steps if tally.other_context is None else ():
            if step.form.is_new and tally.other_context is None:
                step.form.is_new = False
                self._check_context(self._revisited((step.a, step.b)))
        return steps

    def _take_in(self, skipped: Skipped) -> None:
        scene, tally = self.scene, self.tally
        for run, first in enumerate(skipped.first):
            self._catch_up(run, first)
        tally.compared += skipped.compared
        tally.ignored += skipped.ignored
        tally.launches = [count + skipped.launches for count in tally.launches]
        tally.unmeasured += skipped.victims.total()
        if skipped.last_download:
            tally.deliveries += skipped.downloads
            tally.last_delivery = skipped.last_download
        self._note_paired(*skipped.last)
        for family, count in (skipped.surplus or {}).items():
            self._aligner.backlogs[count < 0].unmatched[family] -= abs(count)
        for marks, equal in zip(scene.ledger.runs, skipped.equal, strict=False):
            marked = equal[np.isin(equal[:, 0], list(marks.allocations))]
            for allocation, offset, size in set(zip(*marked.T.tolist(), strict=True)):
                marks.put(allocation, offset, [(0, size)], None)
        for pair, trace in (self.spoiled[place] for place in skipped.tainted if place in self.spoiled):
            scene.ledger.lay(pair, [(0, pair.size)], trace)
        for numbers in skipped.other_context:
            if tally.other_context is None:
                self._check_context(self._revisited(numbers))
        if skipped.shifted:
            self._deliveries.paired(self._revisited(skipped.shifted))

    def _revisited(self, numbers: tuple[int, int]) -> Evidence:
        scene = self.scene
        a, b = (
            list(side.process.ops(number, number)) for side, number in zip(scene.sides, numbers, strict=True)
        )
        return Evidence(
            a[0], b[0], Cause.KERNEL, pairs=pair_operands(Step(a, b), scene.sides, scene.places).pairs
        )

    def _paired(self, step: Step) -> Evidence:
        scene, tally, a, b = self.scene, self.tally, step.a[-1], step.b[-1]
        self._replacements.teach_places(step)
        operands = pair_operands(step, scene.sides, scene.places)
        captured = are_captured([*step.a, *step.b])
        self._replacements.expose(step, operands.pairs)
        self._replacements.before(step, operands.pairs)
        if a.site.kernel or b.site.kernel or len(step.a) + len(step.b) > 2:
            self._count_launches(step, captured=captured)
            self._learn(operands.pairs)
            for run, own in enumerate(operands.lone) if a.name != b.name else ():
                for place in filter(None, (place_of(tensor.operand) for tensor in own)):
                    scene.places.learn_unshared(run, place)
            evidence = self._launches.measure(step, operands)
            self._note_steady(evidence)
        else:
            evidence = self._copies.measure(step, operands.pairs)
            self._learn(operands.pairs if a.site.kind is OpKind.COPY else [])
        if any(any(pair.changed) and scene.sides[0].on_host(pair.a) for pair in evidence.pairs):
            tally.deliveries, tally.last_delivery = tally.deliveries + 1, a.number
        if family_of(a.site) == family_of(b.site):
            compare_by_products(scene, self._gaps)
        self._note_paired(a.number, b.number)
        self._deliveries.paired(evidence)
        if tally.other_context is None:
            self._check_context(evidence)
        return evidence if captured else self._crashes.noted(replace(evidence, captured=False), step)

    def _count_launches(self, step: Step, *, captured: bool) -> None:
        tally, rules = self.tally, self.scene.request.rules
        counts = [sum(op.site.kernel is not None for op in ops) for ops in (step.a, step.b)]
        tally.launches = [known + count for known, count in zip(tally.launches, counts, strict=True)]
        ignored = rules.ignores(step.a[-1]) or rules.ignores(step.b[-1])
        tally.compared += max(counts) * (captured and not ignored)
        tally.ignored += max(counts) * (captured and ignored)

    def _learn(self, pairs: list[Pair]) -> None:
        for pair in pairs:
            if (here := place_of(pair.a)) and (there := place_of(pair.b)):
                self.scene.places.learn(here, there)

    def _note_steady(self, evidence: Evidence) -> None:
        """Garbage beside the data would otherwise keep every launch on that buffer from the quick path."""
        meaningful = {item.pair for item in evidence.inputs if item.error != NO_ERROR or item.trace.work}
        for pair in () if evidence.outputs else evidence.pairs:
            steady = pair.a.before != pair.b.before and pair not in meaningful
            if steady and (place := place_of(pair.a)) and (gap := pair.steady_gap):
                self._bulk.pass_over(place, gap)

    def _note_paired(self, a: int, b: int) -> None:
        for run, number in enumerate((a, b)):
            self.last_paired[run] = max(self.last_paired[run], number)
            if (trailing := self._trailing[run]) and trailing.op.number < number:
                self._trailing[run] = None

    def _check_context(self, evidence: Evidence) -> None:
        a, b, pairs = evidence.a, evidence.b, list(evidence.pairs)
        if not (a and b):
            return
        x, y = a.site, b.site
        hashes = [site.kernel and site.kernel.code_key for site in (x, y)]
        alike = (x.grid, x.block, x.shared, hashes[0]) == (y.grid, y.block, y.shared, hashes[1])
        alike = alike and all((p.a.size, p.a.offset) == (p.b.size, p.b.offset) for p in pairs)
        if alike and a.name == b.name and masked_args(a) == masked_args(b):
            return
        if not self.scene.request.rules.tolerance.exact:  # Garbage in a struct can pass for a pointer.
            pairs = [pair for pair in pairs if any(pair.changed) and not pair.shadowed]
        if texts := [found.text for found in context_of(self.scene.sides, a, b, pairs, padding=False)]:
            self.tally.other_context, self.tally.other_context_texts = (a, b), texts

    def _lone(self, step: Step) -> Evidence:
        scene, run = self.scene, int(not step.a)
        op, other = (step.a or step.b)[0], scene.sides[1 - run]
        self.tally.launches[run] += op.site.kind is OpKind.LAUNCH
        self._bulk.forget_gaps()
        beyond = self._is_past_the_end(1 - run)
        before = not self.last_paired[run] and (other.starts_anywhere or self._windows_are_shifted)
        cause, notes = Cause.MISSING, self._why_lone(run, op)
        if before and not other.starts_anywhere:
            cause = Cause.INPUT
            notes.append(
                f"{other.label}'s window opens later in the program, as their launches differ before it"
            )
        foreign, odd = self._standing_of(run, op, lost=step.lost)
        tensors = [Tensor(op, operand, is_written(operand)) for operand in op.operands]
        read = self._gaps.read_by(run, tensors)
        steering = tuple(filter(None, (scene.host and HOST, scene.unsure_host)))
        member = Member(op, None, cause, tuple(notes), foreign, odd, self._aligner.is_recompiled(op))
        work = joined([read, Work((member,), steering)])
        counts = not (
            beyond
            or before
            or (tensors and all(scene.request.rules.treatment(op, o).ignore for o in op.operands))
        )
        for tensor in by_pointer(tensors):
            if (spans := self._gaps.leave_alone(run, tensor, (0, tensor.operand.size), work)) and counts:
                self._deliveries.lone_write(run, tensor, spans[0][0], work)
        self._replacements.lone(run, op)
        a, b = (None, op) if run else (op, None)
        inputs = [Input(trace, trace.error) for trace in work.inputs]
        evidence = Evidence(a, b, cause, inputs=inputs, notes=notes, blind=scene.doubts.blind_trace(a, b))
        if (crashed := self._crashes.noted(evidence, step)).fact:
            return crashed
        if not (beyond or before):
            scene.extra[run].add(op.number)
        if counts and not (
            (src := download_in(scene, run, op)) and self._deliveries.lone_download(run, op, src, read)
        ):
            self._first_extra = self._first_extra or evidence
            earlier = self._trailing[run]
            # Of a series, a launch stands for the memset or the upload before it.
            if op.number > self.last_paired[run] and not other.stops_early:
                self._trailing[run] = (
                    earlier if earlier and (earlier.op.site.kernel or not op.site.kernel) else evidence
                )
        return evidence

    def _standing_of(self, run: int, op: Op, *, lost: bool) -> tuple[bool, bool]:
        """Whether a lone op is `foreign` and `odd`; see Member."""
        if self._aligner.is_recompiled(op):
            return op.site.kernel is not None, False
        family = family_of(op.site)
        ours, theirs = (self._aligner.backlogs[side].total(family) for side in (run, 1 - run))
        if lost and op.site.kernel and 0 < ours <= theirs:  # The loop that lost it then took more turns.
            self._miscounted.add(family)
            return False, True
        foreign = op.site.kernel is not None and not theirs
        return foreign, 0 < theirs == ours - 1 and family not in self._miscounted

    def _why_lone(self, run: int, op: Op) -> list[str]:
        backlogs, other = self._aligner.backlogs, self.scene.sides[1 - run].label
        if self._aligner.is_recompiled(op):
            return ["XLA chose other kernels for its module in each run, so all its launches are one step"]
        if failed := backlogs[1 - run].failed.get(family_of(op.site)):
            return [f"such a call failed in {other}: {detail_of(failed).get('error', failed.status)}"]
        if op.site.kernel and backlogs[0].total(op.name) == backlogs[1].total(op.name) > 0:
            return [f"{other} launches it as often, but in another order or on other memory"]
        return []

    def _is_past_the_end(self, run: int) -> bool:
        """Whether this run has no ops left to compare, though its program may have had more."""
        side = self.scene.sides[run]
        dismissed = side.process.info.ending.kind is EndKind.DISMISSED
        if not (side.stops_early or dismissed) or self._aligner.backlogs[run].head() is not None:
            return False
        if dismissed and not (side.interrupted or self._pairing.ends or side.last_op < side.process.last_op):
            side.interrupted = True
            self.tally.gaps.append(
                f"{side.label}: process {side.process.info.pid} was ended by its parent before it had done"
                " all that its partner did; let workers finish, as with pool.close() and pool.join()"
            )
        return True

    def _is_out_of_reach(self, found: Evidence) -> bool:
        """Whether it is an op that the other run might have come to, had it not been cut off."""
        run = int(found.a is None)
        is_last = not (found.a and found.b) and found.op.number > self.last_paired[run]
        return is_last and self.scene.sides[1 - run].stops_early

    @cached_property
    def _windows_are_shifted(self) -> bool:
        (a, b), request = self.scene.sides, self.scene.request
        if self._replacements.run is not None:
            return a.window.first > 1 and a.process.launches != b.process.launches
        alike = a.window == b.window and a.process.launches != b.process.launches and a.process.first_op == 1
        return alike and not pair_off_before_window((a, b), request.rules)

    def _finish(self) -> Iterator[Evidence]:
        scene, tally = self.scene, self.tally
        matched = self._deliveries.compare_last_writes(self.last_paired)
        yield from self._out_of_turn()
        for run, first in enumerate(self._trailing):
            if first and not matched:
                steered = scene.host and scene.last_lone_download[run] >= first.op.number
                inputs = [*first.inputs, *[Input(HOST, Error.unbounded())] * bool(steered)]
                notes = [*first.notes, f"{'BA'[run]} ends before it"]
                yield replace(
                    first, inputs=inputs, notes=notes, fact=Fact.UNFINISHED, in_turn=False, blind=None
                )
        yield from (each for each in self._deliveries.undelivered() if not self._is_out_of_reach(each))
        if scene.request.rules.tolerance.exact:
            context = (
                self._revisited((pair[0].number, pair[1].number)) if (pair := tally.other_context) else None
            )
            for evidence in filter(None, (context, self._first_extra)):
                notes = [*evidence.notes, "no value differs because of it, but --exact counts it"]
                yield replace(evidence, inputs=[], notes=notes, fact=Fact.CONTEXT, in_turn=False, blind=None)
        for run, side in enumerate(scene.sides):
            self._trials.set_aside(run, side.last_op)
        tally.extra = scene.extra
        tally.compared = min(tally.compared + max(self._gaps.launches), max(tally.launches) - tally.ignored)
        tally.stale_download, tally.debugging_copy = (
            self._copies.stale_download,
            self._deliveries.debugging_copy,
        )
        tally.unjudged, tally.unswept = scene.unjudged, list(self._launches.sweeps.unswept())
        tally.swept_apart = self._launches.sweeps.differ
        # Nor are results of its own recorded, if every step of a run got the other's data.
        steerings = (side.process.file.info.steering for side in scene.sides)
        steered = any(each and not each.repair for each in steerings)
        tally.stops_early = steered or any(side.stops_early for side in scene.sides)
