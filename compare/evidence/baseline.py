"""The noise that good runs show among themselves."""

import math
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from hiptrace.compare.results import OpResult
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.ops import Op

# A few samples say little of the tail, so the margin is wide. Past `_LARGE` it would forgive any fault.
_MARGIN, _NARROW_MARGIN, _LARGE = 10, 4, 0.01
_NEIGHBOURS = 8


class Noise(NamedTuple):
    """How much an output varies between good runs."""

    error: float = 0  # NaN if only digests show that it does.
    integers: int = 0  # How many differ.
    integer_gap: float = 0
    reordered: bool = False

    @property
    def limit(self) -> float:
        return min(_MARGIN * self.error, max(_NARROW_MARGIN * self.error, _LARGE))

    def covers(self, mismatch: Mismatch) -> bool:
        if not mismatch.integers:
            return mismatch.error <= self.limit
        few = mismatch.count <= _NARROW_MARGIN * self.integers
        return few and mismatch.max_abs <= _NARROW_MARGIN * self.integer_gap


class Baseline:
    """The noise of each op of one process of A, from its diffs against other good runs."""

    def __init__(self) -> None:
        self._seen: defaultdict[tuple[str, str], dict[int, Noise]] = defaultdict(dict)
        self._order: dict[tuple[str, str], list[int]] = {}

    def learn(self, result: OpResult) -> None:
        for operand in result.operands if result.a and result.b else ():
            if not (operand.a and result.a and operand.output_differs):
                continue
            mismatch = operand.output
            if mismatch is None:
                noise = Noise(math.nan)
            elif mismatch.reordered:
                noise = Noise(reordered=True)
            elif mismatch.integers:
                noise = Noise(0, mismatch.different, mismatch.max_abs)
            else:  # A NaN in a good run must not excuse every error.
                noise = Noise(mismatch.error if mismatch.error < math.inf else 0)
            seen, turn = self._seen[result.a.name, operand.a.path], _turn(result.a)
            seen[turn] = _widest([noise, seen[turn]]) if turn in seen else noise

    def noise(self, op: Op, path: str) -> Noise | None:
        """A few launches of the same kernel on either side count too, since one sample can be lucky."""
        key = (op.name, path)
        if key not in self._seen:
            return None
        if key not in self._order:
            self._order[key] = sorted(self._seen[key])
        turns, reach = self._order[key], _NEIGHBOURS if op.occurrence else 0
        near = turns[bisect_left(turns, _turn(op) - reach) : bisect_left(turns, _turn(op) + reach + 1)]
        return _widest([self._seen[key][turn] for turn in near]) if near else None


def _turn(op: Op) -> int:
    return op.occurrence or op.number


def _widest(noises: list[Noise]) -> Noise:
    errors, counts, gaps, orders = zip(*noises, strict=True)
    known = [error for error in errors if not math.isnan(error)]
    return Noise(max(known, default=math.nan), max(counts), max(gaps), any(orders))
