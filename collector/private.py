"""Starts a collector for one recording."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hiptrace.model.libraries import module_command

_MAX_FOLDER_BYTES = 60  # A socket's whole path must fit in 107.


@contextmanager
def private_folder() -> Iterator[Path]:
    """For sockets that only this user can reach."""
    usual = tempfile.gettempdir()
    fits = len(usual.encode(errors="replace")) <= _MAX_FOLDER_BYTES and not set(" :") & set(usual)
    with tempfile.TemporaryDirectory(prefix="hiptrace-", dir=usual if fits else "/tmp") as folder:
        yield Path(folder)


class PrivateCollector:
    def __init__(self, folder: Path, file: Path) -> None:
        self.address = f"ipc://{folder}/collector"
        command = module_command("hiptrace.collector", self.address, file.absolute())
        # In a session of its own, Ctrl-C does not reach it.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self, patience: float) -> None:
        try:
            self._process.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
