"""Runs a command that may crash or hang."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

SECONDS = 60.0
_SECONDS_TO_END = 5
_TAIL_BYTES = 1 << 20


class Ran(NamedTuple):
    status: int | None  # None if it hung.
    stdout: str
    stderr: str
    ending: str

    @property
    def trouble(self) -> str | None:
        """How it ended and what it last said, unless it succeeded."""
        if self.status == 0:
            return None
        lines = [line.strip() for line in self.stderr.splitlines() if line.strip()]
        said = " / ".join([line for line in lines if "error: " in line][:1] or lines[-3:])[:500]
        return f"{self.ending}: {said}" if said else self.ending

    @property
    def told(self) -> dict[str, Any]:
        """The JSON objects that it printed, one to a line, merged. A runtime may print other lines."""
        told: dict[str, Any] = {}
        for line in self.stdout.splitlines():
            with suppress(ValueError):
                if isinstance(facts := json.loads(line), dict):
                    told |= facts
        return told


def run(
    command: Sequence[str], environment: Mapping[str, str] | None = None, *, more_seconds: float = 0
) -> Ran:
    seconds = SECONDS + more_seconds
    # Files, since a pipe would stay open for as long as any of its children hung.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        except OSError as error:
            return Ran(127, "", error.strerror or "", "could not start")
        status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(seconds)
        finally:
            if status is None:
                _end(process)
        if status is None:
            ending = f"gave no answer in {seconds:g} s"
        elif status < 0:
            ending = f"crashed ({(signal.strsignal(-status) or 'a signal').lower()})"
        else:
            ending = f"ended with status {status}"
        return Ran(status, _tail(stdout), _tail(stderr), ending)


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Gently first, so that a recorder closes its run. A driver can hold a process even against SIGKILL."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return file.read().decode(errors="replace")
