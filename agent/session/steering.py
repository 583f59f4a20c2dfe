"""Answers an agent's questions under `record --against`: shows the guide each op, and relays its orders.

native/ops/steering.c is the other end.
"""

import json
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import msgpack

from hiptrace.agent.session.channel import OrderKind
from hiptrace.agent.session.words import counted, words
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Op, Operand, Site
from hiptrace.model.rows import Row, parse_kernel, parse_scope, parse_site, parse_view
from hiptrace.model.schema import Table
from hiptrace.model.scopes import Scope
from hiptrace.model.steering import KEPT_KEY, PARTNER_KEY, REPLACED_KEYS, Guide, Orders, Read
from hiptrace.model.tensors import View

# More than the agent remembers of either. It makes a new row for one that it has forgotten.
_REMEMBERED = 1 << 18


class SteeringAnswers:
    def __init__(self, guide: Guide) -> None:
        self.guide = guide
        self._kernels: dict[int, Kernel] = {}
        self._scopes: dict[int, Scope] = {}
        self._sites: OrderedDict[int, Site] = OrderedDict()
        self._views: OrderedDict[int, View] = OrderedDict()
        self._talks: dict[int, tuple[Orders, bool]] = {}  # By op, with whether that has run.
        self._pieces: list[bytes] = []  # Of an op that does not fit the mailbox.

    def note_row(self, table: int, row: Row) -> None:
        """Keeps the rows that ops refer to."""
        if table == Table.KERNELS:
            self._kernels[row[1]] = parse_kernel(row)
        elif table == Table.SCOPES:
            self._scopes[row[1]] = parse_scope(*row[2:])
        elif table == Table.SITES:
            self._sites[row[1]] = parse_site(row, self._kernels.__getitem__, self._scopes.__getitem__)
        elif table == Table.VIEWS:
            self._views[row[1]] = parse_view(*row[2:])
        for known in (self._sites, self._views):
            if len(known) > _REMEMBERED:
                known.popitem(last=False)

    def on_rows(self, packed: bytes) -> None:
        for table, row in _rows(_unpacked(packed)):
            self.note_row(table, row)

    def on_steer_piece(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_steer(self, after: int, last_piece: bytes) -> bytes:
        """The pieces hold the op's row, its operands' rows, and their lists of chunks."""
        *items, chunk_lists = _unpacked(b"".join([*self._pieces, last_piece]))
        self._pieces.clear()
        row, *operand_rows = (row for _, row in _rows(items))
        operands = [Operand._make((*each[2:-1], self._views.get(each[-1]))) for each in operand_rows]
        self._sites.move_to_end(row[2])
        op = Op._make((row[1], self._sites[row[2]], *row[3:], operands))
        self._talks[op.number] = self.guide.consult(op, chunk_lists, after=bool(after)), bool(after)
        return self.on_order_done(op.number, None)

    def on_order_done(self, number: int, reply: bytes | None) -> bytes:
        orders, after = self._talks[number]
        try:
            order = orders.send(reply)
        except StopIteration as end:
            del self._talks[number]
            members = zip((REPLACED_KEYS[after], PARTNER_KEY, KEPT_KEY), end.value, strict=True)
            detail = "".join(f',"{key}":{json.dumps(value)}' for key, value in members if value)
            return words(OrderKind.DONE, 0, 0, 0) + counted(detail.encode())
        if isinstance(order, Read):
            return words(OrderKind.READ, *order)
        return words(OrderKind.WRITE, order.position, order.offset, 0) + counted(order.content)


def _unpacked(packed: bytes) -> list[Any]:
    unpacker = msgpack.Unpacker(use_list=False, unicode_errors="replace", max_buffer_size=len(packed))
    unpacker.feed(packed)
    return list(unpacker)


def _rows(items: list[Any]) -> Iterator[tuple[int, Any]]:
    return zip(items[::2], items[1::2], strict=True)  # Table numbers and rows alternate.
