"""Questions about a process's memory over time. Nothing is read until one is asked."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiptrace.compare.facts.lapses import Lapse
from hiptrace.model.elements import Array
from hiptrace.model.ops import Allocation, Op, Operand, Role, detail_of
from hiptrace.model.spans import Span, merged, without
from hiptrace.store.queries import allocations, operands
from hiptrace.store.queries.pointer_tables import pointer_holders
from hiptrace.store.reader import Process
from hiptrace.store.snapshots import Snapshots

_TENANTS = 64  # How many earlier allocations at one address are searched for a writer.
_NEIGHBOUR_BYTES = 8192  # How far past the end of a block an overrun is suspected to reach.
_LEADING_BYTES = 64  # An overrun changes one of these, even if some of its values were there already.
_REMEMBERED_ALLOCATIONS = 20_000
_WRITES_EXAMINED = 2000


class View(NamedTuple):
    """Part of an allocation as some op saw it."""

    offset: int
    size: int
    digest: bytes


class LastWrite(NamedTuple):
    op: Op
    recycled: bool  # Whether it wrote the address for an earlier allocation.


class _Beginnings:
    """How each byte of an allocation was first seen. A byte that still looks so has not been written."""

    def __init__(self) -> None:
        self.views: list[tuple[list[Span], View]] = []  # Each with the bytes that it was the first to show.
        self.seen: list[Span] = []
        # Written whatever they look like: by a copy, a memset or an op that was not captured.
        self.covered: list[Span] = []
        self.unread = 0  # The first op not yet taken in.


class History:
    def __init__(self, process: Process, snapshots: Snapshots) -> None:
        self._process, self._snapshots = process, snapshots
        self._beginnings: defaultdict[int, _Beginnings] = defaultdict(_Beginnings)
        self._first_views = operands.FirstViews(process)

    @cached_property
    def unseen_writes(self) -> dict[int, Span]:
        """For each allocation, the first and last op that could write it and was not captured."""
        return operands.uncaptured_writes(self._process) if self._process.gaps else {}

    @cached_property
    def pointer_holders(self) -> set[int]:
        """The allocations in which pointers were found."""
        return pointer_holders(self._process)

    @cached_property
    def host_visible(self) -> Array:
        """The allocations that the host can read and write without any op."""
        return np.array(allocations.host_visible(self._process), np.int64)

    @cached_property
    def _addresses(self) -> Array:
        """Rows of id, start, stop and birth, oldest first."""
        extents = allocations.extents(self._process)
        return extents[np.argsort(extents[:, 3], kind="stable")]

    @cached_property
    def _address_edges(self) -> Array:
        """The sorted starts and stops of all allocated ranges. An address in one sorts to an odd index."""
        spans = merged(
            (start, stop + 1) for start, stop in np.unique(self._addresses[:, 1:3], axis=0).tolist()
        )
        return np.array(spans, np.int64).ravel()

    @cached_property
    def widened_inputs(self) -> set[int]:
        """The allocations that took in a graph's input, when a temporary began below it and overlapped it.

        Each has the birth of that input. No other two allocations that overlap are born together.
        """
        ids, starts, stops, births = self._addresses[np.lexsort(self._addresses.T[[1, 3]])].T
        together = (births[:-1] == births[1:]) & (births[1:] >= 0)
        return set(ids[:-1][together & (starts[:-1] < starts[1:]) & (starts[1:] < stops[:-1])].tolist())

    def are_addresses(self, words: Array) -> Array:
        """Which of these signed words point into, or just past, memory that was ever allocated."""
        # A cheap test first: an address has its top byte clear, and lies above the first 64 KiB.
        found: Array = (words >> 56 == 0) & (words >> 16 > 0)
        if found.any():
            found[found] = np.searchsorted(self._address_edges, words[found], side="right") % 2 == 1
        return found

    def are_upper_halves(self, halves: Array) -> Array:
        """Which of these unsigned 32-bit numbers may be that of such an address. A quick first test."""
        found: Array = halves < 1 << 24
        if found.any() and len(edges := self._address_edges):
            found &= (halves >= int(edges[0] >> 32)) & (halves <= int(edges[-1] >> 32))
        return found

    def tenants(self, address: int, op: int) -> list[Allocation]:
        """The allocations that held an address before op number `op`, the latest first."""
        ids, starts, stops, births = self._addresses.T
        inside = (starts <= address) & (births < op)
        found = ids[inside & (address < stops)]
        found = found if len(found) else ids[inside & (address == stops)]
        return [self._process.allocation(tenant) for tenant in found[::-1][:_TENANTS].tolist()]

    def overrun_suspect(self, allocation: int, lapse: Lapse, op: int) -> Op | None:
        """The launch of the lapse that filled the block just below, if the change begins where that ends."""
        if lapse.first_byte is None or lapse.first_byte >= _LEADING_BYTES:
            return None
        address = self._process.allocation(allocation).address
        ids, _, stops, births = self._addresses.T
        near = ((stops <= address) & (stops > address - _NEIGHBOUR_BYTES) & (births < op)).nonzero()[0][::-1]
        if len(near) == 0:
            return None
        below = self._process.allocation(int(ids[near[stops[near].argmax()]]))
        writer = self.last_writer(below.id, max(below.size - 8, 0), below.size, op)
        return writer.op if writer and writer.op.site.kernel and writer.op.launch in lapse.launches else None

    def written(self, allocation: int, start: int, content: Array, op: int) -> Array:
        """Which bytes of `content`, found at `start` by op number `op`, were written since the allocation."""
        known, stop = self._beginnings_of(allocation, op), start + len(content)
        written = np.zeros(len(content), bool)
        for spans, view in known.views:
            for low, high in ((max(low, start), min(high, stop)) for low, high in spans):
                if low < high:
                    first = self._snapshots.get(view.digest, view.size)
                    now = content[low - start : high - start]
                    changed = first is None or now != first.read(low - view.offset, high - view.offset)
                    written[low - start : high - start] = changed
        for low, high in known.covered:
            written[max(low - start, 0) : max(high - start, 0)] = True
        return written

    def has_birth_snapshot(self, allocation: int) -> bool:
        """Whether its content was captured as it was allocated."""
        op = self._birth(allocation)
        return bool(op and any(o.role == Role.SUBJECT and o.after for o in op.operands))

    def began_with_garbage(self, allocation: int | None) -> bool:
        """Whether pinned memory held other things than zeros as it was allocated."""
        op = self._birth(allocation) if allocation else None
        return bool(op and detail_of(op).get("garbage"))

    def _birth(self, allocation: int) -> Op | None:
        born = self._process.allocation(allocation).born
        return None if born is None else self._process.op(born + 1)

    def _beginnings_of(self, allocation: int, op: int) -> _Beginnings:
        if len(self._beginnings) > _REMEMBERED_ALLOCATIONS:
            self._beginnings.clear()
        known = self._beginnings[allocation]
        first = known.unread or self._process.allocation(allocation).born or 0
        known.unread = max(first, op)
        covered = []
        for _, role, offset, size, digest in self._first_views.of(allocation, first, op - 1):
            if digest is None and role in (Role.DESTINATION, Role.REACHED):  # Copied to, or not captured.
                covered.append((offset, offset + size))
            elif digest is not None and (new := without([(offset, offset + size)], known.seen)):
                known.views.append((new, View(offset, size, digest)))
                known.seen = merged([*known.seen, *new])
        known.covered = merged([*known.covered, *covered])
        return known

    def was_reached_below(self, operand: Operand, op: int) -> bool:
        """Whether a launch up to number `op` had a lower pointer into the same allocation."""
        return operands.is_reached_below(self._process, operand.allocation, operand.offset, op)

    def last_use(self, allocation: int, offset: int) -> Op | None:
        """The last op that could write that byte of an allocation."""
        number = operands.last_to_cover(self._process, allocation, offset)
        return None if number is None else self._process.op(number)

    def last_writer(self, allocation: int, start: int, stop: int, op: int) -> LastWrite | None:
        """The last op before number `op` to write these bytes, in this allocation or an earlier one there."""
        address = self._process.allocation(allocation).address
        tenants = {tenant.id: tenant for tenant in self.tenants(address + start, op)}
        for number, tenant, offset, size, before, after in self._writes(list(tenants), op):
            shift = address - tenants[tenant].address - offset
            low, high = max(start + shift, 0), min(stop + shift, size)
            if low >= high:
                continue
            old, new = self._snapshots.get(before, size), self._snapshots.get(after, size)
            unchanged = old and new and np.array_equal(old.read(low, high), new.read(low, high))
            if not unchanged and (writer := self._process.op(number)):
                return LastWrite(writer, tenant != allocation)
        return None

    def _writes(self, tenants: list[int], op: int) -> Iterator[operands.Write]:
        for limit in (16, _WRITES_EXAMINED):  # The first query usually spares a scan of the whole run.
            rows = operands.latest_writes(self._process, tenants, op, limit)
            yield from rows
            if len(rows) < limit:
                break
