"""Holds what a replay left against what it should have. report/export/templates/compare.c does the same."""

from typing import NamedTuple

import numpy as np

from hiptrace.compare.replay.launch import Launch, Part
from hiptrace.compare.values.allowance import (
    NO_ERROR,
    WILD,
    Arithmetic,
    Size,
    allowance_for,
    may_be_cancellation,
)
from hiptrace.compare.values.comparer import BLOCK_BYTES, ValueComparer, unequal
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.scalars import scale_of, unit_of
from hiptrace.model.declarations import TypeSource
from hiptrace.model.elements import Array, Field, is_float

_SAMPLE = 4096  # Elements.


class Output(NamedTuple):
    """A part that differs in some bit. In its mismatch, `a` is expected and `b` is what the replay gave."""

    part: Part
    mismatch: Mismatch


def differing_outputs(launch: Launch, expected: list[Array], found: list[Array]) -> list[Output]:
    mismatches = ((part, _mismatch(part, launch.before, expected, found)) for part in launch.parts)
    return [Output(part, mismatch) for part, mismatch in mismatches if mismatch and mismatch.different]


def all_match(outputs: list[Output]) -> bool:
    return all(output.mismatch.matches for output in outputs)


def beyond_rounding(launch: Launch, outputs: list[Output], *, other_kernel: bool) -> list[Output]:
    """Those that a diff would hold against a launch with equal inputs."""
    floats = [(part, field) for part in launch.parts for field in part.typed.element.fields[:1]]
    floats = [(part, field) for part, field in floats if is_float(field.scalar)]
    narrowest = max((unit_of(field.scalar) for _, field in floats), default=0)
    arithmetic = Arithmetic(
        input_elements=max((part.elements for part in launch.parts), default=0),
        unit=narrowest * other_kernel,
        other_kernels=other_kernel,
        sizes=[size for part, field in floats if (size := _size_of_input(launch, part, field))],
        narrowest=narrowest,
        library=other_kernel and bool(launch.op.site.scope.operators),
    )

    def is_rounding(part: Part, mismatch: Mismatch) -> bool:
        if mismatch.matches or (part.tolerance and part.tolerance.exact):
            return mismatch.matches
        explained = allowance_for(mismatch, NO_ERROR, arithmetic).excess <= 1
        return explained or may_be_cancellation(mismatch, (), arithmetic)

    return [output for output in outputs if not is_rounding(*output)]


def _size_of_input(launch: Launch, part: Part, field: Field) -> Size | None:
    """None for what the launch writes, which may have held garbage."""
    before = part.rows(launch.before)
    if not np.array_equal(before, part.rows(launch.expected or launch.before)):
        return None
    values = field.values_in(before[:_SAMPLE]).ravel()
    typical = scale_of(values, values)
    return Size(typical, part.elements) if typical < WILD else None


def _mismatch(part: Part, before: list[Array], expected: list[Array], found: list[Array]) -> Mismatch | None:
    old, wanted, got = (part.rows(each) for each in (before, expected, found))
    if part.tolerance is None or not (wanted != got).any():
        return None
    element = part.typed.element
    comparer = ValueComparer(element, part.tolerance, unsure=part.typed.source is TypeSource.GUESS)
    step = max(BLOCK_BYTES // element.size, 1)
    for first in range(0, part.elements, step):
        start, a, b = (each[first : first + step].ravel() for each in (old, wanted, got))
        # What neither wrote may be garbage, whose size would set the scale of the tolerance.
        comparer.add(a, b, first, unequal(start, a, element.size) | unequal(start, b, element.size))
    return comparer.finish()
