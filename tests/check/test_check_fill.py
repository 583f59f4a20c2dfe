"""The fill of `record --fill nan`, where it changes no byte."""

import numpy as np
import pytest
from checking import Checker, summary

from hiptrace.model.ops import OpKind, Role
from hiptrace.model.scopes import Scope

N = 256
ONES = np.ones(N, np.float32)
ADD = "add(float*, float const*, int)"


@pytest.fixture
def check(tmp_path):
    checker = Checker(tmp_path)

    def record_and_check(program, capture="values", **options):
        with np.errstate(all="ignore"), checker.recording(capture=capture, fill="nan") as run:
            program(run)
        return checker(**options)

    return record_and_check


def fresh(run, count=N, dtype=np.float32, **options):
    """The bytes are set first, since the allocation of managed memory records them."""
    source = run.allocate(count, dtype, kind="tensor")
    source.bytes[:] = 0xFF
    return run.allocate(count, dtype, reuse=source, **options)


def add(run, total, count=N):
    with run.launch(ADD, total, run.upload(ONES), count):
        total.values[:count] += 1
    return total


def twice(run, out, source):
    with run.launch("twice(float*, float const*)", out, source):
        out.values[:] = 2 * source.values
    return out


def copied(run, source):
    run.copy(target := fresh(run), source)
    return target


@pytest.mark.parametrize("capture", ["values", "digests"])
@pytest.mark.parametrize(
    "then",
    [
        lambda run, total: total,
        copied,
        lambda run, total: add(run, total),
        lambda run, total: twice(run, fresh(run), total),
        lambda run, total: twice(run, run.upload(ONES), total),
    ],
    ids=["directly", "copied", "again", "into the fill", "into data"],
)
def test_the_launch_that_added_to_the_fill_is_named(check, then, capture):
    found = check(lambda run: run.download(then(run, add(run, fresh(run)))), capture)
    assert summary(found)[0] == ("failure", "unwritten", 1)


def test_an_array_in_a_pool(check):
    def program(run):
        pool = fresh(run, 3 * N)
        run.upload(ONES, pool + 2 * N)
        run.download(add(run, pool + N), N)

    assert summary(check(program)) == [("failure", "unwritten", 1)]


def test_the_input_that_held_the_fill_is_named(check):
    found = check(lambda run: run.download(twice(run, fresh(run), fresh(run))))
    assert "passed on the fill of arg1" in found["first"]["message"]


def test_an_operator_in_place(check):
    def program(run):
        total = fresh(run, kind="tensor")
        with run.within(Scope(("aten::add_",))), run.launch("add", total.tensor(use="in place"), (0, 0)):
            pass
        run.download(total.tensor(use="input"))

    assert check(program)["first"]["name"] == "add"


def cleared_in_part(run):
    run.memset(total := fresh(run), 0, N)
    run.download(add(run, total))


def only_the_first_row(run):
    with run.launch("fill(float*, int, int)", out := fresh(run), 8, 32):
        out.values[:32] = 1
    run.download(copied(run, out))


def swallowed(run):
    total = add(run, fresh(run))
    with run.launch("argmax(int*, float const*)", best := fresh(run, 1, np.int32), total):
        best.values[0] = 0
    run.download(best)


def perhaps_nothing_to_write(run):
    with run.launch("pick(float*, int*)", out := fresh(run), run.upload(np.zeros(1, np.int32))):
        pass
    run.download(out)


def managed(run):
    add(run, fresh(run, kind="managed"))


@pytest.mark.parametrize(
    "program", [cleared_in_part, only_the_first_row, swallowed, perhaps_nothing_to_write, managed]
)
def test_it_says_where_it_cannot_tell(check, program):
    found = check(program)
    (gap,) = found["coverage"]["gaps"]
    assert found["verdict"] == "inconclusive"
    assert "the fill of --fill nan in arg0 of launch 1" in gap
    assert check(program, ignore=["add:arg0", "fill:arg0", "pick:arg0"])["coverage"]["gaps"].count(gap) == 0


def test_managed_memory_from_digests(check):
    assert check(managed, "digests")["verdict"] == "inconclusive"


def none_found(run, kernel="find(int*, float const*, int)"):
    with run.launch(kernel, index := fresh(run, 1, np.int32), run.upload(ONES), N):
        index.values[0] = -1
    run.download(index)


def test_data_of_unknown_type_may_be_minus_one(check):
    assert check(lambda run: none_found(run, "find"))["verdict"] == "inconclusive"


def none_visited(run):
    with run.launch("start(int*, int)", parents := fresh(run, N, np.int32), N):
        parents.values[:] = -1
    with run.launch("visit(int*, int const*, int)", depths := fresh(run, N, np.int32), parents, N):
        depths.values[:] = 1
    run.download(depths)


def cleared(run):
    run.memset(total := fresh(run))
    run.download(add(run, total))


def cleared_after_a_warm_up(run):
    run.memset(total := add(run, fresh(run)))
    run.download(add(run, total))


def padded_rows(run, whole=True):
    with run.launch("fill(float*, int, int, int)", out := fresh(run), 8, 30, 32):
        out.values.reshape(8, 32)[:, :30] = 1
    if whole:
        run.download(out)
    return out


def rows_without_their_padding(run):
    out = padded_rows(run, whole=False)
    rows = np.ones(8 * 30, np.float32).view(np.uint8)
    operands = [
        run._operand("dst", Role.DESTINATION, rows, len(rows), after=run._keep(rows)),
        run._operand("src", Role.SOURCE, out, 4 * (N - 2), before=run._keep(out.bytes[:-8])),
    ]
    run.op(OpKind.COPY, "hipMemcpy2D", operands, detail={"width": 120, "height": 8, "src_pitch": 128})


def compacted(run):
    with run.launch("pick(float*, int*)", out := fresh(run), count := run.upload(np.zeros(1, np.int32))):
        out.values[:17], count.values[0] = 1, 17
    run.download(out)


def integers(run):
    with run.launch("some(int*)", out := fresh(run, N, np.int32)):
        out.values[:17] = 1
    run.download(out)


def repeated_with_an_unused_pointer(run):
    out, unused = fresh(run), fresh(run, kind="managed")
    for _ in range(2):
        with run.launch("set(float*, float*)", out, unused):
            out.values[:] = 1
    run.download(out)


@pytest.mark.parametrize(
    ("program", "warnings"),
    [
        (cleared, 0),
        (cleared_after_a_warm_up, 0),
        (rows_without_their_padding, 0),
        (repeated_with_an_unused_pointer, 0),
        (padded_rows, 1),
        (compacted, 1),
        (integers, 1),
        (none_found, 1),
        (none_visited, 0),
    ],
)
def test_healthy_programs_pass(check, program, warnings):
    found = check(program)
    assert (found["verdict"], len(found["warnings"])) == ("passed", warnings)
