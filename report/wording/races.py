"""A race in words: its two ops, its memory, and the wait that would fix it."""

from os.path import basename

from hiptrace.compare.races.records import Party, Race, RaceKind
from hiptrace.model.names import name_of
from hiptrace.model.ops import Edge, MemoryKind, Op, OpKind, detail_of
from hiptrace.report.wording.differences import numbered
from hiptrace.report.wording.jobs import title
from hiptrace.report.wording.layout import Rows, counted, size_text
from hiptrace.report.wording.stacks import call_site, from_here, source_text

HOST_NAME = "the host"
_SUMMARIES = {
    RaceKind.READ_AFTER_WRITE: "{later} does not wait for {earlier}, which writes its input",
    RaceKind.WRITE_AFTER_READ: "{later} overwrites an input of {earlier}, and does not wait for it",
    RaceKind.WRITE_AFTER_WRITE: "{later} does not wait for {earlier}, which writes the same memory",
    RaceKind.REUSE: "{later} is given a block that {earlier} may still be using",
    RaceKind.FREE: "{later} does not wait for {earlier}, and one frees what the other uses",
    RaceKind.HOST_WRITE: "the host changes memory that {earlier} may still be using",
    RaceKind.MPI: "{later} is given a buffer that {earlier} may still be using",
}


def summary(race: Race, *, with_places: bool = False) -> str:
    """`add does not wait for product, which writes its input`."""
    earlier, later = (_name(party, with_place=with_places) for party in (race.earlier, race.later))
    return _SUMMARIES[race.kind].format(earlier=earlier, later=later)


def one_line(race: Race, processes: int) -> str:
    text = summary(race, with_places=True) + f", {race.count:,} times" * (race.count > 1)
    doubt = f"; {race.doubt}" if race.doubt else ""
    return f"{text}{f', in process {race.process}' * (processes > 1)}{runs_text(race)}{doubt}"


def runs_text(race: Race) -> str:
    return {"": "", "AB": ", in both runs"}.get(race.runs, f", only in {race.runs}")


def race_rows(race: Race) -> Rows:
    yield "first", _party_text(race.earlier)
    if race.kind is RaceKind.HOST_WRITE:
        yield "then", f"the host writes it, before {title(race.later.op)} ({numbered(race.later.op)})"
    else:
        yield "then", _party_text(race.later)
    yield "memory", _memory_text(race)
    yield "recurs", counted(race.count, "time") * (race.count > 1)
    yield "fix", fix_text(race)


def race_notes(race: Race) -> list[str]:
    """For an op's panel on a page."""
    rows = (f"{label.capitalize()}: {text}." for label, text in race_rows(race) if text)
    return [f"{'Perhaps a' if race.doubt else 'A'} race: {one_line(race, 1)}.", *rows]


def access_of(party: Party) -> str:
    return "free" if party.op.site.kind is OpKind.FREE else "write" if party.writes else "read"


def fix_text(race: Race) -> str:
    first, second = race.earlier.op, race.later.op
    api = "cuda" if race.platform == "cuda" else "hip"
    is_pytorch = race.memory.kind is MemoryKind.TENSOR or bool(first.site.scope.operator)
    ours, theirs, earlier = _stream(second), _stream(first), title(first, 48)
    if race.kind in (RaceKind.HOST_WRITE, RaceKind.MPI):
        call = "its synchronize()" if is_pytorch else f"{api}StreamSynchronize"
        what = "the host writes there" if race.kind is RaceKind.HOST_WRITE else second.name
        return f"before {what}, wait for {theirs} with {call}, or for an event recorded after {earlier}"
    if race.kind is RaceKind.REUSE and is_pytorch:
        return f"call record_stream on the tensor with {theirs}, or keep the tensor until {earlier} has ended"
    if race.kind is RaceKind.REUSE:
        return f"before the block's {api}FreeAsync, make that call's stream wait for {theirs}"
    nodes = [detail_of(op) for op in (first, second)]
    if all("branch" in node for node in nodes) and len({(n["graph"], n["replay"]) for n in nodes}) == 1:
        edge = f"make node {nodes[1]['node']} of the graph depend on node {nodes[0]['node']}"
        return f"{edge}; in a capture, make the stream of {title(second, 48)} wait for that of {earlier}"
    how = "wait_stream" if is_pytorch else f"{api}EventRecord and {api}StreamWaitEvent"
    waiter = "the graph's launch" if "graph" in nodes[1] else f"{title(second, 48)} ({numbered(second)})"
    return f"before {waiter}, make {ours} wait for {theirs}, with {how}"


def _name(party: Party, *, with_place: bool) -> str:
    source = from_here(call_site(party.stack))
    place = f" ({numbered(party.op)}{f', {basename(source)}' if source else ''})"
    return title(party.op, 48) + place * with_place


def _party_text(party: Party) -> str:
    op, operand = party.op, party.operand
    name = name_of(op, operand)
    what = f"{access_of(party)}s {operand.path}{f' ({name})' * bool(name)}"
    place = "" if op.site.edge is Edge.HOST_ACCESS else f" in {_stream(op)}"
    node = detail_of(op).get("node")
    source = source_text(party.stack, op.site.scope)
    parts = (title(op), numbered(op) + place, node and f"node {node}", what, source and f"at {source}")
    return ", ".join(filter(None, parts))


def _stream(op: Op) -> str:
    name = f"stream {op.site.stream}" if op.site.stream else "the null stream"
    return name + f" of device {op.site.device}" * bool(op.site.device)


def _memory_text(race: Race) -> str:
    memory = race.memory
    kinds = {MemoryKind.TENSOR: "a tensor", MemoryKind.SYMBOL: "a variable"}
    what = memory.name or kinds.get(memory.kind, f"{memory.kind} memory")
    part = f"bytes {race.offset:,} to {race.offset + race.size - 1:,} of " * (race.size < memory.size)
    return f"within {part}{size_text(memory.size)} of {what}"
