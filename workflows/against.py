"""Sets up a recording that another run steers: `record --against`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hiptrace.agent.environment import rank_of
from hiptrace.compare.rules import Rules
from hiptrace.compare.steering.against import AgainstRun
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import Fill, RecordOptions
from hiptrace.model.paths import PathLike, with_suffix
from hiptrace.model.runs import Capture
from hiptrace.model.selectors import LaunchRange


def steered(
    options: RecordOptions, run: PathLike, output: PathLike | None, *, repair: Sequence[str], rules: Rules
) -> RecordOptions:
    """`options` with the guide. What they leave open is selected and filled as it was in `run`."""
    if options.capture is not Capture.VALUES:
        raise HiptraceError(
            f"--against compares values as the program runs, which --capture {options.capture} does not read",
            "leave out --capture",
        )
    rank = rank_of(os.environ)
    follows = options.launches == LaunchRange()
    against = AgainstRun(run, repair, rules, rank and rank.rank, follow_window=follows)
    if output and against.path.resolve() in (Path(output).resolve(), with_suffix(output).resolve()):
        raise HiptraceError(f"-o would replace {run}, which the diff will need", "give another name")
    info = against.info
    selects = options.kernels or options.modules
    return replace(
        options,
        against=against,
        launches=against.window or options.launches,
        kernels=options.kernels if selects else tuple(info.kernel_patterns),
        modules=options.modules if selects else tuple(info.module_patterns),
        fill=options.fill or (Fill(info.fill) if info.fill else None),
    )
