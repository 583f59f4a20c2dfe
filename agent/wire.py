"""What a recorder and a collector say to each other over ZeroMQ.

A request is a MessagePack header `[VERSION, verb, token, sequence, argument]`, then for ROWS some frames
that join into a stream of `table number, row` pairs. The token names the recording, and the sequence counts a
connection's requests, so that a lost one is noticed. Each gets one reply: `[sequence, error or nil, value]`.
The capacity is the bytes that would be free on the collector's disk without this run.
"""

import os
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import msgpack

from hiptrace.model.rows import Row
from hiptrace.model.schema import Table

VERSION = 2
MAX_FRAME_BYTES = 64 << 20
IN_FLIGHT = 64  # In place of a table: `[op number, the op's rows as it began]`, until its own row follows.
IN_FLIGHT_TYPES = (int, bytes)


class Verb(StrEnum):
    OPEN = "open"  # Takes {name, program, force, info}. Gives [path, capacity].
    ROWS = "rows"  # Takes the process number. Gives [the run's size, capacity].
    PING = "ping"
    CLOSE = "close"  # Takes the run's final info. Gives [path, why an old run was not replaced or nil].


class RecorderKeys(NamedTuple):
    """What a recorder needs to reach a collector over CURVE."""

    collector_public: bytes
    public: bytes
    secret: bytes


def pack(value: object) -> bytes:
    return bytes(msgpack.packb(value, unicode_errors="replace"))


def pack_rows(rows: Iterable[tuple[Table, Row]]) -> bytes:
    return b"".join(pack(int(table)) + pack(row) for table, row in rows)


def stall_seconds() -> float:
    """How long one side waits for a sign of life from the other."""
    try:
        return min(max(float(os.environ.get("HIPTRACE_STALL_SECONDS", "")), 0.1), 1e6)
    except ValueError:
        return 30.0
