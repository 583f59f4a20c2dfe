"""Follows which ops had finished when another began, with a vector clock for each stream.

Ordering that left no op, such as polling, counts as none.
"""

import heapq
import json
from collections import OrderedDict, defaultdict
from typing import Any, NamedTuple

import numpy as np

from hiptrace.model.elements import Array
from hiptrace.model.ops import Op, OpKind

_LANES = 128  # A queue has a lane of the clocks while it has unfinished work. Then another may take it.
_OVERFLOW = _LANES  # For the queues that find every lane busy. Its ops end only with the whole device's.
_REMEMBERED_EVENTS = 4096

Queue = tuple[int, int, int | None]  # A device, a stream, and perhaps a branch of the graphs launched in it.


class Placement(NamedTuple):
    lane: int
    finished: Array  # The clock as the op began.


class _HostWait(NamedTuple):
    """A call that returns only when some work is done, which the host knows from then on."""

    returned: int
    op: int
    finished: Array


class _GraphLaunch(NamedTuple):
    """One launch of a graph whose branches ran side by side."""

    identity: tuple[int, int]  # The graph, and which launch of it.
    start: Array  # The clock as it began.
    after_node: dict[int, Array]


class Clocks:
    """A clock holds, for each lane, the last op known to have finished. None is changed in place."""

    def __init__(self) -> None:
        # `host` is what the host has waited for, and so what precedes anything that it queues from now on.
        start = self.host = np.zeros(_LANES + 1, np.int64)
        self._of_lane: list[Array] = [start] * (_LANES + 1)
        self._lanes: dict[Queue, int] = {}
        self._non_blocking: set[Queue] = set()
        # For each device: its null stream, that and the blocking streams, and all of them.
        self._null: defaultdict[int, Array] = defaultdict(lambda: start)
        self._blocking: defaultdict[int, Array] = defaultdict(lambda: start)
        self._device: defaultdict[int, Array] = defaultdict(lambda: start)
        self._events: OrderedDict[int, Array] = OrderedDict()
        self._graph_launches: dict[int, _GraphLaunch] = {}  # The latest in each lane.
        self._host_waits: list[_HostWait] = []  # A heap. Other threads may queue ops before these return.

    def advance(self, op: Op, *, blocks_host: bool) -> Placement | None:
        """Takes in the next op. None if it is queued in no stream."""
        while self._host_waits and self._host_waits[0].returned <= op.start:
            self.host = np.maximum(self.host, heapq.heappop(self._host_waits).finished)
        site, queue = op.site, (op.site.device, op.site.stream, None)
        if op.detail and "non_blocking" in op.detail:
            self._non_blocking.add(queue)
        if op.status or not (site.kind.moves_data or site.kind is OpKind.SYNC):
            return None
        needed = op.detail and (site.kind is OpKind.SYNC or '"branch"' in op.detail)
        detail = json.loads(op.detail or "") if needed else {}
        if "DeviceSynchronize" in site.call or "CtxSynchronize" in site.call:
            self._wait(op, _with(self._device[site.device], _OVERFLOW, op))
            return None
        if "EventSynchronize" in site.call:
            self._wait(op, self._events.get(detail.get("event", 0), self.host))
            return None
        return self._enqueue(op, queue, detail, blocks_host=blocks_host or "StreamSynchronize" in site.call)

    def _enqueue(self, op: Op, queue: Queue, detail: dict[str, Any], *, blocks_host: bool) -> Placement:
        site, lane, blocking = op.site, self._lane_for(queue), queue not in self._non_blocking
        so_far = np.maximum(self.host, self._of_lane[lane])
        if blocking:
            so_far = np.maximum(so_far, (self._null if site.stream else self._blocking)[site.device])
        if "WaitEvent" in site.call:
            so_far = np.maximum(so_far, self._events.get(detail.get("event", 0), so_far))
        own, before = self._in_branch(op, detail, lane, so_far) if "branch" in detail else (lane, so_far)
        after = before if own == _OVERFLOW else _with(before, own, op)
        self._set(own, after)
        if "branch" in detail:
            self._graph_launches[lane].after_node[detail["node"]] = after
            self._set(lane, after := np.maximum(so_far, after))
        self._device[site.device] = np.maximum(self._device[site.device], after)
        if blocking:
            self._blocking[site.device] = np.maximum(self._blocking[site.device], after)
        if site.stream == 0:
            self._null[site.device] = after
        if "EventRecord" in site.call:
            self._record(detail.get("event", 0), after)
        if blocks_host:
            self._wait(op, after)
        return Placement(own, before)

    def _in_branch(self, op: Op, detail: dict[str, Any], trunk: int, so_far: Array) -> Placement:
        identity, launch = (detail["graph"], detail["replay"]), self._graph_launches.get(trunk)
        if launch is None or launch.identity != identity:
            launch = self._graph_launches[trunk] = _GraphLaunch(identity, so_far, {})
        lane = self._lane_for((op.site.device, op.site.stream, detail["branch"]), spared=trunk)
        clock = np.maximum(launch.start, self._of_lane[lane])
        for node in detail["after"]:
            clock = np.maximum(clock, launch.after_node.get(node, clock))
        return Placement(lane, clock)

    def _lane_for(self, queue: Queue, spared: int | None = None) -> int:
        if queue not in self._lanes and len(self._lanes) < _LANES:
            self._lanes[queue] = len(self._lanes)
        elif queue not in self._lanes:
            for old, lane in self._lanes.items():
                if lane != spared and (self._of_lane[lane] <= self.host).all():
                    self._lanes[queue] = self._lanes.pop(old)
                    break
        return self._lanes.get(queue, _OVERFLOW)

    def _set(self, lane: int, clock: Array) -> None:
        if lane != _OVERFLOW:
            self._of_lane[lane] = clock

    def _record(self, event: int, clock: Array) -> None:
        self._events[event] = clock
        self._events.move_to_end(event)
        if len(self._events) > _REMEMBERED_EVENTS:
            self._events.popitem(last=False)

    def _wait(self, op: Op, clock: Array) -> None:
        heapq.heappush(self._host_waits, _HostWait(op.start + op.duration, op.number, clock))


def _with(clock: Array, lane: int, op: Op) -> Array:
    later = clock.copy()
    later[lane] = op.number
    return later
