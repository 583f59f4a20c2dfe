"""Where a hunt must still look, and whether a rerun did what the first run did."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.processes import pair_processes
from hiptrace.compare.results import Cause, DiffResult, OpResult, Pairing, Status, Stretch
from hiptrace.model.elements import Array
from hiptrace.model.ops import OpKind
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.wording.names import shorten
from hiptrace.store.queries.allocations import last_seen_before_outside_write
from hiptrace.store.queries.ops import outline_pages
from hiptrace.store.reader import Process, Run
from hiptrace.store.slices import op_numbers

Windows = tuple[LaunchRange, LaunchRange]  # The launches to record with values, in A and in B.
Counterparts = Sequence[dict[int, int]]  # What `counterparts` gives for A, and for B.
_Launches = tuple[int, int]  # One point of the program, as a launch number in A and one in B.
_FIRST_WIDTH, _WIDENING = 32, 8  # Launches in the first window, and the factor from each window to the next.
_FIRST_BYTES = 256 << 20  # A lower budget for the first window.
_BEST_SHRINKING = 0.02  # A window is never expected to take less than this share of its estimate.
_RECENT_PAIRS = 128


class _AllocationKey(NamedTuple):
    pairing: Pairing
    side: int  # 0 for A, 1 for B.
    allocation: int | None


class _Cost(NamedTuple):
    """The most that one op's values could add to a run."""

    launch: int  # The op's `window_launch`.
    size: int


class Split(NamedTuple):
    earlier: "Plan"
    later: "Plan"


