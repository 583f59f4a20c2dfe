"""A diff as JSON. docs/json.md lists the keys."""

import math
from dataclasses import asdict

from hiptrace.compare.reasons import Reason
from hiptrace.compare.results import (
    Cause,
    Confirmation,
    Coverage,
    DiffResult,
    Experiment,
    OperandResult,
    OpResult,
    Results,
    Writer,
)
from hiptrace.compare.values.estimates import Estimate
from hiptrace.compare.values.mismatch import Mismatch, Sample
from hiptrace.model.layouts import Layout
from hiptrace.model.ops import detail_of
from hiptrace.report.json.facts import coordinates_of, scope_keys, use_keys
from hiptrace.report.json.races import describe_race
from hiptrace.report.json.values import Json, json_number
from hiptrace.report.wording.code import definition_of
from hiptrace.report.wording.commands import next_commands
from hiptrace.report.wording.operands import compared_layout, compared_name
from hiptrace.report.wording.stacks import call_site, layer_site
from hiptrace.report.wording.steps import launches_of, module_of, ops_of


def diff_document(result: DiffResult) -> Json:
    growth = result.growth
    document = {
        "schema": 1,
        "verdict": result.verdict.value,
        "first": _optional(result.first),
        "origins": [describe_op(origin) for origin in result.origins],
        "origin_count": result.origin_count,
        "suspects": [describe_op(suspect) for suspect in result.suspects],
        "races": [describe_race(race) for race in result.races],
        "possible_races": [describe_race(race) for race in result.possible_races],
        "first_bit_difference": _optional(result.first_bit_difference),
        "growth": growth
        and {
            "began": describe_op(growth.began),
            "exceeded": describe_op(growth.exceeded),
            "first_integer": _optional(growth.first_integer),
            "largest_error": json_number(growth.largest_error),
        },
        "results": describe_results(result.results),
        "against": _experiment(result.experiment) if result.experiment else None,
        "shapes": _optional(result.shapes),
        "comparison": result.comparison,
        "environment": result.environment,
        "coverage": _coverage(result.coverage),
        "next": next_commands(result),
    }
    return document | (
        {"differing": [describe_op(op) for op in result.differing]} if result.lists_all else {}
    )


def _experiment(experiment: Experiment) -> Json:
    return {
        "run": experiment.steering.run,
        "steered": "AB"[experiment.side],
        "replaced": experiment.replaced,
        "repair": experiment.steering.repair,
        "outcome": experiment.repair and experiment.repair.value,
    }


def describe_confirmation(confirmation: Confirmation) -> Json:
    return {
        "summary": confirmation.summary,
        "runs": list(confirmation.runs),
        "repair": _experiment(confirmation.repair) if confirmation.repair else None,
    }


def describe_results(results: Results) -> Json:
    sized = not math.isnan(results.error) and bool(results.differing or not results.unsure)
    return {
        "count": results.count,
        "differing": results.differing + results.unsure,
        "within_tolerance": None if results.within_tolerance and results.unsure else results.within_tolerance,
        "error": json_number(results.error) if sized else None,
        "rtol": results.rtol if results.rtol < math.inf else None,
        "atol": results.atol if results.atol < math.inf else None,
    }


def explain_op(result: OpResult) -> Json:
    allowance = result.allowance
    return describe_op(result) | {
        "rule": result.rule,
        "inputs_equal": result.inputs_equal,
        "allowance": allowance and {name: json_number(value) for name, value in allowance._asdict().items()},
        "other_gains": [json_number(gain) for gain in result.other_gains],
    }


