"""Measures the distance between two flat arrays of one scalar type."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.tolerance import Limit
from hiptrace.model.elements import Array, float_info

_SCALE_SAMPLE = 256
_FEWEST_VECTORS = 8
_MASK = 1000  # An equal value this many times the typical size may be a mask, and would drown the others.


class Norms(NamedTuple):
    """Of two arrays of floats, without their NaN and Inf. Each is a root, so that it stays in range."""

    apart: float = 0  # ‖a - b‖.
    size: float = 0  # Of the larger value at each place.
    along: float = 0  # The cosine between a - b and a + b.

    def joined(self, other: "Norms") -> "Norms":
        apart, size = math.hypot(self.apart, other.apart), math.hypot(self.size, other.size)
        if not (0 < apart < math.inf and 0 < size < math.inf):
            return Norms(apart, size)
        along = sum(each.along * (each.apart / apart) * (each.size / size) for each in (self, other))
        return Norms(apart, size, along)


class Distance(NamedTuple):
    beyond: Array  # A mask of the values beyond tolerance.
    worst: int  # The index of the largest error.
    error: float  # As `Mismatch.error` defines it.
    max_abs: int | float
    norms: Norms = Norms()


class _Format(NamedTuple):
    work: type[np.floating[Any]]  # Arithmetic is done in this type.
    tiny: float  # The smallest normal number.


@cache
def _format(scalar: np.dtype[Any]) -> _Format:
    return _Format(np.float64 if scalar.itemsize == 8 else np.float32, float(float_info(scalar).tiny))


@cache
def unit_of(scalar: np.dtype[Any]) -> float:
    """The largest relative error of rounding once to this type of float."""
    return float(float_info(scalar).eps) / 2


def scales_of(a: Array, b: Array, lanes: int) -> list[float]:
    """One scale for all lanes, except that the last of a float4 may get a smaller one.

    That lane is often another quantity, such as a mass beside a position, which a large scale would hide.
    """
    scale = scale_of(a, b)
    if lanes != 4 or len(a) < 4 * _FEWEST_VECTORS:
        return [scale]
    return [scale, scale, scale, min(scale_of(a[3::4], b[3::4]) or scale, scale)]


def scale_of(a: Array, b: Array) -> float:
    """A typical magnitude. A quantile of distinct values, which masks such as -1e30 cannot inflate."""
    step = len(a) // _SCALE_SAMPLE | 1
    work = _format(a.dtype).work
    sizes = np.minimum(np.abs(a[::step], dtype=work), np.abs(b[::step], dtype=work))
    sizes.sort()
    sizes = sizes[sizes.searchsorted(work(0), "right") : sizes.searchsorted(work(math.inf))]
    rises = (sizes[1:] != sizes[:-1]).nonzero()[0]
    return float(sizes[rises[len(rises) * 3 // 4] if len(rises) else 0]) if len(sizes) else 0.0


def float_distance(
    a: Array, b: Array, limit: Limit, scales: Sequence[float], unsure: bool, details: Mismatch | None
) -> Distance:
    """Call it with NumPy's floating-point warnings off.

    `scales` repeat along the arrays: a value below its scale is judged as if it were that large. If the type
    is `unsure`, two subnormals are taken for the small integers that they most likely are, and must be equal.
    `details`, if given, gathers the largest relative and ULP errors.
    """
    work, tiny = _format(a.dtype)
    x, y = a.astype(work, copy=False), b.astype(work, copy=False)
    gap, size, error = x - y, np.abs(x), np.abs(y)  # `error` starts as scratch space, to spare allocations.
    np.maximum(size, error, out=size)
    norms = _norms(x, gap, size, scales[0])
    np.abs(gap, out=gap)
    widest = float(gap.max())
    special = broken = None  # Masks: a NaN or an Inf in either run, and one that the other does not match.
    if not widest < math.inf:
        special = ~(np.isfinite(x) & np.isfinite(y))
        broken = special & (x != y) & ~(np.isnan(x) & np.isnan(y))
        gap[special], size[special] = 0, 1
        np.minimum(gap, np.finfo(work).max, out=gap)
        widest = float(gap.max())
    one_sign = False
    if details:
        relative = np.divide(gap, size, out=error).max()
        one_sign = relative < 1 and special is None
        relative = relative if relative >= 0 else np.fmax.reduce(error, initial=0)  # Slower, but skips 0/0.
        details.max_rel = max(details.max_rel, float(relative))
    for lane, scale in enumerate(scales):
        error[lane :: len(scales)] = max(scale, tiny)
    np.divide(gap, np.maximum(size, error, out=error), out=error)
    beyond = error > limit.rtol if limit.scaled else gap > limit.atol + limit.rtol * size
    if details and one_sign and not limit.ulp:
        # No pair lies across zero, so the difference of the bit patterns is the distance in ULPs.
        steps = np.subtract(a.view(f"i{a.itemsize}"), b.view(f"i{a.itemsize}"))
        details.max_ulp = max(details.max_ulp, int(steps.max()), -int(steps.min()))
    elif limit.ulp or details:
        steps = ulp_distance(a, b)
        if special is not None:
            steps[special] = 0
        if limit.ulp:
            beyond &= steps > min(limit.ulp, np.iinfo(steps.dtype).max)
        if details:
            details.max_ulp = max(details.max_ulp, int(steps.max()))
    if unsure and a.itemsize >= 4:
        integers = (size < tiny) & (gap > 0)
        beyond |= integers
        error[integers] = 1
    if broken is not None:
        beyond |= broken
        error[broken] = math.inf
    worst = int(error.argmax())
    return Distance(beyond, worst, float(error[worst]), widest, norms)


def _norms(a: Array, gap: Array, size: Array, scale: float) -> Norms:
    """`gap` is a - b, and `size` the larger magnitude."""
    unit, apart, total = 1.0, float(gap @ gap), float(size @ size)
    usual = apart > 1e-25 and total < min(len(a) * _MASK * scale * scale, 1e30)
    if not usual:  # The squares may have left the type's range, or there is a NaN or a mask.
        finite = np.isfinite(gap)
        a, gap, size = (each[finite].astype(np.float64) for each in (a, gap, size))
        size[(gap == 0) & (size > _MASK * scale)] = scale
        if not (unit := float(size.max(initial=0))):
            return Norms()
        a, gap, size = np.where(gap == 0, 0, a) / unit, gap / unit, size / unit
        apart, total = float(gap @ gap), float(size @ size)
    # Where the signs agree, |a + b| is twice the size less the gap.
    along, both = 2 * float(gap @ a) - apart, 2 * math.sqrt(total) - math.sqrt(apart)
    cosine = along / math.sqrt(apart) / max(both, math.sqrt(apart)) if apart else 0
    return Norms(unit * math.sqrt(apart), unit * math.sqrt(total), cosine)


def integer_distance(a: Array, b: Array, details: Mismatch | None) -> Distance:
    if a.dtype.kind == "b":
        a, b = a.view(np.uint8), b.view(np.uint8)
    # The difference may wrap, but it is right when read as unsigned.
    gap = (np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}")
    worst = int(gap.argmax())
    if details and gap[worst]:
        size = np.maximum(np.abs(a, dtype=np.float32), np.abs(b, dtype=np.float32))
        details.max_rel = max(details.max_rel, float(np.fmax.reduce(gap / size, initial=0)))
    return Distance(gap != 0, worst, float(gap[worst] != 0), int(gap[worst]))


def ulp_distance(a: Array, b: Array) -> Array:
    """How many representable values apart, through zero too."""
    x, y = a.view(f"i{a.itemsize}"), b.view(f"i{a.itemsize}")
    steps = x ^ y
    across = (steps < 0).nonzero()[0] if steps.min() < 0 else None
    steps = np.abs(np.subtract(x, y, out=steps), out=steps)
    if across is not None:
        magnitude = np.iinfo(x.dtype).max
        steps[across] = (x[across] & magnitude) + (y[across] & magnitude)
    return np.asarray(steps.view(f"u{a.itemsize}"))
