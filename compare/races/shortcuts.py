"""Finds, by a few queries, the memory and the ops that no race can involve. In most programs that is all."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hiptrace.compare.facts.clocks import Clocks
from hiptrace.model.ops import Edge, Op, OpKind, Site
from hiptrace.store.queries import streams
from hiptrace.store.queries.allocations import changing_on_host, host_visible
from hiptrace.store.queries.ops import outline_pages
from hiptrace.store.reader import Process

_WORTH_SKIPPING = 256  # Ops.
_HOSTS_OWN = (Edge.DEVICE_WAIT, Edge.EVENT_WAIT, Edge.WATCHDOG_QUERY)
# In place of a stream: an op that is in none, and one that must never be skipped.
_NO_STREAM, _MIXED = 0, -(1 << 40)


class Watched(NamedTuple):
    """Sets of allocations."""

    shared: set[int]  # Several streams use their addresses, at whatever times.
    launched_apart: set[int]  # One stream's kernel may write them while another's has them.
    lent: set[int]  # The host may have changed them under an op.


def watched_memory(process: Process) -> Watched:
    lent = _lent_memory(process)
    if not streams.has_several_streams(process) or not len((sharing := streams.sharing(process)).allocation):
        return Watched(set(), set(), lent)
    by_address = np.argsort(sharing.start)
    ids, starts, stops, stream, is_shared, apart = (column[by_address] for column in sharing)
    # Allocations that overlap, as a block's owners do, count as one.
    is_first = np.append(True, starts[1:] >= np.maximum.accumulate(stops)[:-1])
    firsts = is_first.nonzero()[0]
    mixed = np.minimum.reduceat(stream, firsts) != np.maximum.reduceat(stream, firsts)
    mixed |= np.maximum.reduceat(is_shared, firsts) != 0
    return Watched(set(ids[mixed[is_first.cumsum() - 1]].tolist()), set(ids[apart != 0].tolist()), lent)


def _lent_memory(process: Process) -> set[int]:
    on_host = set(host_visible(process))
    if on_host and process.info.from_format_1:
        # Unless the recording waited, digests do not show in which order a region had its contents.
        return set(changing_on_host(process)) if process.info.waited else set()
    return on_host if on_host and streams.has_host_rewrites(process) else set()


def ops_that_matter(process: Process, clocks: Clocks) -> Iterator[Op]:
    """Leaves out what one stream does while all others are idle, up to its last wait before they go on.

    The caller must give each op to `clocks` before it takes the next.
    """
    first = 1
    for start, resume in _solo_stretches(process):
        for op in process.ops(first, resume - 1):
            yield op
            if op.number >= start and _stream_of(op.site) != _NO_STREAM and clocks.is_alone(op):
                break
        first = resume
    yield from process.ops(first)


def _solo_stretches(process: Process) -> Iterator[tuple[int, int]]:
    """The first op of each stretch in one stream, and the op from which nothing of it can still race."""
    pages = [page[:, :2].copy() for page in outline_pages(process)]
    numbers, site_ids = np.concatenate([np.zeros((0, 2), np.int64), *pages]).T
    ids, places = np.unique(site_ids, return_inverse=True)
    sites = [process.site(each) for each in ids.tolist()]
    in_branches = streams.sites_in_branches(process)
    stream = np.array([_MIXED if s.id in in_branches else _stream_of(s) for s in sites], np.int64)[places]
    waits = numbers[np.array([s.edge in (Edge.DEVICE_WAIT, Edge.STREAM_WAIT) for s in sites], bool)[places]]
    one_device = len({site.device for site in sites}) == 1
    # Another thread may queue work before the last wait has returned.
    back = 1 + (len({site.thread for site in sites}) > 1)
    numbers, stream = numbers[stream != _NO_STREAM], stream[stream != _NO_STREAM]
    starts = np.flatnonzero(np.diff(stream, prepend=_NO_STREAM))
    stops = np.append(numbers[starts[1:]], process.last_op + 1)
    # If all streams are blocking, whatever passes through the null stream is in order with all the rest.
    null_orders_all = (
        one_device and not (stream == _MIXED).any() and not streams.non_blocking_streams(process)
    )
    for index in np.flatnonzero((stops - numbers[starts] > _WORTH_SKIPPING) & (stream[starts] != _MIXED)):
        start, stop = int(numbers[starts[index]]), int(stops[index])
        at = int(np.searchsorted(waits, stop)) - back
        if stop > process.last_op or (null_orders_all and min(stream[starts[index : index + 2]]) < 0):
            yield start, stop
        elif one_device and at >= 0 and waits[at] > start:
            yield start, int(waits[at])


def _stream_of(site: Site) -> int:
    if site.kind is OpKind.CALL or site.edge in (Edge.AFTER_VALUE, Edge.VALUE_WRITE):
        return _MIXED
    is_hosts = site.edge in _HOSTS_OWN or site.kind is OpKind.ALLOCATE
    if is_hosts or (site.kind is OpKind.FREE and site.edge is Edge.BLOCKING):
        return _NO_STREAM
    return site.stream or -1 - site.device
