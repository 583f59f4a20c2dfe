"""Finds the launch of another run whose inputs a launch can be given, and stages it on those."""

from collections.abc import Sequence

from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.operands import pair_operands
from hiptrace.compare.align.places import Places, place_of
from hiptrace.compare.align.regions import Step
from hiptrace.compare.align.sides import Side
from hiptrace.compare.diff import Progress, diff_runs
from hiptrace.compare.facts.content import changed_operands
from hiptrace.compare.replay.launch import Launch
from hiptrace.compare.results import DiffResult, OperandResult, OpResult
from hiptrace.compare.rules import Rules
from hiptrace.model.declarations import declaration_of, route_of
from hiptrace.model.ops import Op, Operand
from hiptrace.model.paths import short_name
from hiptrace.report.selection import FoundOp
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.steps import launches_of, ops_of
from hiptrace.store.reader import Run
from hiptrace.workflows.replay.errors import CannotReplayError
from hiptrace.workflows.replay.sources import Source
from hiptrace.workflows.replay.staging import stage_on

_AGAINST = "`hiptrace record --against` gives whole steps the other run's inputs"


def diff_about(
    other: Run, run: Run, found: FoundOp, rules: Rules, progress: Progress | None = None
) -> DiffResult:
    """The runs are opened anew, since a diff may lay their memory out otherwise than it was."""
    with Run(other.path) as a, Run(run.path) as b:
        return diff_runs(a, b, rules, explain=found.op.launch, hurry=True, progress=progress)


def partner_in(other: Run, found: FoundOp, diff: DiffResult) -> tuple[Source, OpResult]:
    """The launch of `other` that `diff_about` paired with it, and their step."""
    step = next((each for each in diff.explained if each.pairing.numbers[1] == found.process_number), None)
    name, launch = short_name(other.path), found.op.launch
    if step is None or not ops_of(step)[0]:
        raise CannotReplayError(
            f"the diff pairs no launch of {name} with launch {launch}",
            f"see why with `hiptrace diff {name} {diff.run_b} --explain {launch}`",
        )
    process = other.processes[step.pairing.a]
    op = process.op(partner_of(step, found.op).number)
    assert op is not None
    return Source(process, op), step


def partner_of(step: OpResult, launch: Op) -> Op:
    """A's op for one of B's. Within a step, launches correspond only if both runs make the same ones."""
    theirs, ours = ([op for op in ops if op.site.kernel] for ops in ops_of(step))
    numbers = [op.number for op in ours]
    alike = len(theirs) == len(ours) == 1 or [op.name for op in theirs] == [op.name for op in ours]
    if not (alike and launch.number in numbers):
        there, here = (counted(len(launches_of(ops)), "launch", "launches") for ops in (theirs, ours))
        raise CannotReplayError(
            f"launch {launch.launch} is in a step of {here}, for which the other run makes {there}", _AGAINST
        )
    return theirs[numbers.index(launch.number)]


def stage_with_inputs(source: Source, inputs: Source, known: Sequence[OperandResult], rules: Rules) -> Launch:
    """`known` are operands that a diff has paired, with `inputs` as its run A."""
    partners = _partners(source, inputs, known, rules)
    pairs = [(own, partners[own.position]) for own in source.op.operands if own.position in partners]
    for own, theirs in pairs:
        if _form(source.op, own, inputs.op, theirs) != _form(inputs.op, theirs, source.op, own):
            raise CannotReplayError(f"{own.path} has another type, shape or layout in {inputs.run}", _AGAINST)
    launch = stage_on(source, inputs, partners, rules)
    launch.doubts += [
        f"{own.path} has {theirs.size:,} bytes in {inputs.run}, not {own.size:,}"
        for own, theirs in pairs
        if own.size != theirs.size
    ]
    reached = {theirs.allocation for _, theirs in pairs}
    launch.doubts += [
        f"nothing is known to stand for {theirs.path}, which the launch in {inputs.run} writes"
        for theirs in changed_operands(inputs.op)
        if theirs.parent is None and theirs.allocation not in reached
    ]
    return launch


def _form(op: Op, operand: Operand, other_op: Op, other: Operand) -> tuple[object, ...]:
    """What must agree for one to read the other's bytes, as far as both declare it."""
    ours, theirs = declaration_of(op, operand).typed, declaration_of(other_op, other).typed
    scalars = {field.scalar for field in ours.element.fields} if ours and theirs else None
    view = operand.view
    if not (view and view.shape and view.strides and other.view and other.view.shape):
        return (scalars,)
    return scalars, [axis for axis in zip(view.shape, view.strides, strict=True) if axis[0] > 1]


def _partners(
    source: Source, inputs: Source, known: Sequence[OperandResult], rules: Rules
) -> dict[int, Operand]:
    a, b = inputs.op, source.op
    if a.name == b.name:
        by_route = {_route(inputs, each): each for each in a.operands}
        return {
            own.position: by_route[route] for own in b.operands if (route := _route(source, own)) in by_route
        }
    sides = (Side("A", inputs.process, rules), Side("B", source.process, rules))
    pairs = [(pair.a, pair.b) for pair in pair_operands(Step([a], [b]), sides, Places(sides)).pairs]
    pairs += [(each.a, each.b) for each in known if each.a and each.b]
    in_a = {place_of(each): each for each in a.operands}
    by_place = {place_of(own): in_a[place_of(theirs)] for theirs, own in pairs if place_of(theirs) in in_a}
    return {own.position: by_place[place_of(own)] for own in b.operands if place_of(own) in by_place}


def _route(source: Source, operand: Operand) -> tuple[int | str, ...]:
    """A static variable's symbol changes with the build, but its name does not."""
    start, *rest = route_of(source.op, operand)
    return (source.kernel.variable_at(start).name if isinstance(start, str) else start, *rest)


def kept_context(source: Source, inputs: Source) -> list[str]:
    """The scalars that differ. A launch keeps its own, since a wrong one is as much its fault as its code."""
    return [each.text for each in scalar_differences(inputs.op, source.op, padding=False)]
