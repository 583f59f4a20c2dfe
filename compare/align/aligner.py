"""Pairs the ops of two processes by what they do and which data they touch.

The next op of each run is usually the other's partner. When that is in doubt, a search looks ahead for the
best match of each, and this decides which to take, or which op is extra.
"""

from hiptrace.compare.align.anchors import Anchors
from hiptrace.compare.align.backlog import Backlog, Entry
from hiptrace.compare.align.context import scalar_differences
from hiptrace.compare.align.places import Places
from hiptrace.compare.align.regions import Operators, Step, lone_steps, steps_of
from hiptrace.compare.align.scoring import CONVINCING, Scoring, shared_data
from hiptrace.compare.align.search import FAR, Match, Search
from hiptrace.compare.align.sides import Sides
from hiptrace.compare.facts.xla import kernels_by_module, module_in
from hiptrace.model.ops import Op, OpKind

_LAG = 1024  # How far the other run is searched for an op that seems lost.
_IN_STEP = 4  # How many ops in a row must fit for the runs to be in step.
_PATIENCE = 64  # How often an op may be overtaken before only a convincing partner keeps it from being extra.


class Aligner:
    def __init__(self, sides: Sides, places: Places, operators: Operators) -> None:
        self._sides, self._places = sides, places
        self.backlogs = (Backlog(0, sides[0], operators), Backlog(1, sides[1], operators))
        self._anchors = Anchors(sides, whole_calls=operators.in_both)
        self._overruled = False  # Whether the anchors are a turn off, and have not come back into step.
        self._scoring = Scoring(sides, places, self.backlogs)
        self._search = Search(self.backlogs, places, self._anchors, self._scoring)
        # After an attach, the runs may start far apart. Skipping is free until the first pair is found.
        self._search.adrift = any(side.starts_anywhere for side in sides)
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
        for_a, for_b = self._search.partners(a, b)
        if self._keep_step_in_a_pool(a, b, list(filter(None, (for_a, for_b)))):
            return self._pair(a, b)
        for run, head, match in ((0, a, for_a), (1, b, for_b)):
            hopeless = (
                match is None
                or (head.passed_over > _PATIENCE and match.score < CONVINCING)
                or self._is_of_another_turn(match, a, b)
            )
            if hopeless and self._scoring.surplus(run, head.family) > 0:
                return self._drop(run, head)
        best = max(filter(None, (for_a, for_b)), key=lambda match: match.score, default=None)
        if best is None or (best.score < 0 and (best.a, best.b) != (a, b)):
            if self._scoring.alike(a, b):
                return self._pair(a, b)
            return self._drop(1, b) if self._scoring.surplus(1, b.family) > 0 else self._drop(0, a)
        a.passed_over += 1
        b.passed_over += 1
        skipped = [
            step
            for entry in self.backlogs[best.run].with_blockers(best.skipped)
            for step in self._drop(best.run, entry)
        ]
        # With its next op gone, a run may show a nearer partner.
        replaced = (a, b)[best.run] in best.skipped and not self._scoring.fits(best.a, best.b)
        return skipped if replaced else [*skipped, *self._pair(best.a, best.b)]

    def is_balanced(self, family: str) -> bool:
        return not self._scoring.surplus(0, family)

    def _by_anchors(self, a: Entry, b: Entry) -> list[Step]:
        """Empty if neither op has a partner by those, or that is out of reach."""
        for_a, for_b = self._anchors.partner(0, a), self._anchors.partner(1, b)
        self._overruled &= for_b != self._anchors.number_of(a.op)
        if self._overruled:
            return []
        if (for_a is None) != (for_b is None):
            run, head = (0, a) if for_a is None else (1, b)
            # Of two launches that alternate, one lost looks like the other repeated until the totals are in.
            is_short = a.family == b.family and self._scoring.surplus(run, head.family) < 0
            self._overruled = is_short and self._lost_one(a, b) == 1 - run
            return [] if self._overruled else self._drop(run, head)
        ahead = self.backlogs[0].up_to(for_b, FAR) if for_b else ()
        partner = next((each for each in ahead if self._anchors.number_of(each.op) == for_b), None)
        return self._pair(partner, b) if partner else []

    def _is_of_another_turn(self, match: Match, a: Entry, b: Entry) -> bool:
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
        if (
            self._scoring.surplus(0, a.family) == 0
        ):  # The count may have come even by chance, as extra calls went.
            return not a.is_call or a.shapes == b.shapes or self._scoring.fits_by_place(a, b)
        if a.is_call:
            return (
                a.shapes == b.shapes
                and self._scoring.agreement(a, b) > 0
                and self._scoring.fits_by_place(a, b)
            )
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
        self._scoring.note_pair(a, b)
        self._search.adrift = False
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

    def _obvious(self, a: Entry, b: Entry) -> bool:
        """Whether the next ops of the two runs are partners beyond doubt, which spares the search."""
        if a.family != b.family or len(a.places) != len(b.places):
            return False
        agreements = list(map(self._places.agreement, a.places, b.places))
        if -1 in agreements:
            return False
        if a.end_state == b.end_state and any(a.end_state) and self._scoring.alike(a, b):
            return True
        if (
            not a.op.site.kernel
            and (a.op.number, a.places) == (b.op.number, b.places)
            and self._scoring.alike(a, b)
        ):
            return all(len(backlog.lanes) == 1 for backlog in self.backlogs) and not self._scoring.surplus(
                0, a.family
            )
        if 1 not in agreements or self._scoring.surplus(0, a.family):
            return False
        return a.scalars == b.scalars or _in_lockstep(a, b)

    def _lost_one(self, a: Entry, b: Entry) -> int | None:
        """The run whose next op the other lacks, if the two go on in step without it.

        Totals mislead here, since a loop that lost an op may then need more turns to converge.
        """
        if (
            self._scoring.streams.get(a.op.site.stream, b.op.site.stream) != b.op.site.stream
            or self._search.adrift
        ):
            return None
        for backlog in self.backlogs:
            backlog.look_ahead(_IN_STEP + 1)
        ours, theirs = (list(backlog.first(_IN_STEP + 1)) for backlog in self.backlogs)
        if self._is_shared(a) and self._is_shared(b):  # A fused kernel and its parts fit nothing.
            ours, theirs = (list(filter(self._is_shared, own)) for own in (ours, theirs))
        shifted = [list(zip(ours[1:], theirs, strict=False)), list(zip(ours, theirs[1:], strict=False))]
        fit = [len(pairs) > 1 and all(self._scoring.fits(*pair) for pair in pairs) for pairs in shifted]
        surplus = [self._scoring.surplus(run, head.family) for run, head in enumerate((a, b))]
        for run in sorted((0, 1), key=lambda run: -surplus[run]):
            # A step counter outranks the places, which a loop that swaps two buffers then has the other way.
            counter = a.scalars != b.scalars and len(shifted[run]) > 1
            if surplus[run] > 0 and counter and all(x.request == y.request for x, y in shifted[run]):
                return run
            alone = not fit[1 - run] and len(shifted[run]) == _IN_STEP and len(self.backlogs[run].lanes) == 1
            if fit[run] and (surplus[run] or alone) and not self._scoring.fits(a, b):
                return run
        return None

    def _comes_later(self, run: int, entry: Entry) -> bool:
        """Whether the other run is still to leave the very data that this op, and no near one, leaves."""
        if not self.backlogs[1 - run].will_leave(entry.outputs, FAR):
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
        surplus = self._scoring.surplus(0, a.family)
        if not surplus or a.places == b.places or self._scoring.agreement(a, b):
            return None
        run = int(surplus < 0)
        self.backlogs[run].look_ahead(2)
        _, *following = self.backlogs[run].first(2)
        other = (b, a)[run]
        return run if any((x.family, x.places) == (other.family, other.places) for x in following) else None

    def _is_shared(self, entry: Entry) -> bool:
        return all(backlog.total(entry.family) for backlog in self.backlogs)

    def _keep_step_in_a_pool(self, a: Entry, b: Entry, rivals: list[Match]) -> bool:
        """Whether to pair the next two ops although their places point to other partners, the `rivals`.

        An allocator's pool may hand out its blocks in another order in each run, and then places mislead.
        """
        x, y = a.op, b.op
        if a.request != b.request or (x.launch, x.site.grid) != (y.launch, y.site.grid):
            return False
        if self._scoring.surplus(0, a.family) or self._scoring.streams.get(x.site.stream) != y.site.stream:
            return False
        if not (self._scoring.alike(a, b) and any(map(self._places.is_shuffled, a.places))):
            return False
        shared = shared_data(a, b)
        if not shared and any(
            self._scoring.agreement(rival.a, rival.b) == 1 and not rival.skipped for rival in rivals
        ):
            return False  # Rounding hides the data, and the places are all there is to go by.
        return all(shared_data(rival.a, rival.b) <= shared for rival in rivals)


def _in_lockstep(a: Entry, b: Entry) -> bool:
    """Whether two launches stand at the same point of both runs, and differ at most in padding."""
    x, y = a.op, b.op
    if (x.number, x.site.thread, x.site.grid, a.places) != (y.number, y.site.thread, y.site.grid, b.places):
        return False
    return x.site.kind is OpKind.LAUNCH and not scalar_differences(x, y, padding=False)
