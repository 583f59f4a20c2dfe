"""A sequence's listed rows as columns, which compress well. assets/rows.js unpacks them."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from hiptrace.compare.facts.library_calls import library_call
from hiptrace.model.elements import Array
from hiptrace.model.scopes import Scope
from hiptrace.report.html.page import shown
from hiptrace.report.html.sequence import INTEGERS, STATUSES, Name, OpIndex, OpSequence, Table
from hiptrace.report.json.values import Json
from hiptrace.report.wording.code import definition_of
from hiptrace.report.wording.jobs import scoped_name
from hiptrace.report.wording.layout import clipped, counted
from hiptrace.report.wording.names import short_names
from hiptrace.report.wording.stacks import call_site, layer_site
from hiptrace.store.queries.ops import marked_ops

_NAME_BYTES = 1 << 20  # Of kernel names in full.
_MOST_RANGES, _LONGEST_RANGE = 10_000, 200  # A program may give each of its launches a range of its own.
_LONGEST_LINE = 200  # Of `file:line`.


class Columns:
    """The processes of a page share their names, ranges and source lines."""

    def __init__(self) -> None:
        self._names, self._ranges = Table[Name](), Table({"": 0})
        self._lines = Table[tuple[str, ...]]({(): 0})

    def of(self, sequence: OpSequence) -> Json:
        rows = sequence.listed
        sides = [
            (index, places[rows]) for index, places in zip(sequence.indexes, sequence.places, strict=True)
        ]
        ranges = np.zeros(len(rows), np.int64)
        for index, places in sides:
            ranges = np.where(places > 0, self._ranges_at(index, places), ranges)
        names, steps = sequence.step_names, sequence.step[rows]
        return {
            "sides": [
                {
                    "number": _differences(index.number[places]),
                    "launch": _differences(index.launch[places]),
                    "name": self._names_at(index, places),
                    "lines": self._lines_at(index, places),
                }
                for index, places in sides
            ],
            "at": _differences(sequence.at[rows]),
            "status": sequence.status[rows].tolist(),
            "error": [figure(error) for error in sequence.error[rows].tolist()],
            "inherited": [figure(error) for error in sequence.inherited[rows].tolist()],
            "own": sequence.own[rows].astype(int).tolist(),
            "range": ranges.tolist(),
            # How far on the row lies that stands for its step.
            "step": np.where(steps < 0, 0, np.searchsorted(rows, steps) - np.arange(len(rows))).tolist(),
            "partner": sequence.partner[rows].tolist(),
            "stepNames": {
                at: self._names[names[row]] for at, row in enumerate(rows.tolist()) if row in names
            },
            "grounds": sequence.grounds[rows].tolist(),
            "allGrounds": [each._replace(rule=shown(each.rule))._asdict() for each in sequence.all_grounds],
            "plotted": np.searchsorted(rows, sequence.plotted).tolist(),
            "skipped": list(_skipped(sequence)),
        }

    def tables(self) -> Json:
        return {
            "statuses": STATUSES,
            "names": list(self._named()),
            "ranges": [shown(marker) for marker in self._ranges],
            "lines": [[shown(line[-_LONGEST_LINE:]) for line in lines] for lines in self._lines],
        }

    def _names_at(self, index: OpIndex, places: Array) -> list[int]:
        process, sites = index.process, index.site[places].tolist()
        names = {}
        for site in map(process.site, np.unique(index.site[places[places > 0]]).tolist()):
            call = None if site.scope.operator else library_call(process.stack(site.stack))
            kernel = site.kernel.name if site.kernel else site.call
            names[site.id] = self._names[Name(kernel, site.scope, site.kind, call)]
        return [names.get(site, 0) for site in sites]

    def _lines_at(self, index: OpIndex, places: Array) -> list[int]:
        """Where each op was called, and where its kernel is defined."""
        process, found = index.process, {}
        callers: dict[object, tuple[str | None, ...]] = {}
        for site in map(process.site, np.unique(index.site[places[places > 0]]).tolist()):
            key = (
                site.stack,
                site.scope.module is None,
                site.scope.phase,
            )  # The layers of a model share these.
            if key not in callers:
                stack = process.stack(site.stack)
                callers[key] = call_site(stack), layer_site(stack, site.scope)
            found[site.id] = self._lines[tuple(filter(None, (*callers[key], definition_of(site.kernel))))]
        return [found.get(site, 0) for site in index.site[places].tolist()]

    def _ranges_at(self, index: OpIndex, places: Array) -> list[int]:
        ranges = dict.fromkeys(index.number[places].tolist(), 0)
        for number, marker in marked_ops(index.process):
            if number in ranges:
                name = clipped(marker, _LONGEST_RANGE)
                has_room = name in self._ranges or len(self._ranges) < _MOST_RANGES
                ranges[number] = self._ranges[name if has_room else "(later ranges)"]
        return [ranges[number] for number in index.number[places].tolist()]

    def _named(self) -> Iterator[Json]:
        """The search reads the full form, so that has all that a name is made of."""
        short = short_names((name.kernel for name in self._names), 64)
        room = max(_NAME_BYTES // max(len(self._names), 1), 40)
        for kernel, scope, kind, call in self._names:
            full = scoped_name(scope, kernel) + f", {kernel}" * bool(scope.operator)
            yield {
                "short": shown(scoped_name(scope, short[kernel])),
                "full": clipped(shown(full + f", in {call}" * bool(call)), room),
                "kernel": shown(short[kernel]),
                "kind": kind,
                "module": scope.module and shown(clipped(scope.module, 200)),
                "operator": scope.operator and shown(scoped_name(Scope(scope.operators), "")),
                "phase": scope.phase,
                "call": call and shown(call),
            }


def figure(error: float) -> float | str:
    """With the digits that a page shows, and a few to round by. JSON has no NaN or infinity."""
    if not math.isfinite(error):
        return "unknown" if math.isnan(error) else "NaN or Inf"
    return "integers" if error == INTEGERS else float(f"{error:.4g}") if error else 0


def _differences(column: Array) -> list[int]:
    return np.diff(column, prepend=0).tolist()  # type: ignore[no-any-return]


def _skipped(sequence: OpSequence) -> Iterator[Json]:
    """Each stretch that the list leaves out, with the first and last of its ops and launches in each run."""
    bounds = np.concatenate([[-1], sequence.listed, [len(sequence)]])
    for before in np.flatnonzero(np.diff(bounds) > 1).tolist():
        rows = slice(bounds[before] + 1, bounds[before + 1])
        counts = Counter(dict(enumerate(np.bincount(sequence.status[rows]).tolist())))
        parts = ", ".join(f"{count:,} {STATUSES[code]}" for code, count in counts.most_common(3) if count)
        sides = []
        for index, places in zip(sequence.indexes, sequence.places, strict=True):
            own = places[rows][places[rows] > 0]
            sides.append(
                {"op": _ends(index.number[own]), "launch": _ends(index.launch[own[index.is_launch[own]]])}
            )
        yield {"before": before, "text": f"{counted(counts.total(), 'op')} left out: {parts}", "sides": sides}


def _ends(numbers: Array) -> list[int]:
    return [int(numbers.min()), int(numbers.max())] if len(numbers) else []
