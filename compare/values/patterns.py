"""Puts the shape of a mismatch into words."""

import numpy as np

from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.elements import Array, ElementType

REORDERED = "the same values in another order"
_WAVE = 64


def describe_places(mismatch: Mismatch, indices: Array, first: int, last: int) -> str | None:
    """`indices` are the first elements beyond tolerance, and `first` to `last` all that were compared."""
    if mismatch.count < 2 or len(indices) < 2:
        return None
    start, stop = int(indices[0]), mismatch.last_index
    if stop == start + mismatch.count - 1:
        if stop == last:
            return "every element" if start == first else f"only the tail, from [{start}]"
        return f"only [{start}] to [{stop}]"
    stride = int(np.gcd.reduce(np.diff(indices)))
    if stride > 1 and len(indices) > 2 and 2 * mismatch.count * stride > (stop or 0) - start:
        return f"every {ordinal(stride)} element"
    lanes = indices % _WAVE
    if len(indices) >= _WAVE // 2 and indices[-1] - start > _WAVE and np.ptp(lanes) < _WAVE // 2:
        return f"only lanes {lanes.min()} to {lanes.max()} of every {_WAVE}"
    return None


def describe_values(a: Array, b: Array) -> str | None:
    """`a` and `b` are scalars beyond tolerance."""
    if len(a) < 3:
        return None
    tight = 2e-2 if a.itemsize <= 2 and a.dtype.kind not in "iu" else 1e-4
    x, y = a.astype(np.float64), b.astype(np.float64)
    for name, values in (("B", y), ("A", x)):
        if not values.any():
            return f"zero in {name}"
    if not np.isfinite(x).all() or (x == x[0]).all():  # Any one value is a multiple of another.
        return None
    # The factors must agree closely, and more so near 1, where plain rounding would pass for scaling.
    factors = y / x
    factor = float(factors[len(factors) // 2])
    if np.abs(factors - factor).max() <= tight * min(abs(factor), 50 * abs(factor - 1)):
        return f"B is A times {factor:.4g}"
    return None


def unmatched_rows(a: Array, b: Array) -> tuple[Array, Array]:
    """The rows of bytes that each array has more of than the other, as positions in that array."""
    width = a.shape[1]
    keys = np.concatenate([a, b]).view(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}").ravel()
    _, codes = np.unique(keys, return_inverse=True)
    return _surplus(codes[: len(a)], codes[len(a) :]), _surplus(codes[len(a) :], codes[: len(a)])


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
