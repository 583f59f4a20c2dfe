"""Finds the reads of memory that nothing had written.

A recording shows only which bytes changed, so a kernel that stores zeros over zeros seems to write nothing.
Before bytes count as unwritten, the earlier launches that could have written them are replayed on poison.
"""

from typing import NamedTuple

import numpy as np

from hiptrace.compare.facts.history import History
from hiptrace.compare.replay.launch import Part
from hiptrace.compare.rules import Rules
from hiptrace.model.declarations import declaration_of
from hiptrace.model.elements import Array
from hiptrace.model.ops import Gap, MemoryKind, Op, Role, detail_of
from hiptrace.store.queries.operands import FirstViews, users
from hiptrace.store.snapshots import Snapshots
from hiptrace.workflows.replay.code import recorded_code
from hiptrace.workflows.replay.errors import CannotReplayError, KernelFailedError
from hiptrace.workflows.replay.poison import Subject
from hiptrace.workflows.replay.sources import Source
from hiptrace.workflows.replay.staging import stage

_MOST_USES, _MOST_REPLAYS = 256, 8


class Stale(NamedTuple):
    mask: Array  # Over a part's elements. An output depends on at least one of them.
    sure: bool


class StaleReads:
    """`inputs` is the launch whose memory the replay has."""

    def __init__(self, inputs: Source, rules: Rules) -> None:
        self._inputs, self._process, self._rules = inputs, inputs.process, rules
        self._history = History(inputs.process, Snapshots(inputs.process.file))

    def read_in(self, subject: Subject, part: Part) -> Stale | None:
        allocation, born = part.operand.allocation, self._birth(part)
        if allocation is None or born is None:
            return None
        rows, number = part.rows(subject.launch.before), self._inputs.op.number
        address = subject.launch.buffers[part.buffer].address + part.start
        offset = address - self._process.allocation(allocation).address
        written = self._history.written(allocation, offset, rows.ravel(), number).reshape(rows.shape)
        mask = _unwritten(written)
        if not (mask.any() and subject.react(part, mask).reads):
            return None
        offsets, numbers = range(offset + rows.size), range(born, number)
        earlier = list(users(self._process, allocation, offsets, numbers, _MOST_USES, latest=False))
        may_write = (op for op, own in earlier if op.site.kernel and not declaration_of(op, own).const)
        writers = list({op.number: op for op in may_write}.values())
        sure = len(earlier) < _MOST_USES and len(writers) <= _MOST_REPLAYS
        sure &= not any(each.gaps & ~Gap.UNSELECTED & ~Gap.IN_FLIGHT for each in self._process.gaps)
        for op in writers[:_MOST_REPLAYS]:
            try:
                written |= self._written_by(subject, op, address, rows.size).reshape(rows.shape)
            except (CannotReplayError, KernelFailedError):
                sure = False
            if not (mask := _unwritten(written)).any():
                return None
        return Stale(mask, sure) if not writers or subject.react(part, mask).reads else None

    def _birth(self, part: Part) -> int | None:
        """How many ops came before the part's memory, if the run has all that wrote it since."""
        if part.unpaired or part.operand.allocation is None or part.operand.outside:
            return None
        allocation = self._process.allocation(part.operand.allocation)
        # A graph's tensors are born anew at each of its launches, with what they held before.
        revived = allocation.kind is MemoryKind.TENSOR and "graph" in detail_of(self._inputs.op)
        if allocation.born is None or not allocation.kind.is_private or revived:
            return None
        views = FirstViews(self._process).of(allocation.id, allocation.born + 2, self._inputs.op.number)
        return None if any(view.role == Role.SUBJECT for view in views) else allocation.born  # MPI had it.

    def _written_by(self, subject: Subject, op: Op, address: int, size: int) -> Array:
        """Which of those bytes an earlier launch writes."""
        source, bench = Source(self._process, op), subject.bench
        launch, code = stage(source, self._rules), recorded_code(source)
        earlier, written = Subject(bench, launch, code, bench.run(launch, code)), np.zeros(size, bool)
        for part in launch.parts:
            start = launch.buffers[part.buffer].address + part.start - address
            low, high = max(start, 0), min(start + part.stop - part.start, size)
            if low < high:
                reaction = earlier.react(part) if earlier.may_poison(part) else None
                if reaction is None or reaction.failed:
                    raise KernelFailedError("takes no poison")
                written[low:high] = reaction.written.repeat(part.typed.element.size)[
                    low - start : high - start
                ]
        return written


def _unwritten(written: Array) -> Array:
    """From a row of flags for each element's bytes."""
    return np.asarray(~written.any(axis=1))
