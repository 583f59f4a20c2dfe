"""Pairs the ops of two processes by what they do and which data they touch.

The next op of each run is usually the other's partner. When that is in doubt, each looks ahead in the other
run for its best match. An op may be paired out of turn if it does not depend on those that it overtakes.
Otherwise those become extra ops, which is cheap only where their run has more of them than the other.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

from hiptrace.compare.align.anchors import Anchors
from hiptrace.compare.align.backlog import Backlog, Entry, in_order
from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.places import Place, Places
from hiptrace.compare.align.regions import Operators, Step, lone_steps, steps_of
from hiptrace.compare.align.sides import Sides
from hiptrace.compare.facts.xla import kernels_by_module, module_in
from hiptrace.model.ops import Op, OpKind

# A candidate pair scores points for what its ops have in common, and loses some for the ops that it skips.
# The weights are not derived from anything: they rank the evidence, and tests/compare holds them in place.
_NAME = 4  # The same kernel, or one that only A has against one that only B has.
_KEPT_NAME = 2  # Two kernels, of which one still appears in the other run, so it was hardly replaced.
_INPUTS = 3  # Times the share of inputs with equal digests.
_OUTPUTS = 4  # Times the share of outputs with equal digests.
_PLACES = 4  # Times how well their memory corresponds, from -1 to 1.
_SCALARS = 4
_SHAPE = _STREAM = 1  # The same grid, and corresponding streams, are weak signs.
_PERFECT = _NAME + _INPUTS + _OUTPUTS + _PLACES + _SCALARS + _SHAPE + _STREAM
_CONVINCING = 12  # A name and two more strong signs.
# For each skipped op that the other run should have had too. It is more than equal data and scalars can earn,
# so that a loop whose data repeats does not slip a turn.
_UNEXPLAINED_SKIP = 12
_EXPLAINED_SKIP = 0.5  # For any pairing out of turn, so that the next op wins a tie.

_NEAR, _FAR = 64, 16384  # How many ops a search reads ahead: at first, and at most.
_LAG = 1024  # How far the other run is searched for an op that seems lost.
_CANDIDATES = 6  # How many ops are scored for each thing that they could have in common.
_WORD_BYTES = 8
_IN_STEP = 4  # How many ops in a row must fit for the runs to be in step.
_PATIENCE = 64  # How often an op may be overtaken before only a convincing partner keeps it from being extra.


class _Match(NamedTuple):
    score: float
    a: Entry
    b: Entry
    skipped: list[Entry]
    run: int  # The run whose ops are skipped.


class _Memo(dict[str, int]):
    """Asks once for each family."""

    def __init__(self, ask: Callable[[str], int]) -> None:
        self._ask = ask

    def __missing__(self, family: str) -> int:
        self[family] = answer = self._ask(family)
        return answer


class Aligner:
    def __init__(self, sides: Sides, places: Places, operators: Operators) -> None:
        self._sides, self._places = sides, places
        self.backlogs = (Backlog(0, sides[0], operators), Backlog(1, sides[1], operators))
        self._anchors = Anchors(sides, whole_calls=operators.in_both)
        self._overruled = False  # Whether the anchors are a turn off, and have not come back into step.
        self._streams: dict[int, int] = {}  # B's stream for each of A's, as last paired.
        # For each run, the other's kernel that one of its own was last paired with.
        self._other_names: tuple[dict[str, str], dict[str, str]] = {}, {}
        self._latest = Counter[int](), Counter[int]()  # For each run and stream, the last op that is paired.
        # After an attach, the runs may start far apart. Skipping is free until the first pair is found.
        self._adrift = any(side.starts_anywhere for side in sides)
        ours, theirs = (kernels_by_module(side.process, side.trial_sites) for side in sides)
        self.recompiled = {module for module in ours.keys() & theirs if ours[module] != theirs[module]}

    def is_recompiled(self, op: Op) -> bool:
        """Whether XLA gave its module other kernels in the other run. Then no name shows a partner."""
        uploads = any(operand.allocation is None for operand in op.operands)
        return bool(self.recompiled) and not uploads and module_in(op.marker) in self.recompiled

    def advance(self) -> list[Step]:
        """The next pair, after any extra ops that must come first. Empty at the end."""
        a, b = self.backlogs[0].head(), self.backlogs[1].head()
        if a is None or b is None:
            return self._drop(0, a) if a else self._drop(1, b) if b else []
        if self.recompiled and (self.is_recompiled(a.op) or self.is_recompiled(b.op)):
            return self._drop(0, a) if self.is_recompiled(a.op) else self._drop(1, b)
        if self._anchors and (steps := self._by_anchors(a, b)):
            return steps
        if (run := self._with_extra_memset(a, b)) is not None:
            return self._drop(run, (a, b)[run])
        if self._obvious(a, b):
            return self._pair(a, b)
        if (run := self._lost_one(a, b)) is not None and not self._comes_later(run, (a, b)[run]):
            return [step._replace(lost=True) for step in self._drop(run, (a, b)[run])]
        for_a, for_b = self._search(a, b)
        if self._keep_step_in_a_pool(a, b, list(filter(None, (for_a, for_b)))):
            return self._pair(a, b)
        for run, head, match in ((0, a, for_a), (1, b, for_b)):
            hopeless = (
                match is None
                or (head.passed_over > _PATIENCE and match.score < _CONVINCING)
                or self._is_of_another_turn(match, a, b)
            )
            if hopeless and self._surplus(run, head.family) > 0:
                return self._drop(run, head)
        best = max(filter(None, (for_a, for_b)), key=lambda match: match.score, default=None)
        if best is None or (best.score < 0 and (best.a, best.b) != (a, b)):
            if self._alike(a, b):
                return self._pair(a, b)
            return self._drop(1, b) if self._surplus(1, b.family) > 0 else self._drop(0, a)
        a.passed_over += 1
        b.passed_over += 1
        skipped = [
            step
            for entry in self.backlogs[best.run].with_blockers(best.skipped)
            for step in self._drop(best.run, entry)
        ]
        # With its next op gone, a run may show a nearer partner.
        replaced = (a, b)[best.run] in best.skipped and not self._fits(best.a, best.b)
        return skipped if replaced else [*skipped, *self._pair(best.a, best.b)]

    def is_balanced(self, family: str) -> bool:
        return not self._surplus(0, family)

    def _by_anchors(self, a: Entry, b: Entry) -> list[Step]:
        """Empty if neither op has a partner by those, or that is out of reach."""
        for_a, for_b = self._anchors.partner(0, a), self._anchors.partner(1, b)
        self._overruled &= for_b != self._anchors.number_of(a.op)
        if self._overruled:
            return []
        if (for_a is None) != (for_b is None):
            run, head = (0, a) if for_a is None else (1, b)
            # Of two launches that alternate, one lost looks like the other repeated until the totals are in.
            is_short = a.family == b.family and self._surplus(run, head.family) < 0
            self._overruled = is_short and self._lost_one(a, b) == 1 - run
            return [] if self._overruled else self._drop(run, head)
        ahead = self.backlogs[0].up_to(for_b, _FAR) if for_b else ()
        partner = next((each for each in ahead if self._anchors.number_of(each.op) == for_b), None)
        return self._pair(partner, b) if partner else []

    def _is_of_another_turn(self, match: _Match, a: Entry, b: Entry) -> bool:
        """Whether a partner further on has the buffers the other way round, as in a loop that swaps two."""
        ours, theirs = match.a, match.b
        if (ours, theirs) == (a, b) or ours.family != theirs.family or ours.outputs & theirs.outputs:
            return False
        expected = zip(map(self._places.expected_in_b, ours.places), theirs.places, strict=False)
        swapped = any(place and place != actual and place in theirs.places for place, actual in expected)
        return swapped and not (ours.pooled or theirs.pooled)

    def _is_sure(self, a: Entry, b: Entry) -> bool:
        """False if two partners could as well be unrelated, as when each run tunes itself in its own way."""
        if a.end_state == b.end_state or not a.op.site.kernel:
            return True
        if a.family != b.family or self._is_continued(0, a) or self._is_continued(1, b):
            return False
        if self._surplus(0, a.family) == 0:  # The count may have come even by chance, as extra calls went.
            return not a.is_call or a.shapes == b.shapes or self._fits_by_place(a, b)
        if a.is_call:
            return a.shapes == b.shapes and self._agreement(a, b) > 0 and self._fits_by_place(a, b)
        x, y = a.op, b.op
        shaped_alike = x.site.geometry == y.site.geometry
        return shaped_alike and not any(found.certain for found in scalar_differences(x, y))

    def _is_continued(self, run: int, entry: Entry) -> bool:
        """Whether a kernel that the other run lacks goes on with its output, which is then only half done."""
        following = self.backlogs[run].head()
        if not (following and following.op.site.kernel) or self.backlogs[1 - run].total(following.family):
            return False
        return not following.written.keys().isdisjoint(entry.targets)

    def _pair(self, a: Entry, b: Entry) -> list[Step]:
        self.backlogs[0].take(a)
        self.backlogs[1].take(b)
        if a.family != b.family:
            self.backlogs[0].unmatched[a.family] -= 1
            self.backlogs[1].unmatched[b.family] -= 1
            self._other_names[0][a.family], self._other_names[1][b.family] = b.family, a.family
        self._streams[a.op.site.stream] = b.op.site.stream
        for latest, op in zip(self._latest, (a.op, b.op), strict=True):
            latest[op.site.stream] = max(latest[op.site.stream], op.number)
        self._adrift = False
        sure = self._is_sure(a, b)
        return (
            steps_of(self._sides, a.ops, b.ops, sure=sure)
            if a.is_call or b.is_call
            else [Step(a.ops, b.ops, sure)]
        )

    def _drop(self, run: int, entry: Entry) -> list[Step]:
        self.backlogs[run].take(entry)
        self.backlogs[run].unmatched[entry.family] -= 1
        return lone_steps(run, entry.ops)

    def _surplus(self, run: int, family: str) -> int:
        """How many more ops of a family this run has than the other, apart from those found extra."""
        return self.backlogs[run].unmatched[family] - self.backlogs[1 - run].unmatched[family]

    def _spare(self, run: int, family: str) -> int:
        """The surplus of a family, less what the other run has instead under another name."""
        if (surplus := self._surplus(run, family)) <= 0:
            return 0
        other_name = self._other_names[run].get(family)
        return max(surplus - max(self._surplus(1 - run, other_name), 0), 0) if other_name else surplus

    def _alike(self, a: Entry, b: Entry) -> bool:
        """Whether they are the same kind of op, whatever their data."""
        if a.family != b.family or a.op.site.kind is OpKind.LAUNCH or a.op.site.kind is not b.op.site.kind:
            return a.family == b.family
        if [place is None for place in a.places] != [place is None for place in b.places]:
            # Copies in other directions, unless the host's memory is just pinned in one run.
            ours, theirs = (
                [side.on_host(o) for o in e.operands] for side, e in zip(self._sides, (a, b), strict=True)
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
        """Whether the next ops of the two runs are partners beyond doubt, which spares the search."""
        if a.family != b.family or len(a.places) != len(b.places):
            return False
        agreements = list(map(self._places.agreement, a.places, b.places))
        if -1 in agreements:
            return False
        if a.end_state == b.end_state and any(a.end_state) and self._alike(a, b):
            return True
        if not a.op.site.kernel and (a.op.number, a.places) == (b.op.number, b.places) and self._alike(a, b):
            return all(len(backlog.lanes) == 1 for backlog in self.backlogs) and not self._surplus(
                0, a.family
            )
        if 1 not in agreements or self._surplus(0, a.family):
            return False
        return a.scalars == b.scalars or _in_lockstep(a, b)

    def _lost_one(self, a: Entry, b: Entry) -> int | None:
        """The run whose next op the other lacks, if the two go on in step without it.

        Totals mislead here, since a loop that lost an op may then need more turns to converge.
        """
        if self._streams.get(a.op.site.stream, b.op.site.stream) != b.op.site.stream or self._adrift:
            return None
        for backlog in self.backlogs:
            backlog.look_ahead(_IN_STEP + 1)
        ours, theirs = (list(backlog.first(_IN_STEP + 1)) for backlog in self.backlogs)
        if self._is_shared(a) and self._is_shared(b):  # A fused kernel and its parts fit nothing.
            ours, theirs = (list(filter(self._is_shared, own)) for own in (ours, theirs))
        shifted = [list(zip(ours[1:], theirs, strict=False)), list(zip(ours, theirs[1:], strict=False))]
        fit = [len(pairs) > 1 and all(self._fits(*pair) for pair in pairs) for pairs in shifted]
        surplus = [self._surplus(run, head.family) for run, head in enumerate((a, b))]
        for run in sorted((0, 1), key=lambda run: -surplus[run]):
            # A step counter outranks the places, which a loop that swaps two buffers then has the other way.
            counter = a.scalars != b.scalars and len(shifted[run]) > 1
            if surplus[run] > 0 and counter and all(x.request == y.request for x, y in shifted[run]):
                return run
            alone = not fit[1 - run] and len(shifted[run]) == _IN_STEP and len(self.backlogs[run].lanes) == 1
            if fit[run] and (surplus[run] or alone) and not self._fits(a, b):
                return run
        return None

    def _comes_later(self, run: int, entry: Entry) -> bool:
        """Whether the other run is still to leave the very data that this op, and no near one, leaves."""
        if not self.backlogs[1 - run].will_leave(entry.outputs, _FAR):
            return False  # Reading ahead for nothing would offer later searches the ops of another turn.
        for backlog in self.backlogs:
            backlog.look_ahead(_LAG)
        own, others = (list(self.backlogs[side].find(entry.end_state, 2)) for side in (run, 1 - run))
        twins = [x for x in others if x.request == entry.request and x.inputs == entry.inputs]
        return len(own) == len(twins) == 1

    def _with_extra_memset(self, a: Entry, b: Entry) -> int | None:
        """The run whose next memset the other lacks, in a series that clears new arrays.

        Cleared arrays all look alike. So it goes by the allocations' numbers, which correspond as long as
        both runs have made equally many calls.
        """
        if not (a.family == b.family == OpKind.MEMSET.value and a.op.number == b.op.number):
            return None
        surplus = self._surplus(0, a.family)
        if not surplus or a.places == b.places or self._agreement(a, b):
            return None
        run = int(surplus < 0)
        self.backlogs[run].look_ahead(2)
        _, *following = self.backlogs[run].first(2)
        other = (b, a)[run]
        return run if any((x.family, x.places) == (other.family, other.places) for x in following) else None

    def _is_shared(self, entry: Entry) -> bool:
        return all(backlog.total(entry.family) for backlog in self.backlogs)

    def _fits(self, a: Entry, b: Entry) -> bool:
        return self._alike(a, b) and (a.is_call or self._fits_by_place(a, b))

    def _fits_by_place(self, a: Entry, b: Entry) -> bool:
        return -1 not in map(self._places.agreement, a.places, b.places)

    def _keep_step_in_a_pool(self, a: Entry, b: Entry, rivals: list[_Match]) -> bool:
        """Whether to pair the next two ops although their places point to other partners, the `rivals`.

        An allocator's pool may hand out its blocks in another order in each run, and then places mislead.
        """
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
        """The best partner of `a` and that of `b`, looking further ahead until both are settled."""
        reach = _FAR if self._adrift else _NEAR
        while True:
            for backlog in self.backlogs:
                backlog.look_ahead(reach)
                if reach >= _FAR and len(backlog.lanes) > 1 and not backlog.exhausted:
                    backlog.peek_at_other_lanes()
            found = self._best(a, 1, b), self._best(b, 0, a)
            if reach >= _FAR or all(backlog.exhausted for backlog in self.backlogs):
                return found
            if all(self._settled(run, head, found[run]) for run, head in enumerate((a, b))):
                return found
            reach *= 4

    def _settled(self, run: int, head: Entry, match: _Match | None) -> bool:
        """Whether looking further ahead is unlikely to find `head` a better partner."""
        if match is None:
            return self.backlogs[1 - run].unmatched[head.family] <= 0
        if match.a.end_state == match.b.end_state or match.skipped:
            return True
        spare = self._surplus(1 - run, head.family) > 0
        if spare and match.a.scalars != match.b.scalars:
            return False
        agreement = self._agreement(match.a, match.b)
        # If all of its memory has other partners, the op that leaves its very data may still come.
        overtaken = agreement == -1 and self.backlogs[1 - run].will_leave(head.outputs, _FAR)
        in_step = len(self.backlogs[1 - run].lanes) == 1 and not spare and not overtaken
        return in_step or (agreement > 0 and not spare) or (agreement > 0.5 and match.score >= _CONVINCING)

    def _best(self, head: Entry, run: int, other_head: Entry) -> _Match | None:
        """The best partner for `head` among the backlog of `run`."""
        best, spare = None, _Memo(partial(self._spare, run))
        perfect = self._perfect_partner(head, run, spare)
        for entry in in_order({other_head, perfect} if perfect else self._candidates(head, run)):
            a, b = (head, entry) if run else (entry, head)
            if not (self._alike(a, b) or self._renamed(a, b)):
                continue
            if (
                entry is not other_head
                and self._anchors
                and not self._anchors.is_free(run, other_head, entry)
            ):
                continue
            if entry is not other_head and self._has_twin(1 - run, entry, head):
                continue
            score = self._similarity(a, b)
            if entry is other_head:
                score += _SCALARS * self._in_step_afterwards(a, b)
            else:
                score -= _EXPLAINED_SKIP
            best = self._if_better(_Match(score, a, b, [], run), best, spare) or best
        return best

    def _perfect_partner(self, head: Entry, run: int, spare: _Memo) -> Entry | None:
        """A launch with the highest score there is, that skips nothing. Only the next op could beat it."""
        backlog = self.backlogs[run]
        entry = next(backlog.find(head.end_state, 1), None) if head.op.site.kernel else None
        if entry is None or entry.is_call or head.is_call or self._anchors:
            return None
        score = self._similarity(head, entry) if run else self._similarity(entry, head)
        return (
            entry if score == _PERFECT and not any(backlog.blockers(entry, _FAR, spare.__getitem__)) else None
        )

    def _if_better(self, match: _Match, best: _Match | None, spare: _Memo) -> _Match | None:
        """The match with the ops that it skips, and their cost. It gives up once it cannot beat `best`."""
        score, a, b, _, run = match
        least = best.score if best else -math.inf
        if score <= least:
            return None
        cost = (
            0 if self._adrift and (a.end_state == b.end_state or a.inputs == b.inputs) else _UNEXPLAINED_SKIP
        )
        skipped, unexplained = [], 0  # The second counts those that the other run should have had too.
        counts: dict[str, int] = {}
        for each in self.backlogs[run].blockers((a, b)[run], _FAR, spare.__getitem__):
            skipped.append(each)
            counts[each.family] = count = counts.get(each.family, 0) + 1
            unexplained += count > spare[each.family]
            if score - cost * unexplained <= least:
                return None
        if a.family != b.family:
            unexplained += self._given_up(run, skipped, a, b)
        elif a.is_call and b.is_call:
            unexplained += self.backlogs[run].skips_a_turn((a, b)[run], spare[a.family], _NEAR)
        score -= cost * unexplained
        return _Match(score, a, b, in_order(skipped), run) if score > least else None

    def _given_up(self, run: int, skipped: list[Entry], a: Entry, b: Entry) -> int:
        """How many more of the skipped ops count against a pair of two different kernels.

        A mere likeness is no reason to give up a copy, or a kernel that both runs have, unless that is the
        one launch of it that the other run lost.
        """
        kernels = (x.family for x in skipped if x.op.site.kernel and self._surplus(run, x.family) != 1)
        shared = (f for f in kernels if f not in (a.family, b.family) and self.backlogs[1 - run].total(f))
        return sum(each.family == OpKind.COPY.value for each in skipped) + len(list(shared))

    def _has_twin(self, run: int, entry: Entry, rival: Entry) -> bool:
        """Whether a copy's very data is still to be copied in `run`, by another op than `rival`."""
        if entry.op.site.kind is not OpKind.COPY or not any(entry.end_state):
            return False
        twins = [twin for twin in self.backlogs[run].find(entry.end_state, 2) if twin is not rival]
        if entry.end_state != rival.end_state:
            return bool(twins)
        # The rival has the same data too, as when one array is uploaded twice. Then the place decides.
        return any(twin.places == entry.places != rival.places for twin in twins)

    def _candidates(self, head: Entry, run: int) -> set[Entry]:
        backlog, partners = self.backlogs[run], self._places.in_b if run else self._places.in_a
        places = [partners[place] for place in head.places[:_NEAR] if place in partners]
        found = set(backlog.first(_CANDIDATES))
        for key in (head.family, head.request, head.end_state, head.inputs, *places):
            found.update(backlog.find(key, _CANDIDATES))
        for lane in backlog.lanes if 1 < len(backlog.lanes) <= _NEAR else ():
            found.update(backlog.find((head.family, *lane), 1))
        return found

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
        return self.backlogs[1].unmatched[a.family] > 0 or self.backlogs[0].unmatched[b.family] > 0

    def _agreement(self, a: Entry, b: Entry) -> float:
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
        later = [list(backlog.find(a.family, 2))[1:] for backlog in self.backlogs]
        if not all(later) or later[0][0].scalars != later[1][0].scalars:
            return False
        # Another thread's launch says nothing of these two, since threads start in any order.
        return all(
            after.op.site.thread == own.op.site.thread for (after,), own in zip(later, (a, b), strict=True)
        )

    def _renamed(self, a: Entry, b: Entry) -> bool:
        """Whether two kernels of different names do the same job."""
        if not (a.op.site.kernel and b.op.site.kernel):
            return False
        if a.is_call or b.is_call:  # One module calls another operator, on tensors of the same shapes.
            module, alone = (
                a.op.site.scope.module,
                not (self.backlogs[1].total(a.family) or self.backlogs[0].total(b.family)),
            )
            return bool(module) and module == b.op.site.scope.module and alone and a.shapes == b.shapes
        if self._surplus(0, a.family) <= 0 or self._surplus(1, b.family) <= 0:
            return False
        if a.outputs & b.outputs:
            return self._agreement(a, b) >= 0
        if self._is_overtaken(0, a) != self._is_overtaken(1, b):
            return False  # One comes before some pair and the other after it, as two turns of a loop do.
        known_pair = self._other_names[0].get(a.family) == b.family
        if (
            not known_pair
            and self._spare(0, a.family) * self._spare(1, b.family) == 0
            and self._is_kept(a, b)
        ):
            return False
        if not (a.written and b.written):
            return self._agreement(a, b) == 1 and len(a.places) == len(b.places)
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
        for other in self.backlogs[run].find(place, _NEAR):
            if other.number > entry.number:
                if (
                    length == _CANDIDATES
                    or place not in other.targets
                    or self.backlogs[1 - run].unmatched[other.family] > 0
                ):
                    break
                length += 1
        return length


def _shared_data(a: Entry, b: Entry) -> float:
    outputs = 1 if a.end_state == b.end_state and any(a.end_state) else _share(a.outputs, b.outputs)
    return _INPUTS * _share(a.inputs, b.inputs) + _OUTPUTS * outputs


def _share(ours: frozenset[bytes], theirs: frozenset[bytes]) -> float:
    return 0 if ours.isdisjoint(theirs) else len(ours & theirs) / max(len(ours), len(theirs))


def _in_lockstep(a: Entry, b: Entry) -> bool:
    """Whether two launches stand at the same point of both runs, and differ at most in padding."""
    x, y = a.op, b.op
    if (x.number, x.site.thread, x.site.grid, a.places) != (y.number, y.site.thread, y.site.grid, b.places):
        return False
    return x.site.kind is OpKind.LAUNCH and not scalar_differences(x, y, padding=False)
