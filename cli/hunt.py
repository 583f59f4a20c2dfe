"""`hiptrace hunt`."""

import os
import re
import shlex
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hiptrace.cli.compare_options import AsJson, Baselines, Comparison, Every, Html, Junit
from hiptrace.cli.messages import say
from hiptrace.cli.record_options import Tracing
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import parse_size
from hiptrace.report.files import check_distinct, check_html_path, check_xml_path

_NEEDS_SHELL = re.compile(r"[|&;<>()$`*?~\[{#\n]|^\s*\w+=")
Command = Annotated[list[str] | None, Argument(metavar="-- COMMAND", help="What --repeat runs.")]
Repeat = Annotated[
    int | None, Option("--repeat", metavar="N", min=2, help="Run COMMAND up to N times, until two disagree.")
]
Confirm = Annotated[
    bool, Option("--confirm", help="Then rerun with `record --against`, and with `--repair` of the origin.")
]
Folder = Annotated[
    Path | None,
    Option("-o", "--output", metavar="DIR", help="Where to keep the runs. By default, a free name."),
]
Reruns = Annotated[int, Option("--reruns", metavar="N", min=1, help="The most times to record values.")]
MaxSize = Annotated[
    str | None, Option("--max-size", metavar="SIZE", help="The most values to record at once; by default 8G.")
]


@dataclass
class OfRecordOnly:
    """Options of `record` that cannot apply. They are taken only to say why."""

    capture: Annotated[str | None, Option(hidden=True)] = None
    pid: Annotated[str | None, Option(hidden=True)] = None
    duration: Annotated[str | None, Option(hidden=True)] = None
    collector: Annotated[str | None, Option(hidden=True)] = None
    keys: Annotated[str | None, Option(hidden=True)] = None

    def refuse(self) -> None:
        if self.capture is not None:
            raise HiptraceError(
                "hunt takes no --capture: it records digests, and then the values that it needs",
                "limit those with --max-size, or use `hiptrace record` and `hiptrace diff`",
            )
        if self.pid is not None or self.duration is not None:
            raise HiptraceError(
                "hunt takes no --pid or --duration: it must start the program, and more than once",
                "use `hiptrace attach` and `hiptrace diff`, or select with --launches",
            )
        if self.collector is not None or self.keys is not None:
            raise HiptraceError(
                "hunt takes no --collector or --keys: it must read its own runs", "name a folder with -o"
            )


def hunt(
    *,
    command: Command = None,
    good: Annotated[str | None, Option("--good", metavar="CMD", help="The command that is right.")] = None,
    bad: Annotated[str | None, Option("--bad", metavar="CMD", help="The command in doubt.")] = None,
    repeat: Repeat = None,
    keep_going: Annotated[bool, Option("--keep-going", help="Make all N runs, and count.")] = False,
    confirm: Confirm = False,
    output: Folder = None,
    force: Annotated[bool, Option("--force", help="Replace an earlier hunt's runs in that folder.")] = False,
    reruns: Reruns = 8,
    max_size: MaxSize = None,
    tracing: Tracing,
    as_json: AsJson = False,
    html: Html = None,
    junit: Junit = None,
    every: Every = False,
    baselines: Baselines = None,
    comparison: Comparison,
    of_record_only: OfRecordOnly,
) -> None:
    """Rerun a large or flaky program until the fault is found.

    It records digests of both commands, then values: all if they fit, or else where the digests
    differ. The verdict and the exit status are those of `diff`.

    \b
    Examples:
      hiptrace hunt --good './app_good --steps 900' --bad './app_bad --steps 900'
      hiptrace hunt --confirm --good ./app_good --bad ./app_bad
      hiptrace hunt --repeat 20 -- python train.py
    """
    from hiptrace.cli.outcome import print_result
    from hiptrace.report.export.junit import write_junit
    from hiptrace.report.json.diff import describe_confirmation
    from hiptrace.store.reader import Run
    from hiptrace.workflows.hunt.reruns import Comparer
    from hiptrace.workflows.hunt.runner import Hunt, make_folder

    of_record_only.refuse()
    if good and bad and not (command or repeat or keep_going):
        commands = [_words(good), _words(bad)]
    elif command and repeat and good is None and bad is None:
        commands = [command]
    else:
        raise HiptraceError(
            "hunt needs two commands, or one to repeat", "give --good CMD --bad CMD, or --repeat N -- COMMAND"
        )
    rules, options = comparison.rules(), tracing.options()
    budget = None if max_size is None else max(parse_size(max_size), 1)
    _check_reports(html, junit, output)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Every run must get the same input.
    with ExitStack() as stack:
        others = [stack.enter_context(Run(path)) for path in baselines or ()]
        try:
            folder = make_folder(output, commands, force=force, needed=[run.path for run in others])
            comparer = Comparer(rules, others, every)
            search = Hunt(folder, options, comparer, reruns, budget, say, confirm)
            outcome = (
                search.repeat(commands[0], repeat, keep_going=keep_going)
                if repeat
                else search.between(*commands)
            )
        except HiptraceError as error:
            # Drops the exit status that `record` would give, since a hunt has only those of `diff`.
            raise HiptraceError(str(error)) from None
        outcome.result.options = comparison.words(baselines)
        if html:
            search.write_page(html, outcome)
    if junit:
        write_junit(junit, outcome.result)
    say(f"kept the runs and their logs in {search.folder}")
    confirmation = outcome.result.confirmation
    facts = {
        "runs": [str(path) for path in outcome.proof],
        "recordings": search.recordings,
        "comparisons": search.comparisons,
        "disagreements": search.disagreements,
        "confirmation": describe_confirmation(confirmation) if confirmation else None,
    }
    raise Exit(print_result(outcome.result, as_json, hunt=facts))


def _check_reports(html: Path | None, junit: Path | None, folder: Path | None) -> None:
    """Fails before the programs run. The hunt's own folder may not be there yet."""
    for path, check in ((html, check_html_path), (junit, check_xml_path)):
        if path and (path.parent != folder or path.parent.exists()):
            check(path)
    if html and junit:
        check_distinct(html, junit)


def _words(text: str) -> list[str]:
    """Splits the text of --good or --bad, or hands it to `sh` if it uses the shell's syntax."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise HiptraceError(f"cannot read the command {text!r}: {error}", "check its quotes") from None
    return ["sh", "-c", text] if _NEEDS_SHELL.search(text) else words
