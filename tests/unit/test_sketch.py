"""The sketch on the host, against its definition in docs/format.md."""

import math

import numpy as np
import pytest
from sketched import sketch_of

from hiptrace.model.elements import dtype_named, parse_type
from hiptrace.model.sketch import FORMATS, WIDTHS, format_of, sketch_of_blocks


def defined_sums(values):
    index = np.arange(len(values), dtype=np.uint32)
    x = (index | 31) * np.uint32(0x9E3779B1)
    x = (x ^ x >> 15) * np.uint32(0x85EBCA77)
    negated = (x ^ x >> 16) >> (15 - index % 32 // 2 + index % 2 * 16) & 1
    terms = np.where(np.isfinite(values), np.where(negated, -values, values), 0)
    return [math.fsum(terms[index % 251 % 64 == bucket]) for bucket in range(64)]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_every_format_follows_the_definition(name):
    random = np.random.default_rng(1)
    if WIDTHS[name] <= 2:  # Every bit pattern.
        values = (random.permutation(1 << 16)[:-3]).astype(f"u{WIDTHS[name]}").view(dtype_named(name))
    else:
        values = np.append(random.normal(size=5000), [np.nan, np.inf, -np.inf, -np.inf, 1e-42]).astype(name)
    sketch, wide = sketch_of(values), values.astype(np.float64)
    finite = wide[np.isfinite(wide)]
    assert sketch.floats == (name, values.nbytes)
    assert sketch.sums == pytest.approx(defined_sums(wide), rel=0, abs=1e-14 * sketch.largest)
    assert sketch.squares == pytest.approx(math.fsum(finite**2), rel=1e-12)
    assert sketch.largest == np.abs(finite).max()
    assert sketch[-3:] == (np.isnan(wide).sum(), np.isposinf(wide).sum(), np.isneginf(wide).sum())


def test_sums_of_float64_are_rounded_once_however_the_array_is_divided():
    values = np.random.default_rng(2).normal(size=100_000)
    in_parts = sketch_of_blocks("float64", map(np.ndarray.tobytes, np.split(values, [1, 33, 40, 70_001])))
    assert list(in_parts.sums) == list(sketch_of(values).sums) == defined_sums(values)


def test_the_width_of_the_elements_does_not_matter():
    values = np.random.default_rng(3).integers(-4, 5, 3000)
    assert len({sketch_of(values.astype(dtype_named(name)))[1:] for name in FORMATS}) == 1


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1, 1e170, 1e300])
def test_the_norm_survives_squares_that_float64_cannot_hold(scale):
    values = np.random.default_rng(4).normal(size=10_000)
    assert sketch_of(values * scale).norm / scale == pytest.approx(np.linalg.norm(values), rel=0.3)


@pytest.mark.parametrize(
    ("text", "name"),
    [("bf16", "bfloat16"), ("f32x4", "float32"), ("complex128", "float64"), ("{x:f32,y:f32}", "float32")]
    + [(text, None) for text in ("i32", "{x:f32,id:i32}", "{x:f32,y:f16,z:f16}")],
)
def test_elements_that_consist_of_one_float(text, name):
    assert format_of(parse_type(text)) == name
