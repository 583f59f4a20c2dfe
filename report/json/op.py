"""One op as plain data: briefly for a list, or with typed arguments and statistics."""

from hiptrace.compare.facts.content import changed_operands
from hiptrace.compare.facts.footprints import Footprint, footprints
from hiptrace.compare.facts.spared import saving_of
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.kernels import Code
from hiptrace.model.layouts import layout_of
from hiptrace.model.names import name_of
from hiptrace.model.ops import Gap, Op, Operand, OpKind, Role, detail_of
from hiptrace.report.json.contents import count_changed, sketch_figures, statistics
from hiptrace.report.json.facts import scope_keys, use_keys
from hiptrace.report.json.values import Json, plain
from hiptrace.report.wording.code import definition_of
from hiptrace.store.reader import Process


def memory_of(process: Process, operand: Operand) -> str:
    return "host" if operand.allocation is None else process.allocation(operand.allocation).kind.value


def op_brief(process: Process, op: Op) -> Json:
    site = op.site
    brief: Json = {"op": op.number, "kind": site.kind.value, "name": op.name}
    if site.kind is OpKind.LAUNCH:
        brief |= {"launch": op.launch, "occurrence": op.occurrence, "call": site.call}
        brief |= {"grid": site.grid, "block": site.block, "shared": site.shared}
        brief["changed"] = [operand.path for operand in changed_operands(op)]
    else:
        brief["memory"] = {operand.path: memory_of(process, operand) for operand in op.operands}
    return brief | {
        "stream": site.stream,
        "device": site.device,
        "thread": site.thread,
        "status": op.status,
        "gaps": Gap(op.gaps).reasons if op.gaps else [],
        "outside_writes": [operand.path for operand in op.operands if operand.outside],
        **scope_keys(site.scope, process.stack(site.stack)),
        "marker": op.marker,
        "detail": detail_of(op),
    }


def _code(code: Code) -> Json:
    """Without the two cautious guesses that serve the search for races: a key is a promise."""
    return {key: value for key, value in code._asdict().items() if key not in ("atomics", "polls")}


def op_details(source: TypedProcess, op: Op) -> Json:
    process, kernel = source.process, op.site.kernel
    uses = zip(op.operands, footprints(process, op), strict=True)
    return op_brief(process, op) | {
        "code_hash": kernel and kernel.code_hash,
        "code": kernel and _code(kernel.code),
        "defined": definition_of(kernel),
        "start_ns": op.start,
        "duration_ns": op.duration,
        "scalars": scalar_entries(source, op),
        "operands": [_operand(source, op, operand, footprint) for operand, footprint in uses],
        "stack": [frame._asdict() for frame in process.stack(op.site.stack)],
    }


def scalar_entries(source: TypedProcess, op: Op) -> list[Json]:
    held = [each.held_at for each in op.operands if each.parent is None and each.held_at is not None]
    return [
        {
            "path": scalar.path,
            "name": scalar.name,
            "dtype": scalar.typed and scalar.typed.element.name,
            "bytes": len(scalar.content),
            "value": plain(scalar.value),
            "pointers_at": [
                at - scalar.offset for at in held if 0 <= at - scalar.offset < len(scalar.content)
            ],
        }
        for scalar in source.scalars(op)
    ]


def _operand(source: TypedProcess, op: Op, operand: Operand, footprint: Footprint) -> Json:
    entry: Json = {
        "path": operand.path,
        "name": name_of(op, operand),
        "bytes": operand.size,
        "memory": memory_of(source.process, operand),
        "allocation": operand.allocation,
        "offset": operand.offset,
        "outside_write": bool(operand.outside),
        "spared": saving_of(op, operand),
    }
    if operand.role == Role.SUBJECT:
        return entry
    file, size = source.process.file, operand.size
    element, origin = source.types.type_of(op, operand)
    entry |= {"dtype": element.name, "type_source": origin.value, "elements": size // element.size}
    layout = layout_of(operand, element)
    entry |= {"shape": layout and layout.shape, "strides": layout and layout.strides, **use_keys(footprint)}
    # What follows a tensor in its block is padding, or another tensor.
    count = layout.span if layout else size // element.size
    digests = {"before": operand.before, "after": operand.after}
    found = {digest: statistics(file, digest, size, element, count) for digest in set(digests.values())}
    for moment, digest in digests.items():
        entry[moment] = {"digest": digest.hex(), "statistics": found[digest]} if digest else None
        if digest:
            sketch = None if found[digest] else source.sketch(op, operand, digest)
            entry[moment]["sketch"] = sketch and sketch_figures(sketch)
    if operand.before and operand.after:
        entry["elements_changed"] = count_changed(file, operand.before, operand.after, size, element)
    return entry
