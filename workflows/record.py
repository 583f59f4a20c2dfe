"""Runs a command and records it."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING, Any

from hiptrace.agent.device import digest_kernel
from hiptrace.agent.inject import commands
from hiptrace.agent.inject.gate import Gate
from hiptrace.agent.procfs import Watch
from hiptrace.agent.session.signals import relayed_signals
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import RecordOptions
from hiptrace.model.paths import PathLike
from hiptrace.model.runs import Ending, EndKind
from hiptrace.workflows.delivery import Daemon, Recorded, delivering, describe_run, warn_on_stderr

if TYPE_CHECKING:
    from hiptrace.agent.session.recording import Progress, Recording

_POLL_SECONDS = 0.1
_STRAGGLER_SECONDS = 2  # How long to wait for each other recorded process once the program has ended.
_DEFAULTS = RecordOptions()
Stream = int | IO[Any] | None


def record_command(
    command: Sequence[str],
    output: PathLike | None = None,
    *,
    force: bool = False,
    even_if_empty: bool = False,
    options: RecordOptions = _DEFAULTS,
    env: Mapping[str, str] | None = None,
    cwd: PathLike | None = None,
    stdout: Stream = None,
    stderr: Stream = None,
    collector: Daemon | None = None,
    progress: "Callable[[Progress], None] | None" = None,
    warn: Callable[[str], None] = warn_on_stderr,
    in_its_place: bool = False,
) -> Recorded:
    """Runs `command` to its end and records it, with the child processes that use a GPU.

    With `in_its_place`, this process stands in for the program, as `hiptrace record` does in a shell: it
    passes on the signals that it gets, and the program inherits its open files. `even_if_empty` is as for
    `Output.keep`.
    """
    command, environment = [os.fspath(word) for word in command], os.environ if env is None else env
    commands.check_command(command, environment, cwd)
    digest_kernel.prebuilt(environment)  # Fails before the program starts if the user's file is unreadable.
    info = describe_run(command, options, environment)
    with ExitStack() as cleanup:
        signals = cleanup.enter_context(relayed_signals()) if in_its_place else None
        delivery = cleanup.enter_context(delivering(info, options, output, force, collector, warn))
        gate = Gate(delivery.folder)
        cleanup.callback(gate.close)
        streams = {"stdout": stdout, "stderr": stderr, "close_fds": not in_its_place}
        program = _start(command, env=gate.environment(environment), cwd=cwd, **streams)
        watch, recording = Watch(program.pid), delivery.recording
        cleanup.callback(watch.close)
        gate.serve(recording)
        try:
            while not watch.ended(_POLL_SECONDS):
                if signals:
                    signals.pass_on(program.pid)
                if progress:
                    progress(recording.progress())
        except BaseException:
            program.kill()
            raise
        finally:
            gate.close()
            _wait_for_relays(recording, program.pid)
            code = program.wait()
        unused = not recording.relays and not gate.saw_runtime and not info.problems
        if unused:
            info.problems.append(
                f"{command[0]} never used HIP or CUDA; record the command that starts the GPU program,"
                " and let it keep LD_PRELOAD"
            )
        recording.finish(Ending(EndKind.EXIT, code) if code >= 0 else Ending(EndKind.SIGNAL, -code))
        return delivery.result(code, even_if_empty=even_if_empty)._replace(unused=unused)


def _start(command: list[str], **arguments: Any) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(command, **arguments)
    except OSError as error:
        raise HiptraceError(
            f"cannot run {command[0]}: {error.strerror}",
            "check that it is built for this machine, or that its #! line is right",
            exit_code=commands.NOT_EXECUTABLE,
        ) from None


def _wait_for_relays(recording: "Recording", program: int) -> None:
    """Lets each relay finish. Reap the program only afterwards, or its relay cannot see how it ended."""
    for relay in recording.relays:
        relay.wake()
    for relay in recording.relays:
        relay.join(None if relay.pid == program else _STRAGGLER_SECONDS)
