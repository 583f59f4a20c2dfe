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
from hiptrace.compare.blame.coverage import coverage_of, doubts_of_digests, race_warning
from hiptrace.compare.blame.findings import Findings, Request
from hiptrace.compare.blame.noise import Baseline
from hiptrace.compare.blame.walk import Walk
from hiptrace.compare.results import Cause, DiffResult, OpResult, Pairing, Status, Stretch, Verdict
from hiptrace.compare.rules import Rules
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import Gap, OpKind
from hiptrace.model.paths import short_name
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
    earlier_ops_agree: bool = False,
    hurry: bool = False,
    parallel: bool = False,
    progress: Progress | None = None,
) -> DiffResult:
    """`observe` sees every launch, copy and memset, in order. `baselines` are more runs like A.

    With `hurry`, the later victims of a long run reach `observe` unmeasured, inside stretches.
    `parallel` allows worker processes for the ranks of a large job; they import the main module again.
    """
    verify(a, b, *baselines)
    rules = rules or Rules()
    thorough = keep_all or (observe is not None and not hurry)
    request = Request(rules, keep_all, thorough, keep_all, earlier_ops_agree)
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
    result.lists_all = keep_all
    _gather(result, found)
    result.coverage = coverage_of((a, b), found, rules, unpaired)
    result.coverage.notes += pitch_notes
    result.coverage.notes += [f"{label}: {note}" for label, run in (("A", a), ("B", b)) for note in run.notes]
    if result.first:
        result.verdict = Verdict.DIVERGED
    elif result.coverage.gaps:
        result.verdict = Verdict.INCONCLUSIVE
    if not result.first and (warning := race_warning((a, b))):
        result.coverage.warnings.insert(0, warning)
    return result


def each_op(a: Run, b: Run, step: OpResult | Stretch) -> Iterator[OpResult]:
    """One result for each op in what an observer was given."""
    if isinstance(step, OpResult):
        yield step
        return
    ours = a.processes[step.pairing.a].ops(step.first_a, step.last_a)
    theirs = b.processes[step.pairing.b].ops(step.first_b, step.last_b)
    for x, y in zip(*((op for op in ops if op.site.kind.moves_data) for ops in (ours, theirs)), strict=False):
        status = Status.UNKNOWN if (x.gaps | y.gaps) & ~Gap.SIZE_LIMIT.value else Status.SAME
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

    request = replace(request, keep_all=False, thorough=True, detailed=True)
    for baseline in baselines:
        pairings, _ = pair_processes(a, baseline, partial(_agree, a, baseline, request, {}))
        found = _walk(a, baseline, pairings, request, {}, learn, progress)
        if not any(findings.compared or findings.ignored for findings in found):
            raise HiptraceError(
                f"the baseline {baseline.path} has no launch in common with {a.path}",
                "give more runs of the good program, with values",
            )
    return dict(noise)


def _agree(a: Run, b: Run, request: Request, noise: dict[int, Baseline], pairing: Pairing) -> bool:
    """Whether a walk of two processes finds nothing to remark on. It stops at the first origin."""
    quick = Request(request.rules, earlier_ops_agree=request.earlier_ops_agree)
    walk = Walk(pairing, a.processes[pairing.a], b.processes[pairing.b], quick, noise.get(pairing.a))
    found = walk.findings
    if any(found.origins for _ in walk.steps()):
        return False
    return not any(
        (found.origins, found.growth, found.unproven, found.unresolved, found.gaps, found.warnings)
    )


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

        for step in walk.steps(heartbeat):
            if observe:
                observe(step)
            heartbeat()
        done += a.processes[pairing.a].last_op
        found.append(walk.findings)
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
        walk = Walk(pairing, x, y, request, noise)
        for _ in walk.steps():
            pass
        return walk.findings


def _gather(result: DiffResult, found: list[Findings]) -> None:
    sent = {digests: source for findings in found for digests, source in findings.sent.items()}
    for findings in found:
        for origin in [origin for origin in findings.origins if origin.cause is Cause.INPUT]:
            # Data that one rank's host sent and another's received shows which came first.
            arrived = origin.culprit
            source = (
                sent.get((arrived.a.after, arrived.b.after)) if arrived and arrived.a and arrived.b else None
            )
            if source and source.pairing != origin.pairing and source.cause is not Cause.INPUT:
                findings.origins.remove(origin)
                findings.origin_count -= 1
                origin.status = Status.VICTIM
                source.victims += 1 + origin.victims
                source.notes.append(f"it reached {_rank(origin)} through the host")
            elif any(each.pairing != origin.pairing and _could_reach(each, origin) for each in sent.values()):
                findings.origins.remove(origin)
                findings.origin_count -= 1
                origin.status = Status.SUSPECT
                findings.suspects.insert(0, origin)
    # Between ranks, other host data is more likely a result of another rank's fault than the cause of it.
    ranked = sorted(
        (findings for findings in found if findings.origins),
        key=lambda findings: (findings.origins[0].cause is Cause.INPUT, findings.origins[0].op.launch),
    )
    result.origins = [f.origins[0] for f in ranked] + [origin for f in ranked for origin in f.origins[1:]]
    result.origin_count = sum(findings.origin_count for findings in found)
    result.suspects = [
        suspect for f in found for suspect in f.suspects if suspect.status is not Status.ORIGIN
    ]
    result.differing = [step for findings in found for step in findings.differing]
    result.environment = list(dict.fromkeys(text for findings in found for text in findings.environment))
    bits = [findings.first_bit for findings in found if findings.first_bit]
    result.first_bit_difference = min(
        bits,
        key=lambda bit: (bit.status is Status.VICTIM, bit.op.launch, bit.cause is Cause.INPUT),
        default=None,
    )
    result.identical = all(findings.identical for findings in found)
    result.guessed = next((findings.guessed for findings in found if findings.guessed), None)
    estimated = [findings.estimated for findings in found if findings.estimated]
    result.estimated = max(estimated, key=lambda each: each.hidden, default=None)
    if doubtful := next((findings for findings in found if findings.unresolved), None):
        result.unsure, result.unsure_delivery = doubtful.unresolved, doubtful.unsure_delivery
    for findings in found:
        if findings.first_blind:
            result.blind += filter(None, (findings.unsure, findings.first_blind, findings.last_blind))
    result.doubts = [doubt for findings in found for doubt in doubts_of_digests(findings)]
    result.presumed = any(findings.unsure for findings in found)
    unproven = [findings.unproven for findings in found if findings.unproven]
    result.unproven = min(unproven, key=lambda each: each.seen.op.launch, default=None)
    growths = [findings.growth for findings in found if findings.growth]
    result.growth = min(growths, key=lambda growth: growth.began.op.launch, default=None)


def _could_reach(source: OpResult, arrival: OpResult) -> bool:
    """Ranks run in step, and their hosts combine what they exchange, so the digests need not match."""
    ranked = source.pairing.rank is not None and arrival.pairing.rank is not None
    return (
        ranked
        and source.status is Status.ORIGIN
        and source.cause is not Cause.INPUT
        and source.op.launch <= arrival.op.launch
    )


def _rank(result: OpResult) -> str:
    return f"process {result.pairing.b}" if result.pairing.rank is None else f"rank {result.pairing.rank}"
