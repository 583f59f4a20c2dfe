"""Memory that changed between two ops, though no op between them was given it."""

import numpy as np
import pytest
from checking import Checker, pick, summary

from hiptrace.model.ops import Gap


@pytest.fixture
def check(tmp_path):
    return Checker(tmp_path)


def serve(run, *, at=2, value=3, weights=None, **options):
    """Four requests of three launches. In request `at`, the second writes to the weights of the third."""
    weights = weights or run.upload(np.ones(64, np.float32))
    out = run.upload(np.zeros(8, np.float32))
    for request in range(4):
        with run.launch("first(float*)", out):
            out.values[:] = request
        with run.launch("second(float*)", out, **(options if request == at else {})):
            if request == at:
                weights.values[5:7] = value
        with run.launch("third(float*, float const*)", out, weights):
            out.values[:] += weights.values[:8]


def test_the_launches_in_between_are_the_suspects(check):
    with check.recording() as run:
        serve(run)
    found = check()
    assert pick(found["first"], "check launch_a operand first_index count") == ("stray", 9, "arg1", 5, 2)
    assert [each["name"] for each in found["first"]["suspects"]] == ["first(float*)", "second(float*)"]
    assert found["text"].startswith("FAILED by a stray write: one of launches 7 to 8 changed memory")
    assert check(ignore=["third:arg1"])["exit"] == 0


@pytest.mark.parametrize(("value", "expected"), [(3, ("warning", 0)), (np.nan, ("failure", 1))])
def test_a_kernel_s_first_launch_may_be_how_the_memory_is_filled(check, value, expected):
    with check.recording() as run:
        serve(run, at=0, value=value)
    assert (summary(check())[0], check()["exit"]) == ((expected[0], "stray", 3), expected[1])


@pytest.mark.parametrize(("options", "status"), [({"capture": "digests"}, 3), ({"rank": 0}, 0)])
def test_less_certainty_gives_a_warning(check, options, status):
    with check.recording(**options) as run:
        serve(run)
    assert (summary(check()), check()["exit"]) == ([("warning", "stray", 9)], status)


@pytest.mark.parametrize("kind", ["managed", "pinned", "imported"])
def test_memory_that_others_are_meant_to_write(check, kind):
    with check.recording() as run:
        serve(run, weights=run.upload(np.ones(64, np.float32), to=run.allocate(64, kind=kind)))
    assert summary(check()) == []


def test_it_says_when_it_stops_examining(check, monkeypatch):
    monkeypatch.setattr("hiptrace.compare.check.strays._EXAMINED", 0)
    with check.recording() as run:
        serve(run)
    assert "no more were examined" in check()["text"]


def test_an_op_that_was_not_captured_may_have_been_given_it(check):
    with check.recording() as run:
        serve(run, gaps=Gap.UNSELECTED)
    assert summary(check()) == []


@pytest.mark.parametrize("through", ["a pointer further on", "another allocation at that address"])
def test_a_launch_that_could_reach_it_made_no_stray_write(check, through):
    with check.recording() as run:
        field = run.upload(np.ones(64, np.float32))
        other = field + 8 if through == "a pointer further on" else run.allocate(64, reuse=field)
        for step in range(3):
            with run.launch("write(float*)", other):
                if step == 2:
                    field.values[7] = other.values[0] = 2
            run.download(field)
    assert summary(check()) == []
