"""Fills a page with as much of a result as fits in 10 MiB, most telling first."""

import json
import shlex
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hiptrace.model.paths import short_name
from hiptrace.report.html.columns import Columns
from hiptrace.report.html.details import Annotation, Describer, Source
from hiptrace.report.html.links import Linker
from hiptrace.report.html.page import shown, write_page
from hiptrace.report.html.sequence import CODES, STATUSES, OpSequence
from hiptrace.report.html.top import top_of
from hiptrace.report.json.values import Json
from hiptrace.report.selection import numbered_processes
from hiptrace.report.wording.layout import counted
from hiptrace.store.reader import Process, Run

# Budgets for the whole page, which its processes share.
_MOST_ROWS = 150_000  # In the list of ops.
_MOST_POINTS = 4_000  # On the chart.
_MOST_DETAILS = 2_000  # Ops with their arguments, writers and stack.
_MOST_NAMED = 500  # Ops that the verdict names, which are listed with their neighbours.
_DETAIL_SECONDS = 5  # Of processor time. Past it, only the first ops that the verdict names are described.
_DETAIL_BYTES = 1 << 20  # Compressed, as is the next.
_VIEW_BYTES = 2 << 20
_MOST_VIEWS = 600  # Pictures of operands.
_VIEWED_ELEMENTS = 1 << 27  # Elements read for those pictures.


@dataclass
class Track:
    """One process, in one run or paired across two."""

    sequence: OpSequence
    sources: Sequence[Source]
    named: list[int] = field(default_factory=list)  # The rows that the verdict speaks of, in its order.
    annotations: dict[int, Annotation] = field(default_factory=dict)
    measures: dict[int, list[Json]] = field(default_factory=dict)  # A row's errors, beside what was allowed.
    state: str = ""  # What the list of processes says of it, if not its worst status.
    lanes: dict[int, str] = field(default_factory=dict)  # Labels on the chart, for rows without an error.


_Stack = tuple[tuple[str, ...], ...]  # The lines of the user's own frames, and those of the whole stack.


class _Details(NamedTuple):
    by_key: dict[str, Json]  # By the key of the op's row.
    stacks: list[_Stack]  # Each is stored once, and a detail has its index.


class _Candidate(NamedTuple):
    """A row that gets details if the budgets last."""

    track: Track
    describer: Describer
    row: int


