"""The operands that differ in one op of a diff, in words and as pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hiptrace.compare.align.tensors import REARRANGED_BYTES, Fit, fit_of, rearranged
from hiptrace.compare.results import OperandResult, OpResult
from hiptrace.compare.rules import Rules
from hiptrace.compare.values.tolerance import Limit
from hiptrace.model.elements import ElementType
from hiptrace.model.layouts import Layout, layout_of
from hiptrace.model.ops import Operand
from hiptrace.report.html.details import Source, own_views
from hiptrace.report.html.values import Region, compared_view
from hiptrace.report.json.values import Json
from hiptrace.report.wording.differences import details, estimate_text, summary, type_text
from hiptrace.report.wording.operands import array_text, compared_layout, compared_name, shown_path
from hiptrace.store.snapshots import Snapshot


def remark_on(operand: OperandResult) -> str:
    output = operand.values
    parts = [
        "differs before" * operand.input_differs,
        f"{operand.stale_bytes:,} stale bytes differ" * bool(operand.stale_bytes),
        "points to other data" * operand.displaced,
    ]
    if operand.output_differs:
        limit = "noise" if operand.noise else "tolerance"
        after = (
            "differs" if output is None else f"{output.count:,} beyond {limit}" if output.count else "noise"
        )
        parts.append(f"{estimate_text(operand.estimate)}, after" if operand.estimate else f"{after} after")
    return "; ".join(filter(None, [*parts, operand.forgiven]))


def compared_views(result: OpResult, sources: Sequence[Source], rules: Rules) -> Iterator[Json]:
    """Pictures of the operands that differ: outputs, led by the culprit, and then inputs."""
    if not (result.a and result.b):
        yield from own_views(
            sources[result.a is None], result.op, dict.fromkeys(map(shown_path, result.operands))
        )
        return
    operands = sorted(result.operands, key=lambda operand: operand is not result.culprit)
    wanted = [(each, "after") for each in operands if each.output_differs]
    wanted += [(each, "before") for each in operands if each.input_differs or each.stale_bytes]
    for operand, moment in wanted:
        if view := _view(result, operand, moment, sources, rules):
            yield view


def why_unmapped(result: OpResult, sources: Sequence[Source]) -> str:
    """For an op of which `compared_views` has no picture. Empty if no operand differs."""
    operand = next((each for each in result.operands if each.output_differs or each.input_differs), None)
    if operand is None:
        return ""
    path, sides = shown_path(operand), (operand.a, operand.b)
    if not (operand.a and operand.b):
        return f"only one run has {path}"
    for run, source, own in zip("AB", sources, sides, strict=True):
        if own and not source.snapshots.get(own.after if operand.output_differs else own.before, own.size):
            return f"{run} was recorded without the values of {path}"
    return f"the two runs give {path} types or layouts that this page cannot match"


def _view(
    result: OpResult, operand: OperandResult, moment: str, sources: Sequence[Source], rules: Rules
) -> Json | None:
    a, b = operand.a, operand.b
    if not (a and b and result.a and result.b):
        return None
    typed = operand.typed or sources[1].types.type_of(result.b, b)
    element, operand = typed.element, replace(operand, typed=typed)
    pair = before = _contents(sources, a, b, (a.before, b.before), element)
    if moment == "after":
        pair = _contents(sources, a, b, (a.after, b.after), element)
    size = min(operand.size, *(content.size for content in pair)) if pair else 0
    if pair is None or size < element.size:
        return None
    output = operand.values if moment == "after" else None
    focus = [sample.index for sample in (output.first, output.worst) if sample] if output else []
    layout, shapes = _shared_layout(a, b, element)
    lines = [*_lines(result, operand, moment), shapes]
    region = Region(f"{shown_path(operand)} {moment}", lines, element, size, focus, result.b, layout)
    tolerance = rules.treatment(result.a, a).tolerance
    if noise := operand.noise * (moment == "after"):
        limits = dict.fromkeys(tolerance.limits, Limit(rtol=noise, scaled=True))
        tolerance = replace(tolerance, limits=limits, exact=False)
    view = compared_view(region, pair, before if moment == "after" else None, tolerance)
    # The diff compared such a tensor as a later op took it. Memory order is that only if it finds the same.
    differing = sum(count for _, count in view["histogram"])
    if fit_of(a, b) is Fit.NONE and not (output and output.different == differing):
        return None
    return view | {"noise": noise}


def _contents(
    sources: Sequence[Source], a: Operand, b: Operand, digests: Sequence[bytes | None], element: ElementType
) -> tuple[Snapshot, Snapshot] | None:
    """As the diff compared them: a tensor with other strides in B is laid out as A's is."""
    ours, theirs = sources[0].snapshots.get(digests[0], a.size), sources[1].snapshots.get(digests[1], b.size)
    if not (ours and theirs):
        return None
    if fit_of(a, b) in (Fit.BYTES, Fit.NONE):
        return ours, theirs
    x, y = layout_of(a, element), layout_of(b, element)
    if not (x and y) or max(a.size, b.size) > REARRANGED_BYTES:
        return None
    return ours, sources[1].snapshots.in_memory(rearranged(ours, x, theirs, y, element.size))


def _shared_layout(a: Operand, b: Operand, element: ElementType) -> tuple[Layout | None, str]:
    """The layout of what `_contents` gives, and words for it if the two runs disagree."""
    ours, theirs = layout_of(a, element), layout_of(b, element)
    if not (ours and theirs):
        return ours or theirs, ""
    if ours.shape == theirs.shape:
        return ours, "B has other strides; memory order is A's" * (fit_of(a, b) is Fit.STRIDES)
    shapes = f"its shape is {list(ours.shape)} in A and {list(theirs.shape)} in B"
    if fit_of(a, b).reshaped:
        return ours, f"{shapes}; the map has A's, and compares the indices that both have"
    if fit_of(a, b) is Fit.NONE:
        return None, f"{shapes}; the map is in memory order"
    return theirs, f"{shapes}; the map has B's"


def _lines(result: OpResult, operand: OperandResult, moment: str) -> list[str]:
    """In the terminal's words."""
    if moment == "after" and operand.output:
        return [summary(result, operand), *details(operand)]
    assert operand.typed
    element, origin = operand.typed
    array = array_text(compared_name(result, operand), element, compared_layout(operand), operand.size)
    return [f"{shown_path(operand)} {array} differs {moment} the op", type_text(origin)]
