"""Lays pitched memory out alike in all runs, since each runtime pads its rows as it pleases.

A run with longer rows is overlaid with shortened ones, so the rest of a diff knows nothing of pitches.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from hiptrace.model.ops import Gap, Op, Operand, OpKind, Role, detail_of
from hiptrace.store.overlay import Overlay
from hiptrace.store.queries.operands import copied_sizes
from hiptrace.store.queries.ops import pitched_allocation_ops
from hiptrace.store.reader import Process, Run
from hiptrace.store.snapshots import Snapshot, Snapshots

_REMEMBERED_REGIONS = 4096
_NAMED = 3


class _Block(NamedTuple):
    """An allocation whose pitch the runtime chose."""

    allocation: int
    width: int
    pitch: int
    rows: int


class _Shortening(NamedTuple):
    """Maps an allocation to the same rows with less padding."""

    pitch: int
    new_pitch: int

    def moved(self, offset: int) -> int:
        row, column = divmod(offset, self.pitch)
        return row * self.new_pitch + min(column, self.new_pitch)

    def read(self, snapshot: Snapshot, offset: int, start: int, stop: int) -> bytes:
        """Bytes `start` to `stop` of what remains of a snapshot that was taken at `offset`."""
        first, last = (self._source_of(self.moved(offset) + at) for at in (start, stop - 1))
        data = snapshot.read(first - offset, last + 1 - offset).tobytes()
        rows = range(-(first % self.pitch), len(data), self.pitch)
        return b"".join(data[max(row, 0) : row + self.new_pitch] for row in rows)

    def _source_of(self, offset: int) -> int:
        row, column = divmod(offset, self.new_pitch)
        return row * self.pitch + column


def match_pitches(runs: Sequence[Run]) -> list[str]:
    """Changes what the runs show until they are closed, and says how."""
    blocks = [{process: list(_blocks(process)) for process in run.processes} for run in runs]
    chosen = [{(b.width, b.pitch) for each in by_process.values() for b in each} for by_process in blocks]
    shortest = dict(sorted(set[tuple[int, int]]().union(*chosen), reverse=True))
    shared = set.intersection(*chosen)
    used = set()
    for run, by_process in zip(runs, blocks, strict=True):
        for place, (process, own) in enumerate(by_process.items()):
            longer = [b for b in own if b.pitch > shortest[b.width] and (b.width, b.pitch) not in shared]
            dense = _dense_widths(process, longer) if longer else set()
            plan = {
                b.allocation: _Shortening(b.pitch, shortest[b.width]) for b in longer if b.width not in dense
            }
            if plan:
                run.processes[place] = _Shortener(process, plan).overlaid()
                used |= set(plan.values())
    shown = ", ".join(f"{pitch:,} bytes as {new:,}" for pitch, new in sorted(used)[:_NAMED])
    more = ", ..." * (len(used) > _NAMED)
    return [f"the runtimes chose other pitches; indices count rows of {shown}{more}"] if used else []


def _blocks(process: Process) -> Iterator[_Block]:
    for op in filter(None, map(process.op, pitched_allocation_ops(process))):
        width, pitch = (detail_of(op).get(key) for key in ("width", "pitch"))
        if op.operands and type(width) is int and type(pitch) is int and 0 < width <= pitch:
            yield _Block(op.operands[0].allocation or 0, width, pitch, op.operands[0].size // pitch)


def _dense_widths(process: Process, blocks: list[_Block]) -> set[int]:
    """The widths whose blocks must stay as they are, because the program ignores their pitch.

    A plain copy of exactly width times rows bytes shows that it packs the rows without padding.
    """
    copied = copied_sizes(process)
    return {b.width for b in blocks if b.rows > 1 and (b.allocation, b.width * b.rows) in copied}


class _Shortener:
    def __init__(self, process: Process, plan: dict[int, _Shortening]) -> None:
        self._process, self._plan = process, plan
        self._overlay, self._snapshots = Overlay(process), Snapshots(process.file)
        self._digest = lru_cache(_REMEMBERED_REGIONS)(self._shortened_digest)

    def overlaid(self) -> Process:
        for op in self._process.ops():
            if any(operand.allocation in self._plan for operand in op.operands):
                self._overlay.replace_op(self._shortened_op(op))
        for number, shortening in self._plan.items():
            allocation = self._process.allocation(number)
            self._overlay.replace_allocation(allocation._replace(size=shortening.moved(allocation.size)))
        return self._overlay.process()

    def _shortened_op(self, op: Op) -> Op:
        detail, operands = detail_of(op), []
        for operand in op.operands:
            # The host's side of a plain copy has the rows of the device's.
            mirrors = op.site.kind is OpKind.COPY and operand.allocation is None and "width" not in detail
            model = next(o for o in op.operands if o.allocation in self._plan) if mirrors else operand
            shortening = self._plan.get(model.allocation or 0)
            operands.append(self._shortened(operand, model.offset, shortening) if shortening else operand)
            key = "pitch" if operand.role == Role.SUBJECT else f"{operand.path}_pitch"
            if shortening and detail.get(key) == shortening.pitch:
                detail[key] = shortening.new_pitch
        lost = _digest_count(operands) < _digest_count(op.operands)
        if lost:
            operands = [operand._replace(before=None, after=None, outside=None) for operand in operands]
        gaps = op.gaps | Gap.OTHER_PITCH.value * lost
        return op._replace(operands=operands, gaps=gaps, detail=op.detail and json.dumps(detail))

    def _shortened(self, operand: Operand, offset: int, shortening: _Shortening) -> Operand:
        size = shortening.moved(offset + operand.size) - shortening.moved(offset)
        before, after, outside = (
            digest and self._digest(digest, operand.size, offset % shortening.pitch, size, shortening)
            for digest in (operand.before, operand.after, operand.outside)
        )
        return operand._replace(
            offset=shortening.moved(operand.offset),
            size=size,
            before=before,
            after=after,
            outside=outside or operand.outside,
        )

    def _shortened_digest(
        self, digest: bytes, size: int, offset: int, new_size: int, shortening: _Shortening
    ) -> bytes | None:
        if new_size == size:
            return digest
        snapshot = self._snapshots.get(digest, size)
        if snapshot is None:
            return None
        return self._overlay.add_content(new_size, partial(shortening.read, snapshot, offset))


def _digest_count(operands: list[Operand]) -> int:
    return sum(bool(operand.before) + bool(operand.after) for operand in operands)
