"""How two arrays differ, as far as their sketches show. docs/tolerances.md explains it for users."""

import math
import operator
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.patterns import common_factor
from hiptrace.compare.values.scalars import float_distance, scale_of
from hiptrace.compare.values.tolerance import Limit, Tolerance
from hiptrace.model.elements import Array, float_info, parse_type
from hiptrace.model.sketch import BUCKETS, WIDTHS, Floats, Sketch, SketchRows

# A distance squared is the true one's times a chi-square with 64 degrees of freedom, over 64. So it is more
# than this many times too large once in 100,000 arrays.
OVERESTIMATE = 1.4
# One of 64 buckets of pure noise passes this many standard deviations about as seldom.
_DEVIATIONS = 6
_MEDIAN_DEVIATION = 0.674  # The median magnitude of normal noise.
_MAYBE_EVEN = 0.6  # Below this evenness, no factor is looked for.
_CROWD = 4  # How many differing elements may share a bucket while half of the buckets have none.
# A magnitude from which on an element may be a mask, such as -1e9, in whose rounding the real values vanish.
_LEAST_MASK = 1e6
_LEAST_NARROW_MASK = 9984  # In 16 bits, masks are -65,504 or -10,000, which bfloat16 rounds to this.
# Powers of a float's largest number. Some floats of random bits pass the first, and a quarter the second.
_WILD, _TAME = 0.9, 0.5
_Number = TypeVar("_Number", float, Array)


@dataclass(slots=True)
class Estimate(Mismatch):
    """`error` is ‖a - b‖ / max(‖a‖, ‖b‖), and `max_abs` is ‖a - b‖, which no element's error can pass.

    Nothing is counted: `count` is 1 if some element is beyond the tolerance, and 0 if none is seen to be.
    """

    # How far off one element could be unnoticed, as a share of a typical one. 0 if each was seen.
    hidden: float = 0
    concentrated: bool = False  # Whether a few elements stand out as beyond the tolerance.
    widest: float = 0  # The largest error that some element is seen to have.
    faint: bool = False  # Whether the sums agree to their own rounding, which `error` then is.

    @property
    def is_widespread(self) -> bool:
        return not (self.matches or self.concentrated)

    @property
    def spread(self) -> int:
        return self.compared

    @property
    def peak(self) -> float:
        """Sketches show a worst element only if it stands out."""
        return min(self.hidden, 1) if self.concentrated else self.error

    @property
    def atol(self) -> float:
        return self.widest if self.compared > BUCKETS and self.error < math.inf else self.max_abs


def distance(a: Sketch, b: Sketch) -> float:
    """About ‖a - b‖, with zeros for NaN and Inf. It is not finite if the sums overflowed."""
    return math.dist(a.sums, b.sums)


def non_finite_counts(sketch: Sketch) -> tuple[int, int, int]:
    return sketch.nans, sketch.positive_infinities, sketch.negative_infinities


def is_refilled(before: Sketch, after: Sketch) -> bool:
    """Whether memory that held no such floats, as its wild magnitudes show, now holds only ordinary ones.

    A few elements of the garbage may be left, but hardly a dozen.
    """
    limit = float(float_info(parse_type(after.floats.format).dtype).max)
    return before.floats == after.floats and is_wild(before) and after.largest < limit**_TAME


def is_wild(sketch: Sketch) -> bool:
    """Whether its largest magnitude is one that random bits give, and results hardly do."""
    limit = float(float_info(parse_type(sketch.floats.format).dtype).max)
    return bool(sketch.largest > limit**_WILD)


def is_widespread(a: Sketch, b: Sketch) -> bool:
    """Whether the distance comes from dozens of elements at least, and so from most of the buckets."""
    typical = float(np.median(np.abs(np.subtract(a.sums, b.sums))))
    return (
        a.floats.elements > BUCKETS and typical * math.sqrt(BUCKETS) > distance(a, b) * _MEDIAN_DEVIATION / 2
    )


def estimate_mismatch(a: Sketch, b: Sketch, tolerance: Tolerance) -> Estimate | None:
    """For arrays of one length that differ in some bit. None if the sketches cannot tell by how much."""
    count, apart, norm = a.floats.elements, distance(a, b), max(a.norm, b.norm)
    if count != b.floats.elements or not count or (tolerance.first or count) < count:
        return None
    name = max(a.floats.format, b.floats.format, key=_step)
    limit = tolerance.limits[name]
    found = Estimate(name, count, different=1, count=1, rtol=0 if tolerance.exact else limit.rtol)
    found.nan_a, found.nan_b, found.inf_a, found.inf_b = a.nans, b.nans, a.infinities, b.infinities
    found.unit = _step(name) / 2
    if non_finite_counts(a) != non_finite_counts(b):
        found.error = found.max_abs = found.whole = found.distance = math.inf
        return found
    rounding = max(a.rounding, b.rounding) * (count > BUCKETS)
    faint = found.faint = apart <= rounding  # As when one element of millions is rounded otherwise.
    if not apart < math.inf or (faint and _may_hide_much(a, b, apart)):
        return None
    found.max_abs = found.distance = max(apart, rounding)
    found.error = found.whole = found.max_abs / norm if norm else 0
    # Scaling changes the norm by as much as the distance, and noise hardly changes it.
    found.evenness = min(abs(a.norm - b.norm) / found.distance, 1) if found.distance else 0
    if count <= BUCKETS or not norm:
        beyond = _any_element_beyond(a, b, name, limit)
    else:
        beyond = _judge_long_arrays(found, a, b, limit)
    found.count = int(beyond or tolerance.exact)
    if found.count and found.evenness > _MAYBE_EVEN:  # The sums are linear, so they share the arrays' factor.
        with np.errstate(all="ignore"):
            found.factor = common_factor(np.array(a.sums), np.array(b.sums), found.unit) or None
    if found.count:  # Another order looks like any error.
        return None if faint or tolerance.unordered else found
    # A narrow float's tolerance, taken of a mask, would forgive anything in the values beside it.
    masked = WIDTHS[name] <= 2 and a.largest == b.largest >= _LEAST_NARROW_MASK and count > BUCKETS
    return None if masked else found


