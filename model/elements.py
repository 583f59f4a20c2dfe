"""Element types: scalars, vectors such as float4, complex numbers, and records of fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hiptrace.model.errors import HiptraceError

Array = NDArray[Any]

# Each scalar's name, then its other spellings in C++, in libraries and on command lines.
_SPELLINGS = {
    "bool": "bool_, i1",
    "int8": "i8, s8, char, signed char, int8_t",
    "uint8": "u8, unsigned char, uchar, byte, uint8_t",
    "int16": "i16, s16, short, short int, int16_t",
    "uint16": "u16, unsigned short, ushort, uint16_t, char16_t",
    "int32": "i32, s32, int, int32_t, wchar_t",
    "uint32": "u32, unsigned, unsigned int, uint, uint32_t, char32_t",
    "int64": "i64, s64, long, long int, long long, longlong, int64_t, ptrdiff_t",
    "uint64": "u64, unsigned long, unsigned long long, ulong, ulonglong, uint64_t, size_t",
    "float64": "f64, fp64, double",
    "float32": "f32, fp32, float, single, tf32, tfloat32_t",
    "float16": "f16, fp16, half, half_t, rocblas_half, half_raw",
    "bfloat16": "bf16, bfloat, bhalf_t, bfloat16_t, hip_bfloat16, nv_bfloat16, rocblas_bfloat16",
    "float8_e4m3fn": "e4m3, e4m3fn, fp8_e4m3, fp8_e4m3fn, f8e4m3, f8e4m3fn, float8_e4m3, hip_fp8_e4m3,"
    " nv_fp8_e4m3, float_e4m3_t, f8_ocp_t",
    "float8_e4m3fnuz": "e4m3fnuz, fp8_e4m3fnuz, f8e4m3fnuz, hip_fp8_e4m3_fnuz, rocblas_f8, f8_fnuz_t",
    "float8_e5m2": "e5m2, e5m2fn, fp8_e5m2, f8e5m2, hip_fp8_e5m2, nv_fp8_e5m2, float_e5m2_t, bf8_ocp_t",
    "float8_e5m2fnuz": "e5m2fnuz, fp8_e5m2fnuz, f8e5m2fnuz, hip_fp8_e5m2_fnuz, rocblas_bf8, bf8_fnuz_t",
    "complex64": "c64, cfloat, hipFloatComplex, hipComplex, cuFloatComplex, cuComplex, rocblas_float_complex",
    "complex128": "c128, cdouble, hipDoubleComplex, cuDoubleComplex, rocblas_double_complex",
}
_MAX_LANES = 4096
_MAX_FIELDS = 256


def _plain(spelling: str) -> str:
    return re.sub(r"[\s_-]", "", spelling.lower())


_SCALARS = {
    _plain(spelling): name for name, others in _SPELLINGS.items() for spelling in (name, *others.split(","))
}
FLOAT_NAMES = tuple(name for name in _SPELLINGS if "float" in name)


@cache
def _scalar(name: str) -> np.dtype[Any]:
    if not name.startswith(("bfloat", "float8")):
        return np.dtype(name)
    import ml_dtypes  # It takes longer to load than most diffs take to run.

    scalar: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return scalar


def is_float(scalar: np.dtype[Any]) -> bool:
    return scalar.type.__name__ in FLOAT_NAMES  # `dtype.name` is 50 times slower.


def float_info(scalar: np.dtype[Any]) -> Any:
    """As `numpy.finfo`, for bf16 and fp8 too."""
    if issubclass(scalar.type, np.floating):
        return np.finfo(scalar)
    import ml_dtypes

    return ml_dtypes.finfo(scalar)  # type: ignore[no-untyped-call]


def total_order(column: Array) -> Array:
    """Floats become integers in IEEE 754's total order: -NaN, -Inf, ..., -0, +0, ..., +Inf, +NaN."""
    if not is_float(column.dtype):
        return column
    bits = column.view(f"i{column.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


class Field(NamedTuple):
    """`lanes` scalars side by side. The one field of a scalar or a vector has no name."""

    name: str
    offset: int
    scalar: np.dtype[Any]
    lanes: int = 1

    @property
    def size(self) -> int:
        return self.scalar.itemsize * self.lanes

    def values_in(self, rows: Array) -> Array:
        """From the bytes of elements, one to a row. The result has a column for each lane."""
        return np.ascontiguousarray(rows[:, self.offset : self.offset + self.size]).view(self.scalar)


@dataclass(frozen=True)
class ElementType:
    name: str
    dtype: np.dtype[Any]  # A vector's has a shape; a record's has fields.
    fields: tuple[Field, ...]

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @cached_property
    def has_floats(self) -> bool:
        return any(is_float(field.scalar) for field in self.fields)

    @property
    def is_padded(self) -> bool:
        return sum(field.size for field in self.fields) < self.size

    def view(self, content: bytes | Array) -> Array:
        """The whole elements in `content`, without a copy."""
        return np.frombuffer(content, self.dtype, len(content) // self.size)

    def lane_name(self, field: Field, lane: int) -> str:
        """Which part of an element: `mass`, `position.y`, `imag`, or nothing for a scalar."""
        if field.lanes == 1:
            return field.name
        if self.dtype.kind == "c":
            return ("real", "imag")[lane]
        return f"{field.name}.{'xyzw'[lane] if field.lanes <= 4 else lane}".lstrip(".")

    def __str__(self) -> str:
        return self.name


@lru_cache(maxsize=1024)
def element_type(dtype: np.dtype[Any], name: str | None = None) -> ElementType:
    """The element type of a NumPy dtype."""
    return ElementType(name or _name_of(dtype), dtype, tuple(_fields_of(dtype, "", 0)))


def _name_of(dtype: np.dtype[Any]) -> str:
    if dtype.names:
        return "{" + ",".join(f"{name}:{_name_of(dtype[name])}" for name in dtype.names) + "}"
    return f"{_name_of(dtype.base)}x{dtype.itemsize // dtype.base.itemsize}" if dtype.shape else dtype.name


def _fields_of(dtype: np.dtype[Any], name: str, offset: int) -> Iterator[Field]:
    base = dtype.base
    count = dtype.itemsize // max(base.itemsize, 1)
    if base.fields:
        for item in range(count):
            prefix = f"{name}[{item}]" if dtype.shape else name
            for member, (inner, at, *_) in base.fields.items():
                yield from _fields_of(
                    inner, f"{prefix}.{member}".lstrip("."), offset + item * base.itemsize + at
                )
    elif base.kind == "c":
        yield Field(name, offset, np.dtype(f"f{base.itemsize // 2}"), 2 * count)
    elif base.kind in "biu" or is_float(base):
        yield Field(name, offset, base, count)
    else:
        raise HiptraceError(f"values of type {base} cannot be compared", "convert them to a numeric type")


BYTES = element_type(np.dtype(np.uint8))


def vector_of(scalar: np.dtype[Any], lanes: int) -> np.dtype[Any]:
    return scalar if lanes == 1 else np.dtype((scalar, (lanes,)))


def dtype_named(spelling: str) -> np.dtype[Any] | None:
    """A scalar or vector by any of its names, with or without a namespace."""
    plain = _plain(re.split(r"::|\.", spelling)[-1])
    if plain in _SCALARS:
        return _scalar(_SCALARS[plain])
    vector = re.fullmatch(r"(.+)x([1-9]\d{0,3})", plain) or re.fullmatch(r"(.+)([1-4])", plain)
    if vector and vector[1] in _SCALARS and len(vector[1]) > 2 and int(vector[2]) <= _MAX_LANES:
        return vector_of(_scalar(_SCALARS[vector[1]]), int(vector[2]))
    return None


def parse_type(text: str) -> ElementType:
    """`bf16`, `float4`, `f32x8`, or a record laid out as C would: `{position:float3,id:int32}`."""
    inner = text.strip().removeprefix("{").removesuffix("}")
    if "," not in inner and not re.search(r"(?<!:):(?!:)", inner):
        return element_type(_require(inner))
    members = [re.fullmatch(r"\s*(?:(\w+)\s*:(?!:))?(.*)", part, re.DOTALL) for part in inner.split(",")]
    layout = [(found[1] or f"f{i}", _require(found[2])) for i, found in enumerate(members) if found]
    if len(dict(layout)) < len(layout) or len(layout) > _MAX_FIELDS:
        raise HiptraceError(
            f"{text[:80]!r} repeats a field or has too many", f"give up to {_MAX_FIELDS} distinct names"
        )
    return element_type(np.dtype(layout, align=True))


def _require(spelling: str) -> np.dtype[Any]:
    dtype = dtype_named(spelling)
    if dtype is None:
        raise HiptraceError(
            f"unknown type {spelling.strip()[:80]!r}",
            "use bool, i8 to i64, u8 to u64, f64, f32, f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, complex64,"
            " complex128, a vector such as f32x4, or a record such as {x:f32,id:i32}",
        )
    return dtype
