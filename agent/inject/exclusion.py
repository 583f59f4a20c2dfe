"""Lets one hiptrace at a time into a process. Two injections at once crash it."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hiptrace.agent import procfs
from hiptrace.model.errors import HiptraceError

_GATE = re.compile(r"/agent/_gate\.")


@contextmanager
def sole_access(pid: int) -> Iterator[int]:
    """Locks the process's `mem` file, which only those who may trace it can open, whoever they are.

    Gives the descriptor. The lock lasts until every process that has inherited it has ended or closed it.
    """
    with open(_own_folder_of(pid) / "mem", "rb", buffering=0) as memory:
        try:
            fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HiptraceError(
                f"process {pid} is being recorded already, by another `hiptrace attach`",
                "wait for that one to end, or stop it",
            ) from None
        yield memory.fileno()


def check_not_under_record(pid: int) -> None:
    """A process that has the gate may be injected by `record` at any moment."""
    if any(map(_GATE.search, procfs.libraries_of(pid))):
        raise HiptraceError(
            f"process {pid} was started under `hiptrace record`",
            "use that recording, or restart the program without it",
        )


def _own_folder_of(pid: int) -> Path:
    """Each mount of /proc has locks of its own, so tracers in any container use the mount that it sees."""
    ours = Path(f"/proc/{pid}")
    for number in procfs.status_of(pid).get("NSpid", str(pid)).split():
        theirs = ours / "root/proc" / number
        with suppress(OSError):
            if _identity(theirs) == _identity(ours):
                return theirs
    return ours


def _identity(folder: Path) -> tuple[str, list[str]]:
    """A process's innermost PID namespace, and its id there."""
    ids = re.search(r"^NSpid:(.*)", (folder / "status").read_text(errors="replace"), re.MULTILINE)
    return os.readlink(folder / "ns/pid"), ids[1].split()[-1:] if ids else []