def estimate_rows(a: SketchRows, b: SketchRows, floats: Floats, limit: Limit) -> list[Mismatch | None]:
    """As `estimate_mismatch`, but with no `factor`. None too for short arrays, and for faint errors."""
    name, count, step = floats.format, floats.elements, _step(floats.format)
    gaps, norm, root = np.sort(abs(a.sums - b.sums)), np.maximum(a.norm, b.norm), math.sqrt(count)
    widest, others = gaps[:, -1], np.einsum("ij,ij->i", gaps[:, :-1], gaps[:, :-1])
    apart, rest = np.sqrt(others + widest**2), np.sqrt(others / (BUCKETS - 1))
    error, evenness = apart / norm, np.minimum(abs(a.norm - b.norm) / apart, 1)
    rtol = max(limit.rtol, limit.ulp * step)
    most = limit.atol + rtol * np.maximum(a.largest, b.largest)
    standing_out = np.maximum(*_standing_out(widest, gaps[:, BUCKETS // 2], rest))
    seen = np.maximum(standing_out, abs(a.largest - b.largest))
    beyond = (apart > OVERESTIMATE * (limit.atol * root + rtol * norm)) | (seen > most)
    masked = (WIDTHS[name] <= 2) & (a.largest == b.largest) & (a.largest >= _LEAST_NARROW_MASK)
    plain = (apart > 2 * np.maximum(a.rounding, b.rounding)) & (apart < math.inf) & (count > BUCKETS)
    plain &= beyond | ~masked
    hidden = (widest + 2 * rest) / apart * error * root
    columns = plain, beyond.astype(int), error, apart, evenness, hidden, standing_out > most, seen
    results: list[Mismatch | None] = []
    for is_plain, exceeds, whole, length, even, unseen, few, worst in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        found = Estimate(name, count, 1, exceeds, whole, limit.rtol, whole, length, even, step / 2)
        found.max_abs, found.hidden, found.concentrated, found.widest = length, unseen, few, worst
        results.append(found if is_plain else None)
    return results


def _may_hide_much(a: Sketch, b: Sketch, apart: float) -> bool:
    """Whether sums that agree to their rounding may be of arrays that are far apart."""
    if a.floats.format == b.floats.format == "float64" and apart:
        return False  # These sums differ only where elements do.
    # Moving a NaN or an Inf among zeros changes no sum.
    return max(a.largest, b.largest) >= _LEAST_MASK or any(non_finite_counts(a))


def _judge_long_arrays(found: Estimate, a: Sketch, b: Sketch, limit: Limit) -> bool:
    """Fills in `hidden` and `concentrated`, and returns whether some element must be beyond the limit."""
    apart, norm, root = found.max_abs, max(a.norm, b.norm), math.sqrt(found.compared)
    rtol = max(limit.rtol, limit.ulp * _step(found.dtype))
    most = limit.atol + rtol * max(a.largest, b.largest)
    gaps = sorted(map(abs, map(operator.sub, a.sums, b.sums)))
    widest, median, rest = gaps[-1], gaps[BUCKETS // 2], math.hypot(*gaps[:-1]) / math.sqrt(BUCKETS - 1)
    found.hidden = ((widest + 2 * rest) / (apart or 1) or 1) * found.error * root
    standing_out = max(_standing_out(widest, median, rest))
    found.concentrated, found.widest = standing_out > most, max(standing_out, abs(a.largest - b.largest))
    return apart > OVERESTIMATE * (limit.atol * root + rtol * norm) or found.widest > most


def _standing_out(widest: _Number, median: _Number, rest: _Number) -> tuple[_Number, _Number]:
    """Two bounds on the error in single elements that the buckets' widest gap shows beyond their noise."""
    beside_the_median = widest - _DEVIATIONS * median / _MEDIAN_DEVIATION
    return widest - _DEVIATIONS * rest, beside_the_median / _CROWD


def _any_element_beyond(a: Sketch, b: Sketch, name: str, limit: Limit) -> bool:
    """In an array this short each sum is one element, with the same sign in both."""
    with np.errstate(all="ignore"):
        x, y = (np.array(each.sums).astype(parse_type(name).dtype) for each in (a, b))
        return bool(float_distance(x, y, limit, [scale_of(x, y)], False, None).beyond.any())


@cache
def _step(name: str) -> float:
    """From 1 to the next value of that format."""
    return float(float_info(parse_type(name).dtype).eps)
