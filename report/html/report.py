"""Fills a page with as much of a result as fits in 10 MiB, most telling first."""

import json
import shlex
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hiptrace.model.paths import short_name
from hiptrace.report.html.details import Annotation, Describer, Source
from hiptrace.report.html.page import shown, write_page
from hiptrace.report.html.sequence import CODES, Name, OpSequence
from hiptrace.report.html.top import top_of
from hiptrace.report.json.values import Json
from hiptrace.report.selection import numbered_processes
from hiptrace.report.wording.jobs import scoped_name
from hiptrace.report.wording.layout import clipped, counted
from hiptrace.report.wording.names import short_names
from hiptrace.store.reader import Process, Run

# Budgets for the whole page, which its processes share.
_MOST_ROWS = 40_000  # In the list of ops.
_MOST_POINTS = 4_000  # On the chart.
_MOST_DETAILS = 2_000  # Ops with their arguments, writers and stack.
_MOST_NAMED = 500  # Ops that the verdict names, which are listed with their neighbours.
_DETAIL_SECONDS = 5  # Of processor time. Past it, only the first ops that the verdict names are described.
_DETAIL_BYTES = 1 << 20  # Compressed, as is the next.
_VIEW_BYTES = 2 << 20
_MOST_VIEWS = 600  # Pictures of operands.
_VIEWED_ELEMENTS = 1 << 27  # Elements read for those pictures.
_NAME_BYTES = 1 << 20  # Of kernel names in full.


@dataclass
class Track:
    """One process, in one run or paired across two."""

    sequence: OpSequence
    sources: Sequence[Source]
    named: list[int] = field(default_factory=list)  # The rows that the verdict speaks of, in its order.
    annotations: dict[int, Annotation] = field(default_factory=dict)
    tolerances: Sequence[float] = ()
    lanes: dict[int, str] = field(default_factory=dict)  # Labels on the chart, for rows without an error.


_Stack = tuple[str, ...]  # The lines of a call stack.


class _Details(NamedTuple):
    by_key: dict[str, Json]  # By the key of the op's row.
    stacks: list[_Stack]  # Each is stored once, and a detail has its index.


class _Candidate(NamedTuple):
    """A row that gets details if the budgets last."""

    track: Track
    describer: Describer
    row: int


