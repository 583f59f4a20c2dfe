"""Finds the partner of each op as it comes, and keeps the place in the recorded run.

An op that does not fit the place may mean that B has lost some of A's ops, or has some more of its own. Only
what follows can tell. To skip ahead wrongly would put B into a later state than its host expects, so the
follower waits for proof, and meanwhile lets B run free.
"""

from collections.abc import Callable, Hashable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from hiptrace.compare.align.places import place_of
from hiptrace.compare.steering.likeness import Likeness, Partners
from hiptrace.compare.steering.script import Script, job_of, keys_of
from hiptrace.model.ops import Op

_CANDIDATES = 4  # For each key, ahead of the place. Half as many are tried behind it.
_LONGEST_STEP = 32  # Of A's launches, how many may do the job of B's unpaired ones.
_LONGEST_DETOUR = 8  # So many launches may be no more than a look at a residual.
_REMEMBERED_JOBS = 1 << 16


class _Streak(NamedTuple):
    """Unpaired ops of B's that fit A's one after another, somewhere ahead."""

    start: int  # The index of the first such op of A's.
    last: int
    lacking: int  # How many more it takes to go there.


class Follower:
    def __init__(
        self, script: Script, likeness: Likeness, on_passed: Callable[[Op], None], *, adrift: bool
    ) -> None:
        """`adrift` says that A's recording began somewhere in the program."""
        self.script, self._likeness, self._on_passed, self._adrift = script, likeness, on_passed, adrift
        self._jobs: set[Hashable] = set()  # Those that B has launched.
        self._passed_jobs: set[Hashable] = set()  # Those of A's that have gone by with no partner.
        self._last_job: Hashable = None
        self.moves = 0  # Of the place.
        self.is_in_step = True  # Whether the last output that could be compared now agrees.
        self._streak: _Streak | None = None
        self._went_its_own_way = False  # Whether B has had a launch with no partner since a sure pair.
        self._last_was_own = False  # Whether its latest op is one.
        self._skip_mattered = False  # Whether the inputs differed behind the launches that were last skipped.

    def pair(self, op: Op) -> Partners | None:
        found = self._find(op)
        for jobs in (self._jobs, self._passed_jobs):
            if len(jobs) > _REMEMBERED_JOBS:
                jobs.clear()
        if op.site.kernel:
            self._last_job = job_of(op)
            self._jobs.add(self._last_job)
        if found:
            by_streak = self._streak is not None and found.index > self._streak.start
            # Among other kernels, one name may stand for many jobs. So do a framework's generic kernels.
            by_order = (by_streak or not self._went_its_own_way) and not any(x.view for x in op.operands)
            found.is_sure = found.agree or by_order
            self._went_its_own_way &= not found.is_sure
            skips = found.index > self.script.place
            if skips and self._skipped(found.index):
                self._skip_mattered = not found.are_equal
            self.move_to(found.index, take=found.is_one_kernel)
            if skips and found.are_apart:  # What those ops wrote may be why the inputs differ.
                found.votes = self._likeness.votes_of(found.pairs)
            for pair in found.pairs:
                if (here := place_of(pair.a)) and (there := place_of(pair.b)):
                    self._likeness.places.learn(here, there)
        self._last_was_own = bool(op.site.kernel) and not (found and found.is_one_kernel)
        self._went_its_own_way |= self._last_was_own
        return found

    def is_past(self, launch: int) -> bool:
        """Whether B has done the job of that launch of A's, or may have, with kernels of its own."""
        script = self.script
        if script.launch >= launch or not self._last_was_own or launch - script.launch > _LONGEST_STEP:
            return script.launch >= launch
        ahead = (op for op in self._skipped(script.place + 4 * _LONGEST_STEP) if op.launch <= launch)
        return all(job in self._passed_jobs and job not in self._jobs for job in map(job_of, ahead))

    def move_to(self, index: int, *, take: bool = False) -> None:
        for op in self.script.move_to(index, take=take):
            self._passed_jobs.add(job_of(op))
            self._on_passed(op)
        self._streak, self._adrift = None, False
        self.moves += 1

    def _find(self, op: Op) -> Partners | None:
        """By the best evidence first: the data, then the order."""
        weighed = []
        for index in self._candidates(op):
            if found := self._likeness.weigh(index, self.script.ops[index], op):
                if found.agree and not found.displaced and found.have_equal_scalars and self._may_go(found):
                    return found
                weighed.append(found)
        due = [each for each in weighed if each.index >= self.script.place and not self._skipped(each.index)]
        if overtaken := self._overtaken(op, due):
            return overtaken
        ahead = [each for each in weighed if each.index >= self.script.place and _are_alike(*each.ops)]
        if self._adrift or not ahead:
            return None
        # A step counter that fits a later launch suggests that B has lost some.
        ahead = [each for each in ahead if each.have_equal_scalars] or ahead
        in_turn = [each for each in ahead if not self._skipped(each.index)]
        continuing = self._continuing(ahead)
        # An extra launch looks like the loss of a whole turn. Only a step counter tells them apart.
        has_lost = not in_turn or (self._streak and len(self._skipped(self._streak.start)) <= 1)
        # B has come round to the job that it seemed to lose, but not with the data that A had for that.
        if continuing and op.site.kernel and due and has_lost and not any(each.agree for each in in_turn):
            return continuing
        likely = (
            (each for each in in_turn if not each.displaced),
            (each for each in ahead if each.agree and not each.displaced and self._may_go(each)),
            (each for each in in_turn if each.agree),  # A pool may hand out other blocks.
            (each for each in ahead if not each.displaced and self._is_after_another_way(each)),
        )
        return next(chain(*likely), None) or self._by_streak(op, ahead, continuing)

    def _candidates(self, op: Op) -> Iterator[int]:
        script, seen = self.script, set()
        job, *others = keys_of(op)
        # An op that was passed over may still come, unless its lane has the same job next: then B lost it.
        due = [x for x in islice(script.ahead(job, script.place), 1) if not self._skipped(x)]
        lanes = [_lane_of(script.ops[each]) for each in due]
        behind = (each for each in script.behind(job) if _lane_of(script.ops[each]) not in lanes)
        in_streak = script.ahead(job, self._streak.last + 1) if self._streak else ()
        for index in chain(
            islice(script.ahead(job, script.place), 16 * _CANDIDATES if self._adrift else _CANDIDATES),
            islice(behind, _CANDIDATES // 2),
            islice(in_streak, 1),
            *(islice(script.ahead(key, script.place), _CANDIDATES // 2) for key in others),
        ):
            if index not in seen:
                seen.add(index)
                yield index

    def _overtaken(self, op: Op, due: list[Partners]) -> Partners | None:
        """An op that was passed over, and had these very inputs. Independent jobs may come in any order.

        A launch that B lost can fit too: a generator that misses a draw keeps its state for the next one.
        Then the loss has shown in the data, and the next draw is among `due`, the ops whose turn it is.
        """
        fits = (each.is_one_kernel and each.have_equal_scalars and not each.displaced for each in due)
        if self._skip_mattered and any(fits):
            return None
        for index in islice(self.script.behind(job_of(op)), _CANDIDATES) if op.site.kernel else ():
            found = self._likeness.weigh(index, self.script.ops[index], op)
            if found and found.are_equal and found.have_equal_scalars and not found.displaced:
                return found
        return None

    def _skipped(self, index: int) -> list[Op]:
        """The launches between the place and that op; one more than the longest step, at most."""
        ops = (self.script.ops[each] for each in self.script.between(self.script.place, index))
        return list(islice((op for op in ops if op.site.kernel), _LONGEST_STEP + 1))

    def _may_go(self, found: Partners) -> bool:
        """Whether data that agrees is reason to skip the launches before it.

        A fill agrees in every turn of a loop, and late in a solver all data nearly does. So do the
        coefficients of a kernel that works in place.
        """
        skipped = self._skipped(found.index)
        if found.ops[0].site.kernel:
            return found.are_equal or self._are_foreign(skipped)
        has_input = any(pair.a.before and pair.a.allocation for pair in found.pairs)
        return not skipped or (has_input and self._are_foreign(skipped))

    def _is_after_another_way(self, found: Partners) -> bool:
        """Whether B has just launched kernels of its own, and A some of its own."""
        skipped = self._skipped(found.index)
        return self._went_its_own_way and len(skipped) <= _LONGEST_STEP and self._are_foreign(skipped)

    def _are_foreign(self, launches: list[Op]) -> bool:
        return not any(job_of(op) in self._jobs for op in launches)

    def _continuing(self, ahead: list[Partners]) -> Partners | None:
        streak = self._streak
        fitting = (each for each in ahead if streak and 0 < each.index - streak.last <= _LONGEST_STEP)
        return min(fitting, key=_rank, default=None)

    def _by_streak(self, op: Op, ahead: list[Partners], continuing: Partners | None) -> Partners | None:
        """It takes more fitting launches of B's than those of A's that are then taken for lost."""
        if continuing and self._streak:
            self._streak = _Streak(
                self._streak.start, continuing.index, self._streak.lacking - bool(op.site.kernel)
            )
            return None if self._streak.lacking else continuing
        first = min(ahead, key=_rank)
        skipped = self._skipped(first.index)
        # If A comes to that op as B has, B may only do in every turn what A does in some.
        same_way = skipped and job_of(skipped[-1]) == self._last_job
        margin = _LONGEST_DETOUR if same_way else int(not op.site.kernel)  # Copies and fills prove nothing.
        self._streak = _Streak(first.index, first.index, lacking=max(len(skipped) + margin, 1))
        return None


def _lane_of(op: Op) -> tuple[int, int]:
    return op.site.thread, op.site.stream


def _rank(partners: Partners) -> tuple[bool, int]:
    return partners.displaced, partners.index


def _are_alike(a: Op, b: Op) -> bool:
    """Whether they are partners if they stand at the same place, whatever their data."""
    return a.name == b.name and a.site.scope == b.site.scope if a.site.kernel else a.site.kind is b.site.kind
