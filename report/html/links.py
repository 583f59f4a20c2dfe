"""Makes a link of each op that a sentence mentions by number.

The two runs may number their launches differently, and so may their processes. A mention that could mean
several ops is left as text, unless the verdict is about only one of them.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hiptrace.model.ops import OpKind
from hiptrace.report.html.sequence import OpSequence

_MENTION = re.compile(
    r"(?:\b[Ii]n (?P<run_before>[AB])(?: by|,| it was intact after) )?"
    r"\b(?P<words>(?:the (?P<kind>copy|memset) after launch|launch|(?P<op>op)) (?P<number>\d+(?:,\d{3})*))\b"
    r"(?=(?: of [\d,]+)?(?: \([^()]*\))?(?: (?:of|in) (?P<run>[AB])\b)?"
    r"(?: (?:on rank|in process) (?P<process>\d+))?(?: in (?P<run_after>[AB])\b)?)"
)
_LONGEST_NUMBER = 18  # Digits.


class Part(NamedTuple):
    text: str
    key: str | None = None  # Of the row that it leads to.


class Linker:
    def __init__(self, sequences: Mapping[OpSequence, int], known: set[str]) -> None:
        """`sequences` has each one's process number. `known` are the keys of the verdict's ops."""
        self._sequences, self._known = sequences, known
        self.linked: dict[OpSequence, list[int]] = {sequence: [] for sequence in sequences}

    def parts(self, text: str, within: OpSequence | None = None) -> list[Part]:
        """`within` is the process that the text is about, if it does not say."""
        parts, done = [], 0
        for mention in _MENTION.finditer(text):
            meant = list(dict.fromkeys(self._rows(mention, within)))
            if len(meant) > 1:
                meant = [(sequence, row) for sequence, row in meant if sequence.key(row) in self._known]
            if len(meant) == 1:
                sequence, row = meant[0]
                self.linked[sequence].append(row)
                parts += [
                    Part(text[done : mention.start("words")]),
                    Part(mention["words"], sequence.key(row)),
                ]
                done = mention.end("words")
        return [*parts, Part(text[done:])]

    def _rows(self, mention: re.Match[str], within: OpSequence | None) -> Iterator[tuple[OpSequence, int]]:
        digits, process = mention["number"].replace(",", ""), mention["process"]
        run = mention["run_before"] or mention["run"] or mention["run_after"]
        for sequence, number in self._sequences.items() if len(digits) <= _LONGEST_NUMBER else ():
            if process != str(number) if process else within not in (None, sequence):
                continue
            for side, index in enumerate(sequence.indexes):
                if run not in (None, "AB"[side]):
                    continue
                numbers = np.array([int(digits)])
                if not mention["op"]:
                    span = slice(*np.searchsorted(index.launch, [int(digits), int(digits) + 1]))
                    kind = OpKind(mention["kind"] or OpKind.LAUNCH)
                    numbers = index.number[span][index.is_of(kind, span=span)]
                yield from ((sequence, row) for row in sequence.rows_of(side, numbers).tolist() if row >= 0)
