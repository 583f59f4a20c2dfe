"""Finds NaN and Inf in a block of bytes, whose type may be unknown."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hiptrace.model.elements import Array, ElementType, element_type, is_float
from hiptrace.model.guessing import SAMPLE_BYTES, guess_type

_WIDE = (element_type(np.dtype(np.float32)), element_type(np.dtype(np.float64)))
UNTYPED_UNIT = 2  # Bytes in the narrowest float that is looked for in data of unknown type.
_ENOUGH = 16  # The fewest ordinary values from which a type can be guessed.


class Specials(NamedTuple):
    """Which elements of a block are NaN or Inf, as one boolean for each, when it is read as `element`."""

    element: ElementType
    nan: Array
    computed_nan: Array  # With the payload that arithmetic gives, unlike garbage or a fill of 0xff.
    inf: Array
    positive_inf: Array


def typed_specials(data: Array, element: ElementType) -> Specials | None:
    """`data` holds whole elements. None if all are finite."""
    narrow = element.size == 2 and is_float(element.dtype)  # NumPy is slow at these, so test their bits.
    if narrow and (data.view(np.uint16) & 0x7FFF).max(initial=0) < _patterns(element.dtype)[0]:
        return None
    if element.dtype.kind == "f" and not narrow and np.isfinite(data.view(element.dtype)).all():
        return None
    rows, found = data.reshape(-1, element.size), []
    for field in element.fields:
        if is_float(field.scalar):
            values = field.values_in(rows)
            if not np.isfinite(values).all():
                nan, inf = np.isnan(values), np.isinf(values)
                computed = nan & _is_computed(values)
                found.append([mask.any(axis=1) for mask in (nan, computed, inf, inf & (values > 0))])
    return Specials(element, *np.logical_or.reduce(found)) if found else None


def guessed_specials(
    data: Array, before: Array | None, hints: tuple[ElementType, ...], cuda: bool
) -> Specials | None:
    """Finds NaN and Inf in data of unknown type, by trying each usual float type, the hinted ones first.

    Integers and garbage often read as NaN. So only the bit patterns that arithmetic makes count, and only
    among values that look like that type. With `before`, the block's earlier bytes, the type is judged by the
    elements that changed.
    """
    if not has_special_bits(data):
        return None
    for element in dict.fromkeys((*(hint for hint in hints if hint in _usual()), *_usual())):
        width = element.size
        values = element.view(data)
        bits, special = values.view(f"u{width}"), _is_computed(values, cuda)
        chosen = np.ones(len(bits), bool) if before is None else bits != element.view(before).view(bits.dtype)
        if (special & chosen).any() and _bears_out(element, bits, special, chosen, hints):
            nan, inf = special & np.isnan(values), special & np.isinf(values)
            return Specials(element, nan, nan, inf, inf & (values > 0))
    return None


def has_special_bits(data: Array) -> bool:
    """A quick test. Without them, `data` holds no Inf and no computed NaN of 16 bits or more."""
    return bool(_top_halves()[data[: len(data) & ~1].view(np.uint16)].any())


def suspicious_halves(data: Array, chosen: Array, cuda: bool) -> int:
    """How many of the `chosen` 16-bit halves of untyped data may be a NaN or an Inf, or the top of one.

    Those are left out that are plainly the low part of a wider float, a small integer or an address.
    """
    halves = data.view(np.uint16)
    found = _top_halves()[halves] & chosen & (cuda | (halves != 0x7FFF))
    if not found.any():
        return 0
    places = np.flatnonzero(found & ~_in_addresses(data))
    guess = guess_type(data[2 * int(chosen.argmax()) & ~7 :]).element
    if guess in _WIDE:
        places = places[(places + 1) % (guess.size // 2) == 0]
    mantissas = [low for low in (0, 2) if _is_random(halves[low::4])]  # As in an array of structs.
    places = places[~np.isin(places % 4, mantissas)]
    above = halves[np.minimum(places + 1, len(halves) - 1)].view(np.int16)
    return int(np.count_nonzero((places % 2 == 1) | (above > 0xFF) | (above < -0x100)))


def _is_random(halves: Array) -> bool:
    """Whether chance explains the patterns of NaN and Inf among these, as it does in mantissas.

    Random bits read as a float16 NaN with a payload over 100 times as often. 16-bit floats never do.
    """
    patterns = _top_halves()[halves]
    payloads = np.count_nonzero((halves & 0x7C00 == 0x7C00) & ~patterns)
    return bool(payloads > _ENOUGH * np.count_nonzero(patterns))


def specials_in_arguments(content: bytes, written: ElementType) -> Iterator[Specials]:
    """NaN and Inf in a scalar or struct of unknown type, which is too short to guess a type from.

    Halves of other values often look like them, so in a struct the only 16-bit type tried is `written`.
    """
    data = np.frombuffer(content, np.uint8)
    narrow = [each for each in _usual()[2:] if len(content) == 2 or each == written]
    data = np.where(np.repeat(_in_addresses(data), 2), 0, data[: len(data) & ~1])
    for element in (*_WIDE, *narrow):
        values = element.view(data)
        found = values[_is_computed(values, cuda=False)]
        if specials := typed_specials(found.view(np.uint8), element):
            yield specials


def _in_addresses(data: Array) -> Array:
    """For each 16-bit half, whether it is part of what looks like an address in user space."""
    top = data[: len(data) & ~7].view(np.uint64) >> 40
    inside = np.zeros(len(data) // 2, bool)
    inside[: 4 * len(top)] = np.repeat((top > 0) & (top < 0x80), 4)
    return inside


def _bears_out(
    element: ElementType, bits: Array, special: Array, chosen: Array, hints: tuple[ElementType, ...]
) -> bool:
    """Whether the `chosen` values around the `special` ones really look like floats of type `element`."""
    # 16-bit types need more proof: by chance, one in 8,192 halves of wider values has such a pattern.
    narrow = element.size == 2
    if narrow:  # Take both halves of each 32-bit word.
        words = np.logical_or.reduceat(chosen, np.arange(0, len(chosen), 2))
        chosen = np.repeat(words, 2)[: len(chosen)]
    others = bits[chosen & ~special & (bits != 0)][: SAMPLE_BYTES // element.size]
    if narrow and len(others) < _ENOUGH:
        halves = min(np.count_nonzero((special & chosen)[half::2]) for half in (0, 1))
        return bool(element in hints or 2 * halves >= _ENOUGH) and not _is_largest(bits[special])
    if len(others) == 0:
        return not _is_largest(bits[special])
    if narrow and np.median(others & 0x7FFF) >= 0x7800:  # Integers that count up through Inf's pattern.
        return False
    # Zeros stay in the sample, since they can show that the values are halves of a wider type.
    sample = np.where(special, 0 if narrow else others[0], bits)[chosen]
    start = int(np.flatnonzero(sample)[0]) & ~3
    guess = guess_type(sample[start:].view(np.uint8), hints).element
    return guess == element or (guess.has_floats and len(others) < _ENOUGH)


def _is_largest(bits: Array) -> bool:
    """Whether any is 0x7F..F. That is NVIDIA's NaN, but also INT_MAX, so alone it proves nothing."""
    return bool((bits == np.iinfo(bits.dtype).max >> 1).any())


