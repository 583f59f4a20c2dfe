"""What a call's memory says of its order. Its name does not settle whether it waits, nor on which device."""

from hiptrace.model.ops import Edge, MemoryKind, Op, OpKind
from hiptrace.store.reader import Process


def blocks_host(process: Process, op: Op) -> bool:
    """Whether it is a copy or a memset that returns only when its stream is done."""
    is_blocking, is_copy = op.site.edge is Edge.BLOCKING, op.site.kind is OpKind.COPY
    if not (is_copy or op.site.kind is OpKind.MEMSET):
        return False
    if not op.operands:
        return is_blocking and bool(op.gaps)  # Its memory was not decoded, as for a texture's array.
    kinds, is_hip = _kinds_of(process, op), process.info.platform == "hip"
    if not is_blocking:
        is_plain_call = is_copy and '"graph"' not in (op.detail or "")
        return is_plain_call and (kinds[0] is None or (is_hip and None in kinds))
    if any(kind is None or kind.host_visible for kind in kinds) or len(devices_of(process, op)) > 1:
        return True
    if is_copy:
        return is_hip and '"height"' in (op.detail or "")  # HIP waits for every copy of rows.
    return is_hip and op.operands[0].offset > 0  # And for a memset past an allocation's start.


def devices_of(process: Process, op: Op) -> set[int]:
    """Those that hold its memory. The host's memory counts only for a free, which waits for its device."""
    found = (process.allocation(each.allocation) for each in op.operands if each.allocation is not None)
    return {each.device for each in found if op.site.kind is OpKind.FREE or not each.kind.host_visible}


def is_pooled(process: Process, op: Op) -> bool:
    return MemoryKind.POOLED in _kinds_of(process, op)


def _kinds_of(process: Process, op: Op) -> list[MemoryKind | None]:
    """None for ordinary host memory."""
    return [None if o.allocation is None else process.allocation(o.allocation).kind for o in op.operands]
