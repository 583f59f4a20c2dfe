"""The digest that names stored bytes, and how a region divides into chunks. See digest.h."""

import ctypes

from hiptrace.model.libraries import library_path

CHUNK_BYTES = 65536
DIGEST_BYTES = 16


class _Digest(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


_library = ctypes.CDLL(library_path("hiptrace.model._digest"))
for _function in (_library.hiptrace_digest_region, _library.hiptrace_digest_join):
    _function.argtypes = (ctypes.c_char_p, ctypes.c_size_t)
    _function.restype = _Digest


def digest_of(content: bytes) -> bytes:
    return bytes(_library.hiptrace_digest_region(content, len(content)))


def join_digests(chunk_digests: bytes) -> bytes:
    """The digest of a region, from its chunks' digests laid end to end."""
    return bytes(_library.hiptrace_digest_join(chunk_digests, len(chunk_digests) // DIGEST_BYTES))


def chunk_bounds(size: int) -> list[int]:
    """Where each chunk of a region starts, then where the last one stops."""
    if size == 0:
        return [0]
    padded = (size + 15) & ~15
    return [0, *range(padded % CHUNK_BYTES or CHUNK_BYTES, size, CHUNK_BYTES), size]
