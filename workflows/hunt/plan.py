"""Where a hunt must still look, and whether a rerun did what the first run did."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from hiptrace.compare.results import Cause, DiffResult, OpResult, Pairing, Status, Stretch
from hiptrace.model.elements import Array
from hiptrace.model.ops import OpKind
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.wording.names import shorten
from hiptrace.store.queries.allocations import last_seen_before_outside_write
from hiptrace.store.queries.ops import launches_by, outline_pages
from hiptrace.store.reader import Process, Run
from hiptrace.store.slices import op_numbers

Windows = tuple[LaunchRange, LaunchRange]
_FIRST_WIDTH, _WIDENING = 32, 8
_FIRST_BYTES = 256 << 20
_BEST_SHRINKING = 0.02
_RECENT_PAIRS = 128


class Plan:
    """The launches whose digests differ, in A and in B, until their values have been compared."""

    def __init__(self, a: Run, b: Run, budget: int) -> None:
        self._runs, self._budget = (a, b), budget
        self._seen = array("q")
        self._paired: defaultdict[Pairing, deque[tuple[int, int]]] = defaultdict(
            lambda: deque([(0, 0)], _RECENT_PAIRS)
        )
        self._lone: dict[OpResult, tuple[int, int]] = {}
        self._lone_writers: dict[tuple[Pairing, int, int | None], OpResult] = {}  # By run and allocation.
        self._width, self._estimate, self._shrinking = _FIRST_WIDTH, 1, 1.0
        self.pending = np.zeros((0, 2), np.int64)

    def observe(self, step: OpResult | Stretch) -> None:
        if isinstance(step, Stretch):
            a, b = self._runs[0].processes[step.pairing.a], self._runs[1].processes[step.pairing.b]
            last = (launches_by(a, step.last_a), launches_by(b, step.last_b))
            self._paired[step.pairing].append(last)
            if step.victims:  # All its launches stand in for those that differ.
                launches = np.arange(1 - step.launches, 2)[:, None] + last
                self._seen.frombytes(launches.astype(np.int64).tobytes())
        elif step.a and step.b:
            self._paired[step.pairing].append((step.a.launch, step.b.launch))
            differs = any(operand.output_differs for operand in step.operands)
            if differs or step.blind or step.status is Status.ORIGIN:
                self._seen.extend((step.a.window_launch, step.b.window_launch))
                self._include_lone_writers(step)
        else:
            self._lone[step] = self._place_of_lone(step)
            self._seen.extend(self._lone[step] if step.blind else ())
            for operand in step.op.operands:
                if operand.after not in (None, operand.before):
                    self._lone_writers[step.pairing, step.a is None, operand.allocation] = step

    def _place_of_lone(self, step: OpResult) -> tuple[int, int]:
        """Where an extra op stands in both runs. Later ops may have been paired ahead of it."""
        own, recent = step.op.window_launch, self._paired[step.pairing]
        a, b = next((pair for pair in reversed(recent) if pair[step.a is None] < own), recent[0])
        return (own, own + b - a) if step.a else (own + a - b, own)

    def _include_lone_writers(self, step: OpResult) -> None:
        """What an extra op wrote before a window would pass for stale in it."""
        for operand in step.operands:
            for run, own in enumerate((operand.a, operand.b)) if operand.input_differs else ():
                if own and (writer := self._lone_writers.pop((step.pairing, run, own.allocation), None)):
                    self._seen.extend(self._lone[writer])

    def start(self, survey: DiffResult) -> None:
        for origin in survey.origins:
            self._seen.extend(self._lone.get(origin, ()))
        self.pending = np.array(self._seen, np.int64).reshape(-1, 2).clip(1)
        self._lone.clear()
        self._lone_writers.clear()

    def split(self, origin: OpResult) -> "tuple[Plan, Plan] | None":
        """Plans for what lies before an op and for the rest, unless the first window would reach it."""
        before = self.pending[:, 1] < origin.op.window_launch
        if origin.op.window_launch - self.pending[:, 1].min() < _FIRST_WIDTH or before.all():
            return None
        earlier, later = copy(self), copy(self)
        earlier.pending, later.pending = self.pending[before], self.pending[~before]
        return earlier, later

    @property
    def everything_fits(self) -> bool:
        return self._reach(1, 1 << 62, self._budget) > self._last_launch(1)

    def next_windows(self, *, last_chance: bool) -> Windows:
        """Narrow at first, since the first difference is often the fault, and then ever wider."""
        first = self._width == _FIRST_WIDTH and not last_chance
        # Each window needs a launch, even if only the last copy differs. The two must stay aligned.
        starts = self.pending.min(axis=0).tolist()
        back = max(0, *(starts[side] - self._last_launch(side) for side in (0, 1)))
        starts = [max(start - back, 1) for start in starts]
        width = 1 << 62 if last_chance else self._width
        end = self._reach(
            starts[1], starts[1] + width - 1, min(self._budget, _FIRST_BYTES) if first else self._budget
        )
        self._width *= _WIDENING
        chosen = self.pending[self.pending[:, 1] <= max(end, self.pending[:, 1].min())]
        length = int((chosen.max(axis=0) - starts).max())
        # The diff pairs windows at two places only if they are equally long and the runs are not.
        if self._last_launch(0) == self._last_launch(1):
            both = LaunchRange(min(starts), max(starts) + length)
            return both, both
        return LaunchRange(starts[0], starts[0] + length), LaunchRange(starts[1], starts[1] + length)

    def goes_beyond(self, windows: Windows) -> bool:
        return bool(self._beyond(windows).any())

    def clear(self, windows: Windows, stored_bytes: int) -> None:
        self.pending = self.pending[self._beyond(windows)]
        self._shrinking = min(max(stored_bytes / self._estimate, _BEST_SHRINKING), 1)

    def _beyond(self, windows: Windows) -> Array:
        return np.asarray((self.pending > np.array([window.last for window in windows])).any(axis=1))

    def _last_launch(self, side: int) -> int:
        return max((process.launches for process in self._runs[side].processes), default=0)

    def _reach(self, first: int, last: int, budget: int) -> int:
        """How far from launch `first` towards `last` the values of B should fit in `budget` bytes."""
        processes = [process for process in self._runs[1].processes if process.launches >= first]
        self._estimate = 1
        for process in processes:
            size = 0
            for launch, more in _new_bytes(process, first):
                if launch > last or (size + more) * self._shrinking > budget / len(processes):
                    last = min(last, max(launch - 1, first))
                    break
                size += more
            self._estimate += size
        return last


class Detour(NamedTuple):
    launch: int
    text: str


def detour(original: Run, rerun: Run) -> Detour | None:
    """The first launch at which a rerun ran another kernel than before."""
    before, now = ([process for process in run.processes if process.launches] for run in (original, rerun))
    if len(before) != len(now):
        return Detour(1, f"{len(now)} processes used the GPU, not {len(before)}")
    found = []
    for x, y in zip(before, now, strict=True):
        paths = [_path(process) for process in (x, y)]
        shared = min(map(len, paths))
        unlike = np.flatnonzero(paths[0][:shared] != paths[1][:shared])
        if len(unlike) or len(paths[0]) != len(paths[1]):
            launch = 1 + int(unlike[0] if len(unlike) else shared)
            was, became = (shorten(op.name) if (op := p.launch(launch)) else "the end" for p in (x, y))
            found.append(Detour(launch, f"at launch {launch:,} came {became}, not {was}"))
    return min(found, default=None)


def recurs(origin: OpResult, a: Run, b: Run) -> bool:
    """Whether two reruns differ where the digests did."""
    if not (origin.a and origin.b):
        return True
    outputs = []
    for run, index, op in ((a, origin.pairing.a, origin.a), (b, origin.pairing.b, origin.b)):
        if index >= len(run.processes):
            return True
        process = run.processes[index]
        again = process.launch(op.launch) if op.occurrence else process.op(op.number)
        if again is None or again.name != op.name:
            return True
        outputs.append({operand.path: operand.after for operand in again.operands})
    differing = [each for each in origin.operands if each.output_differs and each.a and each.b]
    return not differing or any(
        outputs[0].get(each.path) != outputs[1].get(each.b.path if each.b else "") for each in differing
    )


def lead_for_host_write(origin: OpResult, a: Run, b: Run, windows: Windows) -> int:
    """How many launches earlier the windows must open to tell a write by the host from stale bytes."""
    mapped = [each for each in origin.operands if each.memory and each.memory.host_visible]
    paths = {each.path for each in mapped if each.a and each.b and each.a.before != each.b.before}
    sides = (a, origin.pairing.a, origin.a, windows[0]), (b, origin.pairing.b, origin.b, windows[1])
    return max(
        (
            _lead(run.processes[index], op.launch, paths, window)
            for run, index, op, window in sides
            if op and origin.cause is Cause.KERNEL and index < len(run.processes)
        ),
        default=0,
    )


def _lead(process: Process, launch: int, paths: set[str], window: LaunchRange) -> int:
    op, start = process.launch(launch), op_numbers(process, window).start
    places = [(o.allocation, start, op.number) for o in op.operands if o.path in paths] if op else []
    uses = (last_seen_before_outside_write(process, *place) for place in places)
    earlier = (process.op(use) for use in uses if use and use < start)
    return max((window.first - use.window_launch for use in earlier if use), default=0)


def _new_bytes(process: Process, first: int) -> Iterator[tuple[int, int]]:
    """For each op, the most that its values could add to a run."""
    seen: set[bytes | None] = {None}
    for op in process.ops(op_numbers(process, LaunchRange(first)).start):
        if len(seen) > 200_000:
            seen = {None}
        new = {digest: each.size for each in op.operands for digest in {each.before, each.after} - seen}
        seen.update(new)
        yield op.window_launch, sum(new.values())


def _path(process: Process) -> Array:
    sites = (site for site, _ in process.site_counts() if site.kind is OpKind.LAUNCH)
    names = {site.id: hash(site.kernel and site.kernel.name) for site in sites}
    sequence = (site for page in outline_pages(process) for site in page[:, 1].tolist())
    return np.fromiter((names[site] for site in sequence if site in names), np.int64)
