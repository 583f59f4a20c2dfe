"""In a large pool, the recording ends an operand before its allocation ends. A kernel may read on."""

from hiptrace.model.ops import LEAST_POOL_BYTES, MemoryKind, Operand, Role
from hiptrace.store.reader import Process


def is_pool(process: Process, allocation: int) -> bool:
    """Whether the recording may have taken it for one."""
    found = process.allocation(allocation)
    return found.size >= LEAST_POOL_BYTES and found.kind is not MemoryKind.TENSOR


def reach_of(process: Process, operand: Operand) -> int:
    """How many bytes from its pointer the op may have read."""
    if operand.role != Role.REACHED or operand.allocation is None or not is_pool(process, operand.allocation):
        return operand.size
    return max(process.allocation(operand.allocation).size - operand.offset, operand.size)


def ends_early(process: Process, operand: Operand) -> bool:
    """If so, its op was waited for, and so were all others that use the pool."""
    return reach_of(process, operand) > operand.size
