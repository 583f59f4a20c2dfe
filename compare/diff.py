"""Compares two runs: pairs their processes, walks each pair, and reaches one verdict."""

import gc
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from hiptrace.compare.align.pitches import match_pitches
from hiptrace.compare.align.processes import pair_processes
from hiptrace.compare.blame.coverage import coverage_of
from hiptrace.compare.blame.experiment import add_experiment
from hiptrace.compare.blame.false_starts import add_false_starts
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.blame.fold import Fold, follow_between_ranks
from hiptrace.compare.blame.racing import blame_races
from hiptrace.compare.blame.verdict import conclude
from hiptrace.compare.evidence.baseline import Baseline
from hiptrace.compare.evidence.scene import Request
from hiptrace.compare.evidence.walk import Walk
from hiptrace.compare.races.finder import find_races
from hiptrace.compare.reasons import Status
from hiptrace.compare.results import Cause, DiffResult, OpResult, Pairing, Stretch
from hiptrace.compare.rules import Rules
from hiptrace.compare.steering.kept import add_kept_outputs
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import Gap, OpKind
from hiptrace.model.paths import short_name
from hiptrace.model.runs import Capture
from hiptrace.store.reader import Run, verify

Observer = Callable[[OpResult | Stretch], None]
Progress = Callable[[int, int], None]  # Ops done, and ops in all.

_PARALLEL_OPS = 400_000  # Below this, starting workers costs more than it saves.
_WORKERS = 8
_YOUNG_OBJECTS = 100_000


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A walk makes many small tuples and few cycles, so most searches for cycles are wasted."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _YOUNG_OBJECTS), *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_fewer_collections()
def diff_runs(
    a: Run,
    b: Run,
    rules: Rules | None = None,
    *,
    baselines: Sequence[Run] = (),
    observe: Observer | None = None,
    keep_all: bool = False,
    hurry: bool = False,
    parallel: bool = False,
    progress: Progress | None = None,
    explain: int | None = None,
) -> DiffResult:
    """`observe` sees every launch, copy and memset, in order. `baselines` are more runs like A.

    With `hurry`, the later victims of a long run reach `observe` unmeasured, inside stretches.
    `parallel` allows worker processes for the ranks of a large job; they import the main module again.
    `explain` is a launch of B, or of A if B has fewer, to describe in full whatever its status.
    """
    verify(a, b, *baselines)
    rules = rules or Rules()
    thorough = keep_all or (observe is not None and not hurry)
    in_b = any(process.launches >= (explain or 0) for process in b.processes)
    explained = (int(in_b), explain) if explain else None
    request = Request(rules, keep_all, thorough, keep_all, explained, not (keep_all or observe or explain))
    pitch_notes = match_pitches([a, b, *baselines])
    noise = _learn_noise(a, baselines, request, progress)
    pairings, unpaired = pair_processes(a, b, partial(_agree, a, b, request, noise))
    large = len(pairings) > 1 and sum(process.last_op for process in a.processes) > _PARALLEL_OPS
    # Workers open the files anew, and would find the pitches as they were recorded.
    if parallel and large and not pitch_notes and observe is None and len(os.sched_getaffinity(0)) > 2:
        found = _walk_in_parallel(a, b, pairings, request, noise, progress)
    else:
        found = _walk(a, b, pairings, request, noise, observe, progress)
    result = DiffResult(
        short_name(a.path), short_name(b.path), b.info.command, str(rules), command_a=a.info.command
    )
    if baselines:
        result.comparison += f", beyond the noise of {len(baselines)} baseline{'s' * (len(baselines) > 1)}"
    result.processes = max(len(a.processes), len(b.processes))
    result.lists_all, result.is_job = keep_all, b.info.rank is not None
    result.is_port = len({each.info.platform for run in (a, b) for each in run.processes}) > 1
    result.ran_freely = not any(run.info.attached or run.info.steering for run in (a, b))
    result.a_has_values = a.info.capture is Capture.VALUES and not any(
        count.gaps & Gap.SIZE_LIMIT for process in a.processes for count in process.gaps
    )
    follow_between_ranks(found)
    result.coverage = coverage_of((a, b), found, rules, unpaired, pitch_notes)
    add_false_starts(result, (a, b))
    conclude(result, found)
    blame_races(result, (find_races(a, rules), find_races(b, rules)), pairings)
    add_experiment(result, (a, b), found)
    add_kept_outputs(result)
    return result


