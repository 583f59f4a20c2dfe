"""Counts what a walk has covered, and notes the first ops that differ in other things than values."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from hiptrace.compare.evidence.records import Unjudged
from hiptrace.model.ops import Op


class Drift(NamedTuple):
    """An input that `record --against` replaced, after ops that were not captured had left it far off."""

    error: float  # Of its worst element.
    reader: Op


class Unswept(NamedTuple):
    """Writes that digests spared, and that may have differed."""

    text: str
    launches: list[int]  # Those whose values would settle it.
    is_stray: bool = False  # Whether no op was known to write there at all.


@dataclass
class Tally:
    launches: list[int] = field(default_factory=lambda: [0, 0])
    compared: int = 0
    ignored: int = 0  # Pairs of launches that the rules kept from being compared.
    extra: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))  # See Scene.
    unmeasured: int = 0  # Victims judged by their digests alone.
    deliveries: int = 0  # Paired ops that gave the host data.
    last_delivery: int = 0  # The number of A's op.
    other_context: tuple[Op, Op] | None = None  # The first pair that certainly differs in context.
    other_context_texts: list[str] = field(default_factory=list)  # Without what may be padding.
    stale_download: Op | None = None
    debugging_copy: Op | None = None
    unjudged: dict[Unjudged, Op] = field(default_factory=dict)  # See Scene.
    replaced: int = 0  # Operands that `record --against` replaced.
    misplaced: Op | None = None  # The first op that it paired otherwise than the diff, to a large effect.
    premature: Op | None = None  # The first op whose far output was replaced, and then changed further.
    drift: Drift | None = None  # The largest.
    stops_early: bool = False  # Whether either program may have gone on, to results that were not recorded.
    unswept: list[Unswept] = field(default_factory=list)
    swept_apart: bool = False  # Whether a sweep differs, even if only by rounding.
    gaps: list[str] = field(default_factory=list)

    def may_be_spoiled(self, op: Op | None) -> bool:
        """Whether the recording may itself have caused a difference in this op of the steered run."""
        number = op.number if op else math.inf
        after_misplaced = self.misplaced is not None and number > self.misplaced.number
        return after_misplaced or (self.premature is not None and number >= self.premature.number)