def describe_op(result: OpResult) -> Json:
    op, culprit, detail = result.op, result.culprit, detail_of(result.op)
    mismatch = culprit and culprit.values
    return {
        "kind": _kind(result).value,
        "name": op.name,
        "occurrence": op.occurrence,
        "launch_a": result.a and result.a.launch,
        "launch_b": result.b and result.b.launch,
        "operand": culprit and culprit.path,
        "dtype": culprit and culprit.typed and culprit.typed.element.name,
        "first_index": mismatch.first.index if mismatch and mismatch.first else None,
        "count": mismatch and (mismatch.count or mismatch.different),
        "status": result.status.value,
        "certainty": result.certainty and result.certainty.value,
        "reason": result.reason.name.lower(),
        "launches": {run: launches_of(ops) for run, ops in zip("ab", ops_of(result), strict=True)},
        "name_a": result.a and result.a.name,
        "op_a": result.a and result.a.number,
        "op_b": result.b and result.b.number,
        "process": result.process,
        "rank": result.pairing.rank,
        "stream": op.site.stream,
        "graph": {key: detail.get(key) for key in ("graph", "replay", "node")} if "graph" in detail else None,
        "source": call_site(result.stack),
        "module_source": layer_site(result.stack, op.site.scope),
        **scope_keys(op.site.scope, result.stack),
        "module": module_of(result),
        "defined": definition_of(op.site.kernel),
        "marker": op.marker,
        "error": None if math.isnan(result.error) else json_number(result.error),
        "input_error": json_number(result.input_error),
        "victims": result.victims,
        "operands": [_operand(result, operand) for operand in result.operands],
        "context": result.context,
        "notes": result.notes,
    }


def _kind(result: OpResult) -> Cause:
    """The other run does the job of an op that is part of a step, so it is not missing there."""
    if result.reason is Reason.PART_OF_STEP:
        return Cause.KERNEL if result.op.site.kernel else Cause.COPY
    return result.cause


def _optional(result: OpResult | None) -> Json | None:
    return describe_op(result) if result else None


def _operand(result: OpResult, operand: OperandResult) -> Json:
    layout = compared_layout(operand)
    return {
        "operand": operand.path,
        "name": compared_name(result, operand),
        "shape": layout and list(layout.shape),
        **use_keys(operand.footprint),
        "dtype": operand.typed and operand.typed.element.name,
        "type_source": operand.typed and operand.typed.source.value,
        "memory": operand.memory and operand.memory.value,
        "differs_before": operand.input_differs or operand.displaced,
        "input_error": json_number(operand.input_error),
        "differs_after": operand.output_differs,
        "forgiven": operand.forgiven,
        "changed_only_in_a": operand.only_a,
        "changed_only_in_b": operand.only_b,
        "stale_bytes": 0 if operand.displaced else operand.stale_bytes,
        "last_writers": [_writer(writer) for writer in operand.writers],
        "values": operand.values and describe_values(operand.values, layout),
        "estimate": operand.estimate and _estimate(operand.estimate),
    }


def _writer(writer: Writer) -> Json:
    run, op, recycled = writer
    return {"run": run, "name": op.name, "launch": op.launch, "op": op.number, "recycled": recycled}


def describe_values(mismatch: Mismatch, layout: Layout | None) -> Json:
    counts = ("count", "different", "nan_a", "nan_b", "inf_a", "inf_b", "max_ulp", "pattern")
    return {name: getattr(mismatch, name) for name in counts} | {
        "error": json_number(mismatch.error),
        "whole_error": json_number(mismatch.whole),
        "factor": mismatch.factor,
        "max_abs": json_number(mismatch.max_abs),
        "max_rel": json_number(mismatch.max_rel),
        "first": _sample(mismatch.first, layout),
        "worst": _sample(mismatch.worst, layout),
    }


def _estimate(estimate: Estimate) -> Json:
    return {name: getattr(estimate, name) for name in ("nan_a", "nan_b", "inf_a", "inf_b")} | {
        "error": json_number(estimate.error),
        "distance": json_number(estimate.max_abs),
        "factor": estimate.factor,
        "hidden": json_number(estimate.hidden),
        "within_tolerance": estimate.matches,
    }


def _sample(sample: Sample | None, layout: Layout | None) -> Json | None:
    if sample is None:
        return None
    return {
        "index": sample.index,
        "coordinates": coordinates_of(layout, sample.index),
        "field": sample.field or None,
        "a": json_number(sample.a),
        "b": json_number(sample.b),
    }


def _coverage(coverage: Coverage) -> Json:
    fields = asdict(coverage) | {"waited": coverage.waited}
    del fields["waiting"]
    return fields
