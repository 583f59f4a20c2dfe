"""Replays a launch, and decides whether it gave the recorded output."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hiptrace.compare.diff import Progress
from hiptrace.compare.facts.pools import ends_early
from hiptrace.compare.replay.launch import KernelImage, Launch, Part
from hiptrace.compare.replay.outputs import all_match, beyond_rounding, differing_outputs
from hiptrace.compare.replay.results import ReplayResult
from hiptrace.compare.results import Verdict
from hiptrace.compare.rules import Rules
from hiptrace.model.paths import short_name
from hiptrace.model.tensors import Use
from hiptrace.report.selection import FoundOp
from hiptrace.store.reader import Run, verify
from hiptrace.workflows.replay.bench import Bench, Ran
from hiptrace.workflows.replay.code import check_parameters, no_such_kernel, rebuilt_code, recorded_code
from hiptrace.workflows.replay.errors import CannotReplayError, KernelFailedError
from hiptrace.workflows.replay.partners import diff_about, kept_context, partner_in, stage_with_inputs
from hiptrace.workflows.replay.poison import Subject
from hiptrace.workflows.replay.probes import probe
from hiptrace.workflows.replay.sources import Source
from hiptrace.workflows.replay.staging import check_compares_something, stage
from hiptrace.workflows.replay.stale import StaleReads

_AGAINST = "`hiptrace record --against` tests it inside its program"


@dataclass
class Request:
    rules: Rules
    inputs: Run | None = None
    code: Path | None = None
    repeat: int = 1
    seconds: float = 10
    progress: Progress | None = None  # Of the diff that pairs the launch.


def replay_launch(run: Run, found: FoundOp, request: Request) -> ReplayResult:
    verify(run)
    result = ReplayResult(short_name(run.path), found.process_number, found.op, str(request.rules))
    result.inputs = short_name(request.inputs.path) if request.inputs else None
    result.code = str(request.code) if request.code else None
    try:
        with Bench(request.seconds) as bench:
            _replay(bench, run, found, request, result)
    except CannotReplayError as error:
        result.verdict, result.obstacle = Verdict.INCONCLUSIVE, str(error)
    return result


def repeats_recording(bench: Bench, source: Source, rules: Rules) -> bool:
    """Whether the recorded code, on its own inputs, ends as it did in the run."""
    launch, code = stage(source, rules), recorded_code(source)
    try:
        ran = bench.run(launch, code)
    except KernelFailedError:
        return source.crashed
    if (expected := launch.expected) is None:
        raise CannotReplayError(f"the run lacks the output of {source}")
    return all_match(differing_outputs(launch, expected, ran.buffers))


def _replay(bench: Bench, run: Run, found: FoundOp, request: Request, result: ReplayResult) -> None:
    source = inputs = Source(found.process, found.op)
    if request.inputs:
        diff = diff_about(request.inputs, run, found, request.rules, request.progress)
        inputs, step = partner_in(request.inputs, found, diff)
        result.partner, result.context = inputs.op, kept_context(source, inputs)
        launch = stage_with_inputs(source, inputs, step.operands, request.rules)
    else:
        launch = stage(source, request.rules)
    check_compares_something(launch)
    code = _code_from(request.code, bench, source, launch) if request.code else recorded_code(source)
    result.notes += _changes_of_machine(bench, source, launch)
    first = _try(bench, launch, code, request.repeat, result)
    if first:
        result.probes = probe(Subject(bench, launch, code, first), StaleReads(inputs, request.rules))
        launch.doubts += first.doubts
    if launch.expected is None or inputs.crashed:
        if not (result.failure and inputs.crashed):
            raise CannotReplayError(
                f"there is no output to compare with: the recording did not see {inputs} finish",
                "give a run in which it did with --inputs",
            )
        result.notes.append("it did not finish in the recording either")
    elif result.matching == result.tries:
        if not launch.parts:
            raise CannotReplayError(
                "it ran, but has no operand to compare", "pick a launch that writes memory"
            )
        if first and (unchecked := next(_unchecked_outputs(launch, first), None)):
            raise CannotReplayError(
                f"it also writes {unchecked.path}, and {inputs.run} has nothing that stands for that",
                _AGAINST,
            )
        result.verdict = Verdict.SAME
        return
    elif doubt := next(_doubts(bench, source, inputs, launch, request, result), None):
        slow = "if it is only slow, raise --wait; or else " if result.hung else ""
        raise CannotReplayError(doubt, slow + _AGAINST)
    other_kernel = source.op.name != inputs.op.name
    if not all_match(result.outputs) and not beyond_rounding(
        launch, result.outputs, other_kernel=other_kernel
    ):
        result.notes.append("rounding can explain this much, so a diff would not blame the launch")
    result.verdict = Verdict.DIVERGED


def _unchecked_outputs(launch: Launch, ran: Ran) -> Iterator[Part]:
    for part in launch.parts:
        is_scratch = part.operand.view is not None and part.operand.view.use is Use.SCRATCH
        if part.unpaired and not is_scratch and (part.rows(ran.buffers) != part.rows(launch.before)).any():
            yield part


def _code_from(path: Path, bench: Bench, source: Source, launch: Launch) -> KernelImage:
    architecture = bench.machine(launch).architecture or source.architecture
    refusal = None
    for code in rebuilt_code(path, source, architecture):
        try:
            check_parameters(path, source.kernel, bench.load(launch, code))
        except CannotReplayError as error:
            refusal = error
        else:
            return code
    raise no_such_kernel(path, source.kernel, f"{architecture} ({refusal})")


def _changes_of_machine(bench: Bench, source: Source, launch: Launch) -> Iterator[str]:
    machine, recorded = bench.machine(launch), source.process.info.runtime_version
    if machine.runtime_version != recorded:
        yield f"the runtime is {machine.runtime_version} here, and was {recorded} in the recording"
    if machine.architecture != source.architecture:
        yield f"the GPU is {machine.architecture} here, and was {source.architecture} in the recording"


def _try(bench: Bench, launch: Launch, code: KernelImage, repeat: int, result: ReplayResult) -> Ran | None:
    """Returns the first try, unless any failed."""
    first, expected = None, launch.expected
    matches: dict[bytes, bool] = {}  # By the hash of an output.
    compared = [part for part in launch.parts if part.tolerance]
    for result.tries in range(1, repeat + 1):
        try:
            ran = bench.run(launch, code)
        except KernelFailedError as error:
            result.failure, result.hung = str(error), error.hung
            return None
        first, digest = first or ran, hashlib.sha256()
        for part in compared:
            digest.update(part.rows(ran.buffers).data)
        if (key := digest.digest()) not in matches:
            outputs = [] if expected is None else differing_outputs(launch, expected, ran.buffers)
            matches[key] = expected is not None and all_match(outputs)
            if outputs and all_match(result.outputs):
                result.outputs = outputs
        result.matching, result.distinct = result.matching + matches[key], len(matches)
    return first


def _doubts(
    bench: Bench, source: Source, inputs: Source, launch: Launch, request: Request, result: ReplayResult
) -> Iterator[str]:
    """Why another output, or a failure, may be the replay's doing and not the kernel's."""
    yield from launch.doubts
    unread = {usage.part.path for usage in result.probes.usages if usage.reads is False}
    for part in launch.parts:
        if part.unpaired and part.path not in unread:
            yield f"{inputs.run} has nothing that stands for {part.path}"
    if result.matching or (result.distinct > 1 and not result.probes.steady):
        return  # It does not even agree with itself.
    is_controlled = False
    for control in dict.fromkeys((inputs, source)) if request.code or request.inputs else ():
        with suppress(CannotReplayError):  # As when it ran on another vendor's GPU.
            if not repeats_recording(bench, control, request.rules):
                yield f"even as it was recorded, {control} does not repeat its output in a replay"
            is_controlled |= control is source
    if result.probes.reads_outside and not is_controlled:
        yield "its output depends on memory outside its operands, which the run does not hold"
    if result.failure and not is_controlled:
        yield f"it {result.failure}, though not in the recording; it may need memory that the run lacks"
    if not is_controlled and any(ends_early(inputs.process, each) for each in inputs.op.operands):
        yield "it may read further into its pool than the run holds"
