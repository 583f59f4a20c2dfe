"""Watches what reaches the host in one run only. What the host does with its data is not seen."""

from collections.abc import Iterator
from typing import NamedTuple

from hiptrace.compare.align.operands import Pair, whole_pair
from hiptrace.compare.align.places import Place, place_of
from hiptrace.compare.align.regions import Tensor
from hiptrace.compare.evidence.gaps import Gaps
from hiptrace.compare.evidence.outputs import compare_output
from hiptrace.compare.evidence.records import HOST, Evidence, Fact, Input, Nature, Work
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.results import Cause
from hiptrace.compare.values.allowance import NO_ERROR, Error
from hiptrace.compare.values.comparer import BLOCK_BYTES
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.spans import Span, without

_FOLLOWED_WRITES = 4096
_FLAG_BYTES = 8


class _LoneWrite(NamedTuple):
    tensor: Tensor
    start: int  # The first byte that it changed, in the allocation.
    work: Work


class _ShortCopy(NamedTuple):
    """A copy that gave one run's host less than the other's."""

    evidence: Evidence
    run: int
    allocation: int | None
    lacking: list[Span]


def download_in(scene: Scene, run: int, op: Op) -> Operand | None:
    """The source of a copy from the device to the host."""
    side = scene.sides[run]
    src, dst = op.operand_as(Role.SOURCE), op.operand_as(Role.DESTINATION)
    return src if src and dst and side.on_host(dst) and not side.on_host(src) else None


def _by_length(src: Pair) -> tuple[int, Operand, Operand]:
    """The run that copies less, its source, and the other's."""
    return (1, src.b, src.a) if src.b.size < src.a.size else (0, src.a, src.b)


def is_other_stage(scene: Scene, src: Pair) -> bool:
    """Whether one run downloads less, having reduced on the device what the other leaves to the host."""
    if src.a.size == src.b.size or scene.shapes:
        return False
    run, short, longer = _by_length(src)
    works = (
        mark.trace.work[run] for *_, mark in scene.ledger.runs[run].over(short, short.size) if mark.trace.work
    )
    return 2 * short.size <= longer.size and any(work.members and work.members[-1].foreign for work in works)


def _missing(run: int, op: Op, notes: list[str], inputs: list[Input]) -> Evidence:
    a, b = (None, op) if run else (op, None)
    return Evidence(a, b, Cause.MISSING, inputs=inputs, notes=notes, fact=Fact.UNDELIVERED, in_turn=False)


