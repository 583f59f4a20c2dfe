"""Follows which ops had ended when another began, by the edges that the program's own calls make.

A lane is a sequence of ops that run in order: a stream, or a branch of the graphs launched in it. Each has a
vector clock. The host has one too, for what it has waited for, and that precedes whatever it queues next.
All its threads share that clock, since their locks and joins cannot be seen.

docs/races.md lists the edges, and where the vendors state them.
"""

import heapq
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hiptrace.compare.facts.blocking import blocks_host, devices_of, is_pooled
from hiptrace.model.ops import Edge, Op, OpKind, detail_of
from hiptrace.store.queries.streams import non_blocking_streams
from hiptrace.store.reader import Process

# For some lanes, the number of the last op that has ended. Only the host's are ever changed in place.
Clock = dict[int, int]
HOST = -1  # The lane of what the host does itself.
_REMEMBERED_EVENTS = 16384  # Bounds the memory. A wait for an older one counts as a wait for all of those.
_MAX_CLOCK = 256  # Likewise. Of a clock with more lanes, the older half is taken to have ended.


class Placement(NamedTuple):
    lane: int
    after: Clock  # As the op began. What the host knows is left out.

    def once_ended(self, number: int) -> Clock:
        """The clock as the op `number`, which has this placement, ends."""
        return self.after | {self.lane: number}

    def follows(self, lane: int, number: int, *, at: int) -> bool:
        """Whether the op `at`, which has this placement, is that op of that lane or is queued behind it."""
        return number <= (at if lane == self.lane else self.after.get(lane, 0))


class _Lane:
    __slots__ = ("after", "devices", "id", "last", "null_seen")

    def __init__(self, number: int) -> None:
        self.id, self.last = number, 0
        # A stream may be named while another device is current, so any of these may be its own.
        self.devices: set[int] = set()
        self.after: Clock = {}
        self.null_seen = 0  # It has waited for the null stream's ops before this one.

    @property
    def clock(self) -> Clock:
        """Once its last op has ended."""
        return self.after | {self.id: self.last}


@dataclass
class Gate:
    """A stream's wait for a value that has not been seen written. Ops queued later may yet come before it."""

    lane: int
    op: int
    awaited: tuple[object, object]  # An address and a value.
    events: list[object] = field(default_factory=list)  # Recorded behind it, and before the lane's next.
    writers: Clock = field(default_factory=dict)  # Of the writes that opened it and the lane's earlier gates.

    def orders(self, first: int, first_place: Placement, second: int, second_place: Placement) -> bool:
        """Whether the op `first` came before its opening, and the op `second` is behind it."""
        is_behind = second_place.follows(self.lane, self.op, at=second)
        return is_behind and first <= self.writers.get(first_place.lane, 0)

    def applied_to(self, number: int, place: Placement) -> Placement:
        if not place.follows(self.lane, self.op, at=number):
            return place
        later = {lane: last for lane, last in self.writers.items() if last > place.after.get(lane, 0)}
        return Placement(place.lane, place.after | later)


class Presumed(NamedTuple):
    """Ops that are taken to have ended, since the op `op` of `lane` follows too many lanes to remember."""

    lane: int
    op: int
    ops: dict[int, range]  # By lane.

    def covers(self, lane: int, number: int) -> bool:
        return number in self.ops.get(lane, ())


class _GraphLaunch(NamedTuple):
    """One launch of a graph whose branches ran side by side."""

    identity: tuple[object, object]  # The graph, and which launch of it.
    start: Clock
    after_node: dict[object, Clock]


