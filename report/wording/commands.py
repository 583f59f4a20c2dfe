"""The commands that a reader of a verdict most likely wants next."""

import math
import os
import shlex
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, Context
from itertools import count

from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.results import Cause, Certainty, DiffResult, Growth, OpResult, Topic, Verdict
from hiptrace.model.declarations import TypeSource
from hiptrace.model.ops import OpKind
from hiptrace.model.paths import SUFFIX
from hiptrace.model.selectors import LaunchRange, bare_name
from hiptrace.report.wording.steps import has_several_ops

_LIMITS = {"--exact", "--atol", "--rtol", "--ulp", "--epsilon", "--tolerance"}
_OPTIONS_OF_RECORD = ("--dtype=", "--config=")
# Equal inputs show nothing about these: recording values hides a race, and garbage is never replaced.
_BEYOND_EXPERIMENT = (Reason.MAYBE_RACE, Reason.IN_FLIGHT, Reason.CRASHED, Reason.FROM_GARBAGE)
_BEFORE_CRASH = 10
_WIDEST_WINDOW = 64  # How many launches back a suggested window reaches to include a suspect.


def option_words(options: Mapping[str, object]) -> list[str]:
    """The keywords of a diff as its command takes them, one word each, for `DiffResult.options`."""
    return [
        f"--{name}" if each is True else f"--{name}={each}"
        for name, value in options.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None and each is not False
    ]


def capture_window(result: DiffResult) -> LaunchRange | None:
    """The launches whose values would settle a difference that only digests show."""
    window = _window_of_steps(result)
    in_doubt = not result.origins or result.origins[0].on_trust
    if not (window and in_doubt and window.first <= max(result.unswept_launches, default=0) + 1):
        return window
    # Memory whose digests were spared has changed. The window must also see it before that.
    earlier = sorted(each for each in result.unswept_launches if each < window.first)
    near = [each for each in earlier if window.first - each < _WIDEST_WINDOW] or earlier[-1:]
    return window._replace(first=max(min(near, default=window.first), 1))


def _window_of_steps(result: DiffResult) -> LaunchRange | None:
    if result.needs_values:
        window = _spanning(result.needs_values)
        racing = [party.op.window_launch for race in result.possible_races[:1] for party in race.parties]
        return LaunchRange(min([window.first, *racing]), max([window.last or 1, *racing]))
    if result.growth and not (result.origins or result.suspects):
        unmeasured = not any(operand.values for operand in result.growth.exceeded.operands)
        steps = filter(None, (result.growth.began, result.growth.exceeded, result.results.worst))
        return _spanning(steps) if unmeasured else None
    if result.estimated and result.verdict is Verdict.SAME:
        return _spanning(filter(None, (result.first_bit_difference, result.estimated)))
    first = result.first
    culprit = first and first.culprit
    if not (first and first.a and first.b and culprit) or culprit.values or not culprit.output_differs:
        return None
    own = [first.a.window_launch, first.b.window_launch]
    unsure = (
        s for s in result.suspects if s.reason is Reason.UNMEASURED_OUTPUT and s.pairing == first.pairing
    )
    earlier = [s.op.launch for s in unsure if 0 <= min(own) - s.op.launch < _WIDEST_WINDOW]
    earlier += [min(own) - len(each.launches) - 1 for each in first.lapses if each]  # When it was intact.
    if first.on_trust:  # What wrote its input.
        earlier += [op.window_launch for ops in first.ops for op in ops]
    return LaunchRange(max(min(*own, *earlier, first.op.launch or 1), 1), max(own))


def _spanning(steps: Iterable[OpResult]) -> LaunchRange:
    ends = [op.window_launch for step in steps for op in (step.a, step.b) if op]
    return LaunchRange(max(min(ends), 1), max(ends))


def next_commands(result: DiffResult) -> list[str]:
    commands = _to_settle(result)
    check = f"hiptrace check {shlex.quote(result.run_b)}"
    return commands + [check] * (_has_new_nan(result) and check not in commands)


def _has_new_nan(result: DiffResult) -> bool:
    """Whether B holds a NaN or an Inf that A lacks. `check` follows it to where it began."""
    steps = filter(None, (result.first, result.results.worst))
    outputs = (each.output for step in steps for each in step.operands if each.output)
    return any(each.nan_b > each.nan_a or each.inf_b > each.inf_a for each in outputs)


