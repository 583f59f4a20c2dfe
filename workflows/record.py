"""Runs a command and records it."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import IO, TYPE_CHECKING, Any

from hiptrace.agent.device import digest_kernel
from hiptrace.agent.inject import commands, limits
from hiptrace.agent.inject.family import Family, left_running
from hiptrace.agent.inject.gate import Gate
from hiptrace.agent.inject.permissions import PtraceTrial
from hiptrace.agent.procfs import Watch
from hiptrace.agent.session.signals import SignalRelay, relayed_signals
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import RecordOptions
from hiptrace.model.paths import PathLike
from hiptrace.model.runs import Ending, EndKind, Progress
from hiptrace.report.wording.steering import steering_text
from hiptrace.workflows.delivery import Daemon, Recorded, delivering, describe_run, warn_on_stderr

if TYPE_CHECKING:
    from hiptrace.agent.session.recording import Recording

_POLL_SECONDS, _BACKGROUND_POLL_SECONDS = 0.1, 0.02
_BACKGROUND_SECONDS = 5  # How long to wait, once the program has ended, for children that may use a GPU.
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
    progress: Callable[[Progress], None] | None = None,
    warn: Callable[[str], None] = warn_on_stderr,
    in_its_place: bool = False,
) -> Recorded:
    """Runs `command` to its end and records it, with the child processes that use a GPU.

    Children in the background get a few seconds more. They are never ended; the run is marked instead.

    With `in_its_place`, this process stands in for the program, as `hiptrace record` does in a shell: it
    passes on the signals that it gets, and the program inherits its open files. `even_if_empty` is as for
    `Output.keep`.
    """
    command, environment = [os.fspath(word) for word in command], os.environ if env is None else env
    commands.check_command(command, environment, cwd)
    digest_kernel.prebuilt(environment)  # Fails before the program starts if the user's file is unreadable.
    limits.require_room()
    info = describe_run(command, options, environment)
    with ExitStack() as cleanup:
        trial = cleanup.enter_context(closing(PtraceTrial()))
        if collector:  # A daemon would keep the empty run.
            trial.require_success()
        signals = cleanup.enter_context(relayed_signals()) if in_its_place else None
        delivery = cleanup.enter_context(delivering(info, options, output, force, collector, warn))
        gate = cleanup.enter_context(closing(Gate(delivery.folder)))
        family = cleanup.enter_context(closing(Family(gate)))
        if info.steering:
            warn(f"this changes the program's data: {steering_text(info.steering.run, info.steering.repair)}")
        trial.require_success()  # As late as can be, since it runs while our other processes start.
        streams = {"stdout": stdout, "stderr": stderr, "close_fds": not in_its_place}
        program = _start(command, env=gate.environment(environment), cwd=cwd, **streams)
        family.watch(program.pid)
        if in_its_place:
            limits.raise_soft_limits()
        watch, recording = cleanup.enter_context(closing(Watch(program.pid))), delivery.recording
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
            _wait_for_relays_of(program.pid, recording)
            code = program.wait()
        lingering = _wait_for_family(family, recording, signals)
        gate.close()
        for problem in family.escapes():
            recording.report(problem)
        if lingering and not recording.failed:
            recording.report(left_running(lingering))
        unused = not recording.relays and not gate.saw_runtime and not info.problems
        if unused:
            info.problems.append(
                f"{command[0]} never used HIP or CUDA; record the command that starts the GPU program"
            )
        ending = Ending(EndKind.EXIT, code) if code >= 0 else Ending(EndKind.SIGNAL, -code)
        terminated = () if signals and signals.told_to_stop else gate.terminated()
        recording.finish(ending, terminated=terminated, progress=progress)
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


def _wait_for_relays_of(program: int, recording: "Recording") -> None:
    """Reap the program only afterwards, or its relay cannot see how it ended."""
    for relay in recording.relays:
        relay.wake()
    for relay in recording.relays:
        if relay.pid == program:
            relay.join()


def _wait_for_family(family: Family, recording: "Recording", signals: SignalRelay | None) -> list[int]:
    """Goes on recording what the program has left in the background. Returns those that outlast the wait."""
    family.close()
    deadline = time.monotonic() + _BACKGROUND_SECONDS
    while lingering := family.lingering():
        if time.monotonic() > deadline or recording.failed or (signals and signals.pending):
            break
        time.sleep(_BACKGROUND_POLL_SECONDS)
    return lingering
