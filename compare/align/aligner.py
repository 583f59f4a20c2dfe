"""Pairs the ops of two processes by what they do and which data they touch.

The next op of each run is usually the other's partner. When that is in doubt, each looks ahead in the other
run for its best match. An op may be paired out of turn if it does not depend on those that it overtakes.
Otherwise those become extra ops, which is cheap only where their run has more of them than the other.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from hiptrace.compare.align.backlog import Entry, Pending
from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.places import Places
from hiptrace.compare.align.sides import Sides
from hiptrace.model.ops import Op, OpKind

# Points for what two ops have in common.
_NAME, _INPUTS, _OUTPUTS, _PLACES, _SCALARS, _SHAPE, _STREAM = 4, 3, 4, 4, 4, 1, 1
_KEPT_NAME = 2
_CONVINCING = 12
# More than equal data and scalars can earn, so that a loop whose data repeats does not slip a turn.
_UNEXPLAINED_SKIP = 12
_EXPLAINED_SKIP = 0.5
_NEAR, _FAR = 64, 16384
_CANDIDATES = 6
_PATIENCE = 64

Step = tuple[Op | None, Op | None]


class _Match(NamedTuple):
    score: float
    a: Entry
    b: Entry
    skipped: list[Entry]
    run: int  # The run whose ops are skipped.


class Aligner:
    def __init__(self, sides: Sides, places: Places) -> None:
        self._sides, self._places = sides, places
        self.pending = (Pending(sides[0]), Pending(sides[1]))
        self._streams: dict[int, int] = {}
        self._other_names: tuple[dict[str, str], dict[str, str]] = {}, {}
        self._adrift = any(side.starts_anywhere for side in sides)  # Until the first pair is found.

    def advance(self) -> list[Step]:
        """The next pair, after any extra ops that must come first. Empty at the end."""
        a, b = self.pending[0].head(), self.pending[1].head()
        if a is None or b is None:
            return [self._drop(0, a)] if a else [self._drop(1, b)] if b else []
        if self._obvious(a, b):
            return [self._pair(a, b)]
        for_a, for_b = self._search(a, b)
        if self._keep_step_in_a_pool(a, b, list(filter(None, (for_a, for_b)))):
            return [self._pair(a, b)]
        for run, head, match in ((0, a, for_a), (1, b, for_b)):
            hopeless = match is None or (head.passed_over > _PATIENCE and match.score < _CONVINCING)
            if hopeless and self._surplus(run, head.family) > 0:
                return [self._drop(run, head)]
        best = max(filter(None, (for_a, for_b)), key=lambda match: match.score, default=None)
        if best is None or (best.score < 0 and (best.a, best.b) != (a, b)):
            if self._alike(a, b):
                return [self._pair(a, b)]
            return [self._drop(1, b) if self._surplus(1, b.family) > 0 else self._drop(0, a)]
        a.passed_over += 1
        b.passed_over += 1
        return [*(self._drop(best.run, entry) for entry in best.skipped), self._pair(best.a, best.b)]

    def may_be_trials(self, a: Op, b: Op) -> bool:
        """Whether two paired launches could as well be unrelated, as when each run tunes in its own way."""
        if any(side.stops_early for side in self._sides):
            return False
        if a.name != b.name:
            return True
        if self._surplus(0, a.name) == 0:
            return False
        return a.site.grid != b.site.grid or any(found.certain for found in scalar_differences(a, b))

    def _pair(self, a: Entry, b: Entry) -> Step:
        self.pending[0].take(a)
        self.pending[1].take(b)
        if a.family != b.family:
            self.pending[0].unpaired[a.family] += 1
            self.pending[1].unpaired[b.family] += 1
            self._other_names[0][a.family], self._other_names[1][b.family] = b.family, a.family
        self._streams[a.op.site.stream] = b.op.site.stream
        self._adrift = False
        return a.op, b.op

    def _drop(self, run: int, entry: Entry) -> Step:
        self.pending[run].take(entry)
        self.pending[run].unpaired[entry.family] += 1
        return (None, entry.op) if run else (entry.op, None)

    def _surplus(self, run: int, family: str) -> int:
        return self.pending[run].unmatched(family) - self.pending[1 - run].unmatched(family)

    def _spare(self, run: int, family: str) -> int:
        """How many ops of a family the other run has no match for, even under the name that it last used."""
        other_name = self._other_names[run].get(family)
        matched = max(self._surplus(1 - run, other_name), 0) if other_name else 0
        return max(self._surplus(run, family) - matched, 0)

    def _alike(self, a: Entry, b: Entry) -> bool:
        if a.family != b.family or a.op.site.kind is OpKind.LAUNCH:
            return a.family == b.family
        if [place is None for place in a.places] != [place is None for place in b.places]:
            # Copies in other directions, unless the host's memory is just pinned in one run.
            ours, theirs = (
                [side.on_host(o) for o in e.op.operands] for side, e in zip(self._sides, (a, b), strict=True)
            )
            return ours == theirs
        if a.op.site.kind is OpKind.COPY or a.scalars == b.scalars or self._agreement(a, b) > 0:
            return True
        # Libraries set their own workspaces, so memsets of two sizes pair only in allocations of one size.
        blocks = [
            [side.process.allocation(place[0]).size for place in entry.places if place]
            for side, entry in zip(self._sides, (a, b), strict=True)
        ]
        return blocks[0] == blocks[1]

    def _obvious(self, a: Entry, b: Entry) -> bool:
        if a.family != b.family or len(a.places) != len(b.places):
            return False
        agreements = list(map(self._places.agreement, a.places, b.places))
        if -1 in agreements:
            return False
        if a.end_state == b.end_state and any(a.end_state) and self._alike(a, b):
            return True
        if 1 not in agreements or self._surplus(0, a.family):
            return False
        return a.scalars == b.scalars or _in_lockstep(a, b)

    def _keep_step_in_a_pool(self, a: Entry, b: Entry, rivals: list[_Match]) -> bool:
        """A pool that reuses its places differently in each run says too little to pair ops out of turn."""
        x, y = a.op, b.op
        if a.request != b.request or (x.launch, x.site.grid) != (y.launch, y.site.grid):
            return False
        if self._surplus(0, a.family) or self._streams.get(x.site.stream) != y.site.stream:
            return False
        if not (self._alike(a, b) and any(map(self._places.is_shuffled, a.places))):
            return False
        shared = _shared_data(a, b)
        if not shared and any(
            self._agreement(rival.a, rival.b) == 1 and not rival.skipped for rival in rivals
        ):
            return False  # Rounding hides the data, and the places are all there is to go by.
        return all(_shared_data(rival.a, rival.b) <= shared for rival in rivals)

    def _search(self, a: Entry, b: Entry) -> tuple[_Match | None, _Match | None]:
        reach = _FAR if self._adrift else _NEAR
        while True:
            for pending in self.pending:
                pending.look_ahead(reach)
                if reach >= _FAR and len(pending.lanes) > 1 and not pending.exhausted:
                    pending.peek_at_other_lanes()
            found = self._best(a, 1, b), self._best(b, 0, a)
            if reach >= _FAR or all(pending.exhausted for pending in self.pending):
                return found
            if all(self._settled(run, head, found[run]) for run, head in enumerate((a, b))):
                return found
            reach *= 4

    def _settled(self, run: int, head: Entry, match: _Match | None) -> bool:
        """Whether looking further ahead is unlikely to find `head` a better partner."""
        if match is None:
            return self.pending[1 - run].unmatched(head.family) <= 0
        if match.a.end_state == match.b.end_state or match.skipped:
            return True
        spare = self._surplus(1 - run, head.family) > 0
        if spare and match.a.scalars != match.b.scalars:
            return False
        in_step = len(self.pending[1 - run].lanes) == 1 and not spare
        agreement = self._agreement(match.a, match.b)
        return in_step or (agreement > 0 and not spare) or (agreement > 0.5 and match.score >= _CONVINCING)

    def _best(self, head: Entry, run: int, other_head: Entry) -> _Match | None:
        """The best partner for `head` among the pending ops of `run`."""
        best = None
        for entry in sorted(set(self._candidates(head, run)), key=lambda entry: entry.op.number):
            a, b = (head, entry) if run else (entry, head)
            if not (self._alike(a, b) or self._renamed(a, b)):
                continue
            score = self._similarity(a, b)
            if entry is other_head:
                score += _SCALARS * self._in_step_afterwards(a, b)
            else:
                score -= _EXPLAINED_SKIP
            if best is None or score > best.score:
                skipped = self.pending[run].blockers(entry, _FAR)
                counts = Counter(blocker.family for blocker in skipped)
                unexplained = sum(max(n - self._spare(run, f), 0) for f, n in counts.items())
                if not (self._adrift and (a.end_state == b.end_state or a.inputs == b.inputs)):
                    score -= _UNEXPLAINED_SKIP * unexplained
                if best is None or score > best.score:
                    best = _Match(score, a, b, skipped, run)
        return best

    def _candidates(self, head: Entry, run: int) -> Iterator[Entry]:
        pending = self.pending[run]
        yield from pending.first(_CANDIDATES)
        for key in (head.family, head.request, head.end_state, head.inputs):
            yield from pending.find(key, _CANDIDATES)
        if 1 < len(pending.lanes) <= _NEAR:
            for lane in pending.lanes:
                yield from pending.find((head.family, *lane), 1)
        partners = self._places.in_b if run else self._places.in_a
        for place in head.places[:_NEAR]:
            if place in partners:
                yield from pending.find(partners[place], _CANDIDATES)

    def _similarity(self, a: Entry, b: Entry) -> float:
        x, y = a.op.site, b.op.site
        score = _shared_data(a, b) + _PLACES * self._agreement(a, b)
        if x.stream in self._streams:
            score += _STREAM if self._streams[x.stream] == y.stream else -_STREAM
        if a.family != b.family:
            return score + (_KEPT_NAME if self._is_kept(a, b) else _NAME)
        return score + _NAME + _SCALARS * (a.scalars == b.scalars) + _SHAPE * (x.grid == y.grid)

    def _is_kept(self, a: Entry, b: Entry) -> bool:
        """Whether either of two kernels is still to come in the other run under its own name."""
        return self.pending[1].unmatched(a.family) > 0 or self.pending[0].unmatched(b.family) > 0

    def _agreement(self, a: Entry, b: Entry) -> float:
        """From -1, where all their places have other partners, to 1, where all correspond."""
        if a.family == b.family and len(a.places) == len(b.places):
            votes = list(map(self._places.agreement, a.places, b.places))
        else:
            in_b, theirs = self._places.in_b, set(b.places)
            votes = [(1 if in_b[p] in theirs else -1) if p in in_b else 0 for p in filter(None, a.places)]
        return sum(votes) / max(1, *(len(entry.places) - entry.places.count(None) for entry in (a, b)))

    def _in_step_afterwards(self, a: Entry, b: Entry) -> bool:
        """Whether other scalars are a one-off. After a lost launch, a step counter would stay shifted."""
        if a.family != b.family or a.scalars == b.scalars or not a.op.args:
            return False
        later = [list(pending.find(a.family, 2))[1:] for pending in self.pending]
        return all(later) and later[0][0].scalars == later[1][0].scalars

    def _renamed(self, a: Entry, b: Entry) -> bool:
        """Whether two kernels of different names do the same job."""
        if not (a.op.site.kernel and b.op.site.kernel):
            return False
        if self._surplus(0, a.family) <= 0 or self._surplus(1, b.family) <= 0:
            return False
        if a.outputs & b.outputs:
            return self._agreement(a, b) >= 0
        known_pair = self._other_names[0].get(a.family) == b.family
        if (
            not known_pair
            and self._spare(0, a.family) * self._spare(1, b.family) == 0
            and self._is_kept(a, b)
        ):
            return False
        if not (a.written and b.written):
            return self._agreement(a, b) == 1 and len(a.places) == len(b.places)
        partners = {self._places.in_b.get(place) for place in a.places if place} - {None}
        shared_inputs = bool(a.inputs & b.inputs) or not partners.isdisjoint(b.places)
        pooled = a.pooled or b.pooled  # Then lengths and earlier partners say little about a block.
        for (here, size), (there, other_size) in product(a.targets.items(), b.targets.items()):
            known = self._places.agreement(here, there)
            alike = known > 0 or (shared_inputs and (pooled or (known == 0 and size == other_size)))
            if alike and self._chain(0, a, here) == self._chain(1, b, there):
                return True
        return False

    def _chain(self, run: int, entry: Entry, place: tuple[int, int]) -> int:
        """How many kernels that the other run lacks go on writing a place. One may do the job of several."""
        length = 0
        for other in self.pending[run].find(place, _NEAR):
            if other.op.number > entry.op.number:
                if (
                    length == _CANDIDATES
                    or place not in other.targets
                    or self.pending[1 - run].unmatched(other.family) > 0
                ):
                    break
                length += 1
        return length


def _shared_data(a: Entry, b: Entry) -> float:
    inputs = len(a.inputs & b.inputs) / max(len(a.inputs), len(b.inputs), 1)
    outputs = len(a.outputs & b.outputs) / max(len(a.outputs), len(b.outputs), 1)
    if a.end_state == b.end_state and any(a.end_state):
        outputs = 1
    return _INPUTS * inputs + _OUTPUTS * outputs


def _in_lockstep(a: Entry, b: Entry) -> bool:
    """Whether two launches stand at the same point of both runs, and differ at most in padding."""
    x, y = a.op, b.op
    if (x.number, x.site.thread, x.site.grid, a.places) != (y.number, y.site.thread, y.site.grid, b.places):
        return False
    return x.site.kind is OpKind.LAUNCH and not scalar_differences(x, y, padding=False)
