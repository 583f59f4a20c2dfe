"""A check's result, on one screen."""

import shlex

from hiptrace.compare.check.findings import Check, CheckResult, Finding, Severity
from hiptrace.model.declarations import TypeSource
from hiptrace.report.wording import races
from hiptrace.report.wording.differences import kernel_text, located, numbered
from hiptrace.report.wording.false_starts import false_start_rows
from hiptrace.report.wording.layout import Rows, counted, first_rows, labelled
from hiptrace.report.wording.operands import operand_text
from hiptrace.report.wording.printable import printable
from hiptrace.report.wording.stacks import source_text
from hiptrace.report.wording.waiting import waiting_text

_SHOWN = 5  # Entries of each list, so that the verdict fits one screen.


def check_lines(result: CheckResult) -> list[str]:
    return [printable(_headline(result)), *labelled(_rows(result))]


def _headline(result: CheckResult) -> str:
    if found := result.leading_false_start:
        return f"{result.verdict.upper()}: {found.summary}"
    if first := result.first:
        process = f", in process {first.process}" * (result.processes > 1)
        if first.race:
            return f"FAILED by a race{process}: {races.summary(first.race)}"
        if first.check is Check.STRAY:
            return f"FAILED by a stray write{process}: {_stray_text(first)}"
        if first.suspects:
            return f"FAILED by a crash{process}: {_among(first)}"
        return f"FAILED at {_where(result, first)}"
    if result.verdict == "inconclusive":
        reason = "a reference could not be used" if result.of(Severity.ERROR) else "evidence is missing"
        return f"INCONCLUSIVE: no failure found, but {reason}"
    warnings = len(result.of(Severity.WARNING))
    return (
        f"PASSED: {counted(result.checked, 'launch', 'launches')} checked"
        + f", {counted(warnings, 'warning')}" * bool(warnings)
    )


def _stray_text(finding: Finding) -> str:
    first, count = finding.suspects[0].op.launch, finding.suspect_count
    made = f"one of launches {first} to {first + count - 1}" if count > 1 else f"launch {first}"
    return f"{made} changed memory that it was not given"


def _among(finding: Finding) -> str:
    earliest = " and ".join(numbered(each.op) for each in finding.suspects[:2])
    earliest += ", among others" * (len(finding.suspects) > 2)
    verb = "are" if len(finding.suspects) > 1 else "is"
    return f"any of {finding.suspect_count:,} ops may be at fault, of which the earliest {verb} {earliest}"


def _rows(result: CheckResult) -> Rows:
    failures = result.of(Severity.FAILURE)
    if found := result.leading_false_start:
        yield from false_start_rows(found)
        # Its other failed calls only repeat the error.
        others = [each for each in failures[1:] if not (each.error and found.includes(each.process))]
        for first in failures[:1]:
            yield "first", _one_line(result, first) if not first.error else _where(result, first)
            yield "where", source_text(first.stack, first.op.site.scope)
    else:
        others = failures[1:]
        for first in failures[:1]:
            yield from races.race_rows(first.race) if first.race else _in_full(first)
    groups = {
        "also": others,
        "error": result.of(Severity.ERROR),
        "warning": result.of(Severity.WARNING),
    }
    for label, findings in groups.items():
        yield from first_rows(label, [_one_line(result, each) for each in findings], _SHOWN)
    if not found or found.processes:  # Of a run in which nothing ran, everything is missing.
        yield from first_rows("missing", [gap for gap in result.gaps if gap != str(found)], _SHOWN)
    yield from first_rows("note", result.notes, _SHOWN)
    referenced = f", {result.referenced:,} against references" * bool(result.referenced)
    waiting = waiting_text(result.waiting)
    yield "covered", f"{result.checked:,}/{result.launches:,} launches{referenced}; {waiting}"
    yield "next", _next_command(result)


def _in_full(finding: Finding) -> Rows:
    if finding.check is Check.STRAY:
        yield "found by", located(finding.op, numbered(finding.op))
    yield finding.check.value, _what(finding)
    yield from ((finding.check.value, note) for note in finding.notes)
    if finding.suspects:
        yield from _suspect_rows(finding)
        return
    yield "where", source_text(finding.stack, finding.op.site.scope)
    yield "kernel" if finding.op.site.kernel else "call", kernel_text(finding.op, finding.stack)


def _suspect_rows(finding: Finding) -> Rows:
    shown = finding.suspects[:_SHOWN]
    for op, stack in shown:
        source = source_text(stack, op.site.scope)
        yield "suspect", located(op, numbered(op)) + f", at {source}" * bool(source)
    if rest := finding.suspect_count - len(shown):
        yield "suspect", f"and {counted(rest, 'later op')}"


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
        guessed = " (type guessed)" * (typed.source is TypeSource.GUESS)
        subject += f" {operand_text(finding.op, operand, typed.element)}{guessed}"
    repeats = f"; likewise {counted(finding.repeats, 'later op')}" * bool(finding.repeats)
    return f"{subject}{': ' * bool(subject)}{finding.message}{repeats}"


def _next_command(result: CheckResult) -> str:
    run = shlex.quote(result.run)
    finding = result.first or next(iter(result.findings), None)
    is_open = result.first is None or bool(result.first.suspects)
    if is_open and result.capture != "values" and not result.leading_false_start:
        return f"hiptrace record --capture values -- {shlex.join(result.command)}"
    if finding is None:
        return f"hiptrace show {run}"
    op = finding.op
    process = f" --process {finding.process}" * (result.processes > 1)
    return f"hiptrace show {run} {op.launch if op.occurrence else f'--op {op.number}'}{process}"