def _to_settle(result: DiffResult) -> list[str]:
    if found := result.leading_false_start:
        return [f"hiptrace check {shlex.quote(result.run_b if 'B' in found[1] else result.run_a)}"]
    if result.lapse and result.ran_freely and not result.hunted:
        return [*_hunt(result), *_look_closer(result)]
    if _experiment_could_settle(result):
        return [*_experiment(result), *_look_closer(result)]
    # Equal inputs would show a fault that is smaller than the rounding around it.
    is_rounding = result.growth and result.first is result.growth.began
    can_look_beneath = is_rounding and result.a_has_values and result.ran_freely and not result.confirmation
    return [*_look_closer(result), *(_experiment(result) if can_look_beneath else ())]


def _experiment_could_settle(result: DiffResult) -> bool:
    if not result.ran_freely or result.confirmation or result.leading_race:
        return False
    if result.has_stray_write and not result.origins:
        return True
    if first := result.first:
        unsure = first.certainty in (Certainty.SUSPECT, Certainty.LIKELY)
        return unsure and first.reason not in _BEYOND_EXPERIMENT
    topics = {gap.topic for gap in result.coverage.gaps}
    lacks_values = Topic.NEEDS_VALUES in topics or result.coverage.capture == "calls"
    return lacks_values and bool(result.coverage.launches_a and result.coverage.launches_b)


def _experiment(result: DiffResult) -> list[str]:
    """The commands that give each of B's steps A's inputs."""
    if result.a_has_values:
        options = [each for each in result.options if each.startswith(_OPTIONS_OF_RECORD)]
        name = _free_names("against")[1]
        words = ["--against", result.run_a, *options, "-o", name, "--", *result.command]
        return [
            shlex.join(["hiptrace", "record", *words]) + _launcher_hint(result),
            shlex.join(["hiptrace", "diff", result.run_a, name, *result.options]),
        ]
    return _hunt(result, "--confirm")


def _launcher_hint(result: DiffResult) -> str:
    return "  # behind your launcher, as before" * result.is_job


def _hunt(result: DiffResult, *options: str) -> list[str]:
    """A hunt starts both commands itself, on one machine and with no launcher."""
    if result.is_port or result.is_job:
        return []
    good, bad = shlex.join(result.command_a), shlex.join(result.command)
    return [shlex.join(["hiptrace", "hunt", *options, "--good", good, "--bad", bad, *result.options])]


def _look_closer(result: DiffResult) -> list[str]:
    if race := result.leading_race:
        return [f"hiptrace check {shlex.quote((result.run_a, result.run_b)[race.side])}"]
    growth = None if result.origins or result.suspects else result.growth
    if growth and (limits := _passing_limits(result, growth)):
        # Sketches cannot show that a small error lies in a few elements, as a fault's does.
        window = capture_window(result)
        closer = _record_again(result, f"--launches {window}", str(window.first)) if window else []
        return [_diff_again(result, *limits), *closer]
    if result.first and result.first.reason is Reason.IN_FLIGHT and result.coverage.capture != "values":
        return _record_again(result, "--capture values", "values")  # That waits for each launch.
    if result.first and result.first.reason is Reason.IN_FLIGHT and result.first.is_past_size_limit:
        # An earlier launch may be the one, if it had no memory to digest and so never seemed in flight.
        launch = max(result.first.op.window_launch - _BEFORE_CRASH, 1)
        return _record_again(result, f"--launches {launch}:", str(launch))
    if window := capture_window(result):
        return _record_again(result, f"--launches {window}", str(window.first))
    if window := _earlier_window(result):
        return _record_again(result, f"--launches {window}", str(window.first))
    # For growth, point at the op that passed the tolerance: a hunt may have dropped the values of the first.
    if first := (growth.first_integer or growth.exceeded) if growth else result.first:
        return [*_examine(result, first), *_reproduce(result, first)]
    if result.guessed and (option := _dtype_option(result.guessed)):
        return [_diff_again(result, "--dtype", option)]
    if result.coverage.capture == "calls":
        return _record_again(result, "--capture values", "values")
    if result.verdict is Verdict.INCONCLUSIVE:
        in_a = "A" in result.coverage.gaps[0].runs
        return [f"hiptrace show {shlex.quote(result.run_a if in_a else result.run_b)}"]
    if result.first_bit_difference:
        return [_diff_again(result, "--exact")]
    verb = "check" if result.coverage.capture == "values" else "show"
    return [f"hiptrace {verb} {shlex.quote(result.run_b)}"]