def write_report(
    path: Path, runs: Sequence[Run], tracks: Sequence[Track], lines: Sequence[str], opening: int
) -> None:
    """`lines` are the verdict as the terminal has it. The page opens on the track `opening`."""
    share, names, rows, processes = max(len(tracks), 1), dict[Name, int](), list[Json](), []
    numbers = [{process: number for number, process in numbered_processes(run).items()} for run in runs]
    for track in tracks:
        sequence = track.sequence
        sequence.choose(track.named[: _MOST_NAMED // share + 1], _MOST_ROWS // share, _MOST_POINTS // share)
        own = list(sequence.rows(names))
        places = {row["key"]: len(rows) + place for place, row in enumerate(own) if "key" in row}
        rows += own
        for row, lane in track.lanes.items():
            if sequence.key(row) in places:
                rows[places[sequence.key(row)]]["lane"] = lane
        processes.append(_process(track, places, runs, numbers, _MOST_POINTS // share // 4 + 1))
    details, stacks = _details(sorted(tracks, key=lambda track: track is not tracks[opening]))
    paired = len(runs) > 1
    data = {
        "sides": [f"{label}: {shown(short_name(run.path))}" for label, run in zip("AB", runs, strict=True)]
        if paired
        else ["#"],
        "axis": "launch in B" if paired else "launch",
        "floor": "equal" if paired else "no new finding",
        "opening": processes[opening]["opening"] if processes else None,
        "processes": processes,
        "names": list(_names(names)),
        "rows": rows,
        "details": details,
        "stacks": stacks,
    }
    write_page(path, top_of(runs, lines), data, list(_summarised(tracks, details)))


def _names(names: Collection[Name]) -> Iterator[Json]:
    """The search reads the full form, so that has the module and the operator as well as the kernel."""
    short = short_names((name.kernel for name in names), 64)
    room = max(_NAME_BYTES // max(len(names), 1), 40)
    for kernel, scope in names:
        full = scoped_name(scope, kernel) + f", {kernel}" * bool(scope.operator)
        yield {"short": shown(scoped_name(scope, short[kernel])), "full": clipped(shown(full), room)}


def _process(
    track: Track,
    places: dict[str, int],
    runs: Sequence[Run],
    numbers: Sequence[dict[Process, int]],
    spans: int,
) -> Json:
    sequence, sides = track.sequence, []
    for run, numbered, source in zip(runs, numbers, track.sources, strict=True):
        number = numbered[source.process]
        name = shown(shlex.quote(short_name(run.path)))
        sides.append({"run": name, "option": f" --process {number}" * (len(numbered) > 1)})
    opening = [*track.named, *sequence.plotted[:1].tolist(), *sequence.listed[:1].tolist()]
    worst = max(CODES, key=lambda status: CODES[status] == sequence.status.max(initial=0))
    return {
        "label": f"{number}: {worst}",
        "sides": sides,
        "first": int(sequence.at.min()) if len(sequence) else 0,
        "last": int(sequence.at.max(initial=0)),
        "opening": sequence.key(opening[0]) if opening else None,
        "plotted": [places[sequence.key(row)] for row in sequence.plotted.tolist()],
        "agreeing": sequence.agreeing(spans),
        "tolerances": track.tolerances,
    }


def _details(tracks: Sequence[Track]) -> _Details:
    """Describes ops until a budget runs out. The tracks take turns, so that no process gets it all."""
    details: dict[str, Json] = {}
    stacks: dict[_Stack, int] = {}
    text_bytes = view_bytes = elements = 0
    deadline = time.process_time() + _DETAIL_SECONDS
    turns = (turn for turns in zip_longest(*map(_by_importance, tracks)) for turn in turns if turn)
    for track, describer, row in islice(turns, _MOST_DETAILS):
        if time.process_time() > deadline and row not in track.named[:20]:
            continue
        annotation = track.annotations.get(row, Annotation())
        detail = describer.describe(track.sequence.numbers[row].tolist(), annotation)
        stack = tuple(detail.pop("stack"))
        text_bytes += _weight([detail, None if stack in stacks else stack])
        detail |= {"stack": stacks.setdefault(stack, len(stacks)), "operands": []}
        views = iter(annotation.views())
        with np.errstate(all="ignore"):
            while view_bytes < _VIEW_BYTES and elements < _VIEWED_ELEMENTS and (view := next(views, None)):
                detail["operands"].append(view)
                weight = max(_weight(view), _VIEW_BYTES // _MOST_VIEWS)
                view_bytes, elements = view_bytes + weight, elements + view["elements"]
        details[track.sequence.key(row)] = detail
        if text_bytes > _DETAIL_BYTES:
            break
    return _Details(details, list(stacks))


def _by_importance(track: Track) -> Iterator[_Candidate]:
    sequence = track.sequence
    describer = Describer(sequence.place, track.sources, partial(_differs, sequence))
    nearby = [row + step for row in track.named[:10] for step in range(-10, 11)]
    listed = dict.fromkeys(sequence.listed.tolist())
    for row in dict.fromkeys([*track.named, *nearby, *track.annotations, *listed]):
        if row in listed:
            yield _Candidate(track, describer, row)


def _differs(sequence: OpSequence, side: int, number: int) -> bool:
    row = sequence.row_of(side, number)
    return row is not None and bool(sequence.status[row] > CODES["unknown"])


def _weight(data: object) -> int:
    """About how many bytes it adds to the page, whose data is compressed."""
    return len(zlib.compress(json.dumps(data).encode(), 1))


def _summarised(tracks: Sequence[Track], details: dict[str, Json]) -> Iterator[str]:
    """Sentences that tell the reader what the page left out."""
    sequences = [track.sequence for track in tracks]
    total, listed = sum(map(len, sequences)), sum(len(each.listed) for each in sequences)
    remarkable = sum(int(np.count_nonzero(each.status > CODES["ran"])) for each in sequences)
    plotted = sum(len(each.plotted) for each in sequences)
    unmeasured = sum(int(each.unmeasured.sum()) for each in sequences)
    valued = sum(bool(detail["operands"]) for detail in details.values())
    if len(details) < total:
        yield f"Summarised from {counted(total, 'op')}."
        if plotted < remarkable - unmeasured:
            yield f"The chart has {plotted:,} of {remarkable:,} points: the largest in each stretch."
        if unmeasured:
            yield f"The errors of later victims are estimates from a sample; {unmeasured:,} are not plotted."
        if listed < total:
            yield f"The list and its search cover {listed:,}: the ends, the worst ops and their neighbours."
        yield f"Arguments are included for {len(details):,}{f', and values for {valued:,}' * bool(valued)}."
    elif valued:
        yield f"Every op is listed. Values are included for {counted(valued, 'op')}."
