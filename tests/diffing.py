"""Diffs two runs or two arrays in this process, which is faster than the command and shows the same."""

from contextlib import ExitStack

from hiptrace.compare.config import load_rules
from hiptrace.compare.diff import diff_runs
from hiptrace.compare.values.comparer import ValueComparer, blocks_of
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import element_type
from hiptrace.report.json.diff import diff_document
from hiptrace.report.text.verdict import verdict_lines
from hiptrace.store.reader import Run


class Outcome(dict):
    """The JSON of a diff. `text` is what the terminal shows."""

    text = ""

    @property
    def blamed(self):
        """The kind, short name and occurrence of each origin."""
        return [(o["kind"], o["name"].partition("(")[0], o["occurrence"]) for o in self["origins"]]

    def __repr__(self):
        return self.text


def diff_files(a, b, *, baselines=(), **choices):
    with ExitStack() as stack:
        x, y, *others = (stack.enter_context(Run(path)) for path in (a, b, *baselines))
        result = diff_runs(x, y, load_rules(**choices), baselines=others)
    outcome = Outcome(diff_document(result))
    outcome.text = "\n".join(verdict_lines(result))
    print(outcome.text)
    return outcome


def compare_arrays(a, b, tolerance=None):
    """The Mismatch of two arrays of one dtype and size."""
    comparer = ValueComparer(element_type(a.dtype), tolerance or Tolerance())
    for block in blocks_of(a, b):
        comparer.add(*block)
    return comparer.finish()


def named(outcome):
    """The launches in A and in B, the certainty and the reason of each origin and suspect."""
    return [
        (op["launches"]["a"], op["launches"]["b"], op["certainty"], op["reason"])
        for op in (*outcome["origins"], *outcome["suspects"])
    ]


def assert_same(outcome):
    assert (outcome["verdict"], named(outcome)) == ("same", [])
