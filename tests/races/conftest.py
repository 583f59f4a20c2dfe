"""Fixtures that search synthetic runs for races."""

from itertools import count

import pytest
from synthetic import SyntheticRun

from hiptrace.compare.config import load_rules
from hiptrace.compare.races.finder import find_races
from hiptrace.store.reader import Run


@pytest.fixture
def make(tmp_path):
    numbers = count(1)

    def make(program, *arguments, **options):
        with SyntheticRun(tmp_path / f"{next(numbers)}.hiptrace", **options) as run:
            run.process.platform = "cuda"  # Whose asynchronous uploads are no waits.
            program(run, *arguments)
        return run.path

    return make


@pytest.fixture
def doubts(make):
    """For each race of a program, why it is not proven."""

    def doubts(program, *, ignore=(), **options):
        with Run(make(program, **options)) as run:
            return [race.doubt for race in find_races(run, load_rules(ignore=ignore)).races]

    return doubts
