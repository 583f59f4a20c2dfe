"""The accuracy benchmark's own rules. If they were lenient, its table would mean nothing."""

import numpy as np
import pytest

from benchmarks.accuracy.cases import Planted
from benchmarks.accuracy.faults import Drawn, measure
from benchmarks.accuracy.journal import Fault, Plan, Role, Site, Written
from benchmarks.accuracy.scoring import Score, judge

FAULT = (Planted("norm", launch_b=7),)


def op(name, launch, step=()):
    return {"name": f"{name}(float*)", "launch_b": launch, "launches": {"a": [], "b": list(step)}}


@pytest.mark.parametrize(
    ("planted", "said", "score"),
    [
        (FAULT, {"origins": [op("norm", 7)], "suspects": [op("add", 8)]}, Score.RIGHT),
        (FAULT, {"origins": [op("add", 8, step=[7, 8])]}, Score.RIGHT),
        (FAULT, {"origins": [op("add", 8, step=range(100))]}, Score.UNSURE),
        (FAULT, {"origins": [op("norm", 7), op("add", 8)]}, Score.WRONG),
        (FAULT, {"origins": [op("norm", 9)]}, Score.WRONG),
        (FAULT, {"growth": True, "suspects": [op("norm", 7)]}, Score.UNSURE),
        (FAULT, {"growth": True, "suspects": [op("add", 8)]}, Score.MISSED),
        (FAULT, {"verdict": "inconclusive"}, Score.UNSURE),
        (FAULT, {"verdict": "same"}, Score.MISSED),
        ((), {"verdict": "same"}, Score.RIGHT),
        ((), {"growth": True}, Score.RIGHT),
        ((), {}, Score.UNSURE),
        ((), {"growth": True, "suspects": [op("add", 8)]}, Score.UNSURE),
        ((), {"origins": [op("add", 8)]}, Score.WRONG),
    ],
)
def test_a_verdict_is_scored(planted, said, score):
    assert (
        judge({"verdict": "diverged", "origins": [], "suspects": [], "growth": None} | said, planted) is score
    )


def size_of(*, noise, fault):
    """Of a fault that multiplies 1,000 ones, in a run whose harmless changes have multiplied them too."""
    site, ones = Site("norm", 1, 10), np.ones(1000)
    journals = (
        {site: Written(0, Role.STORE, False, False, 2**-23, 1000, np.arange(1000), 0 * ones, ones * factor)}
        for factor in (1, noise, noise * fault)
    )
    return measure(Drawn("scale", site, Role.STORE, Plan(Fault.SCALE)), *journals)


def test_a_fault_that_changed_nothing_is_dropped():
    assert size_of(noise=1.01, fault=1) is None


@pytest.mark.parametrize(
    ("fault", "faint_in"),
    [(1.1, []), (1.02, ["values", "digests"]), (np.where(np.arange(1000) == 3, 1.5, 1), ["digests"])],
)
def test_a_fault_is_faint_by_its_size_beside_the_noise(fault, faint_in):
    size = size_of(noise=1.01, fault=fault)
    assert [level for level in ("values", "digests") if size.faint(level)] == faint_in
