"""Hunts without a GPU: a function that builds a synthetic run stands in for both commands."""

from collections import Counter

from synthetic import SyntheticRun

from hiptrace.compare.config import load_rules
from hiptrace.model.selectors import LaunchRange
from hiptrace.store.reader import Run
from hiptrace.workflows.hunt.reruns import Comparer, Program, Reruns
from hiptrace.workflows.hunt.search import search


class SyntheticHunt:
    """Calls program(run, bad, turn) for each recording. Turn 0 is the survey."""

    def __init__(self, folder, program, *, sketches=True, **choices):
        self._folder, self._program, self._sketches = folder, program, sketches
        self._comparer, self._turns = Comparer(load_rules(**choices)), Counter()
        self.windows = []  # Of B's values.

    def search(self, budget=1 << 30, reruns=8):
        good, bad = (Program(name, [name], self._record(name)) for name in ("good", "bad"))
        with Run(good.digests) as a, Run(bad.digests) as b:
            outcome = search(Reruns((good, bad), (a, b), self._comparer, self._record, reruns), budget, print)
        assert all(path.exists() for path in outcome.proof)
        assert set(self._folder.glob("*.hiptrace")) == {good.digests, bad.digests, *outcome.proof}
        return outcome.result

    def full_diff(self):
        good, bad = (self._record(name, window=LaunchRange()) for name in ("good", "bad"))
        with Run(good) as a, Run(bad) as b:
            return self._comparer.diff(a, b, lambda _: None)

    def _record(self, name, _command=(), window=None, fill=None, _tripwire=None):
        turns, (first, last) = self._turns, window or LaunchRange()
        path = self._folder / f"{name}{turns[name]}.hiptrace"
        options = {"capture": "values" if window else "digests", "first_launch": first, "last_launch": last}
        seed = 0 if fill else turns.total()  # Equal garbage is as good as none.
        with SyntheticRun(path, seed=seed, sketches=self._sketches, **options) as run:
            self._program(run, name == "bad", turns[name])
        turns[name] += 1
        self.windows += [window] if window and name == "bad" else []
        return path