class Plan:
    """The launches whose digests differ and whose values are yet to be compared, and the windows over them.

    Give `observe` to the diff of the digests, and its result to `start`. Then alternate `next_windows` and
    `clear`. A "lone" op is one that only one run has.
    """

    def __init__(self, a: Run, b: Run, budget: int) -> None:
        self._runs, self._budget = (a, b), budget
        self._seen = array("q")  # What `start` turns into `unsettled`: A's and B's numbers, alternating.
        # The latest paired ops of each process, from which a lone op gets its place in the other run.
        self._paired: defaultdict[Pairing, deque[_Launches]] = defaultdict(
            lambda: deque([(0, 0)], _RECENT_PAIRS)
        )
        self._lone: dict[OpResult, _Launches] = {}
        self._lone_writers: dict[_AllocationKey, OpResult] = {}  # The last lone op to write each allocation.
        self._width = _FIRST_WIDTH
        self._estimate = 1  # Bytes that `_reach` last counted, before any compression.
        self._shrinking = 1.0  # The last window's size on disk over its estimate, to correct the next.
        self.has_workers = False  # If so, a launch's number may stand for another task in each run.
        self.unsettled = np.zeros((0, 2), np.int64)  # Rows of a launch in A and its partner in B.

    def observe(self, step: OpResult | Stretch) -> None:
        self.has_workers |= step.pairing.interchangeable
        if isinstance(step, Stretch):
            a, b = self._runs[0].processes[step.pairing.a], self._runs[1].processes[step.pairing.b]
            last = (a.launches_by(step.last_a), b.launches_by(step.last_b))
            self._paired[step.pairing].append(last)
            if step.victims:  # Take all its launches, and the next one for any copies at its end.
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
                    key = _AllocationKey(step.pairing, step.a is None, operand.allocation)
                    self._lone_writers[key] = step

    def _place_of_lone(self, step: OpResult) -> _Launches:
        """A lone op's launch in its own run, and the launch at which the other run would have had it.

        The offset comes from the last pair before the op. That need not be the latest pair observed, since
        the diff may have paired later ops first.
        """
        own, recent = step.op.window_launch, self._paired[step.pairing]
        a, b = next((pair for pair in reversed(recent) if pair[step.a is None] < own), recent[0])
        return (own, own + b - a) if step.a else (own + a - b, own)

    def _include_lone_writers(self, step: OpResult) -> None:
        """Adds the lone ops that wrote this op's differing inputs.

        If the window began after such a write, its bytes would look stale and the difference be excused.
        """
        for operand in step.operands:
            for side, own in enumerate((operand.a, operand.b)) if operand.input_differs else ():
                key = own and _AllocationKey(step.pairing, side, own.allocation)
                if key and (writer := self._lone_writers.pop(key, None)):
                    self._seen.extend(self._lone[writer])

    def start(self, survey: DiffResult) -> None:
        for origin in survey.origins:
            self._seen.extend(self._lone.get(origin, ()))
        self.unsettled = np.array(self._seen, np.int64).reshape(-1, 2).clip(1)
        self._lone.clear()
        self._lone_writers.clear()

    def split(self, origin: OpResult) -> Split | None:
        """Parts the plan at `origin`. None if the first window would reach it anyway, or nothing follows."""
        before = self.unsettled[:, 1] < origin.op.window_launch
        if origin.op.window_launch - self.unsettled[:, 1].min() < _FIRST_WIDTH or before.all():
            return None
        earlier, later = copy(self), copy(self)
        earlier.unsettled, later.unsettled = self.unsettled[before], self.unsettled[~before]
        return Split(earlier, later)

    @property
    def everything_fits(self) -> bool:
        return self._reach(1, 1 << 62, self._budget) > self._last_launch(1)

    def next_windows(self, *, last_chance: bool) -> Windows:
        """Narrow at first, since the first difference is often the fault, and then ever wider.

        With `last_chance`, only the budget of bytes limits the width.
        """
        first = self._width == _FIRST_WIDTH and not last_chance
        # A copy after the last launch has a number past the end, but a window must hold a launch.
        # Both starts move back by the same amount, so that the windows stay aligned.
        starts = self.unsettled.min(axis=0).tolist()
        back = max(0, *(starts[side] - self._last_launch(side) for side in (0, 1)))
        starts = [max(start - back, 1) for start in starts]
        width = 1 << 62 if last_chance else self._width
        end = self._reach(
            starts[1], starts[1] + width - 1, min(self._budget, _FIRST_BYTES) if first else self._budget
        )
        self._width *= _WIDENING
        chosen = self.unsettled[self.unsettled[:, 1] <= max(end, self.unsettled[:, 1].min())]
        length = int((chosen.max(axis=0) - starts).max())
        # The diff pairs windows with different starts only if they are equally long and the runs are not.
        # Runs of one length therefore share one window that covers both.
        if self._last_launch(0) == self._last_launch(1):
            both = LaunchRange(min(starts), max(starts) + length)
            return both, both
        return LaunchRange(starts[0], starts[0] + length), LaunchRange(starts[1], starts[1] + length)

    def goes_beyond(self, windows: Windows) -> bool:
        return bool(self._beyond(windows).any())

    def clear(self, windows: Windows, stored_bytes: int) -> None:
        """Settles the launches up to the end of these windows. `stored_bytes` is the size of B's rerun."""
        self.unsettled = self.unsettled[self._beyond(windows)]
        self._shrinking = min(max(stored_bytes / self._estimate, _BEST_SHRINKING), 1)

    def _beyond(self, windows: Windows) -> Array:
        return np.asarray((self.unsettled > np.array([window.last for window in windows])).any(axis=1))

    def _last_launch(self, side: int) -> int:
        return max((process.launches for process in self._runs[side].processes), default=0)

    def _reach(self, first: int, last: int, budget: int) -> int:
        """The last launch, from `first` up to `last`, with which B's values should fit in `budget`."""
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
    """Where a rerun stopped repeating the first run."""

    launch: int
    text: str


def counterparts(original: Run, rerun: Run) -> dict[int, int]:
    """The index in the rerun of each process of the original. They may start in another order each time."""
    return {pairing.a: pairing.b for pairing in pair_processes(original, rerun)[0]}


