"""Routes to memory that are hard to see. Each is followed, or else the verdict says that it was not."""

import pytest
from diffing import diff_files

from hiptrace.model.ops import Gap

PROGRAM, LINKED = "cuda/blind_spots", "-rdc=true"


@pytest.fixture
def good_and_bad(runtime, trace):
    def compare(scenario, *flags, **how):
        good, bad = (trace(runtime.build(PROGRAM, *flags), scenario, word, **how) for word in ("good", "bad"))
        if "unsupported" in good.stdout:
            pytest.skip("this machine cannot run it")
        return diff_files(good.path, bad.path)

    return compare


@pytest.mark.parametrize("level", ["values", "digests"])
@pytest.mark.parametrize(
    ("scenario", "operand"),
    [
        ("variable", "symbol counts"),
        ("local_variable", "symbol _ZZ17in_local_variablevE5local"),
        ("other_context_destroyed", "arg0[0]"),
    ],
)
def test_the_memory_is_seen(good_and_bad, scenario, operand, level):
    outcome = good_and_bad(scenario, options=["--capture", level])
    assert outcome["verdict"] == "diverged"
    assert (outcome["first"]["operand"], outcome["coverage"]["notes"]) == (operand, [])


def test_variables_in_code_that_cannot_be_read_are_noted(good_and_bad):
    outcome = good_and_bad("variable", "-arch=compute_75")
    assert "as in the code of in_variable" in " ".join(outcome["coverage"]["notes"])


@pytest.mark.parametrize(
    ("scenario", "gap"),
    [("end_pointer", Gap.UNREADABLE), ("host_memory", Gap.UNREADABLE), ("surface", Gap.SURFACE)],
)
def test_writes_that_are_not_seen_prevent_same(good_and_bad, scenario, gap):
    outcome = good_and_bad(scenario)
    assert outcome["verdict"] == "inconclusive"
    assert gap.reasons[0] in outcome["coverage"]["gaps"][0]


def test_a_write_from_outside_is_seen_after_a_query(good_and_bad):
    assert [(kind, occurrence) for kind, _, occurrence in good_and_bad("query").blamed] == [("input", 2)]


def test_a_texture_is_an_operand_and_a_scalar_that_equals_its_handle_is_not(runtime, trace):
    recording = trace(runtime.build(PROGRAM), "texture")
    (op,) = recording.launches
    assert [operand.path for operand in op.operands] == ["arg0", "arg1"]
    assert recording.before(op, "arg0") == recording.after(op, "arg1") == list(range(64))


def test_a_kernel_answers_for_those_that_it_launches(good_and_bad):
    outcome = good_and_bad("nested", LINKED)
    assert outcome["verdict"] == "diverged"
    assert (outcome.blamed, outcome["first"]["operand"]) == (
        [("kernel", "launch_kernel", 1)],
        "symbol counts",
    )
    assert "launch_kernel launches kernels itself" in " ".join(outcome["coverage"]["notes"])


def test_a_graph_that_launches_a_graph_runs_whole(runtime, trace):
    assert [op.gaps for op in trace(runtime.build(PROGRAM, LINKED), "nested_graph").launches] == [
        Gap.WHOLE_GRAPH
    ]
