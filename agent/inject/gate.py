"""The sockets on which the processes of a recording ask for an agent, and then join. See native/gate/."""

import json
import os
import socket
import struct
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from hiptrace.agent.environment import GATE_VARIABLE
from hiptrace.agent.inject import limits
from hiptrace.agent.procfs import peer_of
from hiptrace.agent.session.channel import Channel
from hiptrace.model.errors import HiptraceError
from hiptrace.model.libraries import library_path, module_command


class Recorder(Protocol):
    """Whoever takes the processes that come through the gate."""

    @property
    def failed(self) -> bool: ...

    def add_process(self, pid: int, channel: Channel) -> object: ...

    def report(self, problem: str, /) -> None: ...


def _listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(1024)
    return listener


class Gate:
    """It listens before the program starts. A process is injected at once, but joins only after `serve`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.address = folder, f"{os.getpid()}:{folder / 'gate'}"
        self._library = library_path("hiptrace.agent._gate")
        if " " in self._library or ":" in self._library:  # LD_PRELOAD has no way to quote these.
            (folder / "gate.so").symlink_to(self._library)
            self._library = str(folder / "gate.so")
        self._listener = _listen(folder / "join")
        with _listen(folder / "gate") as entrance:
            self._injector = subprocess.Popen(
                module_command("hiptrace.agent.inject.injector", "gate", entrance.fileno(), folder / "join"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[entrance.fileno()],
                start_new_session=True,
            )
        self._threads: list[threading.Thread] = []
        self._closing = threading.Event()
        self.saw_runtime = False
        self.met: set[int] = set()  # The processes that have asked for an agent.
        self.joined: set[int] = set()  # Those whose agent has called. Each is recorded, or reported.

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        # Ours comes last, since a sanitizer's runtime must come first.
        preload = ":".join(filter(None, (base.get("LD_PRELOAD"), self._library)))
        # NVTX takes one tool, so the user's own comes first. See native/actions/nvtx.c.
        nvtx = {"NVTX_INJECTION64_PATH": library_path("hiptrace.agent._native")}
        return {**nvtx, **base, "LD_PRELOAD": preload, GATE_VARIABLE: self.address}

    def serve(self, recorder: Recorder) -> None:
        work: Callable[[Recorder], None]
        for work in (self._accept, self._hear_injector):
            self._threads.append(threading.Thread(target=work, args=(recorder,), daemon=True))
            self._threads[-1].start()

    def terminated(self) -> set[int]:
        """Those that got SIGTERM from another of the program's, which did not fail. See dismissing.c."""
        links = self._folder.glob("gate-terminated-*")
        return {int(link.name.rpartition("-")[2]) for link in links if not link.exists()}

    def close(self) -> None:
        assert self._injector.stdin
        assert self._injector.stdout
        self._closing.set()
        self._injector.stdin.close()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join(30)
        self._listener.close()
        with suppress(subprocess.TimeoutExpired):
            self._injector.wait(5)
            self._injector.stdout.close()

    def _hear_injector(self, recorder: Recorder) -> None:
        for line in self._injector.stdout or ():
            with suppress(ValueError):  # Frida prints here as it aborts.
                topic, value = json.loads(line)
                self.saw_runtime |= topic == "runtime"
                if topic == "met":
                    self.met.add(value)
                elif value:
                    recorder.report(value)
        if self._injector.wait():
            recorder.report("Frida's process died, so programs started from then on are not recorded")

    def _accept(self, recorder: Recorder) -> None:
        while not self._closing.is_set():
            try:
                with self._listener.accept()[0] as connection, suppress(struct.error, ConnectionError):
                    self.joined.add(peer_of(connection))
                    _join(connection, recorder)
            except OSError as error:
                if not self._closing.wait(0.1):
                    recorder.report(f"a process could not join the recording: {error.strerror}")


def _join(connection: socket.socket, recorder: Recorder) -> None:
    pid, (descriptor,) = peer_of(connection), struct.unpack("i", connection.recv(4))
    try:
        if descriptor < 0:
            cause = limits.shortage(pid, limits.FOR_CHANNEL) or "it is out of memory or of files"
            recorder.report(f"process {pid} could not be recorded: {cause}")
        elif obstacle := limits.shortage(os.getpid(), limits.FOR_RELAY):
            recorder.report(f"process {pid} could not be recorded beside the others: {obstacle}")
        elif not recorder.failed:
            recorder.add_process(pid, Channel(pid, descriptor))
    except (HiptraceError, OSError) as error:
        recorder.report(f"process {pid} could not be recorded: {error}")
    connection.send(b"\1", socket.MSG_NOSIGNAL)
