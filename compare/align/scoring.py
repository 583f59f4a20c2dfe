"""How well two ops, one of each run, would do as partners, given the pairs so far."""

from collections import Counter
from itertools import product

from hiptrace.compare.align.backlog import Backlog, Entry
from hiptrace.compare.align.places import Place, Places
from hiptrace.compare.align.sides import Sides
from hiptrace.model.ops import OpKind

# A pair scores points for what its ops have in common. The search takes some off for the ops that it skips.
# The weights are not derived from anything: they rank the evidence, and tests/compare holds them in place.
_NAME = 4  # The same kernel, or one that only A has against one that only B has.
_KEPT_NAME = 2  # Two kernels, of which one still appears in the other run, so it was hardly replaced.
_INPUTS = 3  # Times the share of inputs with equal digests.
_OUTPUTS = 4  # Times the share of outputs with equal digests.
_PLACES = 4  # Times how well their memory corresponds, from -1 to 1.
_SCALARS = 4
_SHAPE = _STREAM = 1  # The same grid, and corresponding streams, are weak signs.
PERFECT = _NAME + _INPUTS + _OUTPUTS + _PLACES + _SCALARS + _SHAPE + _STREAM
CONVINCING = 12  # A name and two more strong signs.

_LONGEST_CHAIN, _CHAIN_REACH = 6, 64  # Kernels that go on with one output, and among how many of its users.
_WORD_BYTES = 8


