"""`hiptrace record`."""

import os
import resource
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Exit, Option

from hiptrace.cli.attach import attach
from hiptrace.cli.messages import RECORDING_FAILED, say, say_recorded
from hiptrace.cli.record_options import Capturing, Destination, Duration, Experiment
from hiptrace.model.errors import HiptraceError


def record(
    *,
    command: Annotated[
        list[str] | None,
        Argument(metavar="-- COMMAND", help="The program and its arguments.", show_default=False),
    ] = None,
    destination: Destination,
    capturing: Capturing,
    experiment: Experiment,
    pid: Annotated[int | None, Option("--pid", metavar="PID", help="Attach to this process instead.")] = None,
    duration: Duration = None,
) -> None:
    """Run a command, and record what it does on the GPU.

    It ends as the program did, or with 125 if only the recording failed.

    \b
    Examples:
      hiptrace record -o runA -- ./app --steps 100
      hiptrace record --capture digests -- python train.py
      hiptrace record --launches 1200:1210 --kernel 'gemm*' -- ./app
      hiptrace record --against runA -o runB -- ./app
    """
    if pid is not None:
        if command:
            raise HiptraceError("--pid and a command exclude each other", "give one of them")
        if experiment != Experiment():
            raise HiptraceError(
                "--against changes a program's data, so it is not for a running process", "give a command"
            )
        attach(pid, destination, capturing, duration)
        return
    if duration is not None:
        raise HiptraceError(
            "--duration is for a running process", "use it with --pid, or select with --launches"
        )
    options = experiment.applied_to(capturing.options(), destination.output)

    from hiptrace.agent.procfs import parse_environment
    from hiptrace.report.text.status import status_line
    from hiptrace.workflows.record import record_command

    with status_line() as progress:
        recorded = record_command(
            command or [],
            destination.output,
            force=destination.force,
            options=options,
            # The environment that we were started with: Python and `main` have since changed os.environ.
            env=parse_environment(Path("/proc/self/environ").read_bytes()),
            collector=destination.daemon(),
            progress=progress,
            in_its_place=True,
        )
    with suppress(OSError):  # A closed stderr must not change how we end.
        if recorded.unused:
            say(recorded.problems[0])
        if recorded.not_replaced or not recorded.unused:
            say_recorded(recorded, options.against.steering.run if options.against else None)
    _end_like(recorded.returncode or (RECORDING_FAILED if recorded.failed else 0))


def _end_like(returncode: int) -> NoReturn:
    """Ends as the program did: with its exit status or, if that is negative, by its signal."""
    if returncode < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Only the program's core dump is of use.
        with suppress(OSError):
            signal.signal(-returncode, signal.SIG_DFL)
        os.kill(os.getpid(), -returncode)
    raise Exit(returncode if returncode >= 0 else 128 - returncode)
