"""Puts the shape of a mismatch into words."""

import math

import numpy as np

from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.elements import Array, ElementType

REORDERED = "the same values in another order"
EVERYWHERE = "every element"
_WAVE = 64
_FEWEST = 3  # Values that make a pattern.
_EVEN_MISFIT = 0.5  # A factor then accounts for three quarters of the squared error.


def describe_places(mismatch: Mismatch, indices: Array, first: int, last: int) -> str | None:
    """`indices` are the first elements beyond tolerance, and `first` to `last` all that were compared."""
    if mismatch.count < 2 or len(indices) < 2:
        return None
    start, stop = int(indices[0]), mismatch.last_index
    if stop == start + mismatch.count - 1:
        if stop == last:
            if start == first:
                return EVERYWHERE
            return (
                f"only the tail, from [{start}]"
                if mismatch.count <= start - first
                else f"all from [{start}] on"
            )
        return f"only [{start}] to [{stop}]"
    stride = int(np.gcd.reduce(np.diff(indices)))
    if stride > 1 and len(indices) > 2 and 2 * mismatch.count * stride > (stop or 0) - start:
        return f"every {ordinal(stride)} element"
    lanes = indices % _WAVE
    if len(indices) >= _WAVE // 2 and indices[-1] - start > _WAVE and np.ptp(lanes) < _WAVE // 2:
        return f"only lanes {lanes.min()} to {lanes.max()} of every {_WAVE}"
    return None


def describe_values(a: Array, b: Array, unit: float) -> str | None:
    """`a` and `b` are the scalars beyond tolerance, and `unit` the rounding of their type."""
    if len(a) < _FEWEST:
        return None
    x, y = a.astype(np.float64), b.astype(np.float64)
    for name, values in (("B", y), ("A", x)):
        if not values.any():
            return f"zero in {name}"
    # Elements that were picked for their large errors share a factor easily, so these must fit it closely.
    factor = common_factor(x, y, unit, misfit=0.05)
    return None if factor is None else describe_factor(factor)


def common_factor(a: Array, b: Array, unit: float, misfit: float = _EVEN_MISFIT) -> float | None:
    """The number that B is A times, if it explains all but the share `misfit` of their distance."""
    size = float(np.abs(a).max(initial=0))
    if not 0 < size < math.inf or np.count_nonzero(a) < _FEWEST or not np.isfinite(b).all():
        return None
    x, gap = a / size, (b - a) / size
    change = float(gap @ x / (x @ x))
    left = _norm(gap - change * x)
    if abs(change) <= 2 * unit or not left <= misfit * min(_norm(gap), _norm(x + gap)):
        return None
    # Values that are all alike are as well shifted as scaled.
    if left >= _norm(gap - gap.sum() / len(gap)) or x.min() == x.max():
        return None
    # A few large elements may rule the fit. Most of the others must follow it too.
    large = np.abs(x) >= _median(np.abs(x[x != 0]))
    return 1 + change if abs(_median(gap[large] / x[large]) / change - 1) <= misfit else None


# NumPy's own take ten times as long for a short array, and every noisy launch may have one.
def _norm(values: Array) -> float:
    return math.sqrt(values @ values)


def _median(values: Array) -> float:
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def describe_factor(factor: float) -> str:
    """With as many digits as show how far it is from 1."""
    return f"B is A times {factor:.{max(4, 2 - math.floor(math.log10(abs(factor - 1))))}g}"


def describe_evenness(factor: float) -> str:
    return f"evenly: {describe_factor(factor)}"


def are_mostly_shared(a: Array, b: Array) -> bool:
    """Whether most rows of bytes in `a` are distinct, and three quarters of them are in `b` too."""
    ours, counts = np.unique(_keys(a), return_counts=True)
    if len(a) > 2 * len(ours):
        return False
    theirs, other_counts = np.unique(_keys(b), return_counts=True)
    at = np.minimum(theirs.searchsorted(ours), len(theirs) - 1)
    shared = int(np.minimum(counts, other_counts[at])[theirs[at] == ours].sum())
    return 4 * (len(a) - shared) <= len(a)


def unmatched_rows(a: Array, b: Array) -> tuple[Array, Array]:
    """The rows of bytes that each array has more of than the other, as positions in that array."""
    _, codes = np.unique(_keys(np.concatenate([a, b])), return_inverse=True)
    return _surplus(codes[: len(a)], codes[len(a) :]), _surplus(codes[len(a) :], codes[: len(a)])


def _keys(rows: Array) -> Array:
    width = rows.shape[1]
    return rows.view(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}").ravel()


def _surplus(codes: Array, others: Array) -> Array:
    order = np.argsort(codes, kind="stable")
    ranked = codes[order]
    repeat = np.arange(len(codes)) - np.searchsorted(ranked, ranked)
    return np.sort(order[repeat >= np.bincount(others, minlength=int(codes.max()) + 1)[ranked]])


def describe_missing(element: ElementType, only_a: Array, only_b: Array) -> str:
    def listed(rows: Array) -> str:
        return ", ".join(map(str, element.view(rows[:3].tobytes()))) + ", ..." * (len(rows) > 3)

    values = "1 value" if len(only_a) == 1 else f"{len(only_a):,} values"
    return f"{values} of A missing from B ({listed(only_a)}), which has {listed(only_b)} instead"


def ordinal(number: int) -> str:
    suffix = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"
