"""Holds a large output in memory while one of the next ops overwrites it.

What that op wrote shows only against the old content, so every byte would be read from the file twice.
"""

from collections import OrderedDict

from hiptrace.compare.values.comparer import BLOCK_BYTES
from hiptrace.model.elements import Array
from hiptrace.model.ops import Op, Operand
from hiptrace.store.queries.operands import users
from hiptrace.store.reader import Process
from hiptrace.store.snapshots import Snapshot

_BLOCKS = (128 << 20) // BLOCK_BYTES  # Of both runs together.
_SOON = 16  # In ops.


class KeptBlocks:
    def __init__(self) -> None:
        # Each after its start, by its region's digest and its number there.
        self._blocks: OrderedDict[tuple[bytes, int], tuple[int, Array]] = OrderedDict()

    def keep(self, snapshot: Snapshot, start: int, content: Array) -> None:
        """Of a huge region only the start, or each block would be pushed out just before its turn."""
        if (number := start // BLOCK_BYTES) < _BLOCKS // 2:
            self._blocks[snapshot.digest, number] = start, content
            if len(self._blocks) > _BLOCKS:
                self._blocks.popitem(last=False)

    def get(self, snapshot: Snapshot, start: int, stop: int) -> Array | None:
        if kept := self._blocks.get((snapshot.digest, start // BLOCK_BYTES)):
            first, content = kept
            if first <= start and stop <= first + len(content):
                return content[start - first : stop - first]
        return None

    def release(self, snapshot: Snapshot, start: int) -> None:
        self._blocks.pop((snapshot.digest, start // BLOCK_BYTES), None)


def is_soon_rewritten(process: Process, op: Op, output: Operand) -> bool:
    offsets, numbers = range(output.offset, output.offset + 1), range(op.number + 1, op.number + _SOON)
    later = users(process, output.allocation, offsets, numbers, _SOON, latest=False)
    return any(each.before == output.after != each.after for _, each in later)
