"""`hiptrace check` on recordings of real programs."""

import pytest
import rig
from checking import pick, summary

EXAMPLE = rig.ROOT / "examples/sort_and_scan"


def checked(hiptrace, run, *options, status):
    return hiptrace("check", run, "--json", *options, status=status).json


def test_a_nan_in_a_module_kernel_with_no_good_run(runtime, record, hiptrace):
    good, bad = (record(*rig.case(runtime, "late_runtime_nan", variant)) for variant in ("good", "bad"))
    assert summary(checked(hiptrace, good, status=0)) == []
    found = checked(hiptrace, bad, status=1)
    assert summary(found) == [("failure", "nan", 137)]
    assert pick(found["first"], "name occurrence operand dtype first_index") == (
        "quantise",
        69,
        "arg0",
        "float32",
        0,
    )


def test_rocprim_passes_and_an_unstable_sort_fails(runtime, tmp_path, hiptrace):
    def check(*flags, status):
        run = rig.record(runtime, tmp_path, runtime.build(EXAMPLE.with_suffix(".hip"), *flags))
        return checked(hiptrace, run, "--reference", EXAMPLE.with_suffix(".py"), status=status)

    good, bad = check(status=0), check("-DPLANT_BUG", status=1)
    assert (summary(good), good["coverage"]["referenced"]) == ([], 2)
    assert summary(bad) == [("failure", "reference", 1)]
    assert (bad["first"]["name"].partition("(")[0], bad["first"]["operand"]) == ("rank_sort", "arg3")


@pytest.fixture
def faulty(runtime, record, hiptrace):
    def check(scenario, *options, ends=0, status=1):
        run = record(runtime.build("single_run_faults"), scenario, options=options, status=ends)
        return checked(hiptrace, run, status=status)

    return check


def test_a_failed_call_has_the_runtime_s_name_for_it(faulty):
    assert pick(faulty("failed_call")["first"], "name error") == ("hipMalloc", "hipErrorOutOfMemory")


def test_a_write_through_const(faulty):
    assert pick(faulty("const_write")["first"], "check operand first_index count") == ("const", "arg1", 5, 1)


def test_digests_show_a_write_through_const_where_nothing_else_ran(faulty):
    found = faulty("const_write", "--capture", "digests")
    assert summary(found) == [("failure", "const", 1)]
    assert not any("-g" in gap for gap in found["coverage"]["gaps"])


def test_digests_ask_for_the_values_that_show_a_stray_write(faulty):
    assert summary(faulty("stray", "--capture", "digests", status=3)) == [("warning", "stray", 6)]
    (first,) = faulty("stray", status=3)["warnings"]  # It waited meanwhile, so the host may have written.
    assert pick(first, "check operand first_index count") == ("stray", "arg1", 5, 1)
    assert [each["launch"] for each in first["suspects"]] == [5]


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_an_output_behind_an_encoded_pointer_is_no_failure(faulty, capture):
    assert summary(faulty("encoded_pointer", "--capture", capture, status=0)) == [("warning", "stray", 1)]


def test_a_race_in_one_late_turn_of_a_loop(faulty):
    assert summary(faulty("late_collision")) == [("failure", "race", 39)]


def test_the_launch_that_crashed(faulty):
    assert pick(faulty("crash", ends=-11)["first"], "check name launch_a") == ("crash", "store(int*)", 2)


def test_filling_fresh_memory_with_nan_exposes_its_reader(faulty):
    first = faulty("reads_fresh", "--fill", "nan")["first"]
    assert pick(first, "check first_index count") == ("nan", 0, 64)
    assert "nothing has written" in first["notes"][0]


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_adding_to_the_fill_fails_though_no_byte_changes(faulty, capture):
    found = faulty("never_cleared", "--fill", "nan", "--capture", capture)
    assert summary(found) == [("failure", "unwritten", 1)]
    assert pick(found["first"], "name operand") == ("accumulate(float*, float const*)", "arg0")


@pytest.mark.parametrize(("scenario", "status"), [("stops_short", 3), ("padded", 0)])
def test_a_fill_that_reaches_the_host_passes_only_as_padding(faulty, scenario, status):
    (warning,) = faulty(scenario, "--fill", "nan", status=status)["warnings"]
    assert pick(warning, "check first_index count") == ("unwritten", 240, 16)


def test_garbage_does_not_hide_a_launch_s_own_nan(faulty):
    assert pick(faulty("nan_over_garbage")["first"], "check launch_a first_index") == ("nan", 1, 5)
    assert faulty("nan_over_garbage", "--capture", "digests", status=3)["verdict"] == "inconclusive"


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_a_nan_further_on_in_a_pool_does_not_pass_a_launch(faulty, capture):
    assert faulty("pool_with_nan", "--capture", capture, status=3)["verdict"] == "inconclusive"


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_an_overflow_and_its_nan(faulty, capture):
    found = faulty("overflows", "--capture", capture)
    assert summary(found) == [("failure", "inf", 1), ("failure", "nan", 2)]
    assert pick(found["first"], "operand dtype count") == ("arg0", "float32", 60)


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_healthy_memory_ops_pass(faulty, capture):
    assert summary(faulty("healthy", "--capture", capture, status=0)) == []