def each_op(a: Run, b: Run, step: OpResult | Stretch) -> Iterator[OpResult]:
    """One result for each op in what an observer was given."""
    if isinstance(step, OpResult):
        yield step
        return
    ours = a.processes[step.pairing.a].ops(step.first_a, step.last_a)
    theirs = b.processes[step.pairing.b].ops(step.first_b, step.last_b)
    for x, y in zip(*((op for op in ops if op.site.kind.moves_data) for ops in (ours, theirs)), strict=False):
        status = Status.UNKNOWN if (x.gaps | y.gaps) & ~(Gap.SIZE_LIMIT | Gap.DEFERRED).value else Status.SAME
        yield OpResult(
            step.pairing, x, y, status, Cause.KERNEL if x.site.kind is OpKind.LAUNCH else Cause.COPY
        )


def _learn_noise(
    a: Run, baselines: Sequence[Run], request: Request, progress: Progress | None
) -> dict[int, Baseline]:
    noise: defaultdict[int, Baseline] = defaultdict(Baseline)

    def learn(step: OpResult | Stretch) -> None:
        if isinstance(step, OpResult):
            noise[step.pairing.a].learn(step)

    request = replace(request, keep_all=False, thorough=True, detailed=True, brief=False)
    for baseline in baselines:
        pairings, _ = pair_processes(a, baseline, partial(_agree, a, baseline, request, {}))
        found = _walk(a, baseline, pairings, request, {}, learn, progress)
        if not any(findings.tally.compared or findings.tally.ignored for findings in found):
            raise HiptraceError(
                f"the baseline {baseline.path} has no launch in common with {a.path}",
                "give more runs of the good program, with values",
            )
    return dict(noise)


def _agree(a: Run, b: Run, request: Request, noise: dict[int, Baseline], pairing: Pairing) -> bool:
    """Whether a walk of two processes finds nothing to remark on. It stops at the first origin."""
    quick = Request(request.rules)
    walk = Walk(pairing, a.processes[pairing.a], b.processes[pairing.b], quick, noise.get(pairing.a))
    fold = Fold(pairing, walk)
    found = fold.findings
    if any(found.origins for _ in fold.steps()):
        return False
    doubts = (found.unsettled, found.unsure_result, found.tally.gaps)
    return not any((found.origins, found.suspects, found.growth, *doubts))


def _walk(
    a: Run,
    b: Run,
    pairings: list[Pairing],
    request: Request,
    noise: dict[int, Baseline],
    observe: Observer | None = None,
    progress: Progress | None = None,
) -> list[Findings]:
    total, done, found = sum(a.processes[pairing.a].last_op for pairing in pairings), 0, []
    for pairing in pairings:
        walk = Walk(pairing, a.processes[pairing.a], b.processes[pairing.b], request, noise.get(pairing.a))

        def heartbeat(walk: Walk = walk, done: int = done) -> None:
            if progress:
                progress(done + walk.last_paired[0], total)

        fold = Fold(pairing, walk)
        for step in fold.steps(heartbeat):
            if observe:
                observe(step)
            heartbeat()
        done += a.processes[pairing.a].last_op
        found.append(fold.findings)
    return found


def _walk_in_parallel(
    a: Run,
    b: Run,
    pairings: list[Pairing],
    request: Request,
    noise: dict[int, Baseline],
    progress: Progress | None,
) -> list[Findings]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    workers = min(
        len(pairings), max(len(os.sched_getaffinity(0)) // 2, 1), _WORKERS
    )  # Each reads with 2 threads.
    found = []
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        jobs = []
        for pairing in pairings:
            sides = [(p.file.path, p.id) for p in (a.processes[pairing.a], b.processes[pairing.b])]
            jobs.append(pool.submit(_walk_files, sides, pairing, request, noise.get(pairing.a)))
        for job in jobs:
            found.append(job.result())
            if progress:
                progress(len(found), len(jobs))
    return found


def _walk_files(
    sides: list[tuple[Path, int]], pairing: Pairing, request: Request, noise: Baseline | None
) -> Findings:
    with Run(sides[0][0]) as a, Run(sides[1][0]) as b:
        x, y = (
            next(p for p in run.processes if p.id == side[1]) for run, side in zip((a, b), sides, strict=True)
        )
        fold = Fold(pairing, Walk(pairing, x, y, request, noise))
        for _ in fold.steps():
            pass
        return fold.findings
