"""The page of `check --html`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hiptrace.compare.check.findings import Check, CheckResult, Finding, Severity
from hiptrace.compare.rules import Rules
from hiptrace.model.ops import Gap
from hiptrace.model.runs import Capture
from hiptrace.report.html.details import Annotation, Source, own_views
from hiptrace.report.html.report import Track, write_report
from hiptrace.report.html.sequence import CODES, Grounds, OpIndex, OpSequence, op_key
from hiptrace.report.html.spread import mark_spread
from hiptrace.report.selection import numbered_processes
from hiptrace.report.text.check import check_lines
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.races import race_notes
from hiptrace.store.reader import Run

_SPREAD_SECONDS = 10  # Of processor time, for counting NaN and Inf in later ops.


def write_check_report(path: Path, run: Run, rules: Rules, result: CheckResult) -> None:
    # A race is marked at its other op too.
    others = [
        replace(finding, op=party.op, operand=party.operand.path)
        for finding in result.findings
        for party in (finding.race.parties if finding.race else ())
        if party.op is not finding.op
    ]
    findings = sorted(
        [*result.findings, *others], key=lambda finding: finding.severity is not Severity.FAILURE
    )
    tracks = []
    for place, (number, process) in enumerate(numbered_processes(run).items()):
        own = [each for each in findings if each.process == number]
        tracks.append(_track(place, Source(process, rules), own, result.unjudged.get(number, [])))
        if any(each.check in (Check.NAN, Check.INF) for each in own):
            mark_spread(tracks[-1], own, _SPREAD_SECONDS / len(run.processes))
    first = result.first or next(iter(result.findings), None)
    opening = list(numbered_processes(run)).index(first.process) if first else 0
    write_report(path, [run], tracks, check_lines(result), opening)


def _track(place: int, source: Source, findings: Sequence[Finding], unjudged: Sequence[int]) -> Track:
    index = OpIndex(source.process)
    marked = [number for finding in findings for number in (finding.op.number, *finding.repeated_at)]
    kept = index.moves_data | np.isin(index.number, marked)
    unseen = (index.gaps & ~Gap.SIZE_LIMIT.value != 0) | (source.process.file.info.capture is Capture.CALLS)
    lacking = np.where(index.is_launch, np.isin(index.number, unjudged), unseen)
    status = np.where(lacking[kept], CODES["not judged"], CODES["passed"])
    sequence = OpSequence(place, [index], index.number[kept, None], status)
    track = Track(sequence, [source])
    by_row: dict[int, list[Finding]] = {}
    for finding in findings:
        by_row.setdefault(sequence.row_of(0, finding.op.number) or 0, []).append(finding)
    for finding in reversed(findings):
        rows = sequence.rows_of(0, np.array(finding.repeated_at, np.int64))
        status[rows] = _code(finding)
        first = op_key(place, 0, finding.op.number)
        sequence.grounds[rows] = sequence.all_grounds[
            Grounds("it repeats an earlier finding", sources=(first,))
        ]
        track.lanes |= dict.fromkeys(rows.tolist(), finding.check.value)
    for row, found in by_row.items():
        status[row], sequence.grounds[row] = _code(found[0]), 0
        track.named.append(row)
        track.lanes[row] = found[0].check.value
        read = [operand.path for operand in found[0].op.operands if operand.before == operand.after]
        track.annotations[row] = Annotation(
            notes=[note for finding in found for note in _notes(finding)],
            remarks={each.operand: each.check.value for each in found if each.operand},
            suspicious=next(iter(read), found[0].operand),
            views=partial(own_views, source, found[0].op, _focus(found)),
        )
    return track


def _code(finding: Finding) -> int:
    if finding.race:
        return CODES["maybe race" if finding.race.doubt else "race"]
    codes = {Severity.FAILURE: "failed", Severity.WARNING: "warning", Severity.ERROR: "not judged"}
    return CODES[codes[finding.severity]]


def _notes(finding: Finding) -> Iterator[str]:
    if finding.race:
        yield from race_notes(finding.race)
        return
    yield ": ".join(filter(None, (finding.operand, finding.message)))
    yield from finding.notes
    if finding.repeats:
        yield f"Likewise {counted(finding.repeats, 'later op')}."


def _focus(findings: Sequence[Finding]) -> dict[str, int | None]:
    """For each operand with findings, the index of the element that its first finding names."""
    return {finding.operand: finding.first_index for finding in reversed(findings) if finding.operand}
