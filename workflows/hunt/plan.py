"""The steps whose values a hunt has yet to compare, and windows of launches that hold them whole."""

from array import array
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from hiptrace.compare.align.operands import by_path
from hiptrace.compare.facts.lapses import last_given
from hiptrace.compare.reasons import Reason
from hiptrace.compare.results import Cause, Certainty, DiffResult, OpResult, Pairing, Stretch
from hiptrace.model.elements import Array
from hiptrace.model.ops import Op, Role
from hiptrace.model.selectors import LaunchRange
from hiptrace.store.reader import Process, Run
from hiptrace.store.slices import op_numbers

Windows = tuple[LaunchRange, LaunchRange]  # The launches to record with values, in A and in B.
NARROW = 32  # Launches in a window that only has to show one origin.
_LEAD_IN = 16  # Launches before what a window is to judge. They show the noise that it inherits.
_UNLIKE_PAIRS = 8  # In one step. Without a limit, a run whose kernels all have other names would be one step.
_BEST_SHRINKING = 0.02  # A window is never expected to take less than this share of its estimate.
_ENDLESS = 1 << 62
_FIRST, _LAST = 0, 1
_A, _B = 0, 1


class Plan:
    """Give `observe` to the survey's diff, and its result to `start`. Then alternate `windows` and `clear`.

    A step here is a pair of ops with any just before it that are unpaired, or pair other kernels. Steps
    are kept in arrays of launch numbers, indexed by step, then `_FIRST` or `_LAST`, then run.
    """

    def __init__(self, a: Run, b: Run, budget: int) -> None:
        self._runs, self._budget = (a, b), budget
        self.scope = LaunchRange(b.info.first_launch, b.info.last_launch)  # What the user selected.
        self.has_workers = False
        self._observed = array("q")
        self._paired: defaultdict[Pairing, tuple[int, int]] = defaultdict(lambda: (0, 0))  # The latest pair.
        # The processes whose current step began with other ops, and how many of those were unlike pairs.
        self._in_gap: dict[Pairing, int] = {}
        self._steps = self._open = np.zeros((0, 2, 2), np.int64)
        self._estimate = 1  # Bytes that `_reach` last counted, before any compression.
        self._shrinking = 1.0  # The last window's size on disk over its estimate, to correct the next.

    def observe(self, step: OpResult | Stretch) -> None:
        pairing = step.pairing
        self.has_workers |= pairing.interchangeable
        if isinstance(step, Stretch):
            a, b = self._processes(pairing)
            last = a.launches_by(step.last_a), b.launches_by(step.last_b)
            if pairing in self._in_gap:
                self._add(pairing, last[_A] - step.launches + 1, last[_B] - step.launches + 1)
            if step.victims:  # Take all its launches, and the next one for any copies at its end.
                launches = np.arange(1 - step.launches, 2)[:, None] + last
                self._observed.frombytes(np.tile(launches, 2).astype(np.int64).tobytes())
            self._paired[pairing] = last
        elif step.a and step.b:
            if step.a.name != step.b.name and self._in_gap.get(pairing, 0) < _UNLIKE_PAIRS:
                self._in_gap[pairing] = self._in_gap.get(pairing, 0) + 1
                return
            differs = any(operand.output_differs or operand.input_differs for operand in step.operands)
            if differs or _left_other_bytes(step.a, step.b) or step.blind or pairing in self._in_gap:
                self._add(pairing, step.a.window_launch, step.b.window_launch)
            self._paired[pairing] = step.a.launch, step.b.launch
        elif step.reason is not Reason.PART_OF_STEP:
            self._in_gap.setdefault(pairing, 0)

    def _add(self, pairing: Pairing, a: int, b: int) -> None:
        previous = self._paired[pairing]
        self._observed.extend((min(previous[_A] + 1, a), min(previous[_B] + 1, b), a, b))
        self._in_gap.pop(pairing, None)

    def start(self, survey: DiffResult) -> None:
        for pairing in list(self._in_gap):
            a, b = self._processes(pairing)
            self._add(pairing, a.launches + 1, b.launches + 1)
        for op in (*survey.origins, *survey.suspects, *survey.needs_values):
            if op.a and op.b:  # It may have been found out later, and span several ops.
                ends = op.a, op.b
                starts = [min(o.window_launch for o in (ends[r], *op.ops[r])) for r in (_A, _B)]
                lapse = max((len(each.launches) + 1 for each in op.lapses if each), default=0)
                self._observed.extend(start - lapse for start in starts)
                self._observed.extend(end.window_launch for end in ends)
        self._observed.extend(launch for launch in survey.unswept_launches for _ in range(4))
        steps = np.array(self._observed, np.int64).reshape(-1, 2, 2).clip(self.scope.first, self.scope.last)
        self._steps = self._open = steps[np.argsort(steps[:, _FIRST, _B], kind="stable")]

    @property
    def launches(self) -> int:
        """How many the user selected, in the run that has more."""
        return min(max(map(self._last_launch, (_A, _B))), self.scope.last or _ENDLESS) - self.scope.first + 1

    def everything_fits(self) -> bool:
        return all(self._reach(run, self.scope.first, _ENDLESS) == _ENDLESS for run in (_A, _B))

    def fits(self, run: int, window: LaunchRange) -> bool:
        last = window.last or _ENDLESS
        return self._reach(run, window.first, last) == last

    def back_to(self, op: OpResult) -> Windows | None:
        """For a difference that is older than its window: from that memory's last use up to the op.

        None unless the survey saw the memory agree then. Only a window with both shows what came between.
        """
        if not (op.a and op.b and op.last_given and self.scope.includes(op.last_given)):
            return None
        ours, theirs = (self._last_digest(run, op) for run in (_A, _B))
        if ours != theirs or not ours:
            return None
        ends = [op.a.window_launch, op.b.window_launch]
        windows = self._aligned([max(end - ends[_B] + op.last_given, self.scope.first) for end in ends], ends)
        return windows if self.fits(_B, windows[_B]) else None

    def _last_digest(self, run: int, step: OpResult) -> bytes | None:
        """In the survey, of the memory that differs, as the previous op to be given it left it."""
        processes, index = self._runs[run].processes, (step.pairing.a, step.pairing.b)[run]
        op, culprit = (step.a, step.b)[run], step.culprit
        own = culprit and (culprit.a, culprit.b)[run]
        surveyed = processes[index].op(op.number) if op and index < len(processes) else None
        if not (op and own and surveyed and surveyed.name == op.name):
            return None
        operand = next((each for each in surveyed.operands if each.path == own.path), None)
        found = last_given(processes[index], surveyed, operand) if operand else None
        return (found[1].after or found[1].before) if found else None

    def first_open(self, before: OpResult | None = None) -> int | None:
        """B's launch at the first step that is not cleared, if that is wholly before the op `before`."""
        steps = self._open[_precede(self._open, before)] if before else self._open
        return int(steps[0, _FIRST, _B]) if len(steps) else None

    def is_open(self, op: OpResult) -> bool:
        return bool(_hold(self._open, op).any())

    def saw_differ(self, op: OpResult) -> bool:
        """Whether the survey, too, paired these ops and found them to differ."""
        if not (op.a and op.b):
            return False
        if op.a.name != op.b.name or any(len(ops) > 1 for ops in op.ops):
            return bool(_hold(self._steps, op).any())
        return bool((self._steps[:, _LAST] == (op.a.window_launch, op.b.window_launch)).all(axis=1).any())

    def delivers_after(self, window: LaunchRange) -> bool:
        """Whether B copies anything to the host after this window."""
        later = LaunchRange((window.last or _ENDLESS) + 1, self.scope.last)
        return any(
            operand.role == Role.DESTINATION and operand.allocation is None and operand.after
            for process in self._runs[_B].processes
            if process.launches >= later.first - 1
            for op in process.ops(op_numbers(process, later).start)
            for operand in op.operands
        )

    def windows(self, at: OpResult | None, *, until: OpResult | None = None, narrow: bool = False) -> Windows:
        """From the op `at`, or else from the first open step, as far as the budget and `until` allow."""
        ahead = self._open[_precede(self._open, until)] if until else self._open
        wanted = ahead[_hold(ahead, at)] if at else ahead[:1]
        starts, needed = wanted[:, _FIRST].min(axis=0), int(wanted[:, _LAST, _B].max())
        if not (at and at.certainty is Certainty.CONFIRMED and at.cause is Cause.KERNEL):
            starts = self._led_in(starts, needed)
        ahead = ahead[ahead[:, _LAST, _B] >= starts[_B]]
        first = int(starts[_B])
        # What only one run wrote is compared when a later op is given it, so a window runs on a little.
        limit = first + NARROW - 1 if narrow else int(ahead[:, _LAST, _B].max()) + (0 if until else NARROW)
        end = max(self._reach(_B, first, limit), needed)
        cut = ahead[ahead[:, _LAST, _B] > end, _FIRST, _B]
        end = max(min(end, int(cut.min(initial=_ENDLESS)) - 1), needed)  # It must cut no step in two.
        fit = ahead[:, _LAST, _B] <= end
        ends = np.maximum(ahead[fit, _LAST].max(axis=0), starts + (end - first))
        return self._aligned(starts.tolist(), ends.tolist())

    def _led_in(self, starts: Array, needed: int) -> Array:
        """Earlier starts, at the beginning of a step. They take at most a quarter of the window."""
        start = int(starts[_B])
        leads = (min(lead, start - self.scope.first) for lead in (_LEAD_IN, _LEAD_IN // 4, 1))
        fitting = (n for n in leads if self._reach(_B, start - n, needed + 3 * n) == needed + 3 * n)
        first = start - next(fitting, 0)
        step = self._steps[self._steps[:, _FIRST, _B] >= first][0, _FIRST]
        cut = self._steps[(self._steps[:, _FIRST, _B] < first) & (self._steps[:, _LAST, _B] >= first)]
        earlier = step if len(cut) else step - (step[_B] - first)
        return np.asarray(np.minimum(earlier, starts) if earlier.min() >= self.scope.first else starts)

    def _aligned(self, starts: list[int], ends: list[int]) -> Windows:
        """A diff pairs windows with other starts only if they are equally long and the runs are not."""
        # A copy after the last launch has a number past the end, but a window must hold a launch.
        back = max(0, *(starts[run] - self._last_launch(run) for run in (_A, _B)))
        starts = [max(start - back, self.scope.first) for start in starts]
        if self._last_launch(_A) == self._last_launch(_B):
            starts = [min(starts)] * 2
        length = max(end - start for start, end in zip(starts, ends, strict=True))
        a, b = (LaunchRange(start, min(start + length, self.scope.last or _ENDLESS)) for start in starts)
        return a, b

    def clear(self, windows: Windows, stored_bytes: int) -> None:
        """Closes the steps that end in these windows. `stored_bytes` is the size of B's rerun."""
        last = self._open[:, _LAST]
        inside = (last >= [each.first for each in windows]) & (last <= [each.last for each in windows])
        self._open = self._open[~inside.all(axis=1)]
        self._shrinking = min(max(stored_bytes / self._estimate, _BEST_SHRINKING), 1)

    def _processes(self, pairing: Pairing) -> tuple[Process, Process]:
        return self._runs[_A].processes[pairing.a], self._runs[_B].processes[pairing.b]

    def _last_launch(self, run: int) -> int:
        return max((process.launches for process in self._runs[run].processes), default=0)

    def _reach(self, run: int, first: int, last: int) -> int:
        """The last launch, from `first` up to `last`, with which a run's values should fit the budget."""
        processes = [process for process in self._runs[run].processes if process.launches >= first]
        self._estimate = 1
        for process in processes:
            size = 0
            for launch, more in _new_bytes(process, first):
                if launch > last or (size + more) * self._shrinking > self._budget / len(processes):
                    last = min(last, max(launch - 1, first))
                    break
                size += more
            self._estimate += size
        return last


def includes(windows: Windows, op: OpResult) -> bool:
    return windows[op.b is not None].includes(op.op.window_launch)


def _left_other_bytes(a: Op, b: Op) -> bool:
    """What only one of them wrote is in no result until a later op is given it."""
    return any(x.after != y.after and (x.after != x.before or y.after != y.before) for x, y in by_path(a, b))


def _hold(steps: Array, op: OpResult) -> Array:
    own, launch = steps[:, :, _B if op.b else _A], op.op.window_launch
    return np.asarray((own[:, _FIRST] <= launch) & (launch <= own[:, _LAST]))


def _precede(steps: Array, op: OpResult) -> Array:
    return np.asarray(steps[:, _LAST, _B if op.b else _A] < op.op.window_launch)


def _new_bytes(process: Process, first: int) -> Iterator[tuple[int, int]]:
    """Each op's launch and the most that its values could add. They are stored by digest, so only once."""
    seen: set[bytes | None] = {None}
    for op in process.ops(op_numbers(process, LaunchRange(first)).start):
        if len(seen) > 200_000:  # Bounds the memory. Forgetting only makes the estimate larger.
            seen = {None}
        new = {digest: each.size for each in op.operands for digest in {each.before, each.after} - seen}
        seen.update(new)
        yield op.window_launch, sum(new.values())
