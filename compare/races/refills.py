"""Finds the host's writes in a run of format 1, whose agent did not record them as `rewritten`.

The evidence is that an op finds a region other than the last op left it. That does not date the write. So it
counts only against the ops that the host had still not waited for when it made the later call.
"""

from collections import OrderedDict
from collections.abc import Iterator, Set
from typing import NamedTuple

from hiptrace.compare.races.accesses import Access
from hiptrace.compare.races.loans import REMEMBERED, Loans
from hiptrace.compare.races.overlap import changed_pieces
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.store.snapshots import Snapshots


class _Sighting(NamedTuple):
    op: int
    digest: bytes  # As that op left the region.
    users: dict[int, tuple[int, int]]  # By lane, the last op that was given it, and the operand's position.


class Refills:
    """`on_host` are the allocations that the host can write. The recording must have waited for each op."""

    def __init__(self, on_host: Set[int], loans: Loans, snapshots: Snapshots) -> None:
        self._on_host, self._loans, self._snapshots = on_host, loans, snapshots
        self._sightings: OrderedDict[object, _Sighting] = OrderedDict()  # By region.
        self._last_writer: dict[int | None, int] = {}  # By allocation.

    def add(self, op: Op, lane: int) -> None:
        for operand in self._operands(op):
            if operand.after and operand.after != operand.before:
                self._last_writer[operand.allocation] = op.number
            if digest := operand.after or operand.before:
                last = self._sightings.pop(_region(operand), None)
                users = last.users if last else {}
                users[lane] = op.number, operand.position
                self._sightings[_region(operand)] = _Sighting(op.number, digest, users)
        while len(self._sightings) > REMEMBERED:
            self._sightings.popitem(last=False)

    def broken_before(self, op: Op) -> Iterator[tuple[Access, int]]:
        """As `Loans.broken_before`."""
        for operand in self._operands(op):
            last = self._sightings.get(_region(operand))
            if last and self._is_refilled(operand, last):
                del self._sightings[_region(operand)]
                broken = [access for user in last.users.values() for access in self._loans.broken(*user)]
                pieces = self._pieces(last.digest, operand) if broken else 0
                yield from ((access, pieces) for access in broken)

    def _operands(self, op: Op) -> Iterator[Operand]:
        return (o for o in op.operands if o.allocation in self._on_host and o.role != Role.SUBJECT)

    def _is_refilled(self, operand: Operand, last: _Sighting) -> bool:
        """The agent set `outside` for only 4 regions of an allocation, and never after an unselected op."""
        no_op_wrote = self._last_writer.get(operand.allocation, 0) <= last.op
        return bool(operand.outside) or (no_op_wrote and operand.before not in (None, last.digest))

    def _pieces(self, earlier: bytes, operand: Operand) -> int:
        """A bit for each piece that changed. Without values, for every piece."""
        old, new = (self._snapshots.get(digest, operand.size) for digest in (earlier, operand.before))

        def differs(start: int, stop: int) -> bool:
            if not (old and new):
                return start < stop
            return any((old.read(*span) != new.read(*span)).any() for span in old.unlike(new, start, stop))

        every_piece = changed_pieces(0, operand.size, ~0)
        return sum(differs(*piece) << bit for bit, piece in enumerate(every_piece))


def _region(operand: Operand) -> object:
    return operand.allocation, operand.offset, operand.size
