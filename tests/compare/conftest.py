"""Fixtures that diff synthetic runs."""

from itertools import count

import pytest
from diffing import diff_files
from synthetic import SyntheticRun


@pytest.fixture
def make_run(tmp_path):
    """make_run(program, *arguments) calls program(run, *arguments), with new addresses and garbage.

    Runs that are given one `seed` share those.
    """
    numbers = count(1)

    def make(program, *arguments, seed=None, **options):
        number = next(numbers)
        with SyntheticRun(tmp_path / f"run{number}.hiptrace", seed=seed or number, **options) as run:
            program(run, *arguments)
        return run.path

    return make


@pytest.fixture
def compare(make_run):
    """compare(program) diffs program(run, False) against program(run, True).

    `a` and `b` replace those arguments, `record` has options for both runs, and the rest is for the diff.
    """

    def run(program, a=False, b=True, *, record=None, **choices):
        return diff_files(*(make_run(program, variant, **record or {}) for variant in (a, b)), **choices)

    return run
