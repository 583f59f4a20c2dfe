"""The tables of a run and their columns. docs/format.md says what each column holds.

This is the only definition. The store makes its SQL tables from it, the collector checks rows against it, and
`scripts/build-schema` writes the native agent's constants from it. It is part of the file format.
"""

from enum import IntEnum
from typing import NamedTuple


class Table(IntEnum):
    """The number stands before each row on its way to the collector."""

    RUN = 0
    PROCESSES = 1
    KERNELS = 2
    FRAMES = 3
    STACKS = 4
    SITES = 5
    ALLOCATIONS = 6
    OPS = 7
    OPERANDS = 8
    CHUNKS = 9
    CHUNK_LISTS = 10
    SCOPES = 11
    VIEWS = 12
    SKETCHES = 13
    SWEEPS = 14


class Column(NamedTuple):
    name: str
    type: type
    nullable: bool
    in_key: bool


def _columns(key: str, others: str) -> tuple[Column, ...]:
    """Each word is `name` for an integer, `name:text` or `name:blob`, with a `?` where NULL is allowed."""

    def column(word: str, in_key: bool) -> Column:
        name, _, kind = word.rstrip("?").partition(":")
        return Column(name, {"": int, "text": str, "blob": bytes}[kind], word.endswith("?"), in_key)

    return (*(column(word, True) for word in key.split()), *(column(word, False) for word in others.split()))


COLUMNS = {
    Table.RUN: _columns("id", "info:text"),
    Table.PROCESSES: _columns("id", "info:text"),
    Table.KERNELS: _columns(
        "process id",
        "symbol:text name:text code_hash:text? parameters:text? variables:text? code:text? file:text? line?",
    ),
    Table.FRAMES: _columns("process id", "binary:text? offset function:text? file:text? line? callee:text?"),
    Table.STACKS: _columns("process id", "frames:text"),
    Table.SITES: _columns(
        "process id",
        "kind:text call:text kernel? stream device thread grid_x grid_y grid_z block_x block_y block_z"
        " shared stack? scope? edge:text?",
    ),
    Table.ALLOCATIONS: _columns("process id", "address size kind:text device name:text? born? scratch?"),
    Table.OPS: _columns(
        "process number",
        "site launch occurrence status? gaps start duration args:blob? detail:text? marker:text? invocation?",
    ),
    Table.OPERANDS: _columns(
        "process op position",
        "path:text role allocation? offset size parent? held_at? before:blob? after:blob? outside:blob?"
        " view?",
    ),
    Table.CHUNKS: _columns("", "digest:blob encoding data:blob"),
    Table.CHUNK_LISTS: _columns("", "digest:blob chunks:blob"),
    Table.SCOPES: _columns("process id", "operators:text module:text? phase:text?"),
    Table.VIEWS: _columns("process id", "name:text? use:text? type:text? shape:text? strides:text?"),
    Table.SKETCHES: _columns(
        "", "digest:blob type:text size nans positive_infinities negative_infinities measures:blob"
    ),
    Table.SWEEPS: _columns("process number", "allocation offset size since until expected:blob? found:blob"),
}

# A chunk is sent as it is. The store decides whether to compress it, and adds that column.
SENT_COLUMNS = COLUMNS | {
    Table.CHUNKS: tuple(column for column in COLUMNS[Table.CHUNKS] if column.name != "encoding")
}
