"""`hiptrace hunt`."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hiptrace.cli.compare_options import AsJson, Comparison, Html
from hiptrace.cli.messages import say
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import parse_size
from hiptrace.report.files import check_html_path

_NEEDS_SHELL = re.compile(r"[|&;<>()$`*?~\[{#\n]|^\s*\w+=")
Command = Annotated[list[str] | None, Argument(metavar="-- COMMAND", help="What --repeat runs.")]
Repeat = Annotated[
    int | None, Option("--repeat", metavar="N", min=2, help="Run COMMAND up to N times, until two disagree.")
]
Folder = Annotated[
    Path | None,
    Option("-o", "--output", metavar="DIR", help="Where to keep the runs. By default, a free name."),
]
Reruns = Annotated[int, Option("--reruns", metavar="N", min=1, help="The most windows of values to record.")]
MaxSize = Annotated[
    str | None, Option("--max-size", metavar="SIZE", help="The size to aim at for one window; by default 8G.")
]


def hunt(
    *,
    command: Command = None,
    good: Annotated[str | None, Option("--good", metavar="CMD", help="The command that is right.")] = None,
    bad: Annotated[str | None, Option("--bad", metavar="CMD", help="The command in doubt.")] = None,
    repeat: Repeat = None,
    keep_going: Annotated[bool, Option("--keep-going", help="Make all N runs, and count.")] = False,
    output: Folder = None,
    reruns: Reruns = 8,
    max_size: MaxSize = None,
    as_json: AsJson = False,
    html: Html = None,
    comparison: Comparison,
) -> None:
    """Rerun a large or flaky program until the fault is found.

    It records digests of both commands, then values only where those differ. The verdict and the exit
    status are those of `diff`.

    \b
    Examples:
      hiptrace hunt --good './app_good --steps 900' --bad './app_bad --steps 900'
      hiptrace hunt --repeat 20 -- python train.py
    """
    from hiptrace.cli.outcome import print_result
    from hiptrace.report.html.diff import write_diff_report
    from hiptrace.workflows.hunt.runner import Hunt, make_folder

    if good and bad and not (command or repeat or keep_going):
        commands = [_words(good), _words(bad)]
    elif command and repeat and good is None and bad is None:
        commands = [command]
    else:
        raise HiptraceError(
            "hunt needs two commands, or one to repeat", "give --good CMD --bad CMD, or --repeat N -- COMMAND"
        )
    rules = comparison.rules()
    budget = None if max_size is None else max(parse_size(max_size), 1)
    if html and html.parent != output:  # The hunt's own folder is made later, so it cannot be checked yet.
        check_html_path(html)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Every run must get the same input.
    try:
        search = Hunt(make_folder(output, commands), rules, reruns, budget, say)
        outcome = (
            search.repeat(commands[0], repeat, keep_going=keep_going) if repeat else search.between(*commands)
        )
    except HiptraceError as error:
        # Drops the exit status that `record` would give, since a hunt has only those of `diff`.
        raise HiptraceError(str(error)) from None
    if html:
        write_diff_report(html, outcome.proof, rules, outcome.result)
    say(f"kept the runs and their logs in {search.folder}")
    facts = {
        "runs": [str(path) for path in outcome.proof],
        "recordings": search.recordings,
        "comparisons": search.comparisons,
        "disagreements": search.disagreements,
    }
    raise Exit(print_result(outcome.result, as_json, hunt=facts))


def _words(text: str) -> list[str]:
    """Splits the text of --good or --bad, or hands it to `sh` if it uses the shell's syntax."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise HiptraceError(f"cannot read the command {text!r}: {error}", "check its quotes") from None
    return ["sh", "-c", text] if _NEEDS_SHELL.search(text) else words
