"""`hiptrace export`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from hiptrace.cli.compare_options import Comparison
from hiptrace.cli.select_options import Inputs, Launch, Launches, OpNumber, ProcessNumber, RunPath, with_types
from hiptrace.model.errors import HiptraceError
from hiptrace.model.selectors import parse_launches


def export(
    *,
    path: RunPath,
    launch: Launch = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The .npz file or the slice to write.")
    ] = None,
    perfetto: Annotated[
        Path | None, Option("--perfetto", metavar="FILE", help="Write a timeline by process and stream.")
    ] = None,
    reproducer: Annotated[
        Path | None,
        Option("--reproducer", metavar="DIR", help="Write a C program that runs the launch again."),
    ] = None,
    inputs: Inputs = None,
    launches: Launches = None,
    op: OpNumber = None,
    process: ProcessNumber = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    comparison: Comparison,
) -> None:
    """Write NumPy arrays, a reproducer, a timeline, or a slice.

    \b
    Examples:
      hiptrace export runB 35 -o launch35.npz
      hiptrace export runB 35 --inputs runA --reproducer bug
      hiptrace export runB --perfetto timeline.json
      hiptrace export runB --launches 30:40 -o small.hiptrace
    """
    from hiptrace.report.selection import find_op
    from hiptrace.report.wording.printable import printable
    from hiptrace.store.reader import Run
    from hiptrace.workflows.export import export_arrays, export_slice, export_timeline

    single = launch is not None or op is not None
    if (single and (perfetto or launches)) or sum(map(bool, (perfetto, output, reproducer))) > 1:
        raise HiptraceError(
            "more than one export was asked for", "see the examples in `hiptrace export --help`"
        )
    if reproducer and not single:
        raise HiptraceError("a reproducer holds one launch", "give its number after RUN")
    limits = [word for word in comparison.words(None) if not word.startswith(("--dtype", "--config"))]
    if not reproducer and (inputs or limits):
        option = "--inputs" if inputs else limits[0].partition("=")[0]
        raise HiptraceError(f"{option} applies only to a reproducer", "add --reproducer DIR, or leave it out")
    window = parse_launches(launches or "1:")
    with Run(path) as run, ExitStack() as stack:
        if reproducer:
            from hiptrace.workflows.replay.reproducer import export_reproducer

            other = stack.enter_context(Run(inputs)) if inputs else None
            chosen = find_op(run, process, launch, op)
            lines = export_reproducer(run, chosen, other, comparison.rules(), reproducer, force=force)
        elif single:
            _, owner, found = find_op(run, process, launch, op)
            source = with_types(owner, found, comparison.dtype, comparison.config)
            lines = export_arrays(run, source, found, output, force=force)
        elif perfetto:
            lines = export_timeline(run, process, window, perfetto, force=force)
        elif launches and output:
            lines = export_slice(run, process, window, output, force=force)
        else:
            raise HiptraceError(
                "nothing to export", "give a LAUNCH, --perfetto FILE, or --launches A:B -o FILE"
            )
    print(*map(printable, lines), sep="\n", file=sys.stderr)
