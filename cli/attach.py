"""`hiptrace attach`."""

from typing import Annotated

from typer import Argument, Exit

from hiptrace.cli.messages import RECORDING_FAILED, say, say_recorded
from hiptrace.cli.record_options import Capturing, Destination, Duration


def attach(
    pid: Annotated[int, Argument(metavar="PID", help="The process that uses the GPU.", show_default=False)],
    destination: Destination,
    capturing: Capturing,
    duration: Duration = None,
) -> None:
    """Record a running process, and leave it running.

    It stops on Ctrl-C, after the last of --launches, or after --duration.

    \b
    Examples:
      hiptrace attach 4242 -o runA --launches 1000
      hiptrace attach 4242 --capture digests --duration 30
    """
    options = capturing.options()

    from hiptrace.report.text.status import status_line
    from hiptrace.workflows.attach import attach_process

    with status_line() as progress:
        recorded = attach_process(
            pid,
            destination.output,
            force=destination.force,
            options=options,
            duration=duration,
            collector=destination.daemon(),
            on_attached=lambda: say(f"attached to process {pid}; Ctrl-C detaches"),
            progress=progress,
        )
    say_recorded(recorded)
    if recorded.failed:
        raise Exit(RECORDING_FAILED)
