"""The head of a page: the verdict, and the set-up of each run."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hiptrace.model.paths import short_name
from hiptrace.report.wording.layout import LabelledRow
from hiptrace.report.wording.setups import setup_rows
from hiptrace.store.reader import Run

_Fact = tuple[str, Sequence[str]]  # A label, and its value in each run.


class Top(NamedTuple):
    """What the template renders as plain HTML, so that it can be read without JavaScript."""

    verb: str  # "diff" or "check"
    subject: str  # The names of the runs.
    verdict: str
    headline: str
    findings: Sequence[LabelledRow]
    columns: Sequence[str]  # The headings of `context`, one for each run.
    context: Sequence[_Fact]


def top_of(runs: Sequence[Run], lines: Sequence[str]) -> Top:
    """Parses the terminal's `lines` back into a verdict, a headline and labelled rows."""
    verdict, headline = re.split(r"^([A-Z]+(?: ONLY)?):? ?", lines[0])[1:]
    findings = [re.split(r"^ {3,}|(?<=\S) {2,}", line, maxsplit=1) for line in lines[1:] if line.strip()]
    names = [short_name(run.path) for run in runs]
    return Top(
        "diff" if len(runs) > 1 else "check",
        " against ".join(names),
        verdict.lower(),
        headline,
        [(parts[0].strip(), parts[1]) if len(parts) > 1 else ("", parts[0]) for parts in findings],
        [f"{label}: {name}" for label, name in zip("AB", names, strict=True)] if len(runs) > 1 else names,
        setup_rows(runs),
    )
