"""What each op may read and write, and how that is known."""

import numpy as np
import pytest

from hiptrace.compare.facts.footprints import footprints
from hiptrace.model.ops import Gap
from hiptrace.model.scopes import Scope
from hiptrace.store.reader import Run

OPERATOR = Scope(("aten::batch_norm",))


@pytest.fixture(params=["values", "digests"])
def last(request, make_run):
    """last(program) gives the footprints of its last op."""

    def read(program):
        with Run(make_run(program, capture=request.param)) as run:
            process = run.processes[0]
            return footprints(process, process.op(process.last_op))

    return read


def ones(run, count=8):
    return run.upload(np.ones(count, np.float32))


def test_a_copy_declares_both_ends(last):
    dst, src = last(lambda run: run.download(ones(run), 3))
    assert dst == ("output", "declared", "call", (0, "declared"), (12, "declared"))
    assert src == ("input", "declared", "call", (12, "declared"), (0, "declared"))


def test_what_a_kernel_does_not_declare_is_measured_or_assumed(last):
    def program(run):
        y = ones(run)
        with run.launch("add(float*, float*, float const*)", y, ones(run), ones(run)):
            y.values[:] = 2

    assert last(program) == [
        ("in place", "measured", None, (32, "assumed"), (32, "measured")),
        ("input", "assumed", None, (32, "assumed"), (0, "measured")),
        ("input", "declared", "const", (32, "declared"), (0, "declared")),
    ]


def test_a_launch_that_was_not_captured_may_have_written(last):
    def program(run):
        with run.launch("add(float*)", ones(run), gaps=Gap.UNSELECTED):
            pass

    assert last(program)[0].writes == (32, "assumed")


def test_an_operator_declares_its_views_and_a_measurement_overrules_it(last):
    def program(run):
        x, mean, y = ones(run, 64), ones(run), ones(run)
        partial = run.allocate(4, kind="tensor", scratch=True)
        tensors = x.tensor((2, 4), strides=(16, 1), use="input"), mean.tensor(use="input")
        with (
            run.within(OPERATOR),
            run.launch("norm", *tensors, *(t.tensor(use="output") for t in (y, partial))),
        ):
            mean.values[:] = 3

    x, mean, y, partial = last(program)
    assert x == ("input", "declared", "operator", (80, "declared"), (0, "declared"))
    assert mean == ("in place", "measured", "operator", (32, "declared"), (32, "measured"))
    assert y == (
        "output",
        "declared",
        "operator",
        (0, "declared"),
        (32, "declared"),
    )  # Though no byte changed.
    assert partial[:2] == ("scratch", "declared")


def test_a_later_launch_of_an_operator_may_read_its_output(last):
    def program(run):
        y = ones(run).tensor(use="output")
        with run.within(OPERATOR):
            for name in ("first", "second"):
                with run.launch(name, y):
                    y.values[:] += 1

    assert last(program)[0].reads == (32, "assumed")


def test_a_change_in_a_pool_is_not_put_down_to_every_pointer_that_covers_it(last):
    def program(run):
        pool = ones(run, 24)
        with run.launch("add(float const*, float*, float*)", pool, pool + 8, pool + 16):
            pool.values[16:] = 2

    assert [each.writes for each in last(program)] == [(0, "declared"), (64, "assumed"), (32, "measured")]


def test_the_code_object_declares_what_the_compiler_proved(last):
    def program(run):
        y, access = ones(run), {0: "write_only", 1: "read_only"}
        with run.launch("copy", y, ones(run), access=access):
            y.values[:] = 2

    assert last(program) == [
        ("output", "declared", "code object", (0, "declared"), (32, "declared")),
        ("input", "declared", "code object", (32, "declared"), (0, "declared")),
    ]
