"""Unpacks a stream of rows, and checks each against its table."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from types import NoneType

import msgpack

from hiptrace.agent import wire
from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES
from hiptrace.model.rows import Row, parse_process
from hiptrace.model.schema import SENT_COLUMNS, Table
from hiptrace.model.sketch import FORMATS, MEASURES_BYTES
from hiptrace.store.validation import well_typed

_MAX_COLUMNS = max(map(len, SENT_COLUMNS.values()))
# For each table, the Python types that each column may hold.
_TYPES: dict[int, list[set[type]]] = {
    table: [{column.type, *([NoneType] if column.nullable else [])} for column in columns]
    for table, columns in SENT_COLUMNS.items()
    if table is not Table.RUN
}
_TYPES[Table.CHUNKS][-1].add(memoryview)  # `_take_leading_chunks` gives views, not bytes.
_TYPES[wire.IN_FLIGHT] = [{kind} for kind in wire.IN_FLIGHT_TYPES]

# The MessagePack bytes that the agent puts before a chunk's data: a fixed opening (the table's number, "array
# of 2", "binary of DIGEST_BYTES"), the digest, the type code for binary, and the size of the data.
_CHUNK_HEAD = struct.Struct(f">11s{DIGEST_BYTES}sBI")
_ARRAY32, _BIN32 = 0xDD, 0xC6
_CHUNK_OPENING = struct.pack(">BBIBI", Table.CHUNKS, _ARRAY32, 2, _BIN32, DIGEST_BYTES)


class BadMessageError(Exception):
    pass


def unpack_rows(frames: Iterable[bytes | memoryview], process: int) -> dict[int, list[Row]]:
    """The rows of one message, by table. Raises BadMessageError for a malformed or foreign row."""
    unpacker = msgpack.Unpacker(
        use_list=False,
        read_size=2 << 20,
        unicode_errors="replace",
        max_buffer_size=wire.MAX_FRAME_BYTES,
        max_array_len=_MAX_COLUMNS,
        max_map_len=0,
        max_ext_len=0,
    )
    tables: dict[int, list[Row]] = defaultdict(list)
    try:
        size = 0
        for frame in frames:
            # Once the unpacker has been fed, a frame may begin in the middle of a row.
            rest = frame if size else _take_leading_chunks(memoryview(frame), tables)
            unpacker.feed(rest)
            size += len(rest)
        end = 0
        for table, row in zip(unpacker, unpacker, strict=True):  # Table numbers and rows alternate.
            tables[table].append(row)
            end = unpacker.tell()
        if end != size:
            raise BadMessageError("it ends in the middle of a row")
        for table, rows in tables.items():
            _check(table, rows, process)
    except (ValueError, TypeError, KeyError, RecursionError, msgpack.UnpackException) as error:
        raise BadMessageError(f"its rows are malformed ({type(error).__name__})") from None
    return tables


def _take_leading_chunks(frame: memoryview, tables: dict[int, list[Row]]) -> memoryview:
    """Adds the chunk rows at the start of a frame to `tables` without copying, and returns the rest.

    A large operand fills whole frames with chunks, which msgpack would copy twice.
    """
    while len(frame) >= _CHUNK_HEAD.size:
        opening, digest, code, size = _CHUNK_HEAD.unpack_from(frame)
        end = _CHUNK_HEAD.size + size
        if opening != _CHUNK_OPENING or code != _BIN32 or end > len(frame):
            break
        tables[Table.CHUNKS].append((digest, frame[_CHUNK_HEAD.size : end]))
        frame = frame[end:]
    return frame


def _check(table: int, rows: list[Row], process: int) -> None:
    if set(map(type, rows)) != {tuple}:
        raise TypeError
    columns = list(zip(*rows, strict=True))
    if any(
        not set(map(type, column)) <= allowed for column, allowed in zip(columns, _TYPES[table], strict=True)
    ):
        raise BadMessageError(f"a row of table {table} has a value of the wrong type")
    if table in (Table.CHUNKS, Table.CHUNK_LISTS):
        too_long = table == Table.CHUNKS and max(map(len, columns[1])) > CHUNK_BYTES
        if too_long or set(map(len, columns[0])) != {DIGEST_BYTES}:
            raise BadMessageError("a chunk has the wrong size")
    elif table == Table.SKETCHES:
        sizes_fit = (
            set(map(len, columns[0])) == {DIGEST_BYTES} and set(map(len, columns[-1])) <= MEASURES_BYTES
        )
        if not sizes_fit or not set(columns[1]) <= set(FORMATS):
            raise BadMessageError("a sketch has the wrong size or type")
    elif table != wire.IN_FLIGHT and set(columns[0]) != {process}:
        raise BadMessageError("it holds rows of another process")
    if table == Table.PROCESSES:
        for info in columns[1]:
            well_typed(parse_process(info))
