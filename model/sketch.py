"""The sketch of an array of floats: a few numbers that tell its distance to another. See sketch.h."""

import ctypes
import math
import struct
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hiptrace.model.elements import FLOAT_NAMES, Array, ElementType, dtype_named
from hiptrace.model.libraries import library_path
from hiptrace.model.ops import Operand
from hiptrace.model.rows import Row

BUCKETS = 64
# In the order of FloatFormat in sketch.h, where the first is 1.
FORMATS = FLOAT_NAMES
WIDTHS = dict(zip(FORMATS, (8, 4, 2, 2, 1, 1, 1, 1), strict=True))
MEASURES = struct.Struct(f"<{BUCKETS + 2}d")  # The sums, the sum of squares and the largest magnitude.
_COUNTS = struct.Struct("<3Q")
SKETCH_BYTES = MEASURES.size + _COUNTS.size
_SQUARABLE = 2.0**480  # Beyond this, or below its inverse, a sum of squares can leave the range of float64.

_library = ctypes.CDLL(library_path("hiptrace.model._digest"))
_library.hiptrace_sketch_add.argtypes = (
    ctypes.c_void_p,
    ctypes.c_int,
    ctypes.c_void_p,
    *[ctypes.c_size_t] * 2,
)


class Floats(NamedTuple):
    """The first `size` bytes of a region, read as one of `FORMATS`."""

    format: str
    size: int

    @property
    def elements(self) -> int:
        return self.size // WIDTHS[self.format]


class Sketch(NamedTuple):
    """Elements that are not finite are counted, and stay out of the rest."""

    floats: Floats  # What it covers.
    sums: tuple[float, ...]  # Each element is in one of them, with a sign that its index picks.
    squares: float
    largest: float  # Magnitude.
    nans: int
    positive_infinities: int
    negative_infinities: int

    @property
    def infinities(self) -> int:
        return self.positive_infinities + self.negative_infinities

    @property
    def norm(self) -> float:
        """The root of the sum of squares. Where float64 cannot hold that sum, it is an estimate."""
        if 1 / _SQUARABLE < self.largest < _SQUARABLE:
            return math.sqrt(self.squares)
        return max(math.hypot(*self.sums), self.largest)


def format_of(element: ElementType) -> str | None:
    """The float that an element consists of, as a vector or a complex number does. None if it holds more."""
    names = {field.scalar.type.__name__ for field in element.fields}
    return names.pop() if len(names) == 1 and names <= WIDTHS.keys() and not element.is_padded else None


def floats_in(operand: Operand, name: str) -> Floats:
    """What a sketch of the operand covers. A tensor may end before its allocation does."""
    view, size = operand.view, operand.size
    if view and view.type and view.span is not None and (dtype := dtype_named(view.type)) is not None:
        size = min(size, view.span * dtype.itemsize)
    return Floats(name, size - size % WIDTHS[name])


def format_number(name: str) -> int:
    """As the native code knows it."""
    return FORMATS.index(name) + 1


def sketch_of(values: Array) -> Sketch:
    """Of an array of one of `FORMATS`, in C's order."""
    return sketch_of_blocks(values.dtype.name, [np.ascontiguousarray(values)])


def sketch_of_blocks(name: str, blocks: Iterable[Array]) -> Sketch:
    """Of the bytes of contiguous arrays laid end to end. Each holds whole elements of the format `name`."""
    partial, count = ctypes.create_string_buffer(SKETCH_BYTES + 8 * BUCKETS), 0
    for block in blocks:
        added = block.nbytes // WIDTHS[name]
        _library.hiptrace_sketch_add(partial, format_number(name), block.ctypes.data, count, added)
        count += added
    _library.hiptrace_sketch_finish(partial)
    return unpack_sketch(Floats(name, count * WIDTHS[name]), partial.raw)


def unpack_sketch(floats: Floats, native: bytes) -> Sketch:
    """From the struct in sketch.h."""
    return parse_sketch(*floats, *_COUNTS.unpack_from(native, MEASURES.size), native[: MEASURES.size])


def sketch_row(digest: bytes, sketch: Sketch) -> Row:
    counts = sketch.nans, sketch.positive_infinities, sketch.negative_infinities
    return (digest, *sketch.floats, *counts, MEASURES.pack(*sketch.sums, sketch.squares, sketch.largest))


def parse_sketch(name: str, size: int, nans: int, positive: int, negative: int, measures: bytes) -> Sketch:
    """From a row without its digest. Raises ValueError if no recorder could have written it."""
    if name in WIDTHS and len(measures) == MEASURES.size:
        floats, (*sums, squares, largest) = Floats(name, size), MEASURES.unpack(measures)
        counts_fit = min(nans, positive, negative) >= 0 and nans + positive + negative <= floats.elements
        if counts_fit and squares >= 0 and 0 <= largest < math.inf:
            return Sketch(floats, tuple(sums), squares, largest, nans, positive, negative)
    raise ValueError("it holds an impossible sketch")
