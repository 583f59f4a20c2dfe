"""Ignored launches are not covered, and a diff of nothing is not `same`."""

import pytest
from kernels import N, apply, double, samples, update

import hiptrace
from hiptrace.compare.align.bulk import BulkPairer
from hiptrace.model.errors import HiptraceError


@pytest.fixture(params=["in bulk", "op by op"])
def _either_path(request, monkeypatch):
    if request.param == "op by op":
        monkeypatch.setattr(BulkPairer, "skip", lambda *_: (None, False))


def program(run, bad):
    x, y, z = run.upload(samples()), run.allocate(N), run.allocate(N)
    for step in range(3):
        update(run, "step", x)
        apply(run, "scale", y, x, double)
        with run.launch("split(float*, float*, float const*)", y, z, x):
            y.values[:] = x.values + bad
            z.values[:] = min(step, 1)  # The third launch changes nothing here.
    run.download(y)


@pytest.mark.usefixtures("_either_path")
@pytest.mark.parametrize("capture", ["values", "digests"])
@pytest.mark.parametrize(
    ("ignore", "ignored"),
    [
        (["*"], 9),
        (["*:arg0", "split:arg1"], 9),
        (["step"], 3),
        (["scale:arg0"], 3),
        (["scale:arg1"], 0),
        (["split:arg0"], 1),
    ],
)
def test_a_launch_counts_while_any_of_its_outputs_does(compare, capture, ignore, ignored):
    outcome = compare(program, b=False, record={"capture": capture}, ignore=ignore)
    assert outcome["verdict"] == ("inconclusive" if ignored == 9 else "same")
    assert outcome["coverage"]["compared"] == 9 - ignored
    assert outcome["coverage"]["notes"] == [f"ignored launches: {ignored}"] * bool(ignored)


@pytest.mark.usefixtures("_either_path")
def test_overlapping_inputs_and_launches_without_operands_are_no_coverage(compare):
    def pooled(run, _):
        pool = run.upload(samples())
        apply(run, "scale", pool + N // 2, pool, double, count=N // 2)
        with run.launch("idle()"):
            pass

    assert compare(pooled, ignore=["scale:arg0", "idle"])["verdict"] == "inconclusive"


def test_a_file_that_ignores_everything(make_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hiptrace.toml").write_text("[[rule]]\nignore = true")
    a, b = make_run(program, False), make_run(program, True)
    with hiptrace.diff(a, b, baseline=a) as diff:
        assert diff.verdict == "inconclusive"
        assert "every captured launch is ignored" in str(diff)
        assert "0/9 launches" in str(diff)
    with pytest.raises(AssertionError, match="is ignored"):
        hiptrace.testing.assert_runs_match(a, b)


def test_no_elements_is_refused(compare):
    with pytest.raises(HiptraceError, match="first is 0"):
        compare(program, first=0)


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_the_reader_of_an_ignored_difference_is_not_said_to_have_equal_inputs(compare, capture):
    def program(run, bad):
        x, drawn, result = (run.upload(samples(seed)) for seed in range(3))
        apply(run, "draw", drawn, x, lambda values: values * (1 + bad))
        apply(run, "use", result, drawn, double)
        run.download(result)

    outcome = compare(program, ignore=["draw"], record={"capture": capture})
    assert (outcome.blamed, outcome["first"]["certainty"]) == ([("kernel", "use", 1)], "likely")
    assert outcome["first"]["notes"] == ["arg1 already differed, but a rule ignores its writer, draw"]
