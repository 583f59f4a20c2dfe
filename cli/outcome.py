"""Shows the progress and the verdict of a diff or a check."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hiptrace.cli.messages import say
from hiptrace.compare.results import DiffResult
from hiptrace.model.errors import HiptraceError
from hiptrace.report.json.diff import diff_document, explain_op
from hiptrace.report.selection import FoundOp
from hiptrace.report.text.explanation import explanation_lines
from hiptrace.report.text.screen import Screen
from hiptrace.report.text.verdict import differing_lines, verdict_lines
from hiptrace.report.wording.layout import coloured

_QUIET_SECONDS = 1.5
_REDRAW_SECONDS, _LOG_SECONDS = 0.2, 10


def print_result(result: DiffResult, as_json: bool, **more_keys: object) -> int:
    """Prints a diff's result and returns its exit status. `more_keys` are added to the JSON."""
    if as_json:
        for warning in result.coverage.warnings:
            say(f"warning: {warning}")
        print(json.dumps(diff_document(result) | more_keys, indent=2))
        return result.verdict.exit_code
    if result.differing:
        print(*differing_lines(result), "", sep="\n")
    print_verdict(verdict_lines(result))
    return result.verdict.exit_code


def print_explanation(result: DiffResult, asked: tuple[int, FoundOp], as_json: bool) -> int:
    """As `print_result`, for one launch. `asked` has its side too."""
    side, found = asked
    op = next((op for op in result.explained if op.pairing.numbers[side] == found.process_number), None)
    if op is None:
        raise HiptraceError(
            f"launch {found.op.launch} of {(result.run_a, result.run_b)[side]} was not compared",
            "run the diff without --explain to see what it covers",
        )
    if as_json:
        return print_result(result, as_json, explained=explain_op(op))
    print_verdict(explanation_lines(result, op))
    return result.verdict.exit_code


def print_verdict(lines: list[str]) -> None:
    if sys.stdout and sys.stdout.isatty():
        from rich.console import Console

        Console(soft_wrap=True).print(coloured(list(Screen.of_stdout().wrapped(lines))))
    else:
        print(*lines, sep="\n")


@contextmanager
def progress_line(doing: str = "comparing") -> Iterator[Callable[[int, int], None]]:
    """Says nothing for short work. A terminal gets one line, redrawn; a log gets a line now and then."""
    terminal = bool(sys.stderr and sys.stderr.isatty())
    start, drawn = time.monotonic(), False
    due = start + (_QUIET_SECONDS if terminal else _LOG_SECONDS)

    def report(done: int, total: int) -> None:
        nonlocal due, drawn
        if (now := time.monotonic()) >= due:
            due, drawn = now + (_REDRAW_SECONDS if terminal else _LOG_SECONDS), terminal
            line = f"hiptrace: {doing}, {done / max(total, 1):.0%} after {now - start:.0f} s"
            print(f"\r{line}\x1b[K" if terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    try:
        yield report
    finally:
        if drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