class Clocks:
    def __init__(self, process: Process) -> None:
        self._process, self._is_hip = process, process.info.platform == "hip"
        self.ended: defaultdict[int, int] = defaultdict(int)  # The host's clock.
        # What the host may have been told through memory, as by a host function.
        self.signalled: defaultdict[int, int] = defaultdict(int)
        self.seen_by_watchdog: defaultdict[int, int] = defaultdict(int)
        self.perhaps_all_ended = 0  # A wait whose meaning is not known may have covered every op up to this.
        self.presumed: Presumed | None = None  # The latest, for the caller to take.
        self.awaited_forgotten_event = False  # Whether such a wait may have ordered more than it should.
        self._lanes: dict[object, _Lane] = {}
        self._lanes_by_id: list[_Lane] = []
        self._busy: defaultdict[int, set[_Lane]] = defaultdict(set)  # By device.
        self._since_null: defaultdict[int, set[_Lane]] = defaultdict(set)  # Blocking streams, by device.
        self._events: OrderedDict[object, Clock] = OrderedDict()
        self._forgotten_events: Clock = {}
        self._written: dict[object, tuple[object, Clock, int]] = {}  # By address: value, clock and lane.
        self._gates: dict[int, deque[Gate]] = {}  # By lane, the oldest first.
        self.opened: list[Gate] = []  # For the caller to take.
        self._non_blocking = set(non_blocking_streams(process))
        self._graph_launches: dict[_Lane, _GraphLaunch] = {}
        self._graphs: dict[object, _Lane] = {}  # Where each was last launched.
        self._graph_ends: dict[object, Clock] = {}
        # A heap of calls that return only when some work is done. Other threads may queue ops meanwhile.
        self._host_waits: list[tuple[int, int, Clock]] = []

    def advance(self, op: Op, also_after: Iterable[Clock] = ()) -> Placement | None:
        """Takes in the next op. None if it has no place in any order."""
        self.take_returned_waits(op)
        site, edge = op.site, op.site.edge
        detail = detail_of(op) if op.detail and _says_order(op) else {}
        if op.status:
            return None
        if edge is Edge.HOST_ACCESS:
            return Placement(HOST, {})
        if edge is Edge.UNKNOWN:
            self.perhaps_all_ended = op.number
        if edge is Edge.WATCHDOG_QUERY:
            raise_clock(self.seen_by_watchdog, self._event(detail))
        elif edge is Edge.EVENT_WAIT:
            self._wait(op, self._event(detail))
        elif edge is Edge.DEVICE_WAIT or (edge is Edge.BLOCKING and site.kind is OpKind.FREE):
            self._wait(op, self._all_work(op))
        elif site.kind is not OpKind.CALL and (
            site.kind is not OpKind.ALLOCATE or is_pooled(self._process, op)
        ):
            return self._enqueue(op, detail, list(also_after))
        return None

    def take_returned_waits(self, op: Op) -> None:
        """Lets the host know what the waits tell that had returned when the op's call began."""
        if not self._host_waits or self._host_waits[0][0] > op.start:
            return
        while self._host_waits and self._host_waits[0][0] <= op.start:
            raise_clock(self.ended, heapq.heappop(self._host_waits)[2])
        for lane, gates in list(self._gates.items()):
            # A kernel, the host or another process has opened these, and it may have followed anything.
            while gates and gates[0].op <= self.ended[lane]:
                self.perhaps_all_ended = op.number - 1
                self.opened.append(gates.popleft())
            if not gates:
                del self._gates[lane]

    def is_alone(self, op: Op) -> bool:
        """Whether the host has seen the work of every stream end, but for the op's own."""
        own, ended = self._stream(op), self.ended
        busy = (lane for lanes in self._busy.values() for lane in lanes if lane.last > ended[lane.id])
        return not self._gates and all(lane is own for lane in busy)

    def is_behind_gate(self, number: int, place: Placement) -> bool:
        """Whether an op is behind a wait for a value, so that not all that precedes it is known yet."""
        return self.latest_gate(number, place) > 0

    def latest_gate(self, number: int, place: Placement) -> int:
        """The op number of the latest wait for a value that an op may be behind, or 0."""
        behind = (own for lane, own in self._gates.items() if place.follows(lane, own[0].op, at=number))
        return max((gates[-1].op for gates in behind), default=0)

    def _enqueue(self, op: Op, detail: dict[str, Any], earlier: list[Clock]) -> Placement:
        site, edge, lane = op.site, op.site.edge, self._stream(op)
        lane.devices.add(site.device)
        if site.stream and site.kind is not OpKind.LAUNCH and not self._is_hip:
            lane.devices |= devices_of(self._process, op)
        earlier += self._by_null_stream(op, lane)
        if edge is Edge.AFTER_EVENT:
            earlier.append(self._event(detail))
        elif edge is Edge.AFTER_VALUE:
            earlier += self._await_value(op, lane, detail)
        elif edge is Edge.BLOCKING and len(devices_of(self._process, op)) > 1:
            earlier.append(self._all_work(op))
        graph = detail.get("graph")
        if graph and self._graphs.get(graph, lane) is not lane:
            if self._is_hip:  # HIP does not promise it, and its source has no such wait.
                self.perhaps_all_ended = op.number - 1
            else:
                earlier.append(self._graph_ends[graph])  # Launches of one graph run in order.
        if earlier:
            lane.after = self._joined(lane.after, earlier)
            if len(lane.after) > _MAX_CLOCK:
                self._forget_older_half(lane, op)
        place = self._in_branch(op, lane, detail) if "branch" in detail else Placement(lane.id, lane.after)
        lane.last = op.number
        for device in lane.devices:
            self._busy[device].add(lane)
        if graph:
            self._graphs[graph], self._graph_ends[graph] = lane, lane.clock
        if "event" in detail and edge is not Edge.AFTER_EVENT:
            self._record(detail["event"], lane.clock)
        if edge is Edge.HOST_FUNCTION:
            raise_clock(self.signalled, lane.clock)
        elif edge is Edge.VALUE_WRITE and op.operands:
            self._write_value(op, lane, detail)
        elif edge is Edge.STREAM_WAIT or blocks_host(self._process, op):
            self._wait(op, lane.clock)
        return place

    def _lane(self, key: object) -> _Lane:
        if key not in self._lanes:
            self._lanes[key] = _Lane(len(self._lanes))
            self._lanes_by_id.append(self._lanes[key])
        return self._lanes[key]

    def _stream(self, op: Op) -> _Lane:
        """Each device has a null stream of its own."""
        return self._lane(op.site.stream or -1 - op.site.device)

    def _by_null_stream(self, op: Op, lane: _Lane) -> list[Clock]:
        if op.site.stream == 0:
            return [other.clock for other in self._since_null.pop(op.site.device, ())]
        if op.site.stream in self._non_blocking:
            return []
        for device in lane.devices:
            self._since_null[device].add(lane)
        nulls = [null for device in lane.devices if (null := self._lane(-1 - device)).last > lane.null_seen]
        lane.null_seen = op.number
        return [null.clock for null in nulls]

    def _in_branch(self, op: Op, trunk: _Lane, detail: dict[str, Any]) -> Placement:
        identity, launch = (detail["graph"], detail["replay"]), self._graph_launches.get(trunk)
        if launch is None or launch.identity != identity:
            launch = self._graph_launches[trunk] = _GraphLaunch(identity, trunk.clock, {})
        branch = self._lane((trunk.id, detail["branch"]))
        awaited = (launch.after_node.get(node, {}) for node in detail["after"])
        branch.after, branch.last = self._joined(branch.after, [launch.start, *awaited]), op.number
        launch.after_node[detail["node"]] = branch.clock
        trunk.after = self._joined(trunk.after, [branch.clock])
        return Placement(branch.id, branch.after)

    def _joined(self, clock: Clock, others: Iterable[Clock]) -> Clock:
        ended = self.ended
        joined = {lane: last for lane, last in clock.items() if last > ended[lane]}
        for other in others:
            for lane, last in other.items():
                if last > joined.get(lane, 0) and last > ended[lane]:
                    joined[lane] = last
        return joined

    def _forget_older_half(self, lane: _Lane, op: Op) -> None:
        self.presumed = Presumed(lane.id, op.number, {})
        for other, last in sorted(lane.after.items(), key=lambda entry: entry[1])[: -_MAX_CLOCK // 2]:
            self.presumed.ops[other] = range(self.ended[other] + 1, last + 1)
            self.ended[other] = last
            if self._lanes_by_id[other].last == last:
                self._lanes_by_id[other].after = {}
        lane.after = self._joined(lane.after, ())

    def _event(self, detail: dict[str, Any]) -> Clock:
        """A wait for an event that was never recorded waits for nothing."""
        if (clock := self._events.get(detail.get("event"))) is not None:
            return clock
        self.awaited_forgotten_event |= bool(self._joined(self._forgotten_events, ()))
        return self._forgotten_events

    def _record(self, event: object, clock: Clock) -> None:
        self._events[event] = clock
        self._events.move_to_end(event)
        for lane, gates in self._gates.items():
            if clock.get(lane, 0) >= gates[0].op:
                next(gate for gate in reversed(gates) if clock[lane] >= gate.op).events.append(event)
        if len(self._events) > _REMEMBERED_EVENTS:
            _, oldest = self._events.popitem(last=False)
            self._forgotten_events = self._joined(self._forgotten_events, [oldest])

    def _await_value(self, op: Op, lane: _Lane, detail: dict[str, Any]) -> list[Clock]:
        """A write answers one wait, if the host cannot have reset the value since."""
        address = detail.get("address")
        if address in self._written and self._written[address][0] == detail.get("value"):
            _, clock, writer = self._written.pop(address)
            if clock[writer] > self.ended[writer]:
                return [clock]
        gate = Gate(lane.id, op.number, (address, detail.get("value")))
        self._gates.setdefault(lane.id, deque()).append(gate)
        return []

    def _write_value(self, op: Op, lane: _Lane, detail: dict[str, Any]) -> None:
        target, clock = op.operands[0], lane.clock
        if target.allocation is None:
            return
        memory = self._process.allocation(target.allocation)
        written = (memory.address + target.offset, detail.get("value"))
        opened = [gates for gates in self._gates.values() if gates[0].awaited == written]
        for gates in opened:
            self._open(gates, clock)
        if not opened:
            self._written[written[0]] = (written[1], clock, lane.id)
            if memory.kind.host_visible:
                raise_clock(self.signalled, clock)

    def _open(self, gates: deque[Gate], writer: Clock) -> None:
        """What is behind a lane's first gate now also follows the write, and what the host has seen end."""
        gate = gates.popleft()
        gate.writers = self._joined(gate.writers, [writer])

        def updated(clock: Clock) -> Clock:
            return self._joined(clock, [gate.writers]) if clock.get(gate.lane, 0) >= gate.op else clock

        for lane in set().union(*self._busy.values()):
            lane.after = (
                self._joined(lane.after, [gate.writers]) if lane.id == gate.lane else updated(lane.after)
            )
        for event in self._events.keys() & gate.events:
            self._events[event] = updated(self._events[event])
        self._host_waits = [(returned, op, updated(clock)) for returned, op, clock in self._host_waits]
        if gates:
            gates[0].writers = gate.writers
        else:
            del self._gates[gate.lane]
        self.opened.append(replace(gate, writers=self.ended | gate.writers))

    def _wait(self, op: Op, clock: Clock) -> None:
        if op.status is not None:
            heapq.heappush(self._host_waits, (op.start + op.duration, op.number, clock))

    def _all_work(self, op: Op) -> Clock:
        """On the current device, and on those of the op's memory."""
        clocks = []
        for device in {op.site.device, *devices_of(self._process, op)}:
            self._busy[device] = {lane for lane in self._busy[device] if lane.last > self.ended[lane.id]}
            clocks += [lane.clock for lane in self._busy[device]]
        return self._joined({}, clocks)


def _says_order(op: Op) -> bool:
    """Whether its detail must be parsed. That of most copies need not."""
    detail = op.detail or ""
    keys = ('"event"', '"graph"')
    return op.site.edge not in (None, Edge.BLOCKING) or any(key in detail for key in keys)


def raise_clock(clock: defaultdict[int, int], other: Clock) -> None:
    """Adds what `other` knows, in place."""
    for lane, last in other.items():
        if last > clock[lane]:
            clock[lane] = last
