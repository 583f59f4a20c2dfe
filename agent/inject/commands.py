"""Checks a command before anything is started or written."""

import os
import shutil
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hiptrace.model.errors import HiptraceError
from hiptrace.model.paths import PathLike

NOT_EXECUTABLE, NOT_FOUND = 126, 127  # As in a shell.
_INTERPRETER_SEGMENT = 3  # PT_INTERP. Without one no loader runs, so nothing can be preloaded.


def check_command(command: Sequence[str], environment: Mapping[str, str], folder: PathLike | None) -> None:
    if not command:
        raise HiptraceError(
            "there is no command to record", "write it after --, as in `hiptrace record -- ./app`"
        )
    name = command[0]
    here = os.path.join(folder or "", name)
    path = here if "/" in name else shutil.which(name, path=environment.get("PATH", os.defpath))
    if path is None or not os.path.exists(path):
        fix = f"write ./{name}" if "/" not in name and os.path.isfile(here) else "check its name and path"
        raise HiptraceError(f"command not found: {name}", fix, exit_code=NOT_FOUND)
    if os.path.isdir(path):
        raise HiptraceError(
            f"{name} is a folder, not a program", "name the program", exit_code=NOT_EXECUTABLE
        )
    if not os.access(path, os.X_OK):
        raise HiptraceError(f"{name} is not executable", f"run `chmod +x {name}`", exit_code=NOT_EXECUTABLE)
    if _is_static(path):
        raise HiptraceError(
            f"{name} is statically linked, so hiptrace cannot get into it",
            "link it dynamically; if it only starts the GPU program, record `env` followed by the command",
        )


def _is_static(path: str) -> bool:
    with suppress(OSError, struct.error), open(path, "rb") as file:
        header = file.read(64)
        if not header.startswith(b"\x7fELF\x02") or os.path.basename(path).startswith("ld-"):
            return False
        headers_at, entry_size, count = struct.unpack("=32xQ14xHH6x", header)
        file.seek(headers_at)
        segments = file.read(entry_size * count)
        return all(
            struct.unpack_from("=I", segments, i * entry_size)[0] != _INTERPRETER_SEGMENT
            for i in range(count)
        )
    return False
