"""Long kernel names."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hiptrace.report.wording.names import short_names, shorten


def elementwise(functor):
    functor = f"at::native::(anonymous namespace)::{functor}"
    return f"void at::native::vectorized_elementwise_kernel<4, {functor}, Array<char*, 3>>(int, {functor})"


def test_a_short_name_is_kept():
    assert shorten("void scale<float>(float*, int)") == "scale<float>(float*, int)"


def test_the_parameters_go_first_unless_they_tell_names_apart():
    gemm = "void gemm<float, 8>(float*, float const*, float const*, int, int, {})"
    assert shorten(gemm.format("int")) == "gemm<float, 8>(…)"
    assert "long" in short_names([gemm.format("int"), gemm.format("long")])[gemm.format("long")]


def test_template_arguments_that_differ_are_kept():
    names = [elementwise(functor) for functor in ("Add<float>", "Add<c10::BFloat16>", "Gelu<float>")]
    add, add_bf16, gelu = short_names(names).values()
    assert "Add, float" in add
    assert "Add, BFloat16" in add_bf16
    assert gelu.startswith("vectorized_elementwise_kernel<4, Gelu")
    assert max(map(len, (add, add_bf16, gelu))) <= 60


def test_generated_names_keep_the_setting_that_differs():
    stem = "Cijk_Ailk_Bljk_HHS_MT128x128x32_" + "_".join(f"OPT{number}" for number in range(60))
    first, second = short_names([f"{stem}_WGM8_Z", f"{stem}_WGM1_Z"]).values()
    assert first.startswith("Cijk_Ailk_Bljk")
    assert ("WGM8" in first, "WGM1" in second, len(first) <= 60) == (True, True, True)


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("ab_:<>(), *", max_size=40), max_size=8))
def test_distinct_names_stay_distinct(names):
    assert len(set(short_names(names, 12).values())) == len(names)
