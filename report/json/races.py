"""A race as JSON, which is the same for a check and a diff. docs/json.md lists the keys."""

from hiptrace.compare.races.records import Party, Race, RaceKind
from hiptrace.model.names import name_of
from hiptrace.model.ops import Edge
from hiptrace.report.json.values import Json
from hiptrace.report.wording.races import HOST_NAME, access_of, fix_text, summary
from hiptrace.report.wording.stacks import call_site


def describe_race(race: Race) -> Json:
    earlier, later = _party(race.earlier), _party(race.later)
    if race.kind is RaceKind.HOST_WRITE:
        later = dict.fromkeys(later) | {"name": HOST_NAME, "access": "write"}
    memory = race.memory
    return {
        "kind": race.kind.value,
        "proven": not race.doubt,
        "doubt": race.doubt and race.doubt.value,
        "message": summary(race),
        "ops": [earlier, later],
        "memory": {"kind": memory.kind.value, "name": memory.name, "offset": race.offset, "size": race.size},
        "count": race.count,
        "fix": fix_text(race),
        "process": race.process,
    } | ({"runs": race.runs} if race.runs else {})


def _party(party: Party) -> Json:
    op, site = party.op, party.op.site
    in_stream = site.edge is not Edge.HOST_ACCESS
    return {
        "name": op.name,
        "launch": op.launch,
        "op": op.number,
        "stream": site.stream if in_stream else None,
        "device": site.device if in_stream else None,
        "operand": party.operand.path,
        "operand_name": name_of(op, party.operand),
        "access": access_of(party),
        "source": call_site(party.stack),
        "operator": site.scope.operator,
        "module": site.scope.module,
    }
