"""Tells a jump in error from noise: that of an op's inputs, and that seen between good runs."""

import math
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from hiptrace.compare.results import OpResult
from hiptrace.model.ops import Op

# An origin's error is JUMP times that of its inputs; once it is over LARGE, STEP times is enough.
JUMP, STEP, LARGE = 1000, 16, 0.01
# The same three for the error that baselines show.
_MARGIN, _NARROW_MARGIN = 10, 4
_NEIGHBOURS = 8


def jumps(error: float, input_error: float) -> bool:
    if input_error > LARGE:  # An error hardly passes 100%, so from here it has no room to jump.
        return input_error < error == math.inf
    return error > min(JUMP * input_error, max(STEP * input_error, LARGE))


class Noise(NamedTuple):
    """How much an output varies between good runs."""

    error: float = 0  # NaN if only digests show that it does.
    integers: int = 0  # How many differ.
    integer_gap: float = 0
    reordered: bool = False

    @property
    def limit(self) -> float:
        return min(_MARGIN * self.error, max(_NARROW_MARGIN * self.error, LARGE))

    def covers_integers(self, count: int, gap: float) -> bool:
        return count <= _NARROW_MARGIN * self.integers and gap <= _NARROW_MARGIN * self.integer_gap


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
            else:
                noise = Noise(mismatch.error)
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
