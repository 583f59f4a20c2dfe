"""The loops over large arrays for which NumPy needs many passes. See distance.h."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hiptrace.model.elements import Array
from hiptrace.model.libraries import library_path
from hiptrace.model.sketch import format_number

FLOOR_PERIOD = 4
_LIMIT, _MEASURES = struct.Struct(f"{FLOOR_PERIOD + 6}d3Q"), struct.Struct("8d5Q")
_VERSIONS, _CHANGES = struct.Struct("5P"), struct.Struct("3Q")
_Buffer = ctypes.c_char * _MEASURES.size
_COPIED_BYTES = 8192  # To copy so few takes less time than to ask NumPy for their address.

_library = ctypes.CDLL(library_path("hiptrace.model._distance"))
_pointer, _size = ctypes.c_void_p, ctypes.c_size_t
_library.hiptrace_distance.argtypes = (_pointer, _pointer, _pointer, _size, _pointer, _pointer)
_library.hiptrace_distances.argtypes = (_pointer, _pointer, _pointer, _size, _size, _pointer, _pointer)
_library.hiptrace_changes.argtypes = (_pointer, _size, _size, _pointer, _pointer, _pointer)
_library.hiptrace_pick.restype = _size
_library.hiptrace_pick.argtypes = (_pointer, _pointer, _size, _size, _pointer)


class Measures(NamedTuple):
    """As `Distance` in distance.h."""

    error: float
    widest: float
    relative: float
    apart: float
    total: float
    unmasked: float
    along: float
    largest: float
    worst: int
    ulps: int
    special: int
    different: int
    exceeding: int


class Changes(NamedTuple):
    """What one op did to some elements in both runs."""

    written: Array | None  # A mask of those that either run changed, unless that is all of them.
    hit: Array  # Those of them that differ between the runs.
    only_a: int  # How many hits B left unchanged.
    only_b: int


def measure(
    a: Array, b: Array, floors: Sequence[float], limits: Sequence[float], ulp: int, *, scaled: bool
) -> tuple[Array, Measures]:
    """Which values lie beyond the limit, and how far. `limits` are those after `floors` in DistanceLimit."""
    if a.dtype != b.dtype or a.shape != b.shape:
        raise ValueError("only arrays of one type and shape have a distance")
    limit = _LIMIT.pack(*floors, *limits, min(ulp, 2**64 - 1), scaled, format_number(a.dtype.type.__name__))
    a, b, beyond, found = np.ascontiguousarray(a), np.ascontiguousarray(b), np.empty(a.size, bool), _Buffer()
    _library.hiptrace_distance(limit, _source(a), _source(b), a.size, beyond.ctypes.data, found)
    return beyond, Measures._make(_MEASURES.unpack(found))


def measure_rows(
    a: Array, b: Array, floors: Array, limits: Sequence[float | Array], ulp: int, *, scaled: bool
) -> tuple[Array, dict[str, Array]]:
    """As `measure` for each row, with the measures by name. A row has one floor, and may have own limits."""
    if a.dtype != b.dtype or a.shape != b.shape or a.ndim != 2:
        raise ValueError("only arrays of one type and shape have a distance")
    packed = np.empty((len(a), _LIMIT.size // 8))
    for column, values in enumerate((*[floors] * FLOOR_PERIOD, *limits)):
        packed[:, column] = values
    packed.view(np.uint64)[:, -3:] = min(ulp, 2**64 - 1), scaled, format_number(a.dtype.type.__name__)
    a, b, beyond = np.ascontiguousarray(a), np.ascontiguousarray(b), np.empty(a.shape, bool)
    found = np.empty((len(a), len(Measures._fields)))
    sources, results = ([each.ctypes.data for each in own] for own in ((packed, a, b), (beyond, found)))
    _library.hiptrace_distances(*sources, *a.shape, *results)
    return beyond, dict(zip(Measures._fields, (*found.T[:-5], *found.view(np.uint64).T[-5:]), strict=True))


def changes(old: Sequence[Array], new: Sequence[Array], b: Array, size: int, also: Array | None) -> Changes:
    """`old` and `new` hold A's bytes and B's. A's new ones are compared with `b`.

    Elements have `size` bytes, and those in the mask `also` count as written.
    """
    versions = [np.ascontiguousarray(each) for each in (old[0], new[0], old[1], new[1], b)]
    count = b.nbytes // size
    written, hit = np.zeros(count, bool) if also is None else also.astype(bool), np.empty(count, bool)
    if {each.nbytes for each in versions} != {count * size} or written.shape != hit.shape:
        raise ValueError("all versions must have the same whole elements")
    addresses, found = _VERSIONS.pack(*[each.ctypes.data for each in versions]), _Buffer()
    _library.hiptrace_changes(addresses, count, size, written.ctypes.data, hit.ctypes.data, found)
    changed, only_a, only_b = _CHANGES.unpack_from(found)
    return Changes(written if changed < count else None, hit, only_a, only_b)


def pick(rows: Array, chosen: Array) -> Array:
    """As `rows[chosen]`, for rows of bytes and a mask."""
    if rows.dtype != np.uint8 or chosen.dtype != bool or chosen.shape != rows.shape[:1]:
        raise ValueError("the mask must have one flag for each row of bytes")
    rows, chosen, picked = (
        np.ascontiguousarray(rows),
        np.ascontiguousarray(chosen),
        np.empty_like(rows, order="C"),
    )
    count = _library.hiptrace_pick(_source(rows), _source(chosen), *rows.shape, picked.ctypes.data)
    return picked[:count]


def _source(values: Array) -> bytes | int:
    return values.tobytes() if values.nbytes <= _COPIED_BYTES else values.ctypes.data
