"""One process of one run, with all that a diff keeps about it."""

from functools import cached_property

import numpy as np

from hiptrace.compare.facts.concurrency import Contested, find_contested
from hiptrace.compare.facts.history import History
from hiptrace.compare.facts.pointer_tables import find_blind_launches
from hiptrace.compare.facts.pools import ends_early
from hiptrace.compare.facts.spared import Spared
from hiptrace.compare.facts.types import TypeResolver
from hiptrace.compare.facts.xla import trial_sites
from hiptrace.compare.rules import Rules
from hiptrace.model.elements import Array
from hiptrace.model.ops import UNREAD_MEMORY, MemoryKind, Op, Operand
from hiptrace.model.runs import EndKind, steered_side
from hiptrace.model.selectors import LaunchRange
from hiptrace.store.reader import Process
from hiptrace.store.sketches import Sketches
from hiptrace.store.snapshots import Snapshot, Snapshots

_READ_BYTES = 1 << 20


class Side:
    """Only the ops of the launches in `window` are compared, and none after the op `end`."""

    def __init__(
        self,
        label: str,
        process: Process,
        rules: Rules,
        window: LaunchRange | None = None,
        end: int | None = None,
    ) -> None:
        self.label, self.process, self.window = label, process, window or LaunchRange()
        self._end = end
        self.interrupted = False  # Set for a dismissed worker, once its partner is seen to go on.
        self.snapshots = Snapshots(process.file)
        self.sketches = Sketches(process.file, self.snapshots)
        self.history = History(process, self.snapshots)
        self.spared = Spared(process)
        self.types = TypeResolver(process, rules)

    @cached_property
    def first_op(self) -> int:
        if self.window.first == 1:
            return 1
        number = self.process.op_of_launch(self.window.first - 1)
        return number + (self.process.launch(self.window.first - 1) is not None)

    @cached_property
    def last_op(self) -> int:
        last = self.process.last_op if self._end is None else self._end
        return last if self.window.last is None else min(self.process.op_of_launch(self.window.last), last)

    @cached_property
    def kernels_with_unread_memory(self) -> set[tuple[str, tuple[str, str] | None]]:
        """The name and code of each that was given memory which the recording could not read."""
        return {
            (site.kernel.name, site.kernel.code_key)
            for site, gaps, _ in self.process.gaps
            if site.kernel and gaps & UNREAD_MEMORY
        }

    @cached_property
    def _contested(self) -> Contested:
        return find_contested(self.process, set(self.history.host_visible.tolist()))

    @property
    def contested(self) -> set[int]:
        """The allocations of device memory for which `is_contested` may hold."""
        return {allocation for allocation, ops in self._contested.by_allocation.items() if ops}

    def is_contested(self, op: Op, operand: Operand) -> bool:
        """Whether another stream may have been writing its allocation while its digests were made."""
        if op.number in self._contested.beside_host_functions and self.on_host(operand):
            return True
        contested = op.number in self._contested.by_allocation.get(operand.allocation or 0, ())
        return contested and not ends_early(self.process, operand)

    @cached_property
    def trial_sites(self) -> set[int]:
        """Their ops are a compiler's trials, and are never paired."""
        return trial_sites(self.process)

    @cached_property
    def _blind_launches(self) -> Array:
        return find_blind_launches(self.process)

    def are_blind(self, numbers: Array | int) -> Array:
        """Which of these ops were given a pointer table that was not followed."""
        blind = self._blind_launches
        return np.asarray(blind.searchsorted(numbers) != blind.searchsorted(numbers, "right"))

    def is_blind(self, op: Op) -> bool:
        return len(self._blind_launches) > 0 and bool(self.are_blind(op.number))

    @property
    def stops_early(self) -> bool:
        """Whether the program may have gone on after the last op that is compared."""
        windowed = self.window.last is not None and self.window.last <= self.process.launches
        ending = self.process.info.ending
        unfinished = not ending.whole or ending.kind is EndKind.DETACHED or self.interrupted
        return windowed or unfinished or self._end is not None or self.starts_anywhere

    @property
    def starts_anywhere(self) -> bool:
        """Whether the recording began at an arbitrary point of the program."""
        return self.process.file.info.attached

    def before(self, operand: Operand) -> Snapshot | None:
        return self.snapshots.get(operand.before, operand.size)

    def after(self, operand: Operand) -> Snapshot | None:
        return self.snapshots.get(operand.after, operand.size)

    def written_length(self, operand: Operand) -> int | None:
        """From the first byte that its op changed to the last; for a large operand, in whole chunks."""
        before, after = self.before(operand), self.after(operand)
        if not (before and after and (spans := before.unlike(after, 0, operand.size))):
            return None
        start, stop = spans[0][0], spans[-1][1]
        if stop - start > _READ_BYTES:
            return stop - start
        changed = (before.read(start, stop) != after.read(start, stop)).nonzero()[0]
        return int(np.ptp(changed)) + 1 if len(changed) else None

    def memory(self, operand: Operand) -> MemoryKind | None:
        return None if operand.allocation is None else self.process.allocation(operand.allocation).kind

    def on_host(self, operand: Operand) -> bool:
        """Whether the host can read and write it without any op."""
        kind = self.memory(operand)
        return kind is None or kind.host_visible


Sides = tuple[Side, Side]  # A and B.


def windows_of(a: Process, b: Process) -> tuple[LaunchRange, LaunchRange]:
    """The launches of each run that can be compared."""
    x, y = (LaunchRange(p.file.info.first_launch, p.file.info.last_launch) for p in (a, b))
    # Windows of one length at two places are meant to match, where one run has extra launches before it.
    shifted = x.last and y.last and x.last - x.first == y.last - y.first and a.launches != b.launches
    steered = steered_side(a.file.info, b.file.info) is not None and a.launches != b.launches
    if shifted or (steered and LaunchRange() not in (x, y)) or a.file.info.attached or b.file.info.attached:
        return x, y
    both = LaunchRange(max(x.first, y.first), min(filter(None, (x.last, y.last)), default=None))
    return both, both
