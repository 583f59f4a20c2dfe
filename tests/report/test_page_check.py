"""The page of `check --html`."""

import numpy as np
import pytest
from browsing import expect, traces
from synthetic import SyntheticRun
from tiny_solver import write_solver


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_it_shows_how_far_a_nan_spread(visit, hiptrace, tmp_path, capture):
    write_solver(tmp_path / "run.hiptrace", fault=np.nan, capture=capture)
    hiptrace("check", "run", "--html", "page.html", status=1)
    page = visit(tmp_path / "page.html")
    expect(page.locator("h1")).to_contain_text("FAILED at launch 23")
    chart = traces(page)
    assert (chart["passed"]["x"], chart["failed"]["x"]) == ([0.5, 22.5, None], [23])
    assert chart["has NaN"]["x"] == [*range(24, 41), 40.5]
    assert chart["has NaN"]["y"] == pytest.approx([1 / 128] * 18, rel=0.001)
    page.keyboard.press("n")
    expect(page.locator("#detail")).to_contain_text("32 NaN among 4,096 elements")
    expect(page.locator("#sources a")).to_contain_text("launch 23")


def test_launches_that_a_nan_did_not_reach_pass(visit, hiptrace, tmp_path):
    with SyntheticRun(tmp_path / "run.hiptrace") as run:
        x, y = (run.upload(np.ones(64, np.float32)) for _ in range(2))
        steps = [(x, x, np.nan), (y, y, 2), (x, x, 2), (y, x, 2)]
        for out, given, factor in steps:
            with run.launch("scale(float*, float const*)", out, given):
                out.values[:] = factor * given.values
    hiptrace("check", "run", "--html", "page.html", status=1)
    badges = visit(tmp_path / "page.html").locator("#ops .badge")
    expect(badges).to_have_text(["passed", "passed", "failed", "passed", "has NaN", "has NaN"])


@pytest.mark.parametrize(
    ("recorded", "options", "status", "unjudged"),
    [
        ({"capture": "calls"}, [], 3, range(1, 41)),
        ({"capture": "digests", "sketches": False}, [], 3, range(1, 41)),
        ({"first_launch": 31}, [], 0, range(1, 31)),
        ({}, ["--ignore", "flux"], 0, range(1, 41, 2)),
    ],
    ids=["calls", "no sketches", "window", "ignored"],
)
def test_what_was_not_checked_is_not_judged(visit, hiptrace, tmp_path, recorded, options, status, unjudged):
    write_solver(tmp_path / "run.hiptrace", **recorded)
    hiptrace("check", "run", *options, "--html", "page.html", status=status)
    chart = traces(visit(tmp_path / "page.html"))
    assert [x for x in chart["not judged"]["x"] if x == int(x)] == [*unjudged]
    assert ("passed" in chart) == (status == 0)


def test_a_finding_is_marked_wherever_it_repeats(visit, hiptrace, tmp_path):
    with SyntheticRun(tmp_path / "run.hiptrace") as run:
        x = run.upload(np.ones(64, np.float32))
        for _ in range(3):
            with run.launch("rogue(float const*)", x):
                x.values[:] += 1
    hiptrace("check", "run", "--html", "page.html")
    page = visit(tmp_path / "page.html")
    expect(page.locator("#ops .row", has_text="rogue").locator(".badge:not(.passed)")).to_have_count(3)
    page.keyboard.press("n")
    expect(page.locator("#sources a")).to_contain_text("launch 1:")


def test_a_window_does_not_claim_that_its_inputs_were_never_written(visit, hiptrace, tmp_path):
    write_solver(tmp_path / "run.hiptrace", fault=np.nan, first_launch=23)
    hiptrace("check", "run", "--html", "page.html", status=1)
    expect(visit(tmp_path / "page.html").locator(".writers")).to_contain_text("an op that was not captured")