def write_report(
    path: Path,
    runs: Sequence[Run],
    tracks: Sequence[Track],
    lines: Sequence[str],
    opening: int,
    known: Iterable[str] = (),
    certainty: str | None = None,
) -> None:
    """`lines` are the verdict as the terminal has it. The page opens on the track `opening`.

    `known` are the keys of ops that the verdict may mention, besides those that the tracks name.
    """
    share, columns = max(len(tracks), 1), Columns()
    numbers = {process: number for run in runs for number, process in numbered_processes(run).items()}
    own = {track.sequence: numbers[track.sources[track.sequence.side].process] for track in tracks}
    linker = Linker(own, {*known, *(track.sequence.key(row) for track in tracks for row in track.named)})
    top, processes = top_of(runs, lines, linker, certainty), []
    for track in tracks:
        sequence = track.sequence
        track.named = list(dict.fromkeys([*track.named[:1], *linker.linked[sequence], *track.named]))
        sequence.choose(track.named[: _MOST_NAMED // share + 1], _MOST_ROWS // share, _MOST_POINTS // share)
        processes.append(
            _process(track, runs, numbers, _MOST_POINTS // share // 4 + 1) | columns.of(sequence)
        )
    details, stacks = _details(sorted(tracks, key=lambda track: track is not tracks[opening]), linker)
    names = [shown(short_name(run.path)) for run in runs]
    data = columns.tables() | {
        "sides": [f"{label}: {name}" for label, name in zip("AB", names, strict=True)]
        if names[1:]
        else ["#"],
        "opening": opening,
        "processes": processes,
        "details": details,
        "stacks": stacks,
    }
    write_page(path, top, data, list(_summarised(tracks, details)))


def _process(track: Track, runs: Sequence[Run], numbers: Mapping[Process, int], spans: int) -> Json:
    sequence, targets = track.sequence, []
    for run, source in zip(runs, track.sources, strict=True):
        option = f" --process {numbers[source.process]}" * (len(run.processes) > 1)
        targets.append({"run": shown(shlex.quote(short_name(run.path))), "option": option})
    worst = np.argsort(-sequence.status[sequence.listed], kind="stable")[:1]
    opening = [*track.named, *sequence.listed[worst].tolist()]
    process = track.sources[sequence.side].process
    return {
        "place": sequence.place,
        "name": f"{'process' if process.info.rank is None else 'rank'} {numbers[process]}",
        "state": track.state or STATUSES[sequence.status.max(initial=0)],
        "targets": targets,
        "side": sequence.side,
        "first": int(sequence.at.min()) if len(sequence) else 0,
        "last": int(sequence.at.max(initial=0)),
        "opening": sequence.key(opening[0]) if opening else None,
        "agreeing": sequence.agreeing(spans),
        "lanes": {
            sequence.key(row): track.lanes[row] for row in sequence.plotted.tolist() if row in track.lanes
        },
    }


def _details(tracks: Sequence[Track], linker: Linker) -> _Details:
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
        detail["notes"] = [linker.parts(note, track.sequence) for note in detail["notes"]]
        detail["measures"] = track.measures.get(row, [])
        stack = detail.pop("stack")
        text_bytes += _weight([detail, None if stack in stacks else stack])
        detail |= {"stack": stacks.setdefault(stack, len(stacks)), "operands": []}
        views = iter(annotation.views())
        with np.errstate(all="ignore"):
            while view_bytes < _VIEW_BYTES and elements < _VIEWED_ELEMENTS and (view := next(views, None)):
                detail["operands"].append(view)
                weight = max(_weight(view), _VIEW_BYTES // _MOST_VIEWS)
                view_bytes, elements = view_bytes + weight, elements + view["elements"]
        if not detail["operands"] and (reason := annotation.unmapped()):
            has_room = view_bytes < _VIEW_BYTES and elements < _VIEWED_ELEMENTS
            detail["unmapped"] = shown(reason) if has_room else "this page has no room for more"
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
    return row is not None and bool(sequence.status[row] > CODES["not judged"])


def _weight(data: object) -> int:
    """About how many bytes it adds to the page, whose data is compressed."""
    return len(zlib.compress(json.dumps(data).encode(), 1))


def _summarised(tracks: Sequence[Track], details: dict[str, Json]) -> Iterator[str]:
    """Sentences that tell the reader what the page left out."""
    sequences = [track.sequence for track in tracks]
    total, listed = sum(map(len, sequences)), sum(len(each.listed) for each in sequences)
    remarkable = sum(int(np.count_nonzero(each.status > CODES["passed"])) for each in sequences)
    plotted = sum(len(each.plotted) for each in sequences)
    unmeasured = sum(int(each.unmeasured.sum()) for each in sequences)
    valued = sum(bool(detail["operands"]) for detail in details.values())
    if len(details) < total:
        yield f"Summarised from {counted(total, 'op')}." if listed < total else "Every op is listed."
        if plotted < remarkable - unmeasured:
            yield f"The chart has {plotted:,} of {remarkable:,} points: the largest in each stretch."
        if unmeasured:
            yield f"The errors of later victims are estimates from a sample; {unmeasured:,} are not plotted."
        if listed < total:
            yield f"The list has {listed:,}: the ends, the worst ops and their neighbours."
        yield f"Arguments are included for {len(details):,}{f', and values for {valued:,}' * bool(valued)}."
    elif valued:
        yield f"Every op is listed. Values are included for {counted(valued, 'op')}."
