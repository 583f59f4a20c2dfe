"""The sketch of an array of floats: a few numbers that tell its distance to another. See sketch.h.

It does not import NumPy. That would slow the collector's start, and bring an old libstdc++ into the process
that proves the digest kernel.
"""

import ctypes
import math
import struct
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from hiptrace.model.libraries import library_path
from hiptrace.model.ops import Operand
from hiptrace.model.rows import Row

if TYPE_CHECKING:
    from hiptrace.model.elements import Array, ElementType

BUCKETS = 64
# The bytes of an element, in the order of FloatFormat in sketch.h.
WIDTHS = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2} | {
    f"float8_{kind}": 1 for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
}
FORMATS = tuple(WIDTHS)
_MEASURES = struct.Struct(f"<{BUCKETS + 2}d")  # The sums, the sum of squares and the largest magnitude.
_COUNTS = struct.Struct("<3Q")
_UNITS = struct.Struct(f"<{BUCKETS}i")
_AFTER_UNITS = struct.Struct("<dfh")  # After whole numbers: those two, and the unit's exponent.
MEASURES_BYTES = {_MEASURES.size, *(width * BUCKETS + _AFTER_UNITS.size for width in (3, 4))}  # In a row.
SKETCH_BYTES = _MEASURES.size + _COUNTS.size
# Beyond these, or below their inverses, squares can leave the range of the type in which a device adds them.
_SQUARABLE_IN_FLOAT64, _SQUARABLE_IN_FLOAT32 = 2.0**480, 2.0**50
# By the width of an element: how far rounding can take the sums, as a share of the norm. Most of it is from
# storing them in 24 or 32 bits. Those of float64 are rounded only once.
_ROUNDING = {1: 2.0**-20, 2: 2.0**-20, 4: 2.0**-28, 8: 2.0**-52}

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
        """The root of the sum of squares. For extremely large or small values it is an estimate."""
        limit = _SQUARABLE_IN_FLOAT64 if self.floats.format == "float64" else _SQUARABLE_IN_FLOAT32
        if 1 / limit < self.largest < limit:
            return math.sqrt(self.squares)
        return max(math.hypot(*self.sums), self.largest)

    @property
    def rounding(self) -> float:
        """How far its sums may lie from those of another sketch of the same array."""
        return _ROUNDING[WIDTHS[self.floats.format]] * self.norm


class SketchRows(NamedTuple):
    """Many sketches of finite values, with an entry of each array for each."""

    sums: "Array"
    norm: "Array"  # NaN for a sketch whose sizes are extreme, or impossible.
    largest: "Array"
    rounding: "Array"


def format_of(element: "ElementType") -> str | None:
    """The float that an element consists of, as a vector or a complex number does. None if it holds more."""
    names = {field.scalar.type.__name__ for field in element.fields}
    return names.pop() if len(names) == 1 and names <= WIDTHS.keys() and not element.is_padded else None


def floats_in(operand: Operand, name: str) -> Floats:
    """What a sketch of the operand covers. A tensor may end before its allocation does."""
    from hiptrace.model.elements import dtype_named

    view, size = operand.view, operand.size
    if view and view.type and view.span is not None and (dtype := dtype_named(view.type)) is not None:
        size = min(size, view.span * dtype.itemsize)
    return Floats(name, size - size % WIDTHS[name])


def format_number(name: str) -> int:
    """As the native code knows it."""
    return FORMATS.index(name) + 1


def sketch_of_blocks(name: str, blocks: Iterable[bytes]) -> Sketch:
    """Of blocks laid end to end. Each holds whole elements of the format `name`."""
    partial, count = ctypes.create_string_buffer(SKETCH_BYTES + 8 * BUCKETS), 0
    for block in blocks:
        added = len(block) // WIDTHS[name]
        _library.hiptrace_sketch_add(partial, format_number(name), block, count, added)
        count += added
    _library.hiptrace_sketch_finish(partial)
    return unpack_sketch(Floats(name, count * WIDTHS[name]), partial.raw)


