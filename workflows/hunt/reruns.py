"""Records values of two commands again, and finds out whether they did what they did for the survey."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.processes import pair_processes
from hiptrace.compare.diff import Observer, diff_runs
from hiptrace.compare.reasons import Status
from hiptrace.compare.results import DiffResult, OpResult, Remark, Stretch, Topic
from hiptrace.compare.rules import Rules
from hiptrace.model.elements import Array
from hiptrace.model.ops import Op, OpKind
from hiptrace.model.options import Fill, Tripwire
from hiptrace.model.selectors import LaunchRange
from hiptrace.report.wording.names import shorten
from hiptrace.store.queries.ops import outline_pages
from hiptrace.store.reader import Process, Run
from hiptrace.workflows.hunt.plan import Windows

Pair = tuple[Path, Path]  # Runs A and B.
_TRIES = 3  # Reruns of one window, to catch a difference that comes and goes.
_SMALLER = 4  # An error that is this many times less than a sketch's estimate is not the same difference.


class Comparer(NamedTuple):
    """The user's options for `diff`, which every diff of a hunt takes."""

    rules: Rules
    baselines: Sequence[Run] = ()
    keep_all: bool = False

    def diff(self, a: Run, b: Run, observe: Observer) -> DiffResult:
        return diff_runs(
            a, b, self.rules, baselines=self.baselines, observe=observe, keep_all=self.keep_all, hurry=True
        )


class Program(NamedTuple):
    name: str
    command: Sequence[str]
    digests: Path  # Its run for the survey.


class Outcome(NamedTuple):
    result: DiffResult
    proof: Pair  # The runs that `result` is about.


class Rerun(NamedTuple):
    """The diff of both commands' values."""

    result: DiffResult
    proof: Pair
    again: dict[OpResult, OpResult]  # For each op that was expected to differ and did: its result here.
    absent: list[OpResult]  # Those whose kernel showed no such difference in any try.
    strayed: bool  # Whether its launch numbers mean other launches than the survey's.

    def discard(self) -> None:
        for run in self.proof:
            remove_run(run)


