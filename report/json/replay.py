"""A replay as JSON. docs/json.md lists the keys."""

from hiptrace.compare.replay.launch import Part
from hiptrace.compare.replay.results import ReplayResult, Usage
from hiptrace.report.json.diff import describe_values
from hiptrace.report.json.values import Json
from hiptrace.report.wording.replays import warnings_of


def replay_document(result: ReplayResult) -> Json:
    probes = result.probes
    return {
        "schema": 1,
        "verdict": result.verdict.value,
        "identical": result.identical,
        "obstacle": result.obstacle,
        "failure": result.failure,
        "run": result.run,
        "process": result.process,
        "launch": result.op.launch,
        "name": result.op.name,
        "inputs": result.inputs
        and {"run": result.inputs, "launch": result.partner and result.partner.launch},
        "code": result.code,
        "tries": result.tries,
        "matching": result.matching,
        "distinct": result.distinct,
        "outputs": [
            _part(part) | {"within_tolerance": found.matches, "values": describe_values(found, part.layout)}
            for part, found in result.outputs
        ],
        "operands": [_usage(usage) for usage in probes.usages],
        "overruns": [
            _part(part) | {"side": "end" if past_end else "start", "bytes": size}
            for part, past_end, size in probes.overruns
        ],
        "reads_outside": probes.reads_outside,
        "comparison": result.comparison,
        "context": result.context,
        "warnings": warnings_of(probes),
        "notes": [*result.notes, *probes.notes],
    }


def _part(part: Part) -> Json:
    return {"operand": part.path, "name": part.name, "dtype": part.typed.element.name}


def _usage(usage: Usage) -> Json:
    return _part(usage.part) | {
        "elements": usage.size,
        "read": usage.reads,
        "written": usage.written,
        "unwritten": usage.unwritten.total,
        "first_unwritten": usage.unwritten.first,
        "stale": usage.stale.total,
        "first_stale": usage.stale.first,
    }
