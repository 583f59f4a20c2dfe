"""Reads parts of stored regions as arrays, and finds where two can differ without reading either."""

from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES, digest_of
from hiptrace.model.elements import Array
from hiptrace.model.spans import Span
from hiptrace.store.file import Chunk, RunFile

_CACHE_BYTES = 16 << 20
_CACHED_CHUNKS = 32


class ChunkSource(Protocol):
    @property
    def chunk(self) -> Callable[[Chunk], bytes]: ...


class Snapshot:
    """One region's bytes at one moment."""

    __slots__ = ("_content", "_digests", "_owner", "_shortfall", "digest", "size")

    def __init__(self, owner: ChunkSource, digest: bytes, size: int, content: bytes, digests: bytes) -> None:
        self._owner, self.digest, self.size = owner, digest, size
        self._content, self._digests = np.frombuffer(content, np.uint8), digests
        self._shortfall = -((size + 15) & ~15) % CHUNK_BYTES  # What the first chunk lacks of a whole one.

    def read(self, start: int, stop: int) -> Array:
        if not self._digests:
            return self._content[start:stop]
        pieces = []
        for index in self._chunks_over(start, min(stop, self.size)):
            low = max(index * CHUNK_BYTES - self._shortfall, 0)
            high = min((index + 1) * CHUNK_BYTES - self._shortfall, self.size)
            digest = self._digests[index * DIGEST_BYTES : (index + 1) * DIGEST_BYTES]
            data = memoryview(self._owner.chunk(Chunk(0, high - low, digest)))
            pieces.append(data[max(start - low, 0) : stop - low])
        return np.frombuffer(b"".join(pieces), np.uint8)

    def unlike(self, other: "Snapshot", start: int, stop: int) -> list[Span]:
        """The parts of `start` to `stop` that digests do not prove equal in the two."""
        if self.digest == other.digest or start >= stop:
            return []
        if not (self._digests and other._digests) or self._shortfall != other._shortfall:
            return [(start, stop)]
        chunks = self._chunks_over(start, stop)
        x, y = (np.frombuffer(s._digests, "V16")[chunks.start : chunks.stop] for s in (self, other))
        differs = np.zeros(len(x) + 2, bool)
        differs[1:-1] = x != y
        edges = ((differs[1:] != differs[:-1]).nonzero()[0] + chunks.start) * CHUNK_BYTES - self._shortfall
        bounds = edges.tolist()
        return [
            (max(low, start), min(high, stop)) for low, high in zip(bounds[::2], bounds[1::2], strict=True)
        ]

    def _chunks_over(self, start: int, stop: int) -> range:
        return range((start + self._shortfall) // CHUNK_BYTES, -(-(stop + self._shortfall) // CHUNK_BYTES))


class _Recent(NamedTuple):
    snapshot: Snapshot | None
    weight: int  # Roughly its bytes in memory.


class Snapshots:
    """The snapshots of one file. Recent ones are kept, since one op's output is the next one's input."""

    def __init__(self, file: RunFile) -> None:
        self._file = file
        self._recent: OrderedDict[tuple[bytes, int], _Recent] = OrderedDict()  # By digest and size.
        self._held = 0
        self.chunk = lru_cache(maxsize=_CACHED_CHUNKS)(file.read_chunk)

    def in_memory(self, content: bytes) -> Snapshot:
        """Of bytes that the file does not hold."""
        return Snapshot(self, digest_of(content), len(content), content, b"")

    def get(self, digest: bytes | None, size: int) -> Snapshot | None:
        """None if the region was not captured, or only its digest was."""
        if digest is None:
            return None
        key = (digest, size)
        if key in self._recent:
            self._recent.move_to_end(key)
            return self._recent[key].snapshot
        content = digests = None
        if size <= CHUNK_BYTES:
            content = self._file.read(digest, size)
        elif chunks := self._file.chunks(digest, size):
            digests = b"".join(chunk.digest for chunk in chunks)
        stored = content is not None or digests is not None
        snapshot = Snapshot(self, digest, size, content or b"", digests or b"") if stored else None
        weight = 1024 + len(content or digests or b"")
        self._recent[key] = _Recent(snapshot, weight)
        self._held += weight
        while self._held > _CACHE_BYTES:
            self._held -= self._recent.popitem(last=False)[1].weight
        return snapshot
