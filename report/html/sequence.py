"""The aligned ops of one process, and which of them a page of bounded size lists and plots."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hiptrace.model.elements import Array
from hiptrace.model.ops import OpKind
from hiptrace.model.scopes import Scope
from hiptrace.report.json.values import Json
from hiptrace.report.wording.layout import counted
from hiptrace.store.queries.ops import outline_pages
from hiptrace.store.reader import Process

# From the least telling to the most. Up to `ran`, there is nothing to plot.
STATUSES = (
    *("same", "step", "ran", "unknown", "noise", "victim", "growth"),
    *("missing", "extra", "warning", "suspect", "failed", "origin"),
)
CODES = {status: code for code, status in enumerate(STATUSES)}
_NEIGHBOURS = 20


class Name(NamedTuple):
    """What the list calls an op. Each is stored once."""

    kernel: str  # Or else the call.
    scope: Scope


class OpIndex:
    """The number, site, launch and gaps of every op of a process, as columns. An op's index is its place."""

    def __init__(self, process: Process) -> None:
        self.process = process
        absent = np.zeros((1, 4), np.int64)  # Op 0 stands for an op that this run lacks.
        self.number, self.site, self.launch, self.gaps = np.concatenate(
            [absent, *outline_pages(process)]
        ).T.copy()
        moving = [site for site in np.unique(self.site[1:]).tolist() if process.site(site).kind.moves_data]
        self.moves_data = np.isin(self.site, moving) & (self.number > 0)

    def places(self, numbers: Array) -> Array:
        return np.searchsorted(self.number, numbers)


class OpSequence:
    """The rows of one process, as columns. `place` is its position among the page's processes.

    `numbers` has each row's op number in each run, or 0 where the run lacks it. `status` has `CODES`.
    """

    def __init__(
        self, place: int, indexes: Sequence[OpIndex], numbers: Array, status: Array, error: Array
    ) -> None:
        self.place, self.indexes = place, indexes
        self.numbers, self.status, self.error = numbers, status, error
        self._places = [index.places(numbers[:, side]) for side, index in enumerate(indexes)]
        self._rows = [np.full(len(index.number), -1) for index in indexes]
        for rows, places in zip(self._rows, self._places, strict=True):
            rows[places] = np.arange(len(places))
        # `at` is a row's launch on the chart: B's, in a diff. A row that B lacks takes the one before it.
        present = np.where(numbers[:, -1] > 0, np.arange(len(numbers)), 0)
        self.at = indexes[-1].launch[self._places[-1]][np.maximum.accumulate(present)]
        self.unmeasured = np.zeros(len(numbers), bool)  # Victims that a long diff judged by digests.
        self.plotted = self.listed = np.arange(0)

    def __len__(self) -> int:
        return len(self.numbers)

    def row_of(self, side: int, number: int) -> int | None:
        index = self.indexes[side]
        place = min(int(np.searchsorted(index.number, number)), len(index.number) - 1)
        row = int(self._rows[side][place])
        return row if row >= 0 and index.number[place] == number else None

    def key(self, row: int) -> str:
        side = int(np.flatnonzero(self.numbers[row])[-1])
        return op_key(self.place, side, int(self.numbers[row, side]))

    def choose(self, important: Sequence[int], most_rows: int, most_points: int) -> None:
        """Sets `plotted` and `listed`, the rows that the chart and the list have room for."""
        remarkable = np.flatnonzero(self.status > CODES["ran"])
        self.plotted = measured = remarkable[~self.unmeasured[remarkable]]
        if len(measured) > most_points:
            self.plotted = np.union1d(self._peaks(measured, most_points), np.intersect1d(important, measured))
        self.plotted = self.plotted.astype(np.int64)
        self.listed = np.arange(len(self))
        if len(self) > most_rows:
            ranked = remarkable[np.argsort(-self.status[remarkable], kind="stable")]
            alone = remarkable[(self.numbers[remarkable] == 0).any(axis=1)]
            centres = np.concatenate([important, alone[: most_rows // 200]]).astype(np.int64)
            around = (centres[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)).ravel()
            ends = np.arange(most_rows // 50 + 1)
            wanted = [around[: most_rows // 4], ranked[: most_rows // 4], alone[: most_rows // 4]]
            rows = np.concatenate([centres, self.plotted, *wanted, ends, len(self) - 1 - ends])
            self.listed = np.unique(rows.clip(0, len(self) - 1))

    def rows(self, names: dict[Name, int]) -> Iterator[Json]:
        """The listed rows, and a line for each stretch left out. `names` gains an index for each name."""
        launches = self._is_launch()
        for previous, row in pairwise([-1, *self.listed.tolist(), len(self)]):
            if row > previous + 1:
                yield self._skipped(previous + 1, row)
            if row < len(self):
                error = float(self.error[row])
                yield {
                    "process": self.place,
                    "key": self.key(row),
                    "status": STATUSES[self.status[row]],
                    "at": int(self.at[row]) + (0 if launches[row] else 0.5),
                    "error": float(f"{error:.4g}") if math.isfinite(error) else json.dumps(error),
                    "ops": [self._op(side, row, names) for side in range(len(self.indexes))],
                }

    def agreeing(self, most_spans: int) -> list[list[int]]:
        """Spans of launches with nothing to remark on. Gaps too narrow to see are closed."""
        at = np.unique(self.at[np.isin(self.status, (CODES["same"], CODES["ran"])) & self._is_launch()])
        if not len(at):
            return []
        breaks = np.flatnonzero(np.diff(at) > max((at[-1] - at[0]) // most_spans, 1))
        return np.column_stack([at[np.r_[0, breaks + 1]], at[np.r_[breaks, -1]]]).tolist()  # type: ignore[no-any-return]

    def _is_launch(self) -> Array:
        launch, places = self.indexes[-1].launch, self._places[-1]
        return (places > 0) & (launch[places] > launch[places - 1])  # type: ignore[no-any-return]

    def _peaks(self, rows: Array, most_points: int) -> Array:
        """For each status, the largest error in each of some equal stretches of launches."""
        status, at = self.status[rows].astype(np.int64), self.at[rows]
        buckets = max(most_points // len(np.unique(status)), 1)
        groups = status * buckets + (at - at.min()) * buckets // (np.ptp(at) + 1)
        order = np.lexsort((-np.nan_to_num(self.error[rows]), groups))
        return rows[order[np.unique(groups[order], return_index=True)[1]]]

    def _op(self, side: int, row: int, names: dict[Name, int]) -> Json | None:
        index, place = self.indexes[side], self._places[side][row]
        if place == 0:
            return None
        site = index.process.site(int(index.site[place]))
        return {
            "number": int(index.number[place]),
            "launch": int(index.launch[place]) if site.kind is OpKind.LAUNCH else None,
            "name": names.setdefault(
                Name(site.kernel.name if site.kernel else site.call, site.scope), len(names)
            ),
        }

    def _skipped(self, start: int, stop: int) -> Json:
        counts = Counter(dict(enumerate(np.bincount(self.status[start:stop]).tolist())))
        parts = ", ".join(f"{count:,} {STATUSES[code]}" for code, count in counts.most_common(3) if count)
        text = f"{counted(stop - start, 'op')} not listed: {parts}"
        return {"process": self.place, "status": "skipped", "text": text}


def op_key(place: int, side: int, number: int) -> str:
    """Names a row in the page's links."""
    return f"p{place}-{'ab'[side]}{number}"
