"""How much error a step's inputs and types explain. docs/blame.md gives the same for users.

Noise and faults are told apart by two errors, since each is blind where the other sees. One wrong element
vanishes in the error of the whole, and a few percent everywhere hide below the worst element of the noise.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hiptrace.compare.values.mismatch import Mismatch

# A product of two noisy factors has 1.4 times their error, and a square twice. The estimate from a sketch
# may add a quarter.
GAIN = 3
# To lose three digits in one step is the most that a working program affords: float32 has only seven.
# Few steps lose even two, so an error that has grown that much most likely began in the step itself.
STEEPEST, STEEP = 1000, 100
# The worst of a billion normal errors is 6 times the typical one, and real noise has somewhat longer tails.
_PEAK = 8
# An element is at most 200% off, with its sign flipped. Once an input's is this far, as behind a mask that
# noise has flipped, no output's can be ten times worse, so only the whole still tells a fault from noise.
_SATURATED = 0.2
VISIBLE = 0.01  # An error from which on results are wrong in any float type.
RELATED = 0.5  # Unrelated arrays are at least 100% apart.
WILD = 1e30  # No real values are typically this large, but random bits are.
_FLOAT32, _TF32 = 2.0**-24, 2.0**-11
_EVEN, _IMPROBABLE = 0.9, 1e-9
FEW_ELEMENTS = 8  # The error of so few is a ratio of a few random numbers, which has no typical size.


class Error(NamedTuple):
    whole: float = 0  # ‖a - b‖ / ‖a‖.
    worst: float = 0  # Of one element, against the typical size.
    distance: float = 0  # ‖a - b‖.
    widest: float = 0  # The largest |a - b|.
    elements: int = 1

    @staticmethod
    def unbounded() -> "Error":
        return Error(math.inf, math.inf, math.inf, math.inf)

    @staticmethod
    def relative(share: float) -> "Error":
        return Error(share, share)


NO_ERROR = Error()


class Size(NamedTuple):
    """Of an input."""

    typical: float
    elements: int


class Arithmetic(NamedTuple):
    """What a step's own rounding depends on, besides the type of its output."""

    launches: int = 1
    input_elements: int = 0  # Of its largest input.
    unit: float = 0  # The rounding of the narrowest type that passes between its launches.
    other_kernels: bool = False
    sizes: Sequence[Size] = ()  # Read only for a step that its relative allowance does not explain.
    narrowest: float = 0  # The rounding of the narrowest float among its operands.
    library: bool = False  # Whether a library or a framework chose those other kernels.


class Allowance(NamedTuple):
    """The largest relative errors that a step's output may show."""

    whole: float
    worst: float
    inherited: float  # The error of its inputs as a whole, or more if one element stands out.
    rounding: float
    gain: float  # The output's error over the inputs', plus one rounding.
    excess: float  # The output's error over what is allowed.


def largest(errors: Iterable[Error]) -> Error:
    listed = list(errors)
    if len(listed) < 2:
        return listed[0] if listed else NO_ERROR
    whole, worst, distance, widest, elements = listed[0]
    for each in listed[1:]:  # It runs several times for each step, and `max` is slow for a few numbers.
        whole = each.whole if each.whole > whole else whole
        worst = each.worst if each.worst > worst else worst
        widest = each.widest if each.widest > widest else widest
        if each.distance > distance:
            distance, elements = each.distance, each.elements
    return Error(whole, worst, distance, widest, elements)


def is_even(output: Mismatch) -> bool:
    """Whether B is about A times a number. Rounding to nearest does not scale an array."""
    if not (output.evenness > _EVEN and output.compared >= FEW_ELEMENTS):
        return False
    # Noise in n elements comes this close to one direction with about that probability.
    by_chance = (1 - output.evenness**2) ** ((output.compared - 1) / 2)
    return bool(by_chance < _IMPROBABLE)


def is_sparse(output: Mismatch) -> bool:
    """Whether a few elements hold most of the error."""
    one_holds_it = output.peak > _PEAK / 2 * output.whole and 2 * output.max_abs > output.distance
    return one_holds_it or output.peak > _PEAK * output.whole


