"""Random programs, against an order that is worked out by brute force from the vendors' rules."""

import random
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
import rig
from synthetic import SyntheticRun

from hiptrace.compare.facts.clocks import Clocks
from hiptrace.compare.races.finder import find_races
from hiptrace.compare.rules import Rules
from hiptrace.model.kernels import Code
from hiptrace.model.ops import Frame, OpKind
from hiptrace.store.reader import Run

CELLS = 12
# The device of each stream, and whether the null stream orders it. Negative numbers are the null streams.
STREAMS = {
    -1: (0, True),
    -2: (1, True),
    1: (0, True),
    2: (0, True),
    3: (0, False),
    4: (0, False),
    5: (1, True),
}


class Program:
    """Writes a run, and beside it each op's set of predecessors."""

    def __init__(self, run, seed):
        self.run, self.random = run, random.Random(seed)
        self.memory = [run.allocate(CELLS, np.uint8) for _ in range(2)]
        self.spare = run.allocate(1)
        self.before, self.uses = {}, {}  # By op: the ops that precede it, and its buffer, cells and access.
        self.queued, self.host, self.events = defaultdict(set), set(), {}
        in_use = self.random.choice([list(STREAMS), [-1, 1, 2], [-1, 1, 3]])
        for stream in in_use:
            blocking = STREAMS[stream][1]
            self.sync("hipStreamQuery", stream, **{} if blocking else {"non_blocking": 1})
            self.enqueue(stream)
        for _ in range(self.random.randrange(5, 45)):
            steps = [
                self.write,
                self.measured_write,
                self.read,
                self.record,
                self.wait_for_event,
                self.host_waits,
            ]
            stream = self.random.choice([stream, self.random.choice(in_use)])
            self.random.choice(steps)(stream)

    def place(self, stream):
        """Each op has a line of its own, so that no two races count as one."""
        frame = Frame("app", 0, "main", "app.hip", self.run.ops + 1)
        return {"stream": max(stream, 0), "device": STREAMS[stream][0], "stack": [frame]}

    def sync(self, call, stream, **detail):
        self.run.op(OpKind.SYNC, call, detail=detail or None, **self.place(stream))

    def closure(self, ops):
        return set(ops).union(*(self.before[op] for op in ops))

    def enqueue(self, stream, also=()):
        device, blocking = STREAMS[stream]
        peers = [
            s for s, facts in STREAMS.items() if blocking and facts == (device, True) and min(s, stream) < 0
        ]
        earlier = set(also).union(self.host, self.queued[stream], *(self.queued[peer] for peer in peers))
        self.before[self.run.ops] = self.closure(earlier)
        self.queued[stream].add(self.run.ops)
        return {self.run.ops}

    def pick(self):
        start = self.random.randrange(CELLS)
        return self.random.randrange(2), range(start, self.random.randrange(start, CELLS) + 1)

    def use(self, stream, buffer, cells, writes):
        self.enqueue(stream)
        self.uses[self.run.ops] = buffer, set(cells), writes

    def write(self, stream):
        buffer, cells = self.pick()
        self.run.memset(self.memory[buffer] + cells.start, 1, len(cells), edge=None, **self.place(stream))
        self.use(stream, buffer, cells, True)

    def measured_write(self, stream):
        buffer, cells = self.pick()
        code = Code(atomics=False, polls=False)
        with self.run.launch("bump(unsigned char*)", self.memory[buffer], code=code, **self.place(stream)):
            self.memory[buffer].values[cells.start : cells.stop] += 1
        self.use(stream, buffer, cells, True)

    def read(self, stream):
        buffer, cells = self.pick()
        source, target = self.memory[buffer] + cells.start, self.run.allocate(CELLS, np.uint8, kind="tensor")
        self.run.copy(target, source, len(cells), call="hipMemcpyAsync", **self.place(stream))
        self.use(stream, buffer, cells, False)

    def record(self, stream):
        event = self.random.randrange(1, 4)
        self.sync("hipEventRecord", stream, event=event)
        self.events[event] = self.enqueue(stream)

    def wait_for_event(self, stream):
        event = self.random.randrange(1, 4)
        self.sync("hipStreamWaitEvent", stream, event=event)
        self.enqueue(stream, self.events.get(event, ()))

    def host_waits(self, stream):
        call = self.random.choice(
            ["hipStreamSynchronize", "hipStreamQuery", "hipEventQuery", "hipDeviceSynchronize", "hipMemcpy"]
        )
        if call == "hipEventQuery":
            self.sync(call, stream, event=(event := self.random.randrange(1, 4)))
            awaited = self.events.get(event, ())
        elif call == "hipDeviceSynchronize":
            self.sync(call, stream)
            on_device = (s for s in STREAMS if STREAMS[s][0] == STREAMS[stream][0])
            awaited = set().union(*(self.queued[each] for each in on_device))
        else:
            if call == "hipMemcpy":
                self.run.download(self.spare, **self.place(stream))
            else:
                self.sync(call, stream)
            awaited = self.enqueue(stream)
        self.host |= self.closure(awaited)

    def races(self):
        found = set()
        for (x, (first, cells, writes)), (y, (second, others, overwrites)) in combinations(
            self.uses.items(), 2
        ):
            if first == second and cells & others and (writes or overwrites) and x not in self.before[y]:
                found.add((x, y))
        return found


@pytest.fixture(params=range(4))
def programs(request, tmp_path, monkeypatch):
    """Each is a process of one run, since making a file takes longer than the rest."""
    monkeypatch.setattr("hiptrace.compare.races.shortcuts._WORTH_SKIPPING", 1)
    count = max(rig.FUZZ_EXAMPLES, 75)
    with SyntheticRun(tmp_path / "random.hiptrace") as synthetic:
        made = []
        for seed in range(request.param * count, (request.param + 1) * count):
            if made:
                synthetic.new_process()
            made.append(Program(synthetic, seed))
    with Run(synthetic.path) as run:
        yield run, made


def test_the_clocks_give_the_very_same_order(programs):
    run, made = programs
    for process, program in zip(run.processes, made, strict=True):
        clocks, lanes = Clocks(process), {}
        for op in process.ops():
            place = clocks.advance(op)
            if op.number in program.uses:
                earlier = {
                    number
                    for number, lane in lanes.items()
                    if number <= clocks.ended[lane] or place.follows(lane, number, at=op.number)
                }
                assert earlier == program.before[op.number] & lanes.keys()
                lanes[op.number] = place.lane


def test_each_race_is_real_and_each_op_that_runs_into_one_is_named(programs):
    """Of several earlier ops that one races with, a later one may stand for the rest."""
    run, made = programs
    found = defaultdict(set)
    for race in find_races(run, Rules()).races:
        assert not race.doubt
        found[race.process].add((race.earlier.op.number, race.later.op.number))
    racy = 0
    for number, program in enumerate(made):
        expected = program.races()
        assert found[number] <= expected
        assert {later for _, later in found[number]} == {later for _, later in expected}
        racy += bool(expected)
    assert 0 < racy < len(made)