def _is_computed(values: Array, cuda: bool = True) -> Array:
    """Whether each is an Inf, or a NaN as a GPU or CPU makes it."""
    if values.itemsize == 1:
        return np.asarray(~np.isfinite(values))
    bits = values.view(f"u{values.itemsize}")
    largest = np.iinfo(bits.dtype).max >> 1
    inf, nan = _patterns(values.dtype)
    magnitude = bits & largest
    return np.asarray((magnitude == inf) | (magnitude == nan) | (cuda and bits == largest))


@cache
def _patterns(scalar: np.dtype[Any]) -> list[int]:
    """The bits of +Inf and of the default quiet NaN."""
    return list(np.array([np.inf, np.nan], scalar).view(f"u{scalar.itemsize}").tolist())


@cache
def _top_halves() -> Array:
    """A quick filter: for each 16-bit value, whether it can be the top of an Inf or a computed NaN."""
    possible = np.zeros(1 << 16, bool)
    tops = [pattern >> 8 * (each.size - 2) for each in _usual() for pattern in _patterns(each.dtype)]
    possible[[0x7FFF, *tops, *(top | 0x8000 for top in tops)]] = True
    return possible


@cache
def _usual() -> tuple[ElementType, ...]:
    import ml_dtypes  # It is slow to load.

    return (*_WIDE, element_type(np.dtype(ml_dtypes.bfloat16)), element_type(np.dtype(np.float16)))
