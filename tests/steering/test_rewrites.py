"""`record --against` plants no fault in a harmless rewrite, and so makes no innocent op an origin."""

import pytest
import rig
from experiments import Experiment, named


@pytest.fixture
def lab(runtime, tmp_path):
    return Experiment(runtime, tmp_path, "steering_rewrites", has_backwards=False)


@pytest.mark.parametrize(
    "case",
    [
        "first_turn",
        "idle_decay",
        "zero_bias",
        "growing",
        "swapped",
        "scan",
        "seams",
        "pulse",
        "scan --kernel add_offsets",
        "list --kernel deposit",
        "list --launches 2:3",
    ],
)
def test_what_is_unfinished_or_in_its_own_order_is_left_alone(lab, case):
    scenario, *selection = case.split()
    good = lab.good(scenario, options=selection)
    steered = lab.against(good, scenario, "other")
    assert (steered.stdout, named(lab.diff(good, steered))) == (good.stdout, [])


def test_under_another_grid_a_local_fault_is_replaced_and_what_stays_is_told(lab):
    good = lab.good("tail")
    steered = lab.against(good, "tail", "other", "fault")
    assert good.before(good.launches[1]) == steered.before(steered.launches[1])
    assert named(lab.diff(good, steered)) == [("ramp", 1, "confirmed"), ("scale", 1, "confirmed")]
    (warning,) = (line for line in steered.stderr.splitlines() if "did not replace" in line)
    assert "arg0 of scale at launch 2: its grid" in warning
    text = rig.run_hiptrace("diff", good.path, steered.path).stdout
    assert "launch 2, scale(float*, float), kept its own output: its grid" in text
    assert "later faults can hide among its victims" in text
    assert "% apart" in text
    assert "replaced too" not in text


def test_a_repair_does_not_say_that_an_output_stays_which_its_reader_gets_replaced(lab):
    good = lab.good("tail")
    steered = lab.against(good, "tail", "other", "fault", options=["--repair", "ramp", "--repair", "scale"])
    assert steered.stdout == good.stdout
    assert "did not replace" not in steered.stderr
    assert "kept its own" not in rig.run_hiptrace("diff", good.path, steered.path).stdout


@pytest.mark.parametrize("kernel", ["collect", "react"])
def test_a_repair_keeps_a_list_in_its_own_order(lab, kernel):
    good = lab.good("list")
    steered = lab.against(good, "list", "other", options=["--repair", kernel])
    assert (steered.stdout, named(lab.diff(good, steered))) == (good.stdout, [])


@pytest.mark.parametrize("scenario", ["host_sum", "transposed"])
def test_a_copy_keeps_the_layout_that_the_program_expects(lab, scenario):
    good = lab.good(scenario)
    assert lab.against(good, scenario, "other").stdout == good.stdout


def test_nothing_is_named_where_a_step_went_on_after_its_output_was_replaced(lab):
    good = lab.good("late_decay")
    found = lab.diff(good, lab.against(good, "late_decay", "other"))
    assert found["origins"] == []
    assert any("may not have finished" in gap for gap in found["coverage"]["gaps"])


def test_an_extra_launch_in_place_is_not_taken_for_a_later_turn(lab):
    good = lab.good("twice")
    assert named(lab.diff(good, lab.against(good, "twice", "fault"))) == [("axpy", 5, "confirmed")]


def test_turns_that_agreed_bit_for_bit_do_not_widen_a_later_ones_allowance(lab):
    good = lab.good("deferred")
    found = lab.diff(good, lab.against(good, "deferred", "other", "fault"))
    assert named(found) == [("dose_and_damp", 90, "confirmed")]


def test_a_lost_launch_does_not_come_later_though_the_next_has_its_inputs(lab):
    good = lab.good("generator")
    assert named(lab.diff(good, lab.against(good, "generator", "fault"))) == [("draw", 4, "confirmed")]


def test_a_write_to_its_neighbour_does_not_make_a_step_unfinished(lab):
    good = lab.good("pooled")
    found = lab.diff(good, lab.against(good, "pooled", "other", "fault"))
    assert ([each[:2] for each in named(found)], found["coverage"]["gaps"]) == ([("add_and_damp", 4)], [])


def test_a_lost_sweep_is_not_taken_for_an_extra_one_of_the_other_colour(lab):
    good = lab.good("red_black")
    found = lab.diff(good, lab.against(good, "red_black", "fault"))
    first, *_ = (*found["origins"], *found["suspects"])
    assert (first["launch_a"], first["launch_b"], found["origins"][1:]) == (9, None, [])


def test_a_turn_that_repeats_the_last_ones_output_does_not_take_its_partner(lab):
    good = lab.good("stale")
    assert named(lab.diff(good, lab.against(good, "stale", "other", "fault"))) == [("slope", 4, "confirmed")]


def test_the_lost_one_of_two_memsets_is_told_from_the_other(lab):
    good = lab.good("two_memsets")
    found = lab.diff(good, lab.against(good, "two_memsets", "other", "fault"))
    assert found["origins"] == []
    assert "hipMemset (op 5)" in str(found["suspects"])
