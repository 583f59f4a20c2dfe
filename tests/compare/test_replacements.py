"""What a diff makes of the replacements in a steered run. tests/steering tests how they are made."""

import numpy as np
import pytest
from diffing import diff_files, named
from framework import Framework, array_of
from kernels import N, apply, double, samples

from hiptrace.model.runs import Steering
from hiptrace.model.steering import Replacement


@pytest.fixture
def steer(make_run):
    def run(program, variant):
        steering = Steering("a", [1.0], [])
        return diff_files(make_run(program, None, started=1.0), make_run(program, variant, steering=steering))

    return run


def replaced_by(partner):
    """The detail of an op whose first operand was far off, and got the values of that op's."""
    return {"replaced_after": [Replacement(0, partner, 0, far=True)]}


def two_faults(run, partner):
    x, y, z = run.upload(samples()), run.allocate(N), run.allocate(N)
    detail = partner and replaced_by(run.ops + {"own": 1, "another": 2}[partner])
    apply(run, "first", y, x, double, wrong=3 if partner else None, detail=detail)
    y.values[:] = double(x.values)
    apply(run, "second", z, y, double, wrong=5 if partner else None)
    run.download(z)


def test_nothing_is_named_for_sure_behind_values_from_another_op_than_the_partner(steer):
    assert [each[1:3] for each in named(steer(two_faults, "own"))] == [([1], "confirmed"), ([2], "confirmed")]
    misplaced = steer(two_faults, "another")
    assert [each[1:3] for each in named(misplaced)] == [([1], "confirmed"), ([2], "suspect")]
    assert "got the values of another op" in misplaced["coverage"]["gaps"][0]


def test_a_replaced_output_in_the_middle_of_a_call_is_compared_itself(steer):
    def program(run, fault):
        torch = Framework(run)
        x, middle, out = torch.random(0, (N,)), torch.empty((N,)), torch.empty((N,))
        with torch.call("aten::attend", "layer"):
            detail = fault and replaced_by(run.ops + 1)
            with run.launch("scores(void*, void*)", middle, x, detail=detail):
                array_of(middle)[:] = np.square(array_of(x)) * (1.5 if fault else 1)
            array_of(middle)[:] = np.square(array_of(x))
            torch.kernel("other_softmax" if fault else "softmax", np.sqrt, out, input=middle)
        torch.finish(out)

    outcome = steer(program, True)
    assert (outcome.blamed, outcome["coverage"]["gaps"]) == ([("kernel", "scores", 1)], [])


def test_a_replaced_output_is_not_taken_for_other_parts_of_the_same_total(steer):
    def program(run, fault):
        x, out = run.upload(samples()), run.allocate(32)
        options = {"grid": (8, 1, 1), "detail": replaced_by(run.ops + 1)} if fault else {"grid": (4, 1, 1)}
        with run.launch("pick(float*, float const*)", out, x, **options):
            out.values[:] = x.values[:32] + np.tile([0.25, -0.25], 16) * bool(fault)
        out.values[:] = x.values[:32]
        run.download(out)

    assert steer(program, True).blamed == [("kernel", "pick", 1)]
