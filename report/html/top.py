"""The head of a page: the verdict, and the set-up of each run."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hiptrace.model.paths import short_name
from hiptrace.report.html.links import Linker, Part
from hiptrace.report.wording.setups import setup_rows
from hiptrace.store.reader import Run

_Fact = tuple[str, Sequence[str]]  # A label, and its value in each run.
_MOST_LINES = 200


class Line(NamedTuple):
    label: str  # Also on the lines that continue it.
    parts: Sequence[Part]


class Top(NamedTuple):
    """What the template renders as plain HTML, so that it can be read without JavaScript."""

    verb: str  # "diff" or "check"
    subject: str  # The names of the runs.
    verdict: str
    headline: Sequence[Part]
    certainty: str | None  # Of the op that the headline names.
    findings: Sequence[Line]
    commands: Sequence[str]  # To run next.
    columns: Sequence[str]  # The headings of `context`, one for each run.
    context: Sequence[_Fact]
    differing: Sequence[str]  # The labels of the facts in which the runs differ.


def top_of(runs: Sequence[Run], lines: Sequence[str], linker: Linker, certainty: str | None) -> Top:
    """Parses the terminal's `lines` back into a verdict, a headline and labelled rows."""
    verdict, headline = re.split(r"^([A-Z]+(?: ONLY)?)", lines[0])[1:]
    findings, commands, label = [], [], ""
    for line in filter(str.strip, lines[1:_MOST_LINES]):
        *before, text = re.split(r"^ {3,}|(?<=\S) {2,}", line, maxsplit=1)
        label = "".join(before).strip() or label
        if label == "next":
            commands.append(text)
        else:
            findings.append(Line(label, linker.parts(text)))
    names, context = [short_name(run.path) for run in runs], setup_rows(runs)[:_MOST_LINES]
    return Top(
        "diff" if len(runs) > 1 else "check",
        " against ".join(names),
        verdict.lower(),
        linker.parts(headline),
        certainty,
        findings,
        commands,
        [f"{label}: {name}" for label, name in zip("AB", names, strict=True)] if len(runs) > 1 else names,
        context,
        [label for label, cells in context if len(set(cells)) > 1],
    )
