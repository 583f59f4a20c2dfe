"""Assertions on arrays, recorded operands and live device memory.

`actual` and `expected` may each be a NumPy array, a list, an argument of a recorded launch (its values
afterwards), a `DevicePointer`, a ctypes pointer, or an object with `__cuda_array_interface__`, such as a
PyTorch tensor. Lists and Python numbers take the type of the other; if both are typed, the types must agree.
"""

import ctypes
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Final, Unpack

import numpy as np

from hiptrace import _device
from hiptrace._device import DevicePointer
from hiptrace._diffs import Options, diff
from hiptrace.compare.values.comparer import mismatched_indices
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import Array, is_float
from hiptrace.model.paths import PathLike

__all__ = [
    "ANY",
    "DevicePointer",
    "assert_bit_equal",
    "assert_each",
    "assert_equal",
    "assert_near",
    "assert_runs_match",
    "assert_scalar",
    "assert_success",
    "assert_vector",
]
__tracebackhide__ = True  # pytest then shows the test's line, not ours.

_SHOWN = 16
_SAME_VALUES = Tolerance().changed(atol=0)


class _Wildcard(Enum):
    ANY = "ANY"


ANY: Final = _Wildcard.ANY


def assert_success(status: Any) -> None:
    """A HIP or CUDA status is 0. It may also be the first of a tuple, as in hip-python."""
    status = status[0] if isinstance(status, tuple) else status
    if code := int(getattr(status, "value", status)):
        raise AssertionError(
            f"the call failed with {getattr(status, 'name', None) or _device.status_name(code)}"
        )


def assert_equal(actual: object, expected: object) -> None:
    """The values are equal. A NaN equals a NaN, and -0.0 equals 0.0."""
    _assert_close(*_arrays(actual, expected), _SAME_VALUES)


def assert_bit_equal(actual: object, expected: object) -> None:
    """Every bit is equal."""
    _assert_close(*_arrays(actual, expected), Tolerance(exact=True))


def assert_near(
    actual: object,
    expected: object,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    ulp: int | None = None,
) -> None:
    """Floats are within `atol + rtol * max(|a|, |b|)`, or `ulp` steps. The default is the diff's."""
    _assert_close(*_arrays(actual, expected), Tolerance().changed(atol=atol, rtol=rtol, ulp=ulp))


def assert_scalar(actual: object, expected: object | Callable[[Any], object]) -> None:
    """One value equals `expected` or, if that is a function, satisfies it."""
    values = _load(actual, None if callable(expected) else expected, count=1)
    if values.size != 1:
        raise AssertionError(f"lengths differ: {values.size:,} elements, expected a scalar")
    if callable(expected):
        _assert_satisfies(values.reshape(-1)[0], expected)
    elif expected is not ANY:
        assert_equal(actual if _is_plain(actual) else values, expected)


def assert_vector(actual: object, expected: Sequence[object]) -> None:
    """A vector equals a list, in which `ANY` stands for any value."""
    wild = np.array([item is ANY for item in expected], bool)
    found, wanted = _arrays(
        actual, [0 if item is ANY else item for item in expected] if wild.any() else expected
    )
    if wild.any():
        wanted = wanted.copy()
        wanted[wild] = found.reshape(wanted.shape)[wild]
    _assert_close(found, wanted, _SAME_VALUES)


def assert_each(actual: Sequence[object], expected: Sequence[object]) -> None:
    """Item by item, as for a launch's `args`. Expect scalars, arrays, predicates or `ANY`."""
    if len(actual) != len(expected):
        raise AssertionError(f"lengths differ: {len(actual):,} items, expected {len(expected):,}")
    for number, (found, wanted) in enumerate(zip(actual, expected, strict=True)):
        try:
            if callable(wanted):
                _assert_satisfies(_load(found, count=1)[()], wanted)
            elif isinstance(wanted, list | tuple) and not isinstance(wanted, DevicePointer):
                assert_vector(found, wanted)
            elif wanted is not ANY:
                assert_equal(found, wanted)
        except AssertionError as error:
            raise AssertionError(f"item {number}: {error}") from None


def assert_runs_match(run_a: PathLike, run_b: PathLike, **options: Unpack[Options]) -> None:
    """`hiptrace.diff` says `same`. An inconclusive verdict fails too."""
    with diff(run_a, run_b, **options) as result:
        if result.verdict != "same":
            raise AssertionError(str(result))


