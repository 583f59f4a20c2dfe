"""Records a process that is already running."""

import signal
import threading
import time
from collections.abc import Callable

from hiptrace.agent import procfs
from hiptrace.agent.frameworks.pytorch import prepare_for
from hiptrace.agent.inject import limits
from hiptrace.agent.inject.attaching import reserved
from hiptrace.model.options import RecordOptions
from hiptrace.model.paths import PathLike
from hiptrace.model.runs import Progress
from hiptrace.workflows.delivery import Daemon, Recorded, delivering, describe_run, warn_on_stderr


def attach_process(
    pid: int,
    output: PathLike | None,
    *,
    force: bool,
    options: RecordOptions,
    duration: float | None,
    collector: Daemon | None,
    on_attached: Callable[[], None],
    progress: Callable[[Progress], None],
) -> Recorded:
    """Records until the last selected launch, the end of `duration` or of the process, or a signal to us."""
    limits.raise_soft_limits()
    limits.require_room()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    info = describe_run(procfs.command_of(pid) or [str(pid)], options, {})
    info.attached = True
    with (
        reserved(pid) as target,
        delivering(info, options, output, force, collector, warn_on_stderr) as delivery,
    ):
        prepare_for(pid)
        channel = target.open_channel(stopping.is_set)
        recording = delivery.recording
        relay = recording.add_process(pid, channel)
        on_attached()
        started = time.monotonic()
        while (
            relay.is_alive()
            and not stopping.is_set()
            and (duration is None or time.monotonic() - started < duration)
        ):
            relay.join(0.02)
            progress(recording.progress())
        relay.stop()
        relay.join()
        recording.finish(relay.answers.info.ending, progress=progress)
        return delivery.result(0)
