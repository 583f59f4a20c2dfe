"""Looks ahead in one run for the best partner of the other's next op.

An op may be paired out of turn if it does not depend on those that it overtakes. Otherwise those become extra
ops, which is cheap only where their run has more of them than the other.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from hiptrace.compare.align.anchors import Anchors
from hiptrace.compare.align.backlog import Backlog, Entry, in_order
from hiptrace.compare.align.places import Places
from hiptrace.compare.align.scoring import CONVINCING, PERFECT, Scoring
from hiptrace.model.ops import OpKind

# Points lost for each skipped op that the other run should have had too. It is more than equal data and
# scalars can earn, so that a loop whose data repeats does not slip a turn.
_UNEXPLAINED_SKIP = 12
_EXPLAINED_SKIP = 0.5  # For any pairing out of turn, so that the next op wins a tie.

NEAR, FAR = 64, 16384  # How many ops a search reads ahead: at first, and at most.
CANDIDATES = 6  # How many ops are scored for each thing that they could have in common.


class Match(NamedTuple):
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


class Search:
    def __init__(
        self, backlogs: tuple[Backlog, Backlog], places: Places, anchors: Anchors, scoring: Scoring
    ) -> None:
        self._backlogs, self._places, self._anchors, self._scoring = backlogs, places, anchors, scoring
        self.adrift = False  # Whether the runs may be far apart, so that skipping is free.

    def partners(self, a: Entry, b: Entry) -> tuple[Match | None, Match | None]:
        """The best partner of `a` and that of `b`, looking further ahead until both are settled."""
        reach = FAR if self.adrift else NEAR
        while True:
            for backlog in self._backlogs:
                backlog.look_ahead(reach)
                if reach >= FAR and len(backlog.lanes) > 1 and not backlog.exhausted:
                    backlog.peek_at_other_lanes()
            found = self._best(a, 1, b), self._best(b, 0, a)
            if reach >= FAR or all(backlog.exhausted for backlog in self._backlogs):
                return found
            if all(self._settled(run, head, found[run]) for run, head in enumerate((a, b))):
                return found
            reach *= 4

    def _settled(self, run: int, head: Entry, match: Match | None) -> bool:
        """Whether looking further ahead is unlikely to find `head` a better partner."""
        if match is None:
            return self._backlogs[1 - run].unmatched[head.family] <= 0
        if match.a.end_state == match.b.end_state or match.skipped:
            return True
        spare = self._scoring.surplus(1 - run, head.family) > 0
        if spare and match.a.scalars != match.b.scalars:
            return False
        agreement = self._scoring.agreement(match.a, match.b)
        # If all of its memory has other partners, the op that leaves its very data may still come.
        overtaken = agreement == -1 and self._backlogs[1 - run].will_leave(head.outputs, FAR)
        in_step = len(self._backlogs[1 - run].lanes) == 1 and not spare and not overtaken
        return in_step or (agreement > 0 and not spare) or (agreement > 0.5 and match.score >= CONVINCING)

    def _best(self, head: Entry, run: int, other_head: Entry) -> Match | None:
        """The best partner for `head` among the backlog of `run`."""
        best, spare = None, _Memo(partial(self._scoring.spare, run))
        perfect = self._perfect_partner(head, run, spare)
        for entry in in_order({other_head, perfect} if perfect else self._candidates(head, run)):
            a, b = (head, entry) if run else (entry, head)
            if not (self._scoring.alike(a, b) or self._scoring.renamed(a, b)):
                continue
            if (
                entry is not other_head
                and self._anchors
                and not self._anchors.is_free(run, other_head, entry)
            ):
                continue
            if entry is not other_head and self._has_twin(1 - run, entry, head):
                continue
            score = self._scoring.similarity(a, b)
            if entry is other_head:
                score += self._scoring.bonus_in_turn(a, b)
            else:
                score -= _EXPLAINED_SKIP
            best = self._if_better(Match(score, a, b, [], run), best, spare) or best
        return best

    def _perfect_partner(self, head: Entry, run: int, spare: _Memo) -> Entry | None:
        """A launch with the highest score there is, that skips nothing. Only the next op could beat it."""
        backlog = self._backlogs[run]
        entry = next(backlog.find(head.end_state, 1), None) if head.op.site.kernel else None
        if entry is None or entry.is_call or head.is_call or self._anchors:
            return None
        score = self._scoring.similarity(head, entry) if run else self._scoring.similarity(entry, head)
        return (
            entry if score == PERFECT and not any(backlog.blockers(entry, FAR, spare.__getitem__)) else None
        )

    def _if_better(self, match: Match, best: Match | None, spare: _Memo) -> Match | None:
        """The match with the ops that it skips, and their cost. It gives up once it cannot beat `best`."""
        score, a, b, _, run = match
        least = best.score if best else -math.inf
        if score <= least:
            return None
        cost = (
            0 if self.adrift and (a.end_state == b.end_state or a.inputs == b.inputs) else _UNEXPLAINED_SKIP
        )
        skipped, unexplained = [], 0  # The second counts those that the other run should have had too.
        counts: dict[str, int] = {}
        for each in self._backlogs[run].blockers((a, b)[run], FAR, spare.__getitem__):
            skipped.append(each)
            counts[each.family] = count = counts.get(each.family, 0) + 1
            unexplained += count > spare[each.family]
            if score - cost * unexplained <= least:
                return None
        if a.family != b.family:
            unexplained += self._given_up(run, skipped, a, b)
        elif a.is_call and b.is_call:
            unexplained += self._backlogs[run].skips_a_turn((a, b)[run], spare[a.family], NEAR)
        score -= cost * unexplained
        return Match(score, a, b, in_order(skipped), run) if score > least else None

    def _given_up(self, run: int, skipped: list[Entry], a: Entry, b: Entry) -> int:
        """How many more of the skipped ops count against a pair of two different kernels.

        A mere likeness is no reason to give up a copy, or a kernel that both runs have, unless that is the
        one launch of it that the other run lost.
        """
        kernels = (
            x.family for x in skipped if x.op.site.kernel and self._scoring.surplus(run, x.family) != 1
        )
        shared = (f for f in kernels if f not in (a.family, b.family) and self._backlogs[1 - run].total(f))
        return sum(each.family == OpKind.COPY.value for each in skipped) + len(list(shared))

    def _has_twin(self, run: int, entry: Entry, rival: Entry) -> bool:
        """Whether a copy's very data is still to be copied in `run`, by another op than `rival`."""
        if entry.op.site.kind is not OpKind.COPY or not any(entry.end_state):
            return False
        twins = [twin for twin in self._backlogs[run].find(entry.end_state, 2) if twin is not rival]
        if entry.end_state != rival.end_state:
            return bool(twins)
        # The rival has the same data too, as when one array is uploaded twice. Then the place decides.
        return any(twin.places == entry.places != rival.places for twin in twins)

    def _candidates(self, head: Entry, run: int) -> set[Entry]:
        backlog, partners = self._backlogs[run], self._places.in_b if run else self._places.in_a
        places = [partners[place] for place in head.places[:NEAR] if place in partners]
        found = set(backlog.first(CANDIDATES))
        for key in (head.family, head.request, head.end_state, head.inputs, *places):
            found.update(backlog.find(key, CANDIDATES))
        for lane in backlog.lanes if 1 < len(backlog.lanes) <= NEAR else ():
            found.update(backlog.find((head.family, *lane), 1))
        return found
