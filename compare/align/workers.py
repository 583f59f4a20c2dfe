"""Pairs processes that no rank tells apart, and finds how far each pair did the same tasks.

A pool gives each task to whichever worker is free, so two runs of one program seldom deal them alike. What a
worker then uploads or launches differs from its partner through no fault of any op. Such a pair is compared
only up to the point where their tasks part.
"""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.work import NO_WORK, Work, common_start, read_work
from hiptrace.model.elements import Array
from hiptrace.model.ops import Gap
from hiptrace.store.reader import Process

_TRIED_PARTNERS = 8  # For a worker that has no hash in common with just one other.


class Match(NamedTuple):
    a: int  # Places in the two lists of processes.
    b: int
    interchangeable: bool  # Whether another process with the same command could have had their tasks.
    ends: tuple[int, int] | None  # The last op of each that can be compared, if their tasks part.


@dataclass(frozen=True, eq=False)
class _Worker:
    place: int
    process: Process
    work: Work
    has_twin: bool  # Whether another process of its run has the same command.


_Couple = tuple[_Worker, _Worker]


def match_workers(
    a: Sequence[Process], b: Sequence[Process], agree: Callable[[int, int], bool]
) -> list[Match]:
    """`agree` compares two of them in full, within the tolerance. It is asked where hashes cannot tell."""
    return _Matcher((a, b), agree).matches()


