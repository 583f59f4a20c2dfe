"""The aligned ops of one process, and which of them a page of bounded size lists and plots."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.elements import Array
from hiptrace.model.ops import OpKind
from hiptrace.model.scopes import Scope
from hiptrace.store.queries.ops import outline_pages
from hiptrace.store.reader import Process

# From the least telling to the most. Up to `passed`, there is nothing to plot.
STATUSES = (
    *("same", "in step", "passed", "not judged", "noise", "missing", "extra", "growth", "victim"),
    *("has Inf", "has NaN", "warning", "maybe race", "suspect", "race", "failed", "origin"),
)
CODES = {status: code for code, status in enumerate(STATUSES)}
INTEGERS = -1  # In place of an error. One of unknown size is NaN, and that of a NaN or an Inf is infinite.
_NEIGHBOURS = 20
_Entry = TypeVar("_Entry", bound=Hashable)


class Table(dict[_Entry, int]):
    """Entries that many rows share. Looking one up adds it, and gives its index."""

    def __missing__(self, entry: _Entry) -> int:
        return self.setdefault(entry, len(self))


class Name(NamedTuple):
    """What the list calls an op."""

    kernel: str  # Or else the call.
    scope: Scope
    kind: OpKind
    library_call: str | None = None


class Grounds(NamedTuple):
    """Why a row has its status."""

    rule: str = ""
    certainty: str | None = None
    aside: bool = False  # Whether its error does not count, being ignored or in no result.
    sources: tuple[str, ...] = ()  # The keys of the ops whose fault it inherits.


class OpIndex:
    """The number, site, launch and gaps of every op of a process, as columns. An op's index is its place."""

    def __init__(self, process: Process) -> None:
        self.process = process
        absent = np.zeros((1, 4), np.int64)  # Op 0 stands for an op that this run lacks.
        self.number, self.site, self.launch, self.gaps = np.concatenate(
            [absent, *outline_pages(process)]
        ).T.copy()
        sites = [process.site(site) for site in np.unique(self.site[1:]).tolist()]
        self._kinds = {kind: [site.id for site in sites if site.kind is kind] for kind in OpKind}
        self.is_launch = self.is_of(OpKind.LAUNCH)
        self.moves_data = self.is_of(*(kind for kind in OpKind if kind.moves_data))

    def is_of(self, *kinds: OpKind, span: slice = slice(None)) -> Array:
        sites = [site for kind in kinds for site in self._kinds[kind]]
        return np.isin(self.site[span], sites) & (self.number[span] > 0)  # type: ignore[no-any-return]

    def places(self, numbers: Array) -> Array:
        """0 for a number that no op has."""
        places = np.searchsorted(self.number, numbers).clip(max=len(self.number) - 1)
        return places * (self.number[places] == numbers)  # type: ignore[no-any-return]


class OpSequence:
    """The rows of one process, as columns. `place` is its position among the page's processes.

    `numbers` has each row's op number in each run, or 0 where the run lacks it. `status` has `CODES`.
    """

    def __init__(self, place: int, indexes: Sequence[OpIndex], numbers: Array, status: Array) -> None:
        self.place, self.indexes, self.numbers, self.status = place, indexes, numbers, status
        self.places = [index.places(numbers[:, side]) for side, index in enumerate(indexes)]
        self._rows = [np.full(len(index.number), -1) for index in indexes]
        for rows, places in zip(self._rows, self.places, strict=True):
            rows[places] = np.arange(len(places))
            rows[0] = -1
        # The run whose launches the chart counts: B, in a diff, unless it lacks the process.
        self.side = max(np.flatnonzero(numbers.any(axis=0)).tolist(), default=len(indexes) - 1)
        # A row that this run lacks takes the launch of the one before it.
        index, places = indexes[self.side], self.places[self.side]
        launches, self.is_launch = index.launch[places], index.is_launch[places]
        self.at = np.where(places > 0, launches, np.maximum.accumulate(launches))
        self.error = np.zeros(len(numbers))  # In a check, the share of its output that is NaN or Inf.
        self.inherited = np.zeros(len(numbers))  # The error of its inputs.
        self.own = np.zeros(len(numbers), bool)  # Whether its inputs do not account for its error.
        self.step = np.full(len(numbers), -1)  # The row that stands for its step, if that is another.
        self.partner = np.zeros(len(numbers), np.int64)  # A's launch, if it ends the step in another row.
        self.step_names: dict[int, Name] = {}  # For steps of several jobs.
        self.all_grounds = Table({Grounds(): 0})
        self.grounds = np.zeros(len(numbers), np.int64)
        self.unmeasured = np.zeros(len(numbers), bool)  # Victims that a long diff judged by digests.
        self.plotted = self.listed = np.arange(0)

    def __len__(self) -> int:
        return len(self.numbers)

    def rows_of(self, side: int, numbers: Array) -> Array:
        """-1 for an op that has no row."""
        return self._rows[side][self.indexes[side].places(numbers)]

    def row_of(self, side: int, number: int) -> int | None:
        row = int(self.rows_of(side, np.array(number)))
        return row if row >= 0 else None

    def key(self, row: int) -> str:
        side = int(np.flatnonzero(self.numbers[row])[-1])
        return op_key(self.place, side, int(self.numbers[row, side]))

    def choose(self, important: Sequence[int], most_rows: int, most_points: int) -> None:
        """Sets `plotted` and `listed`, the rows that the chart and the list have room for."""
        remarkable = np.flatnonzero(self.status > CODES["passed"])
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
            rows = np.unique(rows.clip(0, len(self) - 1))
            self.listed = np.union1d(rows, self.step[rows][self.step[rows] >= 0])

    def agreeing(self, most_spans: int) -> list[list[int]]:
        """Spans of launches with nothing to remark on. Gaps too narrow to see are closed."""
        at = np.unique(self.at[np.isin(self.status, (CODES["same"], CODES["passed"])) & self.is_launch])
        if not len(at):
            return []
        breaks = np.flatnonzero(np.diff(at) > max((at[-1] - at[0]) // most_spans, 1))
        return np.column_stack([at[np.r_[0, breaks + 1]], at[np.r_[breaks, -1]]]).tolist()  # type: ignore[no-any-return]

    def _peaks(self, rows: Array, most_points: int) -> Array:
        """For each series of the chart, the largest error in each of some equal stretches of launches."""
        series, at = 2 * self.status[rows].astype(np.int64) + self.own[rows], self.at[rows]
        buckets = max(most_points // len(np.unique(series)), 1)
        groups = series * buckets + (at - at.min()) * buckets // (np.ptp(at) + 1)
        order = np.lexsort((-np.nan_to_num(self.error[rows]), groups))
        return rows[order[np.unique(groups[order], return_index=True)[1]]]


def figure_of(output: Mismatch) -> float:
    """The error as a whole, which is what the verdict leads with."""
    if output.error == math.inf:
        return math.inf
    return INTEGERS if output.integers else output.whole


def op_key(place: int, side: int, number: int) -> str:
    """Names a row in the page's links. assets/rows.js reads it."""
    return f"p{place}-{'ab'[side]}{number}"
