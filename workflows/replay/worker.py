"""Starts `child`, passes calls to it, and ends it when one takes too long."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from hiptrace.workflows.replay import child

SETUP_SECONDS = 120.0  # For any call but a kernel's. The driver may have PTX to compile.
_LONGEST_POLL = 1e6  # The system takes no longer timeout.


class RefusedError(Exception):
    """The runtime returned an error."""


class LostError(Exception):
    """The process has crashed, or has been ended for taking too long."""

    def __init__(self, text: str, *, timed_out: bool) -> None:
        super().__init__(text)
        self.timed_out = timed_out


class Worker:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", child.__file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env={"HSA_DISABLE_COREDUMP_ON_EXCEPTION": "1", **os.environ},
            )

    def call(self, name: str, *arguments: object, seconds: float = SETUP_SECONDS) -> Any:
        try:
            self._connection.send((name, *arguments))
            if not self._connection.poll(min(seconds, _LONGEST_POLL)):
                raise LostError(f"no answer in {seconds:g} s", timed_out=True)
            error, value = self._connection.recv()
        except (EOFError, OSError):
            raise LostError(self._last_words(), timed_out=False) from None
        if error:
            raise RefusedError(error)
        return value

    def close(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # A driver can hold a process for as long as its GPU hangs.
            self._process.wait(5)
        self._connection.close()
        self._log.close()

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        status = self._process.returncode or 0
        ending = (signal.strsignal(-status) or "a signal").lower() if status < 0 else f"exit status {status}"
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 4096, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f"{ending}, after printing: {lines[-1][:200]}" if lines else ending
