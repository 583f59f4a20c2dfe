"""The commands that a reader of a verdict most likely wants next."""

import os
import shlex
from collections.abc import Iterable
from itertools import count

from hiptrace.compare.results import Cause, DiffResult, OpResult, Status, Verdict
from hiptrace.model.declarations import TypeSource
from hiptrace.model.ops import OpKind
from hiptrace.model.paths import SUFFIX
from hiptrace.model.selectors import LaunchRange, bare_name

_WIDEST_WINDOW = 64  # How many launches back a suggested window reaches to include a suspect.


def capture_window(result: DiffResult) -> LaunchRange | None:
    """The launches whose values would settle a difference that only digests show."""
    if result.needs_values:
        return _spanning(result.needs_values)
    if result.growth and not result.origins and _is_estimated(result.growth.exceeded):
        return _spanning([result.growth.began, result.growth.exceeded])
    if result.estimated and result.verdict is Verdict.SAME:
        return _spanning(filter(None, (result.first_bit_difference, result.estimated)))
    first = result.first
    culprit = first and first.culprit
    if not (first and first.a and first.b and culprit) or culprit.values or not culprit.output_differs:
        return None
    own = [first.a.window_launch, first.b.window_launch]
    unsure = (s for s in result.suspects if s.status is Status.UNKNOWN and s.pairing == first.pairing)
    earlier = [s.op.launch for s in unsure if 0 <= min(own) - s.op.launch < _WIDEST_WINDOW]
    return LaunchRange(max(min(*own, *earlier, first.op.launch or 1), 1), max(own))


def _is_estimated(step: OpResult) -> bool:
    return any(operand.estimate for operand in step.operands)


def _spanning(steps: Iterable[OpResult]) -> LaunchRange:
    ends = [op.window_launch for step in steps for op in (step.a, step.b) if op]
    return LaunchRange(max(min(ends), 1), max(ends))


def next_commands(result: DiffResult) -> list[str]:
    runs = shlex.join([result.run_a, result.run_b])
    if window := capture_window(result):
        return _record_again(result, f"--launches {window}", str(window.first))
    # For growth, point at the op that passed the tolerance: a hunt may have dropped the values of the first.
    if first := result.growth.exceeded if result.growth and not result.origins else result.first:
        culprit = first.culprit
        if culprit and culprit.output and culprit.output.reordered:
            return [f"hiptrace diff {runs} --unordered"]
        run = shlex.quote(result.run_b if first.b else result.run_a)
        process = f" --process {first.process}" * (result.processes > 1)
        if first.op.site.kind is not OpKind.LAUNCH:
            return [f"hiptrace show {run} --op {first.op.number}{process}"]
        if first.cause is Cause.MISSING or not (culprit and culprit.values):
            return [f"hiptrace show {run} {first.op.launch}{process}"]
        return [f"hiptrace export {run} {first.op.launch}{process} -o launch{first.op.launch}.npz"]
    if result.guessed and (option := _dtype_option(result.guessed)):
        return [f"hiptrace diff {runs} --dtype {shlex.quote(option)}"]
    if result.coverage.capture == "calls":
        return _record_again(result, "--capture values", "values")
    if any("--capture digests" in warning for warning in result.coverage.warnings):
        return _record_again(result, "--capture digests", "digests")
    if result.verdict is Verdict.INCONCLUSIVE:
        in_a = result.coverage.gaps[0].startswith("A")
        return [f"hiptrace show {shlex.quote(result.run_a if in_a else result.run_b)}"]
    if result.first_bit_difference:
        return [f"hiptrace diff {runs} --exact"]
    verb = "check" if result.coverage.capture == "values" else "show"
    return [f"hiptrace {verb} {shlex.quote(result.run_b)}"]


def _record_again(result: DiffResult, options: str, tag: str) -> list[str]:
    a, b = _free_names(tag)
    return [
        f"hiptrace record {options} -o {a} -- {shlex.join(result.command_a)}",
        f"hiptrace record {options} -o {b} -- {shlex.join(result.command)}",
        f"hiptrace diff {a} {b}",
    ]


def _free_names(tag: str) -> tuple[str, str]:
    """Two names that no run in the current folder has."""
    tags = (tag if attempt == 1 else f"{tag}-{attempt}" for attempt in count(1))
    pairs = ((f"a-{each}", f"b-{each}") for each in tags)
    return next(
        pair
        for pair in pairs
        if not any(os.path.lexists(name + end) for name in pair for end in ("", SUFFIX))
    )


def _dtype_option(result: OpResult) -> str | None:
    """A --dtype value for the first guessed operand. It is a glob, so `[` in the path is escaped."""
    for operand in result.operands:
        if operand.typed and operand.typed.source is TypeSource.GUESS:
            return f"{bare_name(result.name)}:{operand.path.replace('[', '[[]')}={operand.typed.element}"
    return None
