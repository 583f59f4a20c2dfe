"""The ops of the recorded run around the place that the steered one has reached."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice

from hiptrace.compare.align.backlog import masked_args
from hiptrace.compare.align.places import Place, place_of
from hiptrace.compare.align.regions import family_of
from hiptrace.compare.facts.content import changed_operands
from hiptrace.model.ops import Op, detail_of
from hiptrace.model.tensors import Use
from hiptrace.store.reader import Process

_AHEAD, _BEHIND = 4096, 256  # How many ops are kept on each side of the place.


def job_of(op: Op) -> Hashable:
    """What two ops must share to stand in for each other: the kernel, its operator, and the shapes."""
    if not op.site.kernel:
        return op.site.kind, op.site.scope, detail_of(op).get("size")
    return op.name, op.site.scope, shapes_of(op)


def shapes_of(op: Op) -> Hashable:
    """Of the tensors that it is known to work on."""
    views = (each.view for each in op.operands if each.view and each.view.use is not Use.SCRATCH)
    declared = frozenset(view.shape for view in views if view.use or not op.invocation)
    return declared - {None}


def keys_of(op: Op) -> list[Hashable]:
    """By which a partner is looked for, the job first. The last are for compiled code and libraries."""
    scope = op.site.scope
    operator = [(scope.operator, scope.module, scope.phase)] if op.invocation else []
    job = job_of(op)
    return [job, (job, masked_args(op)), family_of(op.site), *operator]


class Script:
    """Its ops are the launches, copies and memsets that did not fail, and go by their index among those."""

    def __init__(self, process: Process) -> None:
        self._unread = (op for op in process.ops() if op.site.kind.moves_data and not op.status)
        self.ops: dict[int, Op] = {}  # Those that have no partner yet.
        self._indices: defaultdict[Hashable, list[int]] = defaultdict(list)
        self.place = 0  # The index after that of the latest partner.
        self._furthest = self._read = self._oldest = 0
        self.launch = 0  # The last launch before the furthest place.
        self._last_uses: dict[Place | None, int] = {}  # The latest op with a partner to be given each place.
        self._read_on()

    def move_to(self, index: int, *, take: bool) -> list[Op]:
        """Goes to just after that op. Returns the ops that this passes over for the first time."""
        self.launch = max(self.launch, self.ops[index].launch)
        if take:
            self._last_uses.update((place_of(each), index) for each in self.ops.pop(index).operands)
        passed = [self.ops[each] for each in range(self._furthest, index + 1) if each in self.ops]
        self.place, self._furthest = index + 1, max(self._furthest, index + 1)
        self._read_on()
        return passed

    def has(self, key: Hashable) -> bool:
        return key in self._indices

    def ahead(self, key: Hashable, start: int) -> Iterator[int]:
        listed = self._indices.get(key, [])
        return (each for each in islice(listed, bisect_left(listed, start), None) if each in self.ops)

    def behind(self, key: Hashable) -> Iterator[int]:
        """Those that may still come. One cannot, once B has gone on to use what it would have written."""
        listed = self._indices.get(key, [])
        for index in reversed(listed[: bisect_left(listed, self.place)]):
            if op := self.ops.get(index):
                uses = (self._last_uses.get(place_of(each), 0) for each in changed_operands(op))
                if max(uses, default=0) <= index:
                    yield index

    def between(self, start: int, stop: int, step: int = 1) -> Iterator[int]:
        return (each for each in range(start, stop, step) if each in self.ops)

    def _read_on(self) -> None:
        for op in islice(self._unread, max(self.place + _AHEAD - self._read, 0)):
            self.ops[self._read] = op
            for key in keys_of(op):
                self._indices[key].append(self._read)
            self._read += 1
        if self.place - self._oldest > 2 * _BEHIND:
            self._oldest = self.place - _BEHIND
            self.ops = {index: op for index, op in self.ops.items() if index >= self._oldest}
            self._last_uses = {place: at for place, at in self._last_uses.items() if at >= self._oldest}
            kept = {key: own[bisect_left(own, self._oldest) :] for key, own in self._indices.items()}
            self._indices = defaultdict(list, {key: own for key, own in kept.items() if own})
