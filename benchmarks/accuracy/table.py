"""Scores as Markdown: a table for each capture level, and the cases that are not right."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .scoring import Score, Scored

_COLUMNS = ("Cases", "Right", "Unsure", "Missed", "Wrong name", "Faint faults found")


def share_right(scores: Sequence[Scored]) -> float:
    clear = [each for each in scores if not each.case.faint]
    return sum(each.score is Score.RIGHT for each in clear) / max(len(clear), 1)


def count_wrong(scores: Sequence[Scored]) -> int:
    return sum(each.score is Score.WRONG for each in scores)


def table_lines(level: str, scores: Sequence[Scored]) -> Iterator[str]:
    yield _row(f"With `{level}`", *_COLUMNS)
    yield "|---" * (1 + len(_COLUMNS)) + "|"
    for application in dict.fromkeys(each.application for each in scores):
        yield _counts(application, [each for each in scores if each.application == application])
    yield _counts("**Harmless changes**", [each for each in scores if not each.case.planted])
    yield _counts("**Faults**", [each for each in scores if each.case.planted])
    yield _counts("**All**", scores)


def shortfall_lines(scores: Sequence[Scored]) -> Iterator[str]:
    """The worst first."""
    for score in reversed(Score):
        for application, case, _, said in (each for each in scores if each.score is score):
            if score is not Score.RIGHT:
                label = score.value + (" (faint)" if case.faint else "")
                yield f"{label}: {application}/{case.b} against {case.a}"
                yield f"    done  {case.about or case.name}"
                yield f"    said  {said}"


def _counts(label: str, scores: Sequence[Scored]) -> str:
    clear = Counter(each.score for each in scores if not each.case.faint)
    faint = Counter(each.score for each in scores if each.case.faint)
    right = f"{clear[Score.RIGHT]} ({share_right(scores):.0%})"
    found = f"{faint[Score.RIGHT]} of {faint.total()}" if faint else ""
    unsure, missed = clear[Score.UNSURE], clear[Score.MISSED] + clear[Score.FAILED]
    return _row(label, clear.total(), right, unsure, missed, count_wrong(scores), found)


def _row(label: str, *cells: object) -> str:
    padded = (f"{cell!s:>{max(len(title), 9)}}" for cell, title in zip(cells, _COLUMNS, strict=True))
    return f"| {label:<22} | {' | '.join(padded)} |"
