"""Unpacks a stream of rows, and checks each against its table.

A launch has some 150 values, so whatever Python does for each one limits the launches a second that can be
recorded. rows.c checks their types, and sorts them so that msgpack makes just what SQLite will be given.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import msgpack

from hiptrace.agent import wire
from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES
from hiptrace.model.libraries import library_path
from hiptrace.model.rows import parse_process
from hiptrace.model.schema import SENT_COLUMNS, Column, Table
from hiptrace.model.sketch import FORMATS, MEASURES_BYTES
from hiptrace.store.validation import well_typed

Values = Sequence[Any]  # Rows of one table end to end, as `RunWriter.add_values` takes them.


class BadMessageError(Exception):
    pass


class _Sorted(ctypes.Structure):
    """`Table` in rows.c."""

    _fields_ = (
        ("layout", ctypes.c_char_p),
        ("array", ctypes.c_void_p),
        *((name, ctypes.c_size_t) for name in ("size", "capacity", "count")),
    )


def _layout(columns: Sequence[Column]) -> bytes:
    letters = (
        _LETTERS[column.type].upper() if column.nullable else _LETTERS[column.type] for column in columns
    )
    return b"".join(letters)


_LETTERS = {int: b"i", str: b"t", bytes: b"b"}
_LAYOUTS = {int(table): _layout(columns) for table, columns in SENT_COLUMNS.items() if table is not Table.RUN}
_LAYOUTS[Table.CHUNKS] = b"bp"  # Its data is not copied.
_LAYOUTS[wire.IN_FLIGHT] = b"".join(_LETTERS[kind] for kind in wire.IN_FLIGHT_TYPES)
_Tables = _Sorted * 128
_EMPTY = _Tables(*(_Sorted(_LAYOUTS.get(table)) for table in range(128)))
_FAULTS = {  # By `Outcome`.
    1: "its rows are malformed",
    2: "it ends in the middle of a row",
    3: "a row of table {} has a value of the wrong type",
    4: "there is no memory for it",
}

_sort_rows = ctypes.CDLL(library_path("hiptrace.collector._rows")).hiptrace_sort_rows
_sort_rows.argtypes = (ctypes.c_void_p, ctypes.c_size_t, _Tables, ctypes.POINTER(ctypes.c_int))
_free = ctypes.CDLL(None).free
_free.argtypes = (ctypes.c_void_p,)
# An array of ctypes would need a new type for each size, which only `gc` frees.
_view_type = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)
_view, _READ_ONLY = _view_type(("PyMemoryView_FromMemory", ctypes.pythonapi)), 0x100


def unpack_rows(frames: Sequence[bytes | memoryview], process: int) -> dict[int, Values]:
    """The rows of one message, by table. Raises BadMessageError for a malformed or foreign row."""
    if sum(map(len, frames)) > wire.MAX_FRAME_BYTES:
        raise BadMessageError("it is too long")
    parts = [memoryview(frame) for frame in frames if frame]
    if not parts:
        return {}
    # ctypes gives the address only of what can be written.
    stream = parts[0] if len(parts) == 1 and not parts[0].readonly else memoryview(bytearray().join(parts))
    tables = _sorted_values(stream)
    if chunks := tables.get(Table.CHUNKS):
        rows = zip(chunks[::3], chunks[1::3], chunks[2::3], strict=True)
        tables[Table.CHUNKS] = [
            value for digest, start, stop in rows for value in (digest, stream[start:stop])
        ]
    try:
        for table, values in tables.items():
            _check(table, values, process)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise BadMessageError(f"its rows are malformed ({type(error).__name__})") from None
    return tables


def column_of(table: int, values: Values, position: int) -> Values:
    return values[position :: len(_LAYOUTS[table])]


def _sorted_values(stream: memoryview) -> dict[int, Values]:
    tables, latest = _Tables.from_buffer_copy(_EMPTY), ctypes.c_int()
    outcome = _sort_rows(ctypes.byref(ctypes.c_char.from_buffer(stream)), len(stream), tables, latest)
    found = {number: table for number in _LAYOUTS if (table := tables[number]).array}
    try:
        if outcome:
            raise BadMessageError(_FAULTS[outcome].format(latest.value))
        return {
            number: msgpack.unpackb(
                _view(table.array, table.size, _READ_ONLY), use_list=False, unicode_errors="replace"
            )
            for number, table in found.items()
        }
    finally:
        for table in found.values():
            _free(table.array)


def _check(table: int, values: Values, process: int) -> None:
    """What the types leave open."""
    first, second = column_of(table, values, 0), column_of(table, values, 1)
    if table in (Table.CHUNKS, Table.CHUNK_LISTS):
        too_long = table == Table.CHUNKS and max(map(len, second)) > CHUNK_BYTES
        if too_long or set(map(len, first)) != {DIGEST_BYTES}:
            raise BadMessageError("a chunk has the wrong size")
    elif table == Table.SKETCHES:
        measures = column_of(table, values, len(_LAYOUTS[table]) - 1)
        sizes_fit = set(map(len, first)) == {DIGEST_BYTES} and set(map(len, measures)) <= MEASURES_BYTES
        if not sizes_fit or not set(second) <= set(FORMATS):
            raise BadMessageError("a sketch has the wrong size or type")
    elif table != wire.IN_FLIGHT and first.count(process) != len(first):
        raise BadMessageError("it holds rows of another process")
    if table == Table.PROCESSES:
        for info in second:
            well_typed(parse_process(info))
