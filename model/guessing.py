"""Infers an element type from content, where nothing declares one."""

import math

import numpy as np

from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.elements import BYTES, Array, ElementType, parse_type

SAMPLE_BYTES = 8192
_FORMATS = {
    "float32": (4, 8),
    "float64": (8, 11),
    "bfloat16": (2, 8),
    "float16": (2, 5),
}  # Bytes, exponent bits.
_INT32, _INT64, _FLOAT32 = map(parse_type, ("int32", "int64", "float32"))
_PLAUSIBLE = 0.3  # Bits saved in each byte. Random bytes save none.
_HINT_BONUS = 0.5


def guess_type(content: bytes | Array, hints: tuple[ElementType, ...] = ()) -> Typed:
    """`content` starts on an element. A hinted type that the content bears out is no longer a guess."""
    sample = np.frombuffer(content, np.uint8)[:SAMPLE_BYTES]
    if not sample.any():
        return Typed(hints[0] if hints else _FLOAT32 if len(sample) >= 4 else BYTES, TypeSource.GUESS)
    if sample.max() == 1 and np.count_nonzero(sample) * 4 > len(sample):
        return Typed(BYTES, TypeSource.GUESS)
    words = _INT32.view(sample)
    if len(words) and words.min() > -(1 << 23) and words.max() < 1 << 23:
        wide = len(words) >= 4 and len(words) % 2 == 0 and (words[1::2] == words[::2] >> 31).all()
        return Typed(_INT64 if wide else _INT32, TypeSource.GUESS)
    savings = {name: _saving(sample, *layout) for name, layout in _FORMATS.items()}
    plausible = [name for name, saving in savings.items() if saving > _PLAUSIBLE]
    hinted = {hint.name for hint in hints}
    small = [hint for hint in hints if hint.size == 1]  # An fp8 uses all its exponents, so saves little.
    if small and hinted.isdisjoint(plausible):
        return Typed(small[0], TypeSource.GUESS)
    if not plausible:
        return Typed(_INT32 if len(words) else BYTES, TypeSource.GUESS)
    best = max(plausible, key=lambda name: savings[name] + _HINT_BONUS * (name in hinted))
    return Typed(parse_type(best), TypeSource.TEMPLATE if best in hinted else TypeSource.GUESS)


def _saving(sample: Array, size: int, exponent_bits: int) -> float:
    """Read as the right type, exponents cluster, and not far from 1: the bits per byte that this saves."""
    bits = sample[: len(sample) // size * size].view(f"u{size}")
    if not bits.any() or (size < 8 and 2 * np.count_nonzero(bits[::2]) < np.count_nonzero(bits[1::2])):
        return 0  # The low halves of a wider type, whose values need few digits.
    exponents = (bits[bits != 0] >> 8 * size - 1 - exponent_bits) & ((1 << exponent_bits) - 1)
    outliers = len(exponents) // 16
    typical = np.sort(exponents.astype(np.float32))[outliers : len(exponents) - outliers]
    distance = abs(float(typical.mean()) - (1 << exponent_bits - 1))
    return (exponent_bits - math.log2(1 + 4 * float(typical.std())) - min(distance / 16, 6)) / size
