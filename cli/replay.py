"""`hiptrace replay`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hiptrace.cli.compare_options import AsJson, Comparison
from hiptrace.cli.select_options import Inputs, ProcessNumber, RunPath
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import RecordOptions

Code = Annotated[
    Path | None,
    Option("--code", metavar="FILE", help="Run the kernel from this code object, program or library."),
]
Repeat = Annotated[int, Option("--repeat", metavar="N", min=1, help="Try N times, and count the outputs.")]
Wait = Annotated[float, Option("--wait", metavar="SECONDS", help="How long the kernel may take.")]


def replay(
    *,
    path: RunPath,
    launch: Annotated[int, Argument(metavar="LAUNCH", help="A launch's number, from 1.")],
    inputs: Inputs = None,
    code: Code = None,
    repeat: Repeat = 1,
    wait: Wait = RecordOptions.wait,
    process: ProcessNumber = None,
    as_json: AsJson = False,
    comparison: Comparison,
) -> None:
    """Run one launch again, without its program.

    It executes GPU code from the run, so replay only runs that you trust.

    Exit status: 0 it gives the recorded output, 1 it does not, 2 unusable run or option, 3 cannot tell.

    \b
    Examples:
      hiptrace replay runB 215
      hiptrace replay runB 215 --inputs runA --code ./app_fixed
      hiptrace replay runB 215 --repeat 100
    """
    from hiptrace.cli.outcome import print_verdict, progress_line
    from hiptrace.report.json.replay import replay_document
    from hiptrace.report.selection import find_op
    from hiptrace.report.text.replay import replay_lines
    from hiptrace.store.reader import Run
    from hiptrace.workflows.replay.verdict import Request, replay_launch

    rules, seconds = comparison.rules(), RecordOptions(wait=wait).wait
    if code and not code.is_file():
        raise HiptraceError(f"there is no file {code}", "give the rebuilt code object, program or library")
    with ExitStack() as stack:
        run = stack.enter_context(Run(path))
        other = stack.enter_context(Run(inputs)) if inputs else None
        request = Request(rules, other, code, repeat, seconds, stack.enter_context(progress_line()))
        result = replay_launch(run, find_op(run, process, launch, None), request)
    if as_json:
        print(json.dumps(replay_document(result), indent=2))
    else:
        print_verdict(replay_lines(result))
    raise Exit(result.verdict.exit_code)
