"""Memory whose digests were spared: what that leaves unknown about a step, and what the sweeps found."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from operator import attrgetter, itemgetter
from typing import NamedTuple

from hiptrace.compare.align.operands import Pair, is_cut_short
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.ledger import Mark
from hiptrace.compare.evidence.outputs import output_of
from hiptrace.compare.evidence.records import (
    Access,
    Doubt,
    Evidence,
    Function,
    Input,
    Nature,
    Output,
    Trace,
    ownerless,
)
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.evidence.tally import Unswept
from hiptrace.compare.facts.lapses import writer_in_each_run
from hiptrace.compare.facts.pools import is_pool
from hiptrace.compare.facts.spared import ON_TRUST, is_deferred
from hiptrace.compare.values.allowance import GAIN, VISIBLE, Error, largest
from hiptrace.compare.values.estimates import Estimate, estimate_mismatch
from hiptrace.model.digest import CHUNK_BYTES
from hiptrace.model.ops import Gap, Op, Operand, Sweep
from hiptrace.model.tensors import Use
from hiptrace.store.queries.operands import ANY_OFFSET, users

_EARLIER_USES = 64  # Searched for a deferred tensor's last writer.
_LISTED_USES = 1024
_AMID_NOISE = "; only values can tell one wrong write from the noise of many"
_BEGINNING = attrgetter("since", "allocation", "offset")


class _Doubt(NamedTuple):
    text: str
    writer: Op | None  # The last of that input, if it is known. It joins the step.
    is_stray: bool = False  # Whether a sweep found a write that the other run did not make just so.


class _Noise(NamedTuple):
    """What the noisy writers of a deferred tensor were given, up to some op.

    One wrong row is slight beside a huge tensor, so its distance is held against the sizes of those inputs.
    """

    op: int = 0
    whole: float = 0  # The largest of their errors.
    distance: float = 0  # The root of the sum of the squares of their distances between the runs.
    norm: float = 0  # The same, of their norms.
    # A sweep cannot tell which write made a distance. Up to this one, it would be no fault in any of them.
    harmless: float = math.inf

    def after(self, op: Op, given: Error) -> "_Noise":
        norm = given.distance / given.whole if given.whole < math.inf else 0
        return _Noise(
            op.number,
            max(self.whole, given.whole),
            math.hypot(self.distance, given.distance),
            math.hypot(self.norm, norm),
            min(self.harmless, max(GAIN * given.distance, VISIBLE * norm)),
        )

    def explains(self, found: Estimate) -> bool:
        carried = GAIN * self.distance + found.unit * self.norm  # The tensor's type may be narrower.
        is_slight = found.matches or found.whole <= GAIN * self.whole
        return self.whole < math.inf and is_slight and found.distance <= min(carried, self.harmless)


def deferred_among(pairs: Sequence[Pair]) -> list[Pair]:
    return [pair for pair in pairs if any(map(is_deferred, pair.ops, (pair.a, pair.b)))]


class Sweeps:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._noise: dict[int | None, list[_Noise]] = {}  # By A's allocation, after each such write.
        self._further: Unswept | None = None  # The first launch that wrote further than its partner.
        self._strays: dict[Trace, tuple[int, Sweep]] = {}  # Those that are marked, each with its run.
        self._unmarked = [deque(self._strays_in_pools(run)) for run in (0, 1)]

    def _strays_in_pools(self, run: int) -> list[tuple[int, Sweep]]:
        """Each from when it may have come, and again from when no trusted digest can hide it."""
        strays = (
            each for each in self._unlike[run] if is_pool(self._scene.sides[run].process, each.allocation)
        )
        return sorted(((op, each) for each in strays for op in (each.since, each.until)), key=itemgetter(0))

    def mark_strays(self, run: int, number: int) -> None:
        """Those from before that op. Later ops may read them, through whichever pointer."""
        waiting = self._unmarked[run]
        while waiting and waiting[0][0] < number:
            _, sweep = waiting.popleft()
            mark = Mark(Trace(Nature.UNMEASURED), (None, None))
            self._strays[mark.trace] = run, sweep
            self._scene.ledger.runs[run].put(sweep.allocation, sweep.offset, [(0, sweep.size)], mark)

    def outputs(self, deferred: Sequence[Pair], inputs: Sequence[Input]) -> list[Output]:
        """What a step writes without digests is presumed to differ if its other inputs do."""
        given = [item.error for item in inputs if item.access is Access.READ and item.pair not in deferred]
        written = [pair for pair in deferred if given and _is_updated(pair.a)]
        for pair in written if largest(given).whole else ():
            history = self._noise.setdefault(pair.a.allocation, [])
            history.append((history[-1] if history else _Noise()).after(pair.ops[0], largest(given)))
        return [output_of(self._scene, pair, None)._replace(doubt=Doubt.DEFERRED) for pair in written]

    def note_ends(self, pair: Pair, inputs: Sequence[Input]) -> None:
        """In a pool, one run's operand may have grown over a write where the other's holds nothing."""
        a, b = pair.ops
        alike = a.site.kernel and (a.name, a.site.grid) == (b.name, b.site.grid)
        if (
            self._further
            or pair.a.size == pair.b.size
            or not (alike and is_cut_short(self._scene.sides, pair))
        ):
            return
        run = int(pair.b.size > pair.a.size)
        side, own, shared = self._scene.sides[run], (pair.a, pair.b)[run], min(pair.a.size, pair.b.size)
        if pair.shadowed or not changed_spans(side, own, shared, pair.reach[run]):
            return
        # Under digests an output ends with the last byte that changed. That depends on what lay there, and
        # on noise where values are cut off at zero.
        noisy = any(item.error.whole for item in inputs)
        by_chance = pair.a.offset != pair.b.offset or (noisy and own.size - shared <= CHUNK_BYTES)
        if side.after(own) or not by_chance:
            op = pair.ops[run]
            text = f"launch {op.launch:,} wrote beyond {shared:,} bytes of {own.path}, unlike the other run's"
            self._further = Unswept(f"{side.label}: {text}", [a.launch, b.launch])

    def with_doubts(self, evidence: Evidence) -> Evidence:
        """For a step that went wrong. An input that was not measured may explain that."""
        assert evidence.ops is not None
        doubts = [[*self._doubts(run, ops)] if self._spares else [] for run, ops in enumerate(evidence.ops)]
        for stray in filter(None, (self._strays.get(item.trace) for item in evidence.inputs)):
            text = _text(self._scene.sides[stray[0]], stray[1])
            for own, writer in zip(doubts, self._stray_writers(*stray, evidence), strict=True):
                own.append(_Doubt(text, writer))
        if not any(doubts):
            sides = zip(self._scene.sides, evidence.ops, strict=True)
            if any(side.spared.is_unverified and any(map(side.spared.trusts, ops)) for side, ops in sides):
                # An unchanged function is less likely to be at fault than what was taken on trust.
                unseen = [ownerless(Error.unbounded())] * (evidence.function is Function.SAME)
                inputs, notes = [*evidence.inputs, *unseen], [*evidence.notes, ON_TRUST]
                return replace(evidence, inputs=inputs, on_trust=True, notes=notes)
            return evidence
        ours, theirs = (
            {op.number: op for op in (*(each.writer for each in own), *ops) if op}
            for own, ops in zip(doubts, evidence.ops, strict=True)
        )
        return replace(
            evidence,
            ops=([ours[number] for number in sorted(ours)], [theirs[number] for number in sorted(theirs)]),
            inputs=[*evidence.inputs, ownerless(Error.unbounded())],
            on_trust=True,
            has_stray_input=any(each.is_stray for own in doubts for each in own),
            notes=[*evidence.notes, *dict.fromkeys(each.text for own in doubts for each in own)],
        )

    def _stray_writers(self, run: int, sweep: Sweep, reader: Evidence) -> list[Op | None]:
        """They are known only if the sweep covers a single op."""
        processes = [side.process for side in self._scene.sides]
        writer = processes[run].op(sweep.until) if sweep.since + 1 == sweep.until else None
        return writer_in_each_run(processes, (reader.a, reader.b), run, writer) if writer else [None, None]

    def _doubts(self, run: int, ops: Sequence[Op]) -> Iterator[_Doubt]:
        side = self._scene.sides[run]
        for op in ops:
            for operand in op.operands:
                sweep = side.spared.change_around(op, operand) or side.spared.change_found_by(op, operand)
                if is_deferred(op, operand) and not _is_updated(operand):
                    text = (
                        f"{operand.path} is too large to digest each time, so a writer of it may be at fault"
                    )
                    yield _Doubt(text, _last_writer(side, op, operand))
                elif sweep and sweep.expected and self._may_have_differed(run, sweep):
                    is_pooled = is_pool(side.process, sweep.allocation)  # Then it may lie in another array.
                    yield _Doubt(_text(side, sweep), None, sweep in self._unlike[run] and not is_pooled)

    def _may_have_differed(self, run: int, sweep: Sweep) -> bool:
        """Trusted memory that ended the same in both runs may have got there by other ways."""
        return sweep in self._unlike[run] or not is_pool(self._scene.sides[run].process, sweep.allocation)

    def unswept(self) -> Iterator[Unswept]:
        """The evidence that is missing. Call it after the walk."""
        yield from filter(None, [self._further])
        for run, (side, unlike) in enumerate(zip(self._scene.sides, self._unlike, strict=True)):
            # A stray write is the graver, and a pair of deferred tensors is told of once.
            strays = [each for each in unlike if each.expected]
            rest = (each for each in unlike if not self._is_noise(run, each) and (run or not unlike[each]))
            if sweep := next(iter(strays), None) or next(rest, None):
                matched, in_a = self._is_matched(run, sweep), unlike[sweep] if run else sweep
                noisy = matched and not sweep.expected and in_a is not None and in_a.allocation in self._noise
                yield Unswept(
                    _text(side, sweep, matched=matched) + _AMID_NOISE * noisy,
                    _launches(side, sweep),
                    bool(strays),
                )
            if side.spared.has_unswept_writes:
                text = f"{side.label}: the recording ended before what it wrote to a huge tensor was digested"
                yield Unswept(text, [])
            if side.spared.has_unswept_pool:
                yield Unswept(
                    f"{side.label}: the recording ended before its pool was swept for stray writes", []
                )

    @property
    def differ(self) -> bool:
        return any(self._unlike)

    @cached_property
    def _spares(self) -> bool:
        return any(
            side.spared.surprises or any(each.gaps & Gap.DEFERRED for each in side.process.gaps)
            for side in self._scene.sides
        )

    @cached_property
    def _unlike(self) -> tuple[dict[Sweep, Sweep | None], dict[Sweep, Sweep | None]]:
        """For each run, the changes that the other did not make just so, each with its counterpart.

        Both runs sweep at the same points, as long as they do the same work.
        """
        ours: dict[Sweep, Sweep | None] = {}
        theirs: dict[Sweep, Sweep | None] = {}
        for deferred in (False, True):
            own = (
                [each for each in side.spared.changes if (each.expected is None) == deferred]
                for side in self._scene.sides
            )
            # Those that are made together come in the order of their addresses, which may differ.
            for a, b in zip_longest(*(sorted(each, key=_BEGINNING) for each in own)):
                if not (a and b and (a.size, a.found) == (b.size, b.found)):
                    ours |= {a: b} if a else {}
                    theirs |= {b: a} if b else {}
        return ours, theirs

    def _is_matched(self, run: int, sweep: Sweep) -> bool:
        """Whether the other run has a sweep of as many bytes, after as many launches."""
        own, other = (self._scene.sides[each].spared for each in (run, 1 - run))
        partner = self._unlike[run][sweep]
        return partner is not None and (partner.size, other.launches_of(partner)[1]) == (
            sweep.size,
            own.launches_of(sweep)[1],
        )

    def _is_noise(self, run: int, sweep: Sweep) -> bool:
        """Whether a deferred tensor differs too little for any of its writes to have gone wrong."""
        if not (partner := self._unlike[run][sweep]):
            return False
        a, b = (partner, sweep) if run else (sweep, partner)
        ours, theirs = (
            {each.floats: each for each in side.sketches.stored(own.found)}
            for side, own in zip(self._scene.sides, (a, b), strict=True)
        )
        floats = max(ours.keys() & theirs.keys(), default=None)
        tolerance = self._scene.request.rules.tolerance
        found = floats and estimate_mismatch(ours[floats], theirs[floats], tolerance)
        if not found or tolerance.exact:
            return False
        history = self._noise.get(a.allocation, [])
        count = bisect_right(history, a.until, key=attrgetter("op"))
        return (found.matches and found.hidden < VISIBLE) or (
            count > 0 and history[count - 1].explains(found)
        )


def _is_updated(operand: Operand) -> bool:
    return operand.view is not None and operand.view.use is Use.IN_PLACE


def _last_writer(side: Side, op: Op, operand: Operand) -> Op | None:
    numbers = range(1, op.number)
    earlier = users(side.process, operand.allocation, ANY_OFFSET, numbers, _EARLIER_USES, latest=True)
    return next((user for user, own in earlier if _is_updated(own)), None)


def _launches(side: Side, sweep: Sweep) -> list[int]:
    """Those whose values would show the change as it comes."""
    numbers = range(sweep.since, sweep.until + 2)
    found = users(side.process, sweep.allocation, ANY_OFFSET, numbers, _LISTED_USES, latest=False)
    return sorted({op.window_launch for op, _ in found} | set(side.spared.launches_of(sweep)))


def _text(side: Side, sweep: Sweep, *, matched: bool = True) -> str:
    first, last = side.spared.launches_of(sweep)
    when = f"in launch {last:,}" if first == last else f"somewhere in launches {first:,} to {last:,}"
    if sweep.expected and is_pool(side.process, sweep.allocation):
        return f"{side.label}: its pool was written outside every operand, near byte {sweep.offset:,}, {when}"
    if sweep.expected:
        return f"{side.label}: memory that was taken on trust changed {when}, by a write that no digest shows"
    what = "got other data" if matched else "has no digest to match in the other run, and was written"
    return f"{side.label}: a huge tensor that is digested only now and then {what} {when}"
