"""Where element types come from."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import N, nudged, samples

from hiptrace.model.elements import parse_type
from hiptrace.model.errors import HiptraceError
from hiptrace.model.guessing import guess_type
from hiptrace.model.signatures import floats_mentioned, parameter_types

FLOAT = {"name": "float", "size": 4, "encoding": "float"}
BODY = {
    "name": "Body",
    "size": 16,
    "fields": [
        {"name": "alive", "offset": 0, "type": {"name": "bool", "size": 1, "encoding": "bool"}},
        {"name": "position", "offset": 4, "type": {"array": FLOAT, "count": 3}},
    ],
}


@pytest.mark.parametrize(
    ("text", "name", "const"),
    [
        ("float const*", "float32", True),
        ("double* restrict", "float64", False),
        ("unsigned long long*", "uint64", False),
        ("__half*", "float16", False),
        ("_Float16 const*", "float16", True),
        ("__half2*", "float16x2", False),
        ("c10::BFloat16*", "bfloat16", False),
        ("__hip_bfloat16*", "bfloat16", False),
        ("__nv_fp8_e4m3*", "float8_e4m3fn", False),
        ("__hip_fp8_e5m2_fnuz*", "float8_e5m2fnuz", False),
        ("HIP_vector_type<float, 4u> const*", "float32x4", True),
        ("int2*", "int32x2", False),
        ("float vector[4]*", "float32x4", False),
        ("std::complex<double>*", "complex128", False),
        ("float (*) [16]", "float32", False),
        ("void const*", "None", True),
        ("Box<float*, int>*", "None", False),
    ],
)
def test_signatures(text, name, const):
    first, middle, last = parameter_types(f"void (anonymous namespace)::f<(Mode)1, 2>(int, {text}, bool)")
    assert (str(middle.element), middle.const, middle.stars) == (name, const, 1)
    assert (str(first.element), str(last.element)) == ("int32", "bool")


@pytest.mark.parametrize(
    ("kernel", "names"),
    [
        (
            "void at::native::elementwise<4, Mul<c10::BFloat16, float>, std::array<char*, 3ul> >",
            ["bfloat16", "float32"],
        ),
        ("sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n", ["bfloat16", "float32"]),
        ("nvjet_tst_128x64_64x8_1x2_h_bz_TNT", ["bfloat16"]),
        ("Cijk_Ailk_Bljk_HHS_BH_MT128", ["float16", "float32"]),
        ("Cijk_Ailk_Bljk_DB_MT64", ["float64"]),
        ("ampere_sgemm_128x64_nn", ["float32"]),
        ("triton_poi_fused_add_0", []),
    ],
)
def test_types_in_kernel_names(kernel, names):
    assert [element.name for element in floats_mentioned(kernel)] == names


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"()<>[]*&, :{}x4", "float", "const", "HIP_vector_type<", "vector[", "(*)", "0"])
    )
)
def test_any_name_parses_or_is_refused(pieces):
    text = "".join(pieces)
    assert all(each.element is None or each.element.size > 0 for each in parameter_types(f"f({text})") or ())
    assert all(element.has_floats for element in floats_mentioned(text))
    try:
        size = parse_type(text).size
    except HiptraceError:
        return
    assert size > 0


@pytest.mark.parametrize("spelling", ["fp16", "HALF", "Float16", " f16 ", "torch.float16", "__half"])
def test_spellings(spelling):
    assert parse_type(spelling).dtype == np.float16


@pytest.mark.parametrize(
    "dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, np.int32, np.int64]
)
def test_guesses(dtype):
    content = (
        np.random.default_rng(0).normal(size=500) * (100 if np.dtype(dtype).kind == "i" else 1)
    ).astype(dtype)
    element, source = guess_type(content.tobytes())
    assert (element.dtype, source) == (dtype, "guess")


def test_content_chooses_among_the_types_that_a_name_mentions():
    hints = (parse_type("f32"), parse_type("bf16"))
    for hint in hints:
        assert guess_type(samples(dtype=hint.dtype).tobytes(), hints) == (hint, "kernel name")
    assert guess_type(np.arange(99).tobytes(), hints) == (parse_type("int64"), "guess")


def test_floats_with_few_digits_are_not_taken_for_halves():
    widened = np.random.default_rng(0).normal(0, 20, 2048).astype(parse_type("bf16").dtype).astype(np.float32)
    for content in (widened, widened - 1):
        assert guess_type(content.tobytes(), (parse_type("f32"),)) == (parse_type("f32"), "kernel name")


def test_a_guessed_float_does_not_swallow_an_integer_field(compare):
    def program(run, bad):
        x = run.upload(samples())
        with run.launch("step(Particle*)", x):
            x.values[:] += 1
            x.values.view(np.int32)[40] = 7 + bad

    assert compare(program)["first"]["first_index"] == 40


def test_debug_information_gives_records_whose_padding_is_skipped(compare):
    def program(run, bad):
        bodies = run.allocate(N, parse_type("{alive:bool,position:float3}").dtype)
        with run.launch("place(Body*)", bodies, debug={0: {"pointer": BODY, "const": False}}):
            bodies.bytes[:] = run.random.integers(256, size=16 * N)
            bodies.values["alive"], bodies.values["position"] = True, 1
            bodies.values["position"][9, 2] += bad
        run.download(bodies)

    assert compare(program, b=False)["verdict"] == "same"
    outcome = compare(program)
    assert "Body[256]: 1 differs, at [9].position.z: 1 in A, 2 in B" in outcome.text
    assert "type from debug information" in outcome.text


def test_lanes_that_no_kernel_wrote_are_stale(compare):
    def program(run, noisy):
        points = run.allocate(4 * N)
        with run.launch("place(HIP_vector_type<float, 4u>*)", points):
            points.values[::4] = nudged(samples()) if noisy else samples()

    assert compare(program)["verdict"] == "same"


def test_bytes_past_the_last_whole_element_count(compare):
    def program(run, bad):
        x = run.allocate(1027, np.uint8)
        run.memset(x)
        with run.launch("pack(int*)", x):
            x.values[-1] = 1 + bad

    assert compare(program)["first"]["first_index"] == 256
