"""Loads the agent into a process with Frida. It stays there for good: unloading Frida can kill a target."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any

import frida

from hiptrace.agent.hooks import compiled_tables
from hiptrace.agent.inject.permissions import ptrace_obstacle
from hiptrace.agent.procfs import status_of, threads_of
from hiptrace.model.libraries import library_path

# Left on, these would take over the program's crash handlers, exit path and exception unwinding.
_LEAVE_ALONE = {
    "exceptor": "off",
    "exit_monitor": False,
    "unwind_broker": False,
    "thread_suspend_monitor": False,
}


class InjectionError(Exception):
    pass


class Agent:
    """A loaded agent whose hooks are ready to be placed."""

    def __init__(
        self, script: Any, library: str, socket_path: str, restore_sigpipe: bool, load_lock: list[str] | None
    ) -> None:
        self._exports = script.exports_sync
        addresses = self._exports.prepare(library, _tables(), socket_path, restore_sigpipe, load_lock)
        self.patch_sites = sorted(int(address, 16) for address in addresses)

    def place_hooks(self) -> None:
        self._exports.place()

    def open_channel(self) -> int:
        return int(self._exports.open_channel())


@cache
def _tables() -> list[dict[str, Any]]:
    return compiled_tables()


def warm_up() -> None:
    """Does the slow work that needs no target."""
    _tables()
    frida.get_local_device()


@contextmanager
def injected(pid: int, socket_path: str = "") -> Iterator[Agent]:
    try:
        if obstacle := ptrace_obstacle(pid):
            raise InjectionError(str(obstacle))
        # Frida ignores SIGPIPE for the whole process, which the agent undoes unless the program had chosen.
        restore_sigpipe = not _has_disposition(pid, signal.SIGPIPE)
        # A process's only thread cannot load anything while it waits at the gate.
        load_lock = None if socket_path and len(threads_of(pid)) == 1 else _load_lock_of(pid)
        with _library_for(pid) as library:
            session = frida.attach(pid, **_LEAVE_ALONE)
            script = session.create_script(files(__package__).joinpath("script.js").read_text())
            script.load()
            try:
                yield Agent(script, library, socket_path, restore_sigpipe, load_lock)
            finally:
                script.eternalize()
                session.detach()
    except Exception as error:
        if isinstance(error, OSError) or "frida" in type(error).__module__:  # They share no base class.
            raise InjectionError(str(error).partition("\n")[0]) from error
        raise


def _load_lock_of(pid: int) -> list[str] | None:
    from hiptrace.agent.inject.loader import Loader

    found = Loader(pid).load_lock()
    return None if found is None else [hex(address) for address in found]


def _has_disposition(pid: int, number: int) -> bool:
    status = status_of(pid)
    return bool((int(status["SigIgn"], 16) | int(status["SigCgt"], 16)) >> (number - 1) & 1)


@contextmanager
def _library_for(pid: int) -> Iterator[str]:
    """A path that the process can open, though it may be another user's or in a container."""
    path, root = library_path("hiptrace.agent._native"), f"/proc/{pid}/root"
    with suppress(FileNotFoundError):
        if os.stat(f"/proc/{pid}").st_uid == os.geteuid() and os.path.samefile(path, root + path):
            yield path
            return
    with tempfile.NamedTemporaryFile(dir=f"{root}/tmp", prefix="hiptrace-", suffix=".so") as copy:
        with open(path, "rb") as original:
            shutil.copyfileobj(original, copy)
        copy.flush()
        os.fchmod(copy.fileno(), 0o555)
        yield f"/tmp/{os.path.basename(copy.name)}"