class Deliveries:
    def __init__(self, scene: Scene, gaps: Gaps) -> None:
        self._scene, self._gaps = scene, gaps
        # For each run, the last op without a partner to write each place that may hold a result.
        self._writes: tuple[dict[Place, _LoneWrite], dict[Place, _LoneWrite]] = {}, {}
        # For each run, the first download without a partner of each content. None if it is harmless.
        self._downloads: list[dict[bytes, Evidence | None]] = [{}, {}]
        self._short: list[_ShortCopy] = []
        self._shifted: dict[Place, Evidence] = {}
        self.debugging_copy: Op | None = None

    def lone_write(self, run: int, tensor: Tensor, start: int, work: Work) -> None:
        if (place := place_of(tensor.operand)) and tensor.operand.role == Role.REACHED:
            writes = self._writes[run]
            writes.pop(place, None)
            writes[place] = _LoneWrite(tensor, tensor.operand.offset + start, work)
            if len(writes) > _FOLLOWED_WRITES:
                side = self._scene.sides[run]
                del writes[
                    next(
                        (at for at, each in writes.items() if not side.on_host(each.tensor.operand)),
                        next(iter(writes)),
                    )
                ]

    def lone_download(self, run: int, op: Op, src: Operand, work: Work) -> bool:
        """True if it is a piece of what the other run copied at once."""
        scene = self._scene
        for at, short in enumerate(self._short):
            lacking = without(short.lacking, [(src.offset, src.offset + src.size)])
            if (short.run, short.allocation) == (run, src.allocation) and lacking != short.lacking:
                self._short[at : at + 1] = [short._replace(lacking=lacking)] * bool(lacking)
                self._compare_piece(short, run, src)
                return True
        scene.last_lone_download[run] = op.number
        typed = scene.sides[run].types.declaration(op, src).typed
        flag = src.size <= _FLAG_BYTES and (run or (typed and not typed.element.has_floats))
        if flag or op.site.scope.module:
            return False  # It only steers the program or its compiler, and the ops that follow show where to.
        # A is the run that is trusted. A look at B's data changes nothing, unless it is of other work.
        looks = run == 1 and not work.members
        self.debugging_copy = self.debugging_copy or (op if looks else None)
        if src.before and len(self._downloads[run]) < _FOLLOWED_WRITES:
            note = f"it gave the host data only in {'AB'[run]}"
            found = None if looks else _missing(run, op, [note], self._steered())
            self._downloads[run].setdefault(src.before, found)
        return False

    def _compare_piece(self, short: _ShortCopy, run: int, src: Operand) -> None:
        """A later piece is not compared. If any difference lies in it, the copy cannot be said to agree."""
        marks = self._scene.ledger.runs[run].over(src, src.size)
        if traces := [
            mark.trace for *_, mark in marks if mark.trace.work and mark.trace.nature is Nature.COMPARED
        ]:
            inputs = [Input(trace, trace.error) for trace in traces]
            self._scene.out_of_turn.append(
                Evidence(
                    short.evidence.a,
                    short.evidence.b,
                    Cause.COPY,
                    inputs=inputs,
                    fact=Fact.UNDELIVERED,
                    in_turn=False,
                )
            )

    def paired(self, evidence: Evidence) -> None:
        scene = self._scene
        for pair in evidence.pairs:
            if (
                pair.a.role == Role.SOURCE
                and pair.a.size != pair.b.size
                and download_in(scene, 0, pair.ops[0])
            ):
                self._note_short(evidence, pair)
            elif (
                pair.a.offset != pair.b.offset
                and scene.sides[0].on_host(pair.a)
                and (place := place_of(pair.a))
            ):
                self._note_shifted(place, pair)

    def _note_short(self, evidence: Evidence, src: Pair) -> None:
        if (
            self._scene.shapes
            or src.fit.reshaped
            or any(x.trace.nature is Nature.REGROUPED for x in evidence.inputs)
        ):
            return
        run, short, longer = _by_length(src)
        if self._may_be_parts(src, 1 - run) or is_other_stage(self._scene, src):
            return
        notes = [f"it copies {src.a.size:,} bytes to the host in A, and {src.b.size:,} in B"]
        inputs = [*evidence.inputs, *self._steered()]
        found = Evidence(
            *src.ops, Cause.COPY, inputs=inputs, notes=notes, fact=Fact.UNDELIVERED, in_turn=False
        )
        lacking = [(short.offset + short.size, short.offset + longer.size)]
        self._short[_FOLLOWED_WRITES:] = []
        self._short.append(_ShortCopy(found, run, short.allocation, lacking))

    def _may_be_parts(self, src: Pair, run: int) -> bool:
        """Whether `run` may just have more blocks, which leave more parts of one total."""
        scene, longer = self._scene, (src.a, src.b)[run]
        if not (both := scene.scanner.before(src)):
            return any(scene.ledger.over(src))
        marks = scene.ledger.runs[run].over(longer, longer.size)
        surplus = any(mark.trace.nature is Nature.SURPLUS for *_, mark in marks)
        few = longer.size - src.size <= BLOCK_BYTES
        return surplus and few and not both[run].read(src.size, longer.size).any()  # Zeros add nothing.

    def _note_shifted(self, place: Place, pair: Pair) -> None:
        """Equal data at another offset is a pool's doing if an op reads it from there, and else misplaced."""
        if not any(pair.changed) or pair.a.role == Role.SOURCE:
            self._shifted.pop(place, None)
            return
        sides = zip(self._scene.sides, (pair.a, pair.b), strict=True)
        sizes = {own.allocation and side.process.allocation(own.allocation).size for side, own in sides}
        if len(sizes) == 1 and not pair.shadowed and len(self._shifted) < _FOLLOWED_WRITES:
            memory = self._scene.sides[1].memory(pair.b)
            notes = [f"it wrote {memory} memory at offset {pair.a.offset:,} in A and {pair.b.offset:,} in B"]
            cause = Cause.KERNEL if pair.a.role == Role.REACHED else Cause.COPY
            found = Evidence(
                *pair.ops, cause, inputs=self._steered(), notes=notes, fact=Fact.UNDELIVERED, in_turn=False
            )
            self._shifted.setdefault(place, found)

    def _steered(self) -> list[Input]:
        """Once the host has other data, it may ask for other things."""
        unsure = [Input(self._scene.unsure_host, NO_ERROR)] if self._scene.unsure_host else []
        return [Input(HOST, Error.unbounded())] if self._scene.host else unsure

    def compare_last_writes(self, last_paired: list[int]) -> bool:
        """Adds steps for what ops without a partner left at the end, or where the host reads with no op.

        Returns whether the last ops of the two runs have turned out to do the same job.
        """
        scene = self._scene
        final = [
            {
                place: write
                for place, write in self._writes[run].items()
                if self._is_final(run, write, last_paired[run])
            }
            for run in (0, 1)
        ]
        matched = False
        for place, ours in list(final[0].items()):
            if theirs := final[1].pop(scene.places.in_b.get(place, place), None):
                del final[0][place]
                matched = True
                pair = whole_pair(
                    (ours.tensor.op, theirs.tensor.op), ours.tensor.operand, theirs.tensor.operand
                )
                self._gaps.settle((ours.work, theirs.work), agree=False)
                if output := compare_output(scene, pair, []):
                    self._gaps.add_step((ours.work, theirs.work), output, None)
        for run, side in enumerate(scene.sides):
            for tensor, _, work in () if scene.sides[1 - run].stops_early else final[run].values():
                leader = next((each for each in work.members if each.op.site.kernel), None)
                if side.on_host(tensor.operand) and leader and not leader.partner:
                    notes = [*leader.notes, f"it was the last to write {side.memory(tensor.operand)} memory"]
                    inputs = [Input(trace, trace.error) for trace in work.inputs if trace is not HOST]
                    scene.out_of_turn.append(_missing(run, leader.op, notes, inputs + self._steered()))
        return matched

    def _is_final(self, run: int, write: _LoneWrite, last_paired: int) -> bool:
        side, (op, operand, *_) = self._scene.sides[run], write.tensor
        if op.number > last_paired or not side.on_host(operand):
            return op.number > last_paired
        last = side.history.last_use(operand.allocation or 0, write.start)
        return bool(
            last and any((o.before, o.after) == (operand.before, operand.after) for o in last.operands)
        )

    def undelivered(self) -> Iterator[Evidence]:
        yield from (short.evidence for short in self._short)
        yield from list(self._shifted.values())[:1]
        for run, own in enumerate(self._downloads):
            lone = (
                found for content, found in own.items() if found and content not in self._downloads[1 - run]
            )
            yield from list(lone)[:1]
