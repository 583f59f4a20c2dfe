"""Reaches the agent of a running process, injecting it on the first visit."""

import json
import os
import re
import select
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hiptrace.agent import procfs
from hiptrace.agent.inject.exclusion import check_not_under_record, sole_access
from hiptrace.agent.inject.filters import check_own_filters, check_shared_filters
from hiptrace.agent.inject.forks import ForkBarrier
from hiptrace.agent.inject.limits import require_room_to_attach
from hiptrace.agent.inject.permissions import attach_obstacle, privilege_fix
from hiptrace.agent.session.channel import Channel
from hiptrace.model.errors import HiptraceError
from hiptrace.model.libraries import module_command

# The native library in a memory map: as installed, or as copied for another user or a container.
_AGENT = re.compile(r"/agent/_native\.|/tmp/hiptrace-\w+\.so")
_CHANNEL_NAME = "/memfd:hiptrace"
_DIED = "Frida's process died"


def check_attachable(pid: int) -> None:
    if obstacle := attach_obstacle(pid):
        raise obstacle


class Target(NamedTuple):
    """A process that is safe to attach to, and that no other hiptrace can enter."""

    pid: int
    lock: int

    def open_channel(self, interrupted: Callable[[], bool]) -> Channel:
        with _explaining_errors(self.pid):
            descriptor = _resident_channel(self.pid)
            return Channel(self.pid, _inject(self, interrupted) if descriptor is None else descriptor)


@contextmanager
def reserved(pid: int) -> Iterator[Target]:
    """Makes all refusals that need no wait, so that they come before a run is begun."""
    with ExitStack() as stack:
        with _explaining_errors(pid):
            # These two come first, or the other hiptrace's injector would be taken for a debugger.
            try:
                check_not_under_record(pid)
                lock = stack.enter_context(sole_access(pid))
            except OSError:
                check_attachable(pid)
                raise
            check_attachable(pid)
            if _resident_channel(pid) is None:
                _check_has_no_agent(pid)
                require_room_to_attach(pid)
            check_own_filters(pid)
            check_shared_filters(pid)
        yield Target(pid, lock)


@contextmanager
def _explaining_errors(pid: int) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise HiptraceError(f"the system does not permit tracing process {pid}", privilege_fix()) from None
    except (FileNotFoundError, ProcessLookupError):
        raise HiptraceError(
            f"process {pid} ended during the attach", "run it under `hiptrace record`"
        ) from None


def _resident_channel(pid: int) -> int | None:
    """The descriptor of the channel that an earlier attach left in the process."""
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if os.readlink(entry).startswith(_CHANNEL_NAME):
                return int(entry.name)
    return None


def _check_has_no_agent(pid: int) -> None:
    if any(map(_AGENT.search, procfs.libraries_of(pid))):
        raise HiptraceError(f"process {pid} was started or forked under hiptrace", "restart it to attach")


def _inject(target: Target, interrupted: Callable[[], bool]) -> int:
    pid = target.pid
    command = module_command("hiptrace.agent.inject.injector", "attach", pid)
    # The injector shares the lock, since it finishes its work even if we are killed.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True, pass_fds=[target.lock]
    ) as injector:
        assert injector.stdin
        assert injector.stdout
        while not select.select([injector.stdout], [], [], 0.05)[0]:
            if interrupted():
                injector.stdin.close()
        topic, value = "problem", _DIED
        with suppress(ValueError):
            topic, value = json.loads(injector.stdout.readline())
    if topic == "channel" and int(value) >= 0:
        return int(value)
    if topic == "channel":
        raise HiptraceError(f"process {pid} cannot share 33 MiB of memory", "raise its limits with prlimit")
    if topic == "refused":
        raise HiptraceError(value)
    ForkBarrier(pid).lift()  # In case the injector died.
    check_attachable(pid)
    # Frida times out if a child that is spawned just then takes a copy of its socket.
    temporary = value == _DIED or "timed out" in value
    raise HiptraceError(
        f"cannot attach to process {pid}: {value}", "try again" if temporary else privilege_fix()
    )