def remove_run(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(".log").unlink(missing_ok=True)


@dataclass
class Reruns:
    programs: tuple[Program, Program]  # A and B.
    surveyed: tuple[Run, Run]  # Their digests, opened.
    comparer: Comparer
    # It takes a name and a command first.
    record: Callable[[str, Sequence[str], LaunchRange, Fill | None, Tripwire | None], Path]
    left: int
    has_workers: bool = False  # If so, a launch's number may stand for another task in each run.
    stayed_away: bool = False  # Whether a difference of the survey's did not come back with values.
    warnings: list[Remark] = field(default_factory=list)
    with_races: list[DiffResult] = field(default_factory=list)  # The diffs of the reruns that showed any.

    @property
    def digests(self) -> Pair:
        return self.programs[0].digests, self.programs[1].digests

    def compare(self, windows: Windows, expected: Sequence[OpResult]) -> Rerun:
        """Tries again while it finds no origin, and some of the survey's `expected` ops do not differ."""
        rerun = self._once(windows, expected)
        for _ in range(min(_TRIES - 1, self.left)):
            if rerun.result.origins or rerun.result.races or not rerun.absent:
                break
            rerun.discard()
            earlier, rerun = rerun.again, self._once(windows, rerun.absent)
            rerun.again.update(earlier)
        return rerun

    def without_garbage(self, rerun: Rerun, windows: Windows) -> Rerun:
        """A better rerun, if this one blames data from before its window and that was only garbage.

        A window cannot tell the two apart, but garbage is gone once fresh memory is zeroed. That also cures
        a program that reads it, so such a rerun counts only if it names an op.
        """
        filled = self.surveyed[1].info.fill
        if filled or not (self.left and any(origin.predates for origin in rerun.result.origins)):
            return rerun
        zeroed = self._once(windows, (), Fill.ZERO)
        origins = zeroed.result.origins
        better = origins and not zeroed.strayed and not any(origin.predates for origin in origins)
        (rerun if better else zeroed).discard()
        return zeroed if better else rerun

    def warn(self, text: str) -> None:
        if (warning := Remark(text, Topic.HUNT)) not in self.warnings:
            self.warnings.append(warning)

    def warn_of_absence(self) -> None:
        self.stayed_away = True
        self.warn(
            "the difference did not come back while values were recorded: it is rare, or waiting hides it"
            + ", or the workers took other tasks" * self.has_workers
        )

    def identity(self, result: OpResult) -> Hashable:
        """What names an op across reruns. Processes may start in another order, so they go by rank alone."""
        turn = None if self.has_workers else result.op.occurrence or result.op.launch
        return result.pairing.rank, result.name, turn, result.a is None, result.b is None

    def _once(self, windows: Windows, expected: Sequence[OpResult], fill: Fill | None = None) -> Rerun:
        self.left -= 1
        x, y = (
            self.record(p.name, p.command, w, fill, None) for p, w in zip(self.programs, windows, strict=True)
        )
        awaited: dict[Hashable, list[OpResult]] = {}
        for op in expected:
            awaited.setdefault(self.identity(op), []).append(op)
        again: dict[OpResult, OpResult] = {}

        def observe(step: OpResult | Stretch) -> None:
            if isinstance(step, OpResult):
                again.update((op, step) for op in awaited.get(self.identity(step), ()) if _recurs(op, step))

        with Run(x) as a, Run(y) as b:
            result = self.comparer.diff(a, b, observe)
            if result.races:
                self.with_races.append(result)
            strayed = not self.has_workers and self._note_detours((a, b), windows)
        # Rounding by atomics strikes other launches each time, so one launch answers for its kernel.
        back = {op.name for op in again}
        return Rerun(result, (x, y), again, [op for op in expected if op.name not in back], strayed)

    def _note_detours(self, reruns: tuple[Run, Run], windows: Windows) -> bool:
        """Whether either rerun took another path before the end of its window."""
        strayed = False
        for program, first, rerun, window in zip(self.programs, self.surveyed, reruns, windows, strict=True):
            if found := _detour(first, rerun):
                self.warn(f"a rerun of {program.name} took another path: {found.text}")
                strayed |= window.last is None or found.launch <= window.last
        return strayed


def sure_differences(survey: DiffResult) -> list[OpResult]:
    """The ops that a rerun must show to differ before its values can clear them."""
    if survey.origins:
        return survey.origins
    suspects = [op for op in survey.suspects[:1] if op.status is Status.SUSPECT]
    downloads = [op for op in survey.needs_values if op.op.site.kind is OpKind.COPY and op.a and op.b]
    worst = None if survey.results.within_tolerance else survey.results.worst
    return [op for op in (*suspects, *downloads, worst, survey.growth and survey.growth.exceeded) if op]


def is_estimated(result: OpResult) -> bool:
    """Whether sketches gave the size of its error. Otherwise the survey knows only that it differs."""
    return bool(result.culprit and result.culprit.estimate)


def _recurs(first: OpResult, again: OpResult) -> bool:
    if not (again.a and again.b):
        return True
    if is_estimated(first) and again.error < first.error / _SMALLER:
        return False
    # Where only garbage differs, the values report no difference, but the digests show it again.
    differing = {each.path for each in again.operands if each.output_differs}
    return any(
        each.path in differing or _digest(again.a, each.a.path) != _digest(again.b, each.b.path)
        for each in first.operands
        if each.output_differs and each.a and each.b
    )


def _digest(op: Op, path: str) -> bytes | None:
    return next((operand.after for operand in op.operands if operand.path == path), None)


class _Detour(NamedTuple):
    launch: int
    text: str


def _detour(original: Run, rerun: Run) -> _Detour | None:
    """The first launch at which a rerun ran another kernel than before."""
    before, now = ([process for process in run.processes if process.launches] for run in (original, rerun))
    if len(before) != len(now):
        return _Detour(1, f"{len(now)} processes used the GPU, not {len(before)}")
    found = []
    for pairing in pair_processes(original, rerun)[0]:
        x, y = original.processes[pairing.a], rerun.processes[pairing.b]
        paths = [_path(process) for process in (x, y)]
        shared = min(map(len, paths))
        unlike = np.flatnonzero(paths[0][:shared] != paths[1][:shared])
        if len(unlike) or len(paths[0]) != len(paths[1]):
            launch = 1 + int(unlike[0] if len(unlike) else shared)
            was, became = (shorten(op.name) if (op := p.launch(launch)) else "the end" for p in (x, y))
            found.append(_Detour(launch, f"at launch {launch:,} came {became}, not {was}"))
    return min(found, default=None)


def _path(process: Process) -> Array:
    """A hash of the kernel's name for each launch, in order."""
    sites = (site for site, _ in process.site_counts() if site.kind is OpKind.LAUNCH)
    names = {site.id: hash(site.kernel and site.kernel.name) for site in sites}
    sequence = (site for page in outline_pages(process) for site in page[:, 1].tolist())
    return np.fromiter((names[site] for site in sequence if site in names), np.int64)