class Scoring:
    def __init__(self, sides: Sides, places: Places, backlogs: tuple[Backlog, Backlog]) -> None:
        self._sides, self._places, self._backlogs = sides, places, backlogs
        self.streams: dict[int, int] = {}  # B's stream for each of A's, as last paired.
        # For each run, the other's kernel that one of its own was last paired with.
        self._other_names: tuple[dict[str, str], dict[str, str]] = {}, {}
        self._latest = Counter[int](), Counter[int]()  # For each run and stream, the last op that is paired.

    def note_pair(self, a: Entry, b: Entry) -> None:
        if a.family != b.family:
            self._other_names[0][a.family], self._other_names[1][b.family] = b.family, a.family
        self.streams[a.op.site.stream] = b.op.site.stream
        for latest, op in zip(self._latest, (a.op, b.op), strict=True):
            latest[op.site.stream] = max(latest[op.site.stream], op.number)

    def bonus_in_turn(self, a: Entry, b: Entry) -> float:
        """For the next op of each run."""
        return _SCALARS * self._in_step_afterwards(a, b)

    def surplus(self, run: int, family: str) -> int:
        """How many more ops of a family this run has than the other, apart from those found extra."""
        return self._backlogs[run].unmatched[family] - self._backlogs[1 - run].unmatched[family]

    def spare(self, run: int, family: str) -> int:
        """The surplus of a family, less what the other run has instead under another name."""
        if (surplus := self.surplus(run, family)) <= 0:
            return 0
        other_name = self._other_names[run].get(family)
        return max(surplus - max(self.surplus(1 - run, other_name), 0), 0) if other_name else surplus

    def alike(self, a: Entry, b: Entry) -> bool:
        """Whether they are the same kind of op, whatever their data."""
        if a.family != b.family or a.op.site.kind is OpKind.LAUNCH or a.op.site.kind is not b.op.site.kind:
            return a.family == b.family
        if [place is None for place in a.places] != [place is None for place in b.places]:
            # Copies in other directions, unless the host's memory is just pinned in one run.
            ours, theirs = (
                [side.on_host(o) for o in e.operands] for side, e in zip(self._sides, (a, b), strict=True)
            )
            return ours == theirs
        if a.op.site.kind is OpKind.COPY or a.scalars == b.scalars or self.agreement(a, b) > 0:
            return True
        # Libraries set their own workspaces, so memsets of two sizes pair only in allocations of one size.
        blocks = [
            [side.process.allocation(place[0]).size for place in entry.places if place]
            for side, entry in zip(self._sides, (a, b), strict=True)
        ]
        return blocks[0] == blocks[1]

    def fits(self, a: Entry, b: Entry) -> bool:
        return self.alike(a, b) and (a.is_call or self.fits_by_place(a, b))

    def fits_by_place(self, a: Entry, b: Entry) -> bool:
        return -1 not in map(self._places.agreement, a.places, b.places)

    def similarity(self, a: Entry, b: Entry) -> float:
        x, y = a.op.site, b.op.site
        score = shared_data(a, b) + _PLACES * self.agreement(a, b)
        if x.stream in self.streams:
            score += _STREAM if self.streams[x.stream] == y.stream else -_STREAM
        if a.family != b.family:
            return score + (_KEPT_NAME if self._is_kept(a, b) else _NAME)
        return score + _NAME + _SCALARS * (a.scalars == b.scalars) + _SHAPE * (x.grid == y.grid)

    def _is_kept(self, a: Entry, b: Entry) -> bool:
        """Whether either of two kernels is still to come in the other run under its own name."""
        return self._backlogs[1].unmatched[a.family] > 0 or self._backlogs[0].unmatched[b.family] > 0

    def agreement(self, a: Entry, b: Entry) -> float:
        """From -1, where all their places have other partners, to 1, where all correspond."""
        if a.family == b.family and len(a.places) == len(b.places):
            votes = sum(map(self._places.agreement, a.places, b.places))
        else:
            in_b, theirs = self._places.in_b, set(b.places)
            votes = sum([1 if in_b[p] in theirs else -1 for p in a.places if p and p in in_b])
        return votes / max(1, a.place_count, b.place_count)

    def _in_step_afterwards(self, a: Entry, b: Entry) -> bool:
        """Whether two launches with other scalars are followed by two of that kernel with equal ones.

        Then they are partners. Had one run lost a launch, a step counter would stay shifted from there on.
        """
        if a.family != b.family or a.scalars == b.scalars or not a.op.args:
            return False
        later = [list(backlog.find(a.family, 2))[1:] for backlog in self._backlogs]
        if not all(later) or later[0][0].scalars != later[1][0].scalars:
            return False
        # Another thread's launch says nothing of these two, since threads start in any order.
        return all(
            after.op.site.thread == own.op.site.thread for (after,), own in zip(later, (a, b), strict=True)
        )

    def renamed(self, a: Entry, b: Entry) -> bool:
        """Whether two kernels of different names do the same job."""
        if not (a.op.site.kernel and b.op.site.kernel):
            return False
        if a.is_call or b.is_call:  # One module calls another operator, on tensors of the same shapes.
            module, alone = (
                a.op.site.scope.module,
                not (self._backlogs[1].total(a.family) or self._backlogs[0].total(b.family)),
            )
            return bool(module) and module == b.op.site.scope.module and alone and a.shapes == b.shapes
        if self.surplus(0, a.family) <= 0 or self.surplus(1, b.family) <= 0:
            return False
        if a.outputs & b.outputs:
            return self.agreement(a, b) >= 0
        if self._is_overtaken(0, a) != self._is_overtaken(1, b):
            return False  # One comes before some pair and the other after it, as two turns of a loop do.
        known_pair = self._other_names[0].get(a.family) == b.family
        if not known_pair and self.spare(0, a.family) * self.spare(1, b.family) == 0 and self._is_kept(a, b):
            return False
        if not (a.written and b.written):
            return self.agreement(a, b) == 1 and len(a.places) == len(b.places)
        known = {place: self._places.in_b[place] for place in a.places if place in self._places.in_b}
        shared = [(here, there) for here, there in known.items() if there in b.places]
        shared_inputs = bool(a.inputs & b.inputs or shared)
        only_outputs = all(here in a.targets and there in b.targets for here, there in shared)
        if len(known) > len(shared) and only_outputs and not a.inputs & b.inputs:
            return False  # They write the same place from other inputs, as two stages of a job do.
        pooled = a.pooled or b.pooled  # Then lengths and earlier partners say little about a block.
        for (here, size), (there, other_size) in product(a.targets.items(), b.targets.items()):
            agreement = self._places.agreement(here, there)
            alike = agreement > 0 or (shared_inputs and (pooled or (agreement == 0 and size == other_size)))
            if alike and self._chain(0, a, here) == self._chain(1, b, there):
                return self._write_as_much((a, b), (here, there))
        return False

    def _is_overtaken(self, run: int, entry: Entry) -> bool:
        """Whether a later op of its stream is paired already."""
        return entry.number < self._latest[run][entry.op.site.stream]

    def _write_as_much(self, entries: tuple[Entry, Entry], places: tuple[Place, Place]) -> bool:
        """One that writes twice as much leaves partial results. Digests cannot tell."""
        ours, theirs = (
            side.written_length(entry.operands[entry.places.index(place)])
            for side, entry, place in zip(self._sides, entries, places, strict=True)
        )
        return not (ours and theirs) or abs(ours - theirs) < 0.45 * max(ours, theirs) + _WORD_BYTES

    def _chain(self, run: int, entry: Entry, place: Place) -> int:
        """How many more kernels, which the other run lacks, go on to write this place.

        Where one kernel does the job of several, it must pair with the last of them, whose output is
        complete.
        """
        length = 0
        for other in self._backlogs[run].find(place, _CHAIN_REACH):
            if other.number > entry.number:
                if (
                    length == _LONGEST_CHAIN
                    or place not in other.targets
                    or self._backlogs[1 - run].unmatched[other.family] > 0
                ):
                    break
                length += 1
        return length


def shared_data(a: Entry, b: Entry) -> float:
    outputs = 1 if a.end_state == b.end_state and any(a.end_state) else _share(a.outputs, b.outputs)
    return _INPUTS * _share(a.inputs, b.inputs) + _OUTPUTS * outputs


def _share(ours: frozenset[bytes], theirs: frozenset[bytes]) -> float:
    return 0 if ours.isdisjoint(theirs) else len(ours & theirs) / max(len(ours), len(theirs))