def _assert_satisfies(value: object, predicate: Callable[[Any], Any]) -> None:
    if not np.all(predicate(value)):
        raise AssertionError(f"{value!s:.200} does not satisfy {getattr(predicate, '__name__', predicate)}")


def _is_plain(given: object) -> bool:
    """Whether it is a Python number or a sequence, which has no element type of its own."""
    return type(given) in (bool, int, float, complex, list, tuple, range)


def _is_bare_pointer(given: object) -> bool:
    return isinstance(given, ctypes.c_void_p | ctypes._Pointer)


def _load(given: Any, other: Any = None, count: int | None = None) -> Array:
    """`given` as a host array. A bare pointer takes `count` as its length, and a void one `other`'s type."""
    if _is_bare_pointer(given):
        if not isinstance(given, ctypes.c_void_p):
            dtype = np.dtype(given._type_)
        elif other is None or _is_plain(other) or _is_bare_pointer(other):
            raise TypeError("a void pointer has no type; pass DevicePointer(address, dtype, count)")
        else:
            dtype = _load(other).dtype
        given = DevicePointer(ctypes.cast(given, ctypes.c_void_p).value or 0, dtype, count)
    if isinstance(given, DevicePointer):
        return _device.copy_back(given)
    interface = getattr(given, "__cuda_array_interface__", None)
    return _device.copy_interface(interface) if interface else np.asarray(given)


def _arrays(actual: object, expected: object) -> tuple[Array, Array]:
    """Both as host arrays of one size and type, or an AssertionError that says why they cannot be."""
    # A bare pointer has no length, so it takes that of what it is compared with.
    if _is_bare_pointer(actual):
        wanted = _load(expected, actual)
        found = _load(actual, expected, wanted.size)
    else:
        found = _load(actual)
        wanted = _load(expected, actual, found.size if _is_bare_pointer(expected) else None)
    if found.size != wanted.size:
        hint = "; an address goes in a DevicePointer" if type(actual) is int and actual >> 32 > 0 else ""
        raise AssertionError(f"lengths differ: {found.size:,} elements, expected {wanted.size:,}{hint}")
    if found.shape != wanted.shape and min(found.ndim, wanted.ndim) > 1:
        raise AssertionError(f"shapes differ: {found.shape}, expected {wanted.shape}")
    if _is_plain(expected) and not (
        _is_plain(actual) and found.dtype.kind in "biu" and wanted.dtype.kind in "fc"
    ):
        wanted = _converted(expected, found.dtype)
    elif _is_plain(actual):
        found = _converted(actual, wanted.dtype)
    if found.dtype != wanted.dtype:
        raise AssertionError(f"types differ: {found.dtype}, expected {wanted.dtype}")
    return found, wanted


def _converted(numbers: Any, dtype: np.dtype[Any]) -> Array:
    """Floats are rounded to the type. Anything else must fit it exactly."""
    try:
        with np.errstate(all="ignore"):
            converted = np.array(numbers, dtype)
        if (
            is_float(dtype)
            or dtype.kind in "cV"
            or np.array_equal(converted.astype(object), np.array(numbers, object))
        ):
            return converted
    except (OverflowError, TypeError, ValueError):
        pass
    raise AssertionError(f"types differ: {dtype} cannot hold {numbers!r:.200}")


def _assert_close(found: Array, wanted: Array, tolerance: Tolerance) -> None:
    found, wanted = found.reshape(-1), wanted.reshape(-1)
    indices = mismatched_indices(found, wanted, tolerance)
    if len(indices) == 0:
        return
    pairs = [
        f"[{at}]: {_shown(found, at, tolerance)}, expected {_shown(wanted, at, tolerance)}"
        for at in indices[:_SHOWN]
    ]
    way = "" if tolerance is _SAME_VALUES else f" ({tolerance})"
    lines = [f"{len(indices):,} of {found.size:,} {found.dtype} differ{way}, first at {pairs[0]}", *pairs[1:]]
    raise AssertionError(
        "\n  ".join(lines + [f"and {len(indices) - _SHOWN:,} more"] * (len(indices) > _SHOWN))
    )


def _shown(values: Array, at: int, tolerance: Tolerance) -> str:
    bits = (
        f" (0x{values[at : at + 1].tobytes()[::-1].hex()})"
        if tolerance.exact and is_float(values.dtype)
        else ""
    )
    return f"{values[at]!s:.200}{bits}"
