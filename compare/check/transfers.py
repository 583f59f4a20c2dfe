"""Copies and memsets that did not do what was asked, and copies of what nothing wrote."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hiptrace.compare.check.findings import AS_BYTES, Check, Finding, Severity
from hiptrace.compare.check.ledger import Ledger
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.values.comparer import BLOCK_BYTES
from hiptrace.model.digest import chunk_bounds, digest_of, join_digests
from hiptrace.model.elements import Array
from hiptrace.model.ops import Op, Operand, Role, detail_of
from hiptrace.store.snapshots import Snapshot

Detail = dict[str, Any]


class _Piece(NamedTuple):
    """A block small enough to read at once: in one layer, `rows` rows of `width` bytes from `column`."""

    layer: int
    row: int
    rows: int
    column: int
    width: int


class _Layout(NamedTuple):
    """The rows of a 1D, 2D or 3D transfer. `pitch` and `slice` are the bytes between rows and layers."""

    width: int
    height: int
    depth: int
    pitch: int
    slice: int

    @property
    def dense(self) -> bool:
        return (self.height == 1 or self.pitch == self.width) and (
            self.depth == 1 or self.slice == self.width * self.height
        )

    def offset(self, piece: _Piece) -> int:
        return piece.layer * self.slice + piece.row * self.pitch + piece.column

    def read(self, content: Snapshot, piece: _Piece) -> Array:
        start = self.offset(piece)
        data = content.read(start, start + (piece.rows - 1) * self.pitch + piece.width)
        return np.ndarray((piece.rows, piece.width), np.uint8, data, 0, (self.pitch, 1))


def check_copy(source: TypedProcess, op: Op, detail: Detail, ledger: Ledger) -> Iterator[Finding]:
    dst, src = op.operand_as(Role.DESTINATION), op.operand_as(Role.SOURCE)
    if not (dst and src and dst.after and src.before):
        return
    to_host = dst.allocation is None or source.process.allocation(dst.allocation).kind.host_visible
    is_filled = source.process.file.info.fill == "nan"  # `fill` then knows more.
    if to_host and src.size and not is_filled and ledger.never_written(src):
        message = f"copies back {src.size:,} bytes that nothing seems to have written"
        yield Finding(Check.UNWRITTEN, Severity.WARNING, op, message, src.path)
    layout, source_layout = _layout(dst, "dst", detail), _layout(src, "src", detail)
    dense = layout.dense and source_layout.dense
    if dense and dst.after == src.before:
        return
    result, original = source.snapshots.get(dst.after, dst.size), source.snapshots.get(src.before, src.size)
    if result and original:
        pieces = _pieces(layout, max(layout.pitch, source_layout.pitch))
        yield from _wrong_bytes(
            Check.COPY, op, result, layout, pieces, lambda piece: source_layout.read(original, piece)
        )
    elif dense:
        yield Finding(Check.COPY, Severity.FAILURE, op, "its digest is not the source's", dst.path)


def check_memset(source: TypedProcess, op: Op, detail: Detail) -> Iterator[Finding]:
    dst = op.operand_as(Role.DESTINATION)
    if not (dst and dst.after and detail.get("element") in (1, 2, 4, 8) and "value" in detail):
        return
    pattern = (detail["value"] % (1 << 8 * detail["element"])).to_bytes(detail["element"], "little")
    layout = _layout(dst, "dst", detail)
    if layout.dense and dst.after == digest_of_fill(pattern, dst.size):
        return
    if result := source.snapshots.get(dst.after, dst.size):
        pieces = _pieces(layout, layout.pitch)
        yield from _wrong_bytes(
            Check.MEMSET,
            op,
            result,
            layout,
            pieces,
            lambda piece: np.frombuffer(_fill(pattern, piece.width), np.uint8),
        )
    elif layout.dense:
        yield Finding(
            Check.MEMSET, Severity.FAILURE, op, "its digest is not that of the value asked for", dst.path
        )


def copied_bytes(op: Op, src: Operand, start: int, stop: int) -> Array:
    """Which of these bytes of its source a copy takes. It leaves out what lies between rows."""
    layout = _layout(src, "src", detail_of(op))
    if layout.dense:
        return np.ones(stop - start, bool)
    row, column = np.divmod(np.arange(start, stop) % layout.slice, layout.pitch)
    return np.asarray((row < layout.height) & (column < layout.width))


def _layout(operand: Operand, end: str, detail: Detail) -> _Layout:
    """`end` is "src" or "dst". Rows in ordinary host memory are recorded without their padding."""
    if "width" not in detail:
        return _Layout(operand.size, 1, 1, operand.size, operand.size)
    width, height, depth = detail["width"], detail.get("height", 1), detail.get("depth", 1)
    if operand.allocation is None:
        return _Layout(width, height, depth, width, width * height)
    pitch = detail.get(f"{end}_pitch") or width
    layout = _Layout(width, height, depth, pitch, detail.get(f"{end}_slice") or pitch * height)
    if width * height * depth > operand.size:
        raise ValueError("a copy's rows do not fit its operand")
    return layout


def _pieces(layout: _Layout, pitch: int) -> Iterator[_Piece]:
    step = max(BLOCK_BYTES // max(pitch, 1), 1)
    for layer in range(layout.depth if layout.width and layout.height else 0):
        for row in range(0, layout.height, step):
            for column in range(0, layout.width, BLOCK_BYTES):
                yield _Piece(
                    layer,
                    row,
                    min(step, layout.height - row),
                    column,
                    min(BLOCK_BYTES, layout.width - column),
                )


def _wrong_bytes(
    check: Check,
    op: Op,
    result: Snapshot,
    layout: _Layout,
    pieces: Iterator[_Piece],
    asked: Callable[[_Piece], Array],
) -> Iterator[Finding]:
    count, first, example = 0, None, ""
    for piece in pieces:
        found = layout.read(result, piece)
        wanted = np.broadcast_to(asked(piece), found.shape)
        wrong = found != wanted
        count += int(np.count_nonzero(wrong))
        if count and first is None:
            row, column = divmod(int(wrong.argmax()), piece.width)
            first = layout.offset(piece) + row * layout.pitch + column
            example = f"{found[row, column]:#04x}, not {wanted[row, column]:#04x}"
    if count:
        message = f"{count:,} bytes are not what was asked, first at [{first}]: {example}"
        yield Finding(check, Severity.FAILURE, op, message, "dst", AS_BYTES, first, count)


def _fill(pattern: bytes, size: int) -> bytes:
    return (pattern * (size // len(pattern) + 1))[:size]


@lru_cache(maxsize=1024)
def digest_of_fill(pattern: bytes, size: int) -> bytes:
    """The digest of `size` bytes of `pattern`. Chunks of one length are alike, so each is hashed once."""
    lengths = [stop - start for start, stop in pairwise(chunk_bounds(size))]
    digests = {length: digest_of(_fill(pattern, length)) for length in set(lengths)}
    return join_digests(b"".join(digests[length] for length in lengths))
