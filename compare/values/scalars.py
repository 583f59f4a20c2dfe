"""Measures the distance between two flat arrays of one scalar type."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.tolerance import Limit
from hiptrace.model.distance import FLOOR_PERIOD, Measures, measure, measure_rows
from hiptrace.model.elements import Array, float_info

_SCALE_SAMPLE = 256
_FEWEST_VECTORS = 8
_MASK = 1000  # An equal value this many times the typical size may be a mask, and would drown the others.
# Sums of squares of float64 may leave its range beyond the first. The second brings any such value back.
_SQUARABLE, _RESCALING = 1e100, 2.0**600
_LEAST_APART, _MOST_TOTAL = 1e-25, 1e30  # Sums of squares beyond these are unusual.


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
    different: int  # How many values differ in any bit.
    exceeding: int  # How many lie beyond tolerance.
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
    with np.errstate(all="ignore"):
        sizes = np.minimum(np.abs(a[::step], dtype=work), np.abs(b[::step], dtype=work))
    sizes.sort()
    sizes = sizes[sizes.searchsorted(work(0), "right") : sizes.searchsorted(work(math.inf))]
    rises = (sizes[1:] != sizes[:-1]).nonzero()[0]
    return float(sizes[rises[len(rises) * 3 // 4] if len(rises) else 0]) if len(sizes) else 0.0


def float_distance(
    a: Array, b: Array, limit: Limit, scales: Sequence[float], unsure: bool, details: Mismatch | None
) -> Distance:
    """`scales` repeat along the arrays: a value below its scale is judged as if it were that large.

    If the type is `unsure`, two subnormals are taken for the small integers that they most likely are, and
    must be equal. `details`, if given, gathers the largest relative and ULP errors.
    """
    tiny, scale = _format(a.dtype).tiny, scales[0]
    floors = [max(each, tiny) for each in scales] * (FLOOR_PERIOD // len(scales))
    limits = limit.atol, limit.rtol, tiny if unsure and a.itemsize >= 4 else 0, _MASK * scale, scale
    factor = 1.0
    beyond, found = measure(a, b, floors, (*limits, factor), limit.ulp, scaled=limit.scaled)
    if found.largest and not 1 / _SQUARABLE < found.largest < _SQUARABLE:
        factor = _RESCALING if found.largest < 1 else 1 / _RESCALING
        beyond, found = measure(a, b, floors, (*limits, factor), limit.ulp, scaled=limit.scaled)
    if details:
        details.max_rel = max(details.max_rel, found.relative)
        details.max_ulp = max(details.max_ulp, found.ulps)
    norms = _norms(found, len(a), scale, factor)
    return Distance(beyond, found.worst, found.error, found.widest, found.different, found.exceeding, norms)


def _norms(found: Measures, count: int, scale: float, factor: float) -> Norms:
    """Masks are left out only where the sums suggest one: a few large values that agree are still data."""
    usual = factor == 1 and not found.special and found.apart > _LEAST_APART
    usual = usual and found.total < min(count * _MASK * scale * scale, _MOST_TOTAL)
    apart, size = math.sqrt(found.apart), math.sqrt(found.total if usual else found.unmasked)
    # Where the signs agree, |a + b| is twice the size less the gap.
    cosine = (2 * found.along - found.apart) / apart / max(2 * size - apart, apart) if apart else 0
    return Norms(apart / factor, size / factor, cosine)


def row_mismatches(a: Array, b: Array, counts: Array, name: str, limit: Limit) -> list[Mismatch | None]:
    """What a comparer finds in each row's first `counts` floats, after which it holds zeros.

    None for a row with a NaN, an Inf or extreme sizes.
    """
    scale = _row_scales(a, b, counts)
    floors, limits = np.maximum(scale, _format(a.dtype).tiny), (limit.atol, limit.rtol, 0, _MASK * scale)
    _, found = measure_rows(a, b, floors, (*limits, scale, 1), limit.ulp, scaled=limit.scaled)
    squares, largest = found["apart"], found["largest"]
    usual = (squares > _LEAST_APART) & (found["total"] < np.minimum(counts * _MASK * scale**2, _MOST_TOTAL))
    apart, size = np.sqrt(squares), np.sqrt(np.where(usual, found["total"], found["unmasked"]))
    plain = (found["special"] == 0) & (largest > 1 / _SQUARABLE) & (largest < _SQUARABLE) & (squares > 0)
    evenness = np.minimum(
        abs((2 * found["along"] - squares) / apart / np.maximum(2 * size - apart, apart)), 1
    )
    columns = (
        plain,
        counts,
        found["different"],
        found["exceeding"],
        found["error"],
        apart / size,
        apart,
        evenness,
        found["widest"],
    )
    rtol, unit = limit.rtol, unit_of(a.dtype)
    return [
        Mismatch(name, compared, unequal, count, error, rtol, whole, norm, even, unit, max_abs=widest)
        if is_plain
        else None
        for is_plain, compared, unequal, count, error, whole, norm, even, widest in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]


def _row_scales(a: Array, b: Array, counts: Array) -> Array:
    """As `scale_of`, for finite values."""
    steps, work = counts // _SCALE_SAMPLE | 1, _format(a.dtype).work
    if steps.max() > 1:
        places = np.arange(2 * _SCALE_SAMPLE) * steps[:, None]
        a, b = (np.take_along_axis(each, places % a.shape[1], 1) * (places < a.shape[1]) for each in (a, b))
    sizes = np.zeros((len(a), a.shape[1] + 1), work)  # With a zero, from which the least size rises too.
    np.minimum(np.abs(a, dtype=work), np.abs(b, dtype=work), out=sizes[:, 1:])
    sizes.sort()
    rises = sizes[:, 1:] != sizes[:, :-1]
    distinct = rises.sum(axis=1, dtype=np.int32)
    values = np.append(sizes[:, 1:][rises], 0).astype(float)
    return np.where(distinct > 0, values[distinct.cumsum() - distinct + (distinct - 1) * 3 // 4], 0)


def integer_distance(a: Array, b: Array, details: Mismatch | None) -> Distance:
    if a.dtype.kind == "b":
        a, b = a.view(np.uint8), b.view(np.uint8)
    # The difference may wrap, but it is right when read as unsigned.
    gap = (np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}")
    worst = int(gap.argmax())
    if details and gap[worst]:
        size = np.maximum(np.abs(a, dtype=np.float32), np.abs(b, dtype=np.float32))
        with np.errstate(all="ignore"):
            details.max_rel = max(details.max_rel, float(np.fmax.reduce(gap / size, initial=0)))
    count = int(np.count_nonzero(beyond := gap != 0))
    return Distance(beyond, worst, float(count > 0), int(gap[worst]), count, count)