def _earlier_window(result: DiffResult) -> LaunchRange | None:
    """For a difference that is older than the window. It reaches back to the last use of that memory."""
    first = result.first
    if not (first and first.predates and first.last_given and result.ran_freely) or result.coverage.whole:
        return None
    last = max(op.window_launch for op in (first.a, first.b) if op)
    return LaunchRange(max(first.last_given - _WIDEST_WINDOW, 1), last)


def _passing_limits(result: DiffResult, growth: Growth) -> list[str]:
    """The options under which the verdict would be `same`. Empty if there are none."""
    rtol, atol = result.results.rtol, result.results.atol
    if growth.first_integer or result.coverage.gaps or not 0 < max(rtol, atol) < math.inf:
        return []
    return ["--rtol", _rounded_up(rtol), *(("--atol", _rounded_up(atol)) if atol else ())]


def _rounded_up(number: float) -> str:
    return f"{float(Context(2, ROUND_CEILING).create_decimal(number)):g}"


def _examine(result: DiffResult, op: OpResult) -> list[str]:
    """A sure origin needs only its values. For any other op, the evidence and both runs' values."""
    culprit = op.culprit
    if culprit and culprit.output and culprit.output.reordered and "--unordered" not in result.options:
        return [_diff_again(result, "--unordered")]
    runs = [shlex.quote(run) for run in (result.run_a, result.run_b)]
    processes = [f" --process {number}" * (result.processes > 1) for number in op.pairing.numbers]
    run, process, launch = runs[op.b is not None], processes[op.b is not None], op.op.launch
    if op.op.site.kind is not OpKind.LAUNCH:
        return [f"hiptrace show {run} --op {op.op.number}{process}"]
    explain = [_diff_again(result, "--explain", str(launch)) + process]
    explain *= op.b is not None and op.certainty is not Certainty.CONFIRMED
    if op.cause is Cause.MISSING or not (culprit and culprit.values):
        return [*explain, f"hiptrace show {run} {launch}{process}"]
    if op.status is Status.ORIGIN or not (op.a and op.a.site.kernel and op.b):
        return [*explain, f"hiptrace export {run} {launch}{process} -o launch{launch}.npz"]
    return explain + [
        f"hiptrace export {runs[side]} {own.launch}{processes[side]} -o launch{launch}{'ab'[side]}.npz"
        for side, own in enumerate((op.a, op.b))
    ]


def _reproduce(result: DiffResult, origin: OpResult) -> list[str]:
    """For a kernel that goes wrong on A's inputs too, if the runs hold what that takes."""
    a, b = origin.a, origin.b
    by_itself = origin.reason in (Reason.EQUAL_INPUTS, Reason.FAR_BEYOND, Reason.REPLAYED, Reason.CRASHED)
    if origin.cause is Cause.INPUT or not (by_itself and a and b and not a.gaps) or has_several_ops(origin):
        return []
    by_garbage = any(each.stale_bytes and not each.exceeds for each in origin.operands)
    if by_garbage or not all(op.site.kernel and op.site.kernel.image for op in (a, b)):
        return []
    words = [result.run_b, str(b.launch), *("--process", str(origin.process)) * (result.processes > 1)]
    words += [
        "--inputs",
        result.run_a,
        *(each for each in result.options if not each.startswith("--baseline")),
    ]
    launch = shlex.join(words)
    return [f"hiptrace replay {launch}", f"hiptrace export {launch} --reproducer launch{b.launch}"]


def _diff_again(result: DiffResult, *options: str) -> str:
    """With the user's own options too, but for limits that `options` replace."""
    replaces_limits = not _LIMITS.isdisjoint(options)
    kept = [each for each in result.options if not (replaces_limits and each.partition("=")[0] in _LIMITS)]
    return shlex.join(["hiptrace", "diff", result.run_a, result.run_b, *kept, *options])


def _record_again(result: DiffResult, options: str, tag: str) -> list[str]:
    a, b = _free_names(tag)
    return [
        f"hiptrace record {options} -o {a} -- {shlex.join(result.command_a)}{_launcher_hint(result)}",
        f"hiptrace record {options} -o {b} -- {shlex.join(result.command)}{_launcher_hint(result)}",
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
