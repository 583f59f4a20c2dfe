"""Counts, sizes and plain columns of text. The lines of `labelled` and `table` are safe to print."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from hiptrace.report.wording.printable import printable

if TYPE_CHECKING:
    from rich.text import Text

LabelledRow = tuple[str, str]  # A label and its text.
Rows = Iterator[LabelledRow]
CAPTURES = {"values": "full values", "digests": "digests only", "calls": "calls only"}
_COLOURS = {
    "SAME|PASSED": "green",
    "DIVERGED|FAILED|ORIGIN": "red",
    "INCONCLUSIVE|ROUNDING ONLY|SUSPECT": "yellow",
}


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.1f}".removesuffix(".0") + f" {unit}"


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def labelled(rows: Iterable[LabelledRow]) -> Iterator[str]:
    """Rows without text are left out, and a repeated label is shown once."""
    kept = [(printable(label), text) for label, text in rows if text]
    width, previous = max((len(label) for label, _ in kept), default=0), None
    for label, text in kept:
        yield f"  {'' if label == previous else label:<{width}}  {printable(text)}"
        previous = label


def first_rows(label: str, texts: Sequence[str], shown: int) -> Rows:
    yield from ((label, text) for text in texts[:shown])
    if len(texts) > shown:
        yield label, f"and {len(texts) - shown:,} more, which --json lists"


def coloured(verdict: Sequence[str]) -> "Text":
    """`verdict` is a headline and its labelled rows."""
    from rich.text import Text  # A pipe needs no colours, and starts faster without them.

    text = Text("\n".join(verdict))
    for word, colour in _COLOURS.items():
        text.highlight_regex(f"^(?:{word})", f"bold {colour}")
    for label in re.finditer(r"(?m)^  (\S.*?)  ", text.plain):
        text.stylize("bold yellow" if label[1].lower() in ("warning", "missing") else "cyan", *label.span(1))
    return text


def table(rows: Sequence[Sequence[object]], right: Collection[int] = (), indent: str = "") -> Iterator[str]:
    """`right` has the numbers of the columns that align to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(width) if number in right else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield (indent + "  ".join(padded)).rstrip()
