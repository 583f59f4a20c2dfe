"""How a run's name maps to a path."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

SUFFIX = ".hiptrace"
APPLICATION_ID = 0x48495054  # "HIPT". It marks a SQLite file as a run.
PathLike = str | os.PathLike[str]


def with_suffix(name: PathLike) -> Path:
    path = Path(name)
    return path if path.name.endswith(SUFFIX) else Path(f"{path}{SUFFIX}")


def stand_in_prefix(path: Path) -> str:
    """A run that is to replace `path` is recorded under this name, and eight characters from `mkstemp`."""
    return f"partial-{path.stem[:100]}-"


def stand_ins(path: Path) -> Iterator[Path]:
    return path.parent.glob(f"{glob.escape(stand_in_prefix(path))}{'?' * 8}{SUFFIX}")


def short_name(path: PathLike) -> str:
    """The shortest name that leads back to this run."""
    whole = os.fspath(path)
    whole = f"./{whole}" if whole.startswith("-") else whole  # Or a command would take it for an option.
    short = whole.removesuffix(SUFFIX)
    return whole if os.path.lexists(short) else short


def is_run(path: Path) -> bool:
    """Whether it is a run's file or a folder of ranks, damaged or not. One that cannot be read is neither."""
    try:
        if not path.is_file():
            return bool(rank_files(path))
        with open(path, "rb") as file:
            header = file.read(72)
    except OSError:
        return False
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID.to_bytes(4)


def rank_files(folder: Path) -> list[Path]:
    """The files of a job that was recorded rank by rank."""
    return sorted(
        path for path in folder.glob(f"rank*{SUFFIX}") if path.stem.removeprefix("rank").isdecimal()
    )


def rank_of_file(path: Path) -> int:
    return int(path.stem.removeprefix("rank"))
