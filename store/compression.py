"""Compresses the chunks that shrink, and spends little time on those that do not."""

import zstandard

from hiptrace.model.rows import Row
from hiptrace.store import schema

_SAMPLE_BYTES = 2048
_MAX_UNSAMPLED = 15


class ChunkEncoder:
    def __init__(self) -> None:
        self._compressor = zstandard.ZstdCompressor(level=-1)
        self._misses = self._unsampled = 0

    def row(self, digest: bytes, data: bytes | memoryview) -> Row:
        if len(data) >= 2 * _SAMPLE_BYTES and self._is_promising(data):
            packed = self._compressor.compress(data)
            if len(packed) < len(data):
                return digest, schema.ZSTD, packed
        return digest, schema.RAW, data

    def _is_promising(self, data: bytes | memoryview) -> bool:
        """Most float data does not shrink, which a sample shows. In a long stretch of it, few are taken."""
        if self._unsampled < min(self._misses // 4, _MAX_UNSAMPLED):
            self._unsampled += 1
            return False
        middle = len(data) // 2
        shrinks = len(self._compressor.compress(data[middle : middle + _SAMPLE_BYTES])) < _SAMPLE_BYTES * 0.75
        self._misses, self._unsampled = 0 if shrinks else self._misses + 1, 0
        return shrinks