def own_rounding(output: Mismatch, step: Arithmetic) -> float:
    """The error of the whole that another order of the same arithmetic can cause.

    A step may lose the last third of its type's digits: that covers fast approximations of functions, and
    a few hundred terms added in that very type. Longer sums are kept in float32 at least, and their error
    grows with the root of their length. Other float32 kernels may lose half to a transform like Winograd's,
    and a library's may use TF32.
    """
    unit, even, widespread = max(output.unit, step.unit), is_even(output), output.is_widespread
    wide = min(unit, _FLOAT32)
    terms = max(step.input_elements / max(output.compared, 1), math.sqrt(step.input_elements))
    in_sums = max(wide ** (2 / 3), 4 * wide * math.sqrt(terms))
    in_type = 2 * unit if even else unit ** (2 / 3)
    # Some kernels cut their factors short in place of rounding them, which shrinks every product alike.
    tf32 = (2 if even else 4) * _TF32
    another_way = tf32 if step.library else math.sqrt(_FLOAT32)
    reduced = another_way if step.other_kernels and unit >= _FLOAT32 and widespread else 0
    # A kernel may keep its sums in its inputs' type, though it stores a wider one.
    narrow = 4 * step.narrowest if widespread and not even else 0
    return max(in_sums, in_type, reduced, narrow)


def _tf32_flips(output: Mismatch, inherited: float, step: Arithmetic) -> Error:
    """A library may round float32 inputs to TF32, whose neighbouring values lie 2u apart.

    Noise of δ below that moves a share δ / 2u of them to their neighbour, and leaves the others as they were.
    """
    spacing = 2 * _TF32
    if not (step.library and output.unit == _FLOAT32 and 0 < inherited < spacing) or is_even(output):
        return NO_ERROR
    return Error(math.sqrt(inherited * spacing), spacing)


def allowance_for(output: Mismatch, inputs: Error, step: Arithmetic) -> Allowance:
    """Integers and NaNs have none: their excess is infinite, unless an input was as far off."""
    unit = max(output.unit, step.unit)
    # The errors of a step's launches add up as independent ones do, which makes no even error. Only TF32's
    # bias does, in a chain of float32 products.
    depth = 1 if unit > _FLOAT32 and is_even(output) else math.sqrt(step.launches)
    inherited = max(inputs.whole, inputs.worst / _PEAK)
    inherited_worst = max(inputs.worst, _PEAK / 2 * inputs.whole)
    flips = _tf32_flips(output, inherited, step)
    rounding = max(own_rounding(output, step), GAIN * flips.whole)
    whole = depth * (GAIN * inherited + rounding)
    # Rounding is spread over the array. It excuses a worst element only as far as the whole shows it.
    lone_element = max(unit ** (2 / 3), GAIN * flips.worst)
    peak = min(_PEAK, 2 * math.sqrt(output.spread))  # In a short array, a few wrong ones make the whole.
    worst = depth * (GAIN * inherited_worst + max(lone_element, peak * min(output.whole, rounding)))
    if inherited == math.inf:
        return Allowance(whole, worst, inherited, rounding, 0, 0)
    if output.integers or output.error == math.inf or not whole:
        return Allowance(whole, worst, inherited, rounding, math.inf, math.inf)
    if inputs.worst > _SATURATED:
        worst = inherited_worst = max(worst, 2)
    gain = max(
        output.whole / (inherited + unit + flips.whole),
        output.peak / (inherited_worst + 2 * unit + flips.worst),
    )
    return Allowance(whole, worst, inherited, rounding, gain, max(output.whole / whole, output.peak / worst))


def is_allowed(output: Mismatch, inputs: Error, step: Arithmetic) -> bool:
    """For finite floats. Most errors are plainly inherited, which spares working out the allowance."""
    inherited = output.whole <= GAIN * inputs.whole and output.peak <= GAIN * inputs.worst
    return inherited or allowance_for(output, inputs, step).excess <= 1


def may_be_cancellation(output: Mismatch, inputs: Iterable[Error], step: Arithmetic) -> bool:
    """Whether the error is small beside the step's inputs, and large only beside a result near zero."""
    if output.integers or output.error == math.inf or (is_even(output) and output.whole < 1):
        return False
    count, errors = max(output.compared, 1), list(inputs)
    gain = GAIN * (_PEAK if count < FEW_ELEMENTS else 1)  # One number may be the worst of its kind.
    # Where n inputs go into each output, their errors add up to √n times one.
    carried = max((gain * each.distance / math.sqrt(min(each.elements, count)) for each in errors), default=0)
    # Terms are added in float32 at least, with a margin for partial sums that are larger than they are.
    # A narrower type rounds only what each launch stores.
    unit = max(_PEAK * min(output.unit, _FLOAT32), step.unit * math.sqrt(step.launches))
    own = max((unit * size * math.sqrt(max(n / count, 1)) for size, n in step.sizes), default=0)
    typical = output.distance / math.sqrt(count)
    widest = max((GAIN * each.widest for each in errors), default=0)
    if is_even(output):  # It is zero in one run. Rounding can leave just that, but inherited noise cannot.
        carried = 0
    return typical <= carried + own and (not is_sparse(output) or output.max_abs <= widest)
