"""Reads many ops at once, as arrays. SQLite joins each column into one value, without holding the GIL."""

from typing import NamedTuple

import numpy as np

from hiptrace.model.digest import DIGEST_BYTES
from hiptrace.model.elements import Array
from hiptrace.model.ops import Role
from hiptrace.store.reader import Process

NONE = -1  # Stands for NULL in a column of numbers. A missing digest is all zeros.

_OPS = (
    "SELECT group_concat(number), group_concat(site), group_concat(gaps * 2 + (status IS NOT 0)),"
    " group_concat(ifnull(length(args), 0)), CAST(group_concat(args, '') AS BLOB)"
    " FROM ops WHERE process = ? AND number BETWEEN ? AND ?"
)
_DIGEST = f"ifnull({{}}, x'{'00' * DIGEST_BYTES}')"
_OPERANDS = (
    f"SELECT group_concat(op), group_concat(ifnull(allocation, {NONE})), group_concat(offset),"
    f" group_concat(size), group_concat(iif(parent IS NULL, ifnull(held_at, {NONE}), {NONE})),"
    f" CAST(group_concat({_DIGEST.format('before')}, '') AS BLOB),"
    f" CAST(group_concat({_DIGEST.format('after')}, '') AS BLOB)"
    f" FROM operands WHERE process = ? AND op BETWEEN ? AND ? AND role != {Role.SUBJECT:d}"
)


class OpColumns(NamedTuple):
    number: Array
    site: Array
    gaps: Array
    unfinished: Array  # It failed, or had not returned.
    args_size: Array
    args: Array  # All the bytes, end to end.


class OperandColumns(NamedTuple):
    op: Array
    allocation: Array
    offset: Array
    size: Array
    in_args: Array  # Where in the op's arguments the pointer lies, if it does.
    before: Array  # Two words for each digest.
    after: Array


def read_columns(process: Process, first: int, last: int) -> tuple[OpColumns, OperandColumns]:
    """The ops numbered `first` to `last`, and their operands but those of allocations and frees."""
    file, span = process.file, (process.id, first, last)
    *op_texts, args = file.fetch(_OPS, span)[0]
    *operand_texts, before, after = file.fetch(_OPERANDS, span)[0]
    with file.checked():
        number, site, flags, args_size = _numbers(op_texts)
        op, allocation, offset, size, in_args = _numbers(operand_texts)
        digests = [np.frombuffer(side or b"", np.uint64).reshape(len(op), 2) for side in (before, after)]
        joined = np.frombuffer(args or b"", np.uint8).reshape(int(args_size.sum()))
    ops = OpColumns(number, site, flags >> 1, flags & 1, args_size, joined)
    return ops, OperandColumns(op, allocation, offset, size, in_args, *digests)


def _numbers(texts: list[str | None]) -> list[Array]:
    columns = [np.fromstring(text or "", np.int64, sep=",") for text in texts]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("a column of numbers holds something else")
    return columns
