"""The page of `check --html`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hiptrace.compare.check.findings import CheckResult, Finding, Severity
from hiptrace.compare.rules import Rules
from hiptrace.report.html.details import Annotation, Source, own_views
from hiptrace.report.html.report import Track, write_report
from hiptrace.report.html.sequence import CODES, OpIndex, OpSequence
from hiptrace.report.selection import numbered_processes
from hiptrace.report.text.check import check_lines
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.races import race_notes
from hiptrace.store.reader import Run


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
        tracks.append(_track(place, Source(process, rules), own))
    leading = [place for place, track in enumerate(tracks) if CODES["failed"] in track.sequence.status]
    opening = min(leading, key=lambda place: tracks[place].sequence.at[tracks[place].named[0]], default=0)
    write_report(path, [run], tracks, check_lines(result), opening)


def _track(place: int, source: Source, findings: Sequence[Finding]) -> Track:
    index = OpIndex(source.process)
    kept = index.moves_data | np.isin(index.number, [finding.op.number for finding in findings])
    status = np.where(index.gaps[kept] == 0, CODES["ran"], CODES["unknown"])
    sequence = OpSequence(place, [index], index.number[kept, None], status, np.zeros(len(status)))
    by_row: dict[int, list[Finding]] = {}
    for finding in findings:
        by_row.setdefault(sequence.row_of(0, finding.op.number) or 0, []).append(finding)
    track = Track(sequence, [source], named=list(by_row))
    for row, found in by_row.items():
        status[row] = CODES["failed" if found[0].severity is Severity.FAILURE else "warning"]
        track.lanes[row] = found[0].check.value
        read = [operand.path for operand in found[0].op.operands if operand.before == operand.after]
        track.annotations[row] = Annotation(
            notes=[note for finding in found for note in _notes(finding)],
            remarks={each.operand: each.check.value for each in found if each.operand},
            suspicious=next(iter(read), found[0].operand),
            views=partial(own_views, source, found[0].op, _focus(found)),
        )
    return track


def _notes(finding: Finding) -> Iterator[str]:
    if finding.race:
        yield from race_notes(finding.race)
        return
    yield ": ".join(filter(None, (finding.operand, finding.message)))
    yield from finding.notes
    if finding.repeats:
        yield f"Likewise {counted(finding.repeats, 'later op')}, not marked on this page."


def _focus(findings: Sequence[Finding]) -> dict[str, int | None]:
    """For each operand with findings, the index of the element that its first finding names."""
    return {finding.operand: finding.first_index for finding in reversed(findings) if finding.operand}