def detour(original: Run, rerun: Run, indices: dict[int, int]) -> Detour | None:
    """The first launch at which a rerun ran another kernel than before. `indices` are the `counterparts`."""
    before, now = ([process for process in run.processes if process.launches] for run in (original, rerun))
    if len(before) != len(now):
        return Detour(1, f"{len(now)} processes used the GPU, not {len(before)}")
    found = []
    for x, y in ((original.processes[old], rerun.processes[new]) for old, new in indices.items()):
        paths = [_path(process) for process in (x, y)]
        shared = min(map(len, paths))
        unlike = np.flatnonzero(paths[0][:shared] != paths[1][:shared])
        if len(unlike) or len(paths[0]) != len(paths[1]):
            launch = 1 + int(unlike[0] if len(unlike) else shared)
            was, became = (shorten(op.name) if (op := p.launch(launch)) else "the end" for p in (x, y))
            found.append(Detour(launch, f"at launch {launch:,} came {became}, not {was}"))
    return min(found, default=None)


def recurs(origin: OpResult, a: Run, b: Run, indices: Counterparts) -> bool:
    """Whether the reruns `a` and `b` differ at an origin that the survey found. True if they cannot tell."""
    if not (origin.a and origin.b):
        return True
    outputs = []
    places = indices[0].get(origin.pairing.a), indices[1].get(origin.pairing.b)
    for run, index, op in zip((a, b), places, (origin.a, origin.b), strict=True):
        if index is None:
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


def lead_for_host_write(origin: OpResult, a: Run, b: Run, windows: Windows, indices: Counterparts) -> int:
    """How many launches earlier the windows must begin, if the host may have caused `origin`.

    A host write to mapped memory shows only against an earlier digest of that memory. In a window without
    one, the written bytes look stale and the kernel that reads them is blamed. `a` and `b` are the digests.
    """
    mapped = [each for each in origin.operands if each.memory and each.memory.host_visible]
    paths = {each.path for each in mapped if each.a and each.b and each.a.before != each.b.before}
    x, y = ({new: old for old, new in each.items()} for each in indices)
    places = x.get(origin.pairing.a), y.get(origin.pairing.b)
    sides = zip((a, b), places, (origin.a, origin.b), windows, strict=True)
    return max(
        (
            _lead(run.processes[index], op.launch, paths, window)
            for run, index, op, window in sides
            if op and origin.cause is Cause.KERNEL and index is not None
        ),
        default=0,
    )


def _lead(process: Process, launch: int, paths: set[str], window: LaunchRange) -> int:
    """The launches between the last sight of these operands before a host write, and the window's start."""
    op, start = process.launch(launch), op_numbers(process, window).start
    places = [(o.allocation, start, op.number) for o in op.operands if o.path in paths] if op else []
    uses = (last_seen_before_outside_write(process, *place) for place in places)
    earlier = (process.op(use) for use in uses if use and use < start)
    return max((window.first - use.window_launch for use in earlier if use), default=0)


def _new_bytes(process: Process, first: int) -> Iterator[_Cost]:
    """The cost of each op from launch `first` on. Values are stored by digest, so a repeat costs nothing."""
    seen: set[bytes | None] = {None}
    for op in process.ops(op_numbers(process, LaunchRange(first)).start):
        if len(seen) > 200_000:  # Bounds the memory. Forgetting only makes the estimate larger.
            seen = {None}
        new = {digest: each.size for each in op.operands for digest in {each.before, each.after} - seen}
        seen.update(new)
        yield _Cost(op.window_launch, sum(new.values()))


def _path(process: Process) -> Array:
    """A hash of the kernel's name for each launch, in order."""
    sites = (site for site, _ in process.site_counts() if site.kind is OpKind.LAUNCH)
    names = {site.id: hash(site.kernel and site.kernel.name) for site in sites}
    sequence = (site for page in outline_pages(process) for site in page[:, 1].tolist())
    return np.fromiter((names[site] for site in sequence if site in names), np.int64)
