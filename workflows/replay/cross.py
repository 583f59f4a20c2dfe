"""Tells whether two paired launches compute the same, by giving each the other's inputs."""

from enum import Enum, auto
from typing import NamedTuple

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.replay.launch import KernelImage, Launch
from hiptrace.compare.replay.outputs import Output, beyond_rounding, differing_outputs
from hiptrace.compare.results import OpResult
from hiptrace.compare.rules import Rules
from hiptrace.workflows.replay.bench import Bench
from hiptrace.workflows.replay.code import recorded_code
from hiptrace.workflows.replay.errors import CannotReplayError, KernelFailedError
from hiptrace.workflows.replay.partners import stage_with_inputs
from hiptrace.workflows.replay.poison import Subject
from hiptrace.workflows.replay.probes import probe
from hiptrace.workflows.replay.sources import Source
from hiptrace.workflows.replay.staging import stage
from hiptrace.workflows.replay.stale import StaleReads
from hiptrace.workflows.replay.verdict import repeats_recording


class Finding(Enum):
    ALIKE = auto()  # Each gives the other's output, but for rounding.
    OTHER_CODE = auto()  # B's does not give A's, even with A's scalars.
    OTHER_LAUNCH = auto()  # B's does not give A's, and its scalars may be why.


class Crossed(NamedTuple):
    finding: Finding
    outputs: list[Output]  # What B's launch gets wrong on A's inputs.


def cross(bench: Bench, a: Source, b: Source, step: OpResult, rules: Rules, *, poison: bool) -> Crossed:
    """Raises CannotReplayError if the replays prove nothing. `poison` also looks for stray accesses."""
    try:
        return _cross(bench, a, b, step, rules, poison)
    except KernelFailedError as error:
        raise CannotReplayError(f"on the other run's inputs it {error}") from None


def is_same_call(a: Source, b: Source) -> bool:
    return a.op.name == b.op.name and a.op.site.geometry == b.op.site.geometry


def _cross(bench: Bench, a: Source, b: Source, step: OpResult, rules: Rules, poison: bool) -> Crossed:
    for source in (b, a):
        if source.crashed or not repeats_recording(bench, source, rules):
            raise CannotReplayError(f"{source} does not repeat its own output")
    launch, code = stage_with_inputs(b, a, step.operands, rules), recorded_code(b)
    if wrong := _wrong_outputs(bench, launch, code, a):
        if doubts := [*launch.doubts, *(f"A has no {part.path}" for part in launch.parts if part.unpaired)]:
            raise CannotReplayError(doubts[0])
        by_code = is_same_call(a, b) and (
            not scalar_differences(a.op, b.op) or _wrong_with_their_scalars(bench, a, b, code, rules)
        )
        return Crossed(Finding.OTHER_CODE if by_code else Finding.OTHER_LAUNCH, wrong)
    if poison:
        _check_keeps_to_its_inputs(bench, b, code, rules)
    # A fault may need just the values that B had.
    if _wrong_outputs(bench, stage_with_inputs(a, b, (), rules), recorded_code(a), b):
        raise CannotReplayError("it gives A's output on A's inputs, but A's kernel does not give B's on B's")
    return Crossed(Finding.ALIKE, [])


def _wrong_outputs(bench: Bench, launch: Launch, code: KernelImage, inputs: Source) -> list[Output]:
    if (expected := launch.expected) is None:
        raise CannotReplayError(f"the run lacks the output of {inputs}")
    ran = bench.run(launch, code)
    launch.doubts += ran.doubts
    outputs = differing_outputs(launch, expected, ran.buffers)
    return beyond_rounding(launch, outputs, other_kernel=launch.op.name != inputs.op.name)


def _wrong_with_their_scalars(bench: Bench, a: Source, b: Source, code: KernelImage, rules: Rules) -> bool:
    layouts = [[parameter[:2] for parameter in each.kernel.parameters or ()] for each in (a, b)]
    launch = stage(a, rules)
    return layouts[0] == layouts[1] and bool(_wrong_outputs(bench, launch, code, a)) and not launch.doubts


def _check_keeps_to_its_inputs(bench: Bench, source: Source, code: KernelImage, rules: Rules) -> None:
    """A kernel that reads garbage gives A's output too, if it is given A's garbage."""
    launch = stage(source, rules)
    found = probe(Subject(bench, launch, code, bench.run(launch, code)), StaleReads(source, rules))
    if found.overruns or found.reads_outside:
        raise CannotReplayError("it uses memory outside its operands")
    if not found.steady:
        raise CannotReplayError("its output varies from try to try")
    if any(usage.stale.total for usage in found.usages):
        raise CannotReplayError("it reads memory that nothing is seen to have written")
