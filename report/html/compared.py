"""The operands that differ in one op of a diff, in words and as pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hiptrace.compare.results import OperandResult, OpResult
from hiptrace.compare.rules import Rules
from hiptrace.model.declarations import Typed
from hiptrace.report.html.details import Source, own_views
from hiptrace.report.html.values import Region, compared_view, row_width
from hiptrace.report.json.values import Json
from hiptrace.report.wording.differences import estimate_text
from hiptrace.report.wording.operands import array_text, compared_layout, compared_name, shown_path


def remark_on(operand: OperandResult) -> str:
    output = operand.values
    parts = [
        "differs before" * operand.input_differs,
        f"{operand.stale_bytes:,} stale bytes differ" * bool(operand.stale_bytes),
        "points to other data" * operand.displaced,
    ]
    if operand.output_differs:
        after = (
            "differs" if output is None else f"{output.count:,} beyond tolerance" if output.count else "noise"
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
        if not (operand.a and operand.b):
            continue
        sides = list(zip(sources, (operand.a, operand.b), strict=True))
        before = [got for source, own in sides if (got := source.snapshots.get(own.before, own.size))]
        after = [got for source, own in sides if (got := source.snapshots.get(own.after, own.size))]
        pair, earlier = (after, before if len(before) == 2 else None) if moment == "after" else (before, None)
        element, origin = operand.typed or sources[1].types.type_of(result.b, operand.b)
        if len(pair) < 2 or operand.size < element.size:
            continue
        output = operand.values if moment == "after" else None
        layout = compared_layout(replace(operand, typed=Typed(element, origin)))
        array = array_text(compared_name(result, operand), element, layout, operand.size)
        summary = f"{array}, type from {origin}{_findings(operand, moment)}."
        focus = output.first.index if output and output.first else None
        width = row_width(result.b, layout)
        region = Region(
            f"{shown_path(operand)} {moment}", summary, element, operand.size, focus, width, layout
        )
        tolerance = rules.treatment(result.a, operand.a).tolerance
        limit = None if tolerance.exact else tolerance.limits.get(element.fields[0].scalar.name)
        rtol = output.rtol if output else limit.rtol if limit else 0
        yield compared_view(region, pair, earlier, tolerance) | {"tolerance": rtol}


def _findings(operand: OperandResult, moment: str) -> str:
    output = operand.values
    if moment == "before" or output is None:
        return ""
    parts = [
        f"{output.different:,} differ{'s' * (output.different == 1)}, {output.count:,} beyond tolerance",
        output.pattern,
        f"{operand.only_a:,} changed only in A" * bool(operand.only_a),
        f"{operand.only_b:,} changed only in B" * bool(operand.only_b),
    ]
    return ": " + "; ".join(filter(None, parts))
