"""Claims the place for a new run, without ever losing an old one."""

import itertools
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from hiptrace.model.errors import HiptraceError
from hiptrace.model.paths import SUFFIX, PathLike, with_suffix

_SIDE_FILES = ("-wal", "-shm")


class Output:
    """Record into `working`. It is `path`, unless that holds something which is to be replaced."""

    def __init__(
        self, name: PathLike | None, program: str, *, force: bool, rank: int | None, folder: Path = Path()
    ) -> None:
        stem = re.sub(r"[^\w.+-]", "_", Path(program).name).lstrip(".-")[:100] or "run"
        self.path = self.working = folder / (stem if name is None else name)
        try:
            if rank is not None:
                ranks = self.path if name is not None else with_suffix(self.path)
                if name is None and ranks.is_symlink():  # Only a link that the user named is followed.
                    raise HiptraceError(f"{ranks} is a link", "choose a name with -o")
                ranks.mkdir(mode=0o700, exist_ok=True)
                self._claim(ranks / f"rank{rank}{SUFFIX}", force)
            elif name is not None:
                self._claim(self.path if os.path.lexists(self.path) else with_suffix(self.path), force)
            else:
                numbered = (folder / f"{stem}{f'-{n}' * (n > 1)}{SUFFIX}" for n in itertools.count(1))
                self.path = self.working = next(filter(_create, numbered))
        except OSError as error:
            raise HiptraceError(
                f"cannot write {self.path}: {error.strerror}", "choose another place with -o"
            ) from None

    def keep(self) -> None:
        if self.working == self.path:
            return
        _remove_side_files(self.path)
        for suffix in ("", *_SIDE_FILES):
            with suppress(FileNotFoundError):
                os.replace(f"{self.working}{suffix}", f"{self.path}{suffix}")

    def discard(self) -> None:
        self.working.unlink(missing_ok=True)
        _remove_side_files(self.working)

    def _claim(self, path: Path, force: bool) -> None:
        self.path = self.working = path
        if _create(path):
            return
        if not path.is_file():
            raise HiptraceError(f"{path} exists and is not a file", "choose another name with -o")
        if not force:
            raise HiptraceError(
                f"{path} exists already", "choose another name with -o, or replace it with --force"
            )
        descriptor, working = tempfile.mkstemp(SUFFIX, f"partial-{path.stem[:100]}-", path.parent)
        os.close(descriptor)
        self.working = Path(working)


def _create(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        return False
    _remove_side_files(path)  # SQLite would take those of a deleted run for its own.
    return True


def _remove_side_files(path: Path) -> None:
    for suffix in _SIDE_FILES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)
