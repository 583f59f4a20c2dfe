"""Tells amplified noise from a fault by its pattern.

Rounding leaves a random pattern in an array. A stencil or a difference may magnify that without limit, but
the pattern is still there in its output, perhaps shifted. A fault knows nothing of it.
"""

import math
from collections.abc import Iterable

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.evidence.records import Access, Input, Output
from hiptrace.compare.evidence.scanning import Both, Scanner, read
from hiptrace.model.elements import Array, is_float
from hiptrace.model.spans import Span

_SAMPLE = 1 << 14  # Elements.
_INPUTS = 4
# The least correlation that counts. A sum of two inputs correlates 0.7 with each, and a seven-point stencil
# 0.9 with its centre. A fault of twice the noise brings even a perfect correlation below this.
_CORRELATED = 0.5
_LIKE = 3  # How many times further the worst element may stand out than in what it is compared with.
_CHANCE = 6  # Unrelated arrays of n elements correlate by less than this over √n, at every shift.


def echoes(scanner: Scanner, output: Output, inputs: Iterable[Input]) -> bool:
    """Whether most of an output's error follows the noise in one of the inputs."""
    found = _sample(scanner, output.pair, scanner.after(output.pair), output.spans)
    if not (found and output.mismatch):
        return False
    # The worst element must be like those of the sample.
    if output.mismatch.max_abs > _LIKE * np.abs(found[1]).max():
        return False
    noisy = [item for item in inputs if item.access is Access.READ and item.spans and not item.trace.work]
    for item in sorted(noisy, key=lambda item: item.error.whole, reverse=True)[:_INPUTS]:
        if item.pair and (source := _sample(scanner, item.pair, scanner.before(item.pair), list(item.spans))):
            values, noise = source
            # What is proportional to the values is no pattern of its own: any fault follows the values.
            noise = noise - values * (noise @ values / (values @ values or 1))
            # Neighbours' differences, since two smooth curves are alike at some shift.
            if _follows(np.diff(found[1]), np.diff(noise)):
                return True
    return False


def _sample(scanner: Scanner, pair: Pair, both: Both | None, spans: list[Span]) -> tuple[Array, Array] | None:
    """A's first floats in the spans, and how far B's are from them."""
    element = scanner.type_of(pair, both, spans).element if both and spans else None
    if not (both and element) or len(element.fields) > 1 or not is_float(scalar := element.fields[0].scalar):
        return None
    start = spans[0][0] // element.size * element.size
    count = min((spans[-1][1] - start) // scalar.itemsize, _SAMPLE)
    with np.errstate(all="ignore"):
        a, b = (
            read(each, start, start + count * scalar.itemsize, pair.size).view(scalar).astype(float)
            for each in both
        )
        return (a, b - a) if count > 1 and np.isfinite(a @ a + b @ b) else None


def _follows(error: Array, noise: Array) -> bool:
    if not (error.any() and noise.any()):
        return False
    x, y = (each / np.linalg.norm(each) for each in (error, noise))
    if np.abs(x).max() > _LIKE * np.abs(y).max():  # One wrong element is no part of any pattern.
        return False
    length = len(x) + len(y)
    closest = np.abs(np.fft.irfft(np.fft.rfft(x, length) * np.fft.rfft(y, length).conj(), length)).max()
    # The largest elements of any two arrays meet at some shift, and a neighbour's difference with them.
    meeting = 2 * np.abs(x).max() * np.abs(y).max()
    # Periodic or symmetric data repeats its rounding too, and a coincidence then counts once for each copy.
    copies = min(np.count_nonzero(np.abs(each) == np.abs(each).max()) for each in (x, y))
    by_chance = _CHANCE * math.sqrt(copies / max(len(x), len(y))) + copies * meeting
    return bool(closest > max(_CORRELATED, by_chance))
