"""Fits text to the terminal."""

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MARGIN = 14  # The usual columns before the text of a row, or the name in a table.
_LABEL = re.compile(r"(  (\S+( \S+)?  )? *)?")  # What `labelled` puts before a row's text.
_HANG = "  "


class Screen(NamedTuple):
    """The defaults are for a file or a pipe, whose reader wraps long lines."""

    columns: int = 120
    rows: int = 40
    wraps: bool = False

    @staticmethod
    def of_stdout() -> "Screen":
        if not (sys.stdout and sys.stdout.isatty()):
            return Screen()
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
        return Screen(max(columns or 80, 60), max(rows or 24, 24), wraps=True)

    def wrapped(self, lines: Iterable[str]) -> Iterator[str]:
        """Breaks long rows between words, and keeps them clear of the labels. A command stays whole."""
        for line in lines:
            label = line[: margin.end()] if (margin := _LABEL.match(line)) else ""
            text = line.removeprefix(label)
            if not self.wraps or len(line) <= self.columns or text.startswith("hiptrace "):
                yield line
                continue
            yield from textwrap.wrap(
                text,
                self.columns,
                initial_indent=label,
                subsequent_indent=" " * len(label) + _HANG if label else 2 * _HANG,
                break_long_words=False,
                break_on_hyphens=False,
            )

    def first_to_fit(self, versions: Iterable[Iterable[str]]) -> list[str]:
        """The first version that leaves a row for the prompt, or else the last."""
        lines: list[str] = []
        for version in versions:
            lines = list(self.wrapped(version))
            if sum(max(len(line) - 1, 0) // self.columns + 1 for line in lines) < self.rows:
                break
        return lines
