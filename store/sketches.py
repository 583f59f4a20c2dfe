"""Gives the sketch of a region: the stored one, or else one made from its stored values."""

from functools import lru_cache

from hiptrace.model.ops import Operand
from hiptrace.model.sketch import Floats, Sketch, floats_in, sketch_of_blocks
from hiptrace.store.file import RunFile
from hiptrace.store.snapshots import Snapshots

_BLOCK_BYTES = 1 << 20
_CACHED = 4096


class Sketches:
    """Those of one file. Recent ones are kept, since one op's output is the next one's input."""

    def __init__(self, file: RunFile, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self.stored = lru_cache(maxsize=_CACHED)(file.sketches)
        self.get = lru_cache(maxsize=_CACHED)(self._get)

    def of(self, operand: Operand, digest: bytes, name: str) -> Sketch | None:
        """Of an operand with that digest, read in that format. It may cover less than `floats_in` says."""
        wanted = floats_in(operand, name)
        if exact := self.get(digest, operand.size, wanted):
            return exact
        shorter = [
            each for each in self.stored(digest) if each.floats.format == name and each.floats < wanted
        ]
        return max(shorter, key=lambda each: each.floats, default=None)

    def _get(self, digest: bytes, region_size: int, floats: Floats) -> Sketch | None:
        """One that covers exactly `floats`."""
        if stored := next((each for each in self.stored(digest) if each.floats == floats), None):
            return stored
        snapshot = self._snapshots.get(digest, region_size) if floats.size <= region_size else None
        if snapshot is None:
            return None
        starts = range(0, floats.size, _BLOCK_BYTES)
        blocks = (snapshot.read(start, min(start + _BLOCK_BYTES, floats.size)).tobytes() for start in starts)
        return sketch_of_blocks(floats.format, blocks)