class _Matcher:
    def __init__(self, sides: tuple[Sequence[Process], ...], agree: Callable[[int, int], bool]) -> None:
        self._partial = any(c.gaps & Gap.UNSELECTED for side in sides for p in side for c in p.gaps)
        ours, theirs = ({k.code_key for p in side for k in p.kernels.values()} for side in sides)
        self._everyone = [_workers(side, ours & theirs, partial=self._partial) for side in sides]
        self._free = [dict.fromkeys(side) for side in self._everyone]  # Ordered sets.
        self._couples: list[_Couple] = []
        # Couples that were given the same data, and alone in that. Their task is known, whatever the scalars.
        self._identified: set[_Couple] = set()
        self._agree = agree
        self._trials: dict[_Couple, bool] = {}

    def matches(self) -> list[Match]:
        """Pairs by the best evidence first: the command, all of the work, some of it, and then the order."""
        self._pair_by(lambda w: None if w.has_twin else _command(w.process))
        self._pair_by(lambda w: None if w.has_twin else _command(w.process)[1:])
        self._pair_by(lambda w: hash((w.work.outcomes().tobytes(), w.work.tasks().tobytes())))
        self._pair_by(lambda w: hash(w.work.outcomes().tobytes()))
        self._pair_by(lambda w: hash(w.work.tasks().tobytes()))
        self._identified.update(self._pair_by_clue(self._everyone, lambda work: [work.data]))
        free = [list(side) for side in self._free]
        self._pair_by_clue(free, lambda work: [work.family, work.settings, work.data, work.result])
        self._pair_by_trial()
        self._pair_by(lambda w: w.work.family[:1].tobytes())
        self._pair_by(lambda w: True)
        parted = self._with_other_tasks()
        return [
            Match(
                x.place, y.place, x.has_twin or y.has_twin, self._ends((x, y)) if (x, y) in parted else None
            )
            for x, y in self._couples
        ]

    def _join(self, x: _Worker, y: _Worker) -> None:
        self._couples.append((x, y))
        del self._free[0][x], self._free[1][y]

    def _pair_by(self, key_of: Callable[[_Worker], Hashable | None]) -> None:
        waiting = defaultdict[Hashable, deque[_Worker]](deque)
        for y in self._free[1]:
            waiting[key_of(y)].append(y)
        for x in list(self._free[0]):
            if (key := key_of(x)) is not None and waiting[key]:
                self._join(x, waiting[key].popleft())

    def _pair_by_clue(
        self, among: list[list[_Worker]], columns_of: Callable[[Work], list[Array]]
    ) -> list[_Couple]:
        """By the earliest hash that just one of these workers has in each run. Gives the new couples."""
        already = len(self._couples)
        if not all(self._free):
            return []
        (ours, x, here), (theirs, y, there) = (_clues([columns_of(w.work) for w in side]) for side in among)
        _, in_a, in_b = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        order = np.argsort(here[in_a] + there[in_b], kind="stable")
        candidates = (x[in_a] * len(among[1]) + y[in_b])[order]
        for candidate in candidates[np.sort(np.unique(candidates, return_index=True)[1])].tolist():
            one, other = among[0][candidate // len(among[1])], among[1][candidate % len(among[1])]
            if one in self._free[0] and other in self._free[1]:
                self._join(one, other)
        return self._couples[already:]

    def _pair_by_trial(self) -> None:
        for x in list(self._free[0]) if max(map(len, self._free)) > 1 else ():
            if y := next((y for y in islice(self._free[1], _TRIED_PARTNERS) if self._agrees((x, y))), None):
                self._join(x, y)

    def _agrees(self, couple: _Couple) -> bool:
        if couple not in self._trials:
            self._trials[couple] = self._agree(couple[0].place, couple[1].place)
        return self._trials[couple]

    def _with_other_tasks(self) -> set[_Couple]:
        """The couples whose differences may come from the way that tasks were dealt."""
        unlike = [
            (x, y)
            for x, y in self._couples
            if not np.array_equal(x.work.outcomes(), y.work.outcomes())
            and not np.array_equal(x.work.tasks(), y.work.tasks())
        ]
        if not unlike:
            return set()
        works = [(x.work, y.work) for x, y in unlike]
        works += [(x.work, NO_WORK) for x in self._free[0]] + [(NO_WORK, y.work) for y in self._free[1]]
        moved = {couple for couple, did in zip(unlike, _passed_work_on(works), strict=False) if did}
        self._identified -= moved
        twins = [(x, y) for x, y in unlike if x.has_twin or y.has_twin]
        agreeing = {couple for couple in self._may_have_swapped(twins) - moved if self._agrees(couple)}
        return moved | self._may_have_swapped([couple for couple in twins if couple not in agreeing])

    def _may_have_swapped(self, couples: list[_Couple]) -> set[_Couple]:
        """Those whose tasks are in another order, or that have more in one run while others have less.

        This needs no equal hashes. A difference that no other worker could make up for is a real one.
        """
        if self._partial or not couples:  # What the others did outside the capture is unknown.
            return set(couples)
        universal, reordered = self._universal_changes(), set()
        # For each run, the couples with tasks that their partner lacks. None stands for a lone worker.
        ahead: list[set[_Couple | None]] = [{None for w in side if w.has_twin} for side in self._free]
        for couple in couples:
            x, y = (w.work.tasks(with_settings=couple not in self._identified) for w in couple)
            hashes, excess = _balance(x, y)
            if not np.array_equal(x[~np.isin(x, hashes)], y[~np.isin(y, hashes)]):
                reordered.add(couple)
            excess = excess[~np.isin(hashes, universal)]
            for run, has_more in enumerate((excess > 0, excess < 0)):
                if has_more.any():
                    ahead[run].add(couple)
        return reordered | {
            couple
            for couple in couples
            for run in (0, 1)
            if couple in ahead[run] and len(ahead[1 - run]) > (couple in ahead[1 - run])
        }

    def _universal_changes(self) -> Array:
        """What every worker of one run was asked, and none of the other: a change to the program."""
        asked = [[w.work.tasks() for w in side if w.has_twin] for side in self._everyone]
        if min(map(len, asked)) < 2:
            return NO_WORK.data
        return np.concatenate(
            [
                np.setdiff1d(reduce(np.intersect1d, asked[run]), np.concatenate(asked[1 - run]))
                for run in (0, 1)
            ]
        )

    def _ends(self, couple: _Couple) -> tuple[int, int] | None:
        x, y = (worker.work for worker in couple)
        count = common_start(x, y, with_settings=couple not in self._identified)
        if count == len(x.number) == len(y.number):
            return None
        return (int(x.number[count - 1]), int(y.number[count - 1])) if count else (0, 0)


def _workers(processes: Sequence[Process], shared_code: Set[object], *, partial: bool) -> list[_Worker]:
    commands = Counter(map(_command, processes))
    return [
        _Worker(place, p, read_work(p, shared_code, partial=partial), has_twin=commands[_command(p)] > 1)
        for place, p in enumerate(processes)
    ]


def _command(process: Process) -> tuple[str, ...]:
    program, *arguments = process.info.command or [""]
    # Python's spawned workers differ in the numbers of their pipes, which say nothing of their tasks.
    return os.path.basename(program), *(
        arguments[-1:] if "--multiprocessing-fork" in arguments else arguments
    )


def _clues(workers: list[list[Array]]) -> tuple[Array, Array, Array]:
    """The hashes that only one worker has, each with that worker and the place where it first comes."""
    found = [np.unique(np.stack(columns, axis=1), return_index=True) for columns in workers]
    hashes, places = map(np.concatenate, zip(*found, strict=True))
    owners = np.repeat(np.arange(len(found)), [len(own) for own, _ in found])
    distinct, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    rows = firsts[(counts == 1) & (distinct != 0)]
    return hashes[rows], owners[rows], places[rows]


def _passed_work_on(couples: list[tuple[Work, Work]]) -> list[bool]:
    """Which of them differ in something that both runs do equally often, so that another made up for it."""

    def hashes_of(work: Work) -> Array:
        any_op = np.ones_like(work.family)
        return np.concatenate([work.tasks(), work.family, work.result[work.result != 0], any_op])

    balances = [_balance(hashes_of(x), hashes_of(y)) for x, y in couples]
    hashes, excess = map(np.concatenate, zip(*balances, strict=True))
    inverse = np.unique(hashes, return_inverse=True)[1]
    made_up_for = np.bincount(inverse, excess)[inverse] == 0
    return [bool(part.any()) for part in np.split(made_up_for, np.cumsum([len(h) for h, _ in balances])[:-1])]


def _balance(x: Array, y: Array) -> tuple[Array, Array]:
    """The hashes that one has more often than the other, and how many more `x` has."""
    hashes, inverse = np.unique(np.concatenate([x, y]), return_inverse=True)
    excess = np.bincount(inverse, np.repeat([1, -1], [len(x), len(y)]))
    return hashes[excess != 0], excess[excess != 0]