def unpack_sketch(floats: Floats, native: bytes) -> Sketch:
    """From the struct in sketch.h."""
    nans, positive, negative = _COUNTS.unpack_from(native, _MEASURES.size)
    return parse_sketch(*floats, nans, positive, negative, native[: _MEASURES.size])


def sketch_row(digest: bytes, sketch: Sketch) -> Row:
    counts, (name, size) = (
        (sketch.nans, sketch.positive_infinities, sketch.negative_infinities),
        sketch.floats,
    )
    native = _MEASURES.pack(*sketch.sums, sketch.squares, sketch.largest) + _COUNTS.pack(*counts)
    packed = ctypes.create_string_buffer(SKETCH_BYTES)
    length = _library.hiptrace_sketch_pack(native, format_number(name), ctypes.c_size_t(size), packed)
    return (digest, name, size, *counts, packed.raw[:length])


def parse_sketch(name: str, size: int, nans: int, positive: int, negative: int, measures: bytes) -> Sketch:
    """From a row without its digest. Raises ValueError if no recorder could have written it."""
    if name in WIDTHS and len(measures) in MEASURES_BYTES:
        floats, numbers = Floats(name, size), _unpacked(measures)
        sums, (squares, largest) = numbers[:BUCKETS], numbers[BUCKETS:]
        counts_fit = min(nans, positive, negative) >= 0 and nans + positive + negative <= floats.elements
        if counts_fit and squares >= 0 and 0 <= largest < math.inf:
            return Sketch(floats, sums, squares, largest, nans, positive, negative)
    raise ValueError("it holds an impossible sketch")


def _unpacked(measures: bytes) -> tuple[float, ...]:
    if len(measures) == _MEASURES.size:
        return _MEASURES.unpack(measures)
    squares, largest, power = _AFTER_UNITS.unpack(measures[-_AFTER_UNITS.size :])
    width, words = len(measures) // BUCKETS, bytearray(measures)
    if width == 3:  # Into the top of each word, which keeps the sign.
        words = bytearray(4 * BUCKETS)
        for byte in range(width):
            words[1 + byte :: 4] = measures[byte : width * BUCKETS : width]
    unit = 2.0 ** min(power - 8 * (4 - width), 512)
    return (*[unit * units for units in _UNITS.unpack_from(words)], squares, largest)


def parse_sketches(name: str, measures: Sequence[bytes]) -> SketchRows:
    """From the last column of many rows of one format."""
    import numpy as np

    numbers, lengths = np.full((len(measures), BUCKETS + 2), np.nan), np.array(list(map(len, measures)))
    for length in MEASURES_BYTES.intersection(lengths.tolist()):
        chosen, width = lengths == length, length // BUCKETS
        rows = np.frombuffer(b"".join(compress(measures, chosen.tolist())), np.uint8).reshape(-1, length)
        if length == _MEASURES.size:
            numbers[chosen] = rows.view("<f8")
            continue
        squares, most, power = zip(
            *_AFTER_UNITS.iter_unpack(rows[:, width * BUCKETS :].tobytes()), strict=True
        )
        words = np.zeros((len(rows), BUCKETS, 4), np.uint8)
        words[:, :, 4 - width :] = rows[:, : width * BUCKETS].reshape(-1, BUCKETS, width)
        unit = 2.0 ** np.minimum(np.array(power) - 8 * (4 - width), 512)
        numbers[chosen] = np.column_stack([words.view("<i4")[:, :, 0] * unit[:, None], squares, most])
    limit, largest = _SQUARABLE_IN_FLOAT64 if name == "float64" else _SQUARABLE_IN_FLOAT32, numbers[:, -1]
    norm = np.where((largest > 1 / limit) & (largest < limit), np.sqrt(numbers[:, -2]), np.nan)
    return SketchRows(numbers[:, :BUCKETS], norm, largest, _ROUNDING[WIDTHS[name]] * norm)
