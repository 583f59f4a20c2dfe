"""A check's result as JSON. docs/json.md lists the keys."""

from hiptrace.compare.check.findings import CheckResult, Finding, Severity
from hiptrace.compare.races.records import Race
from hiptrace.model.layouts import layout_of
from hiptrace.model.names import name_of
from hiptrace.model.ops import OpKind
from hiptrace.report.json.facts import coordinates_of, scope_keys
from hiptrace.report.json.races import describe_race
from hiptrace.report.json.values import Json
from hiptrace.report.wording.races import summary
from hiptrace.report.wording.stacks import call_site, layer_site

_KINDS = {OpKind.LAUNCH: "kernel", OpKind.COPY: "copy", OpKind.MEMSET: "copy"}


def check_document(result: CheckResult) -> Json:
    return {
        "schema": 1,
        "verdict": result.verdict,
        "first": _describe(result.first) if result.first else None,
        **{f"{severity}s": [_describe(finding) for finding in result.of(severity)] for severity in Severity},
        "coverage": {
            "launches": result.launches,
            "checked": result.checked,
            "referenced": result.referenced,
            "capture": result.capture,
            "waited": bool(result.waiting),
            "gaps": result.gaps,
            "notes": result.notes,
        },
    }


def _describe(finding: Finding) -> Json:
    op, typed, operand = finding.op, finding.typed, finding.subject
    layout = layout_of(operand, typed.element if typed else None) if operand else None
    return {
        "kind": _KINDS.get(op.site.kind, "call"),
        "name": op.name,
        "occurrence": op.occurrence,
        # A diff's keys, both with the one run's launch, so that a script can read `first` from either verb.
        "launch_a": op.launch,
        "launch_b": op.launch,
        "operand": finding.operand,
        "dtype": typed and typed.element.name,
        "first_index": finding.first_index,
        "count": finding.count,
        "check": finding.check.value,
        "message": finding.message,
        "error": finding.error,
        "type_source": typed and typed.source.value,
        "op": op.number,
        "process": finding.process,
        **scope_keys(op.site.scope, finding.stack),
        "source": call_site(finding.stack),
        "module_source": layer_site(finding.stack, op.site.scope),
        "operand_name": operand and name_of(op, operand),
        "shape": layout and list(layout.shape),
        "coordinates": coordinates_of(layout, finding.first_index),
        "repeats": finding.repeats,
        "notes": finding.notes,
        "suspects": [
            {"name": each.name, "launch": each.launch, "op": each.number} for each, _ in finding.suspects
        ],
        "suspect_count": finding.suspect_count,
    } | (_race_keys(finding.race) if finding.race else {})


def _race_keys(race: Race) -> Json:
    return {"message": summary(race), "race": describe_race(race)}
