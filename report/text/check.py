"""A check's result, on one screen."""

import shlex

from hiptrace.compare.check.findings import Check, CheckResult, Finding, Severity
from hiptrace.model.declarations import TypeSource
from hiptrace.report.wording import races
from hiptrace.report.wording.differences import kernel_text, located, numbered
from hiptrace.report.wording.layout import Rows, counted, first_rows, labelled
from hiptrace.report.wording.operands import operand_text
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.stacks import source_text
from hiptrace.report.wording.waiting import waiting_text

_SHOWN = 5  # Entries of each list, so that the verdict fits one screen.


def check_lines(result: CheckResult) -> list[str]:
    return [printable(_headline(result)), *labelled(_rows(result))]


def _headline(result: CheckResult) -> str:
    if (first := result.first) and first.race:
        process = f", in process {first.process}" * (result.processes > 1)
        return f"FAILED by a race{process}: {races.summary(first.race)}"
    if first:
        return f"FAILED at {_where(result, first)}"
    if result.verdict == "inconclusive":
        reason = "a reference could not be used" if result.of(Severity.ERROR) else "evidence is missing"
        return f"INCONCLUSIVE: no failure found, but {reason}"
    warnings = len(result.of(Severity.WARNING))
    return (
        f"PASSED: {counted(result.checked, 'launch', 'launches')} checked"
        + f", {counted(warnings, 'warning')}" * bool(warnings)
    )


def _rows(result: CheckResult) -> Rows:
    failures = result.of(Severity.FAILURE)
    for first in failures[:1]:
        yield from races.race_rows(first.race) if first.race else _in_full(first)
    groups = {
        "also": failures[1:],
        "error": result.of(Severity.ERROR),
        "warning": result.of(Severity.WARNING),
    }
    for label, findings in groups.items():
        yield from first_rows(label, [_one_line(result, each) for each in findings], _SHOWN)
    yield from first_rows("missing", result.gaps, _SHOWN)
    yield from first_rows("note", result.notes, _SHOWN)
    referenced = f", {result.referenced:,} against references" * bool(result.referenced)
    waiting = waiting_text(result.waiting)
    yield "covered", f"{result.checked:,}/{result.launches:,} launches{referenced}; {waiting}"
    yield "next", _next_command(result)


def _in_full(finding: Finding) -> Rows:
    yield finding.check.value, _what(finding)
    yield from ((finding.check.value, note) for note in finding.notes)
    yield "where", source_text(finding.stack, finding.op.site.scope)
    yield "kernel" if finding.op.site.kernel else "call", kernel_text(finding.op, finding.stack)


def _one_line(result: CheckResult, finding: Finding) -> str:
    if race := finding.race:
        return f"{'perhaps ' * bool(race.doubt)}a race: {races.one_line(race, result.processes)}"
    return f"{_where(result, finding)}: {_what(finding)}"


def _where(result: CheckResult, finding: Finding) -> str:
    op = finding.op
    process = f" in process {finding.process}" * (result.processes > 1)
    return located(op, f"{numbered(op)}{process}")


def _what(finding: Finding) -> str:
    typed, subject = finding.typed, finding.operand or ""
    operand = finding.subject
    if operand and typed and finding.check not in (Check.COPY, Check.MEMSET):
        source = "guessed" if typed.source is TypeSource.GUESS else f"from {typed.source}"
        subject += f" ({operand_text(finding.op, operand, typed.element)}, {source})"
    repeats = f"; likewise {counted(finding.repeats, 'later op')}" * bool(finding.repeats)
    return f"{subject}{': ' * bool(subject)}{finding.message}{repeats}"


def _next_command(result: CheckResult) -> str:
    run = shlex.quote(result.run)
    finding = result.first or next(iter(result.findings), None)
    if result.first is None and result.capture != "values":
        return f"hiptrace record --capture values -- {shlex.join(result.command)}"
    if finding is None:
        return f"hiptrace show {run}"
    op = finding.op
    process = f" --process {finding.process}" * (result.processes > 1)
    return f"hiptrace show {run} {op.launch if op.occurrence else f'--op {op.number}'}{process}"
