"""A process in which no kernel ran, as the rows under a headline."""

from hiptrace.compare.facts.false_starts import FalseStart
from hiptrace.report.wording.layout import Rows


def false_start_rows(found: FalseStart) -> Rows:
    yield "error", found.event
    yield "cause", found.cause
    yield "fix", found.fix
