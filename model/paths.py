"""How a run's name maps to a path."""

import os
from pathlib import Path

SUFFIX = ".hiptrace"
PathLike = str | os.PathLike[str]


def with_suffix(name: PathLike) -> Path:
    path = Path(name)
    return path if path.name.endswith(SUFFIX) else Path(f"{path}{SUFFIX}")


def short_name(path: PathLike) -> str:
    """The shortest name that leads back to this run."""
    whole = os.fspath(path)
    whole = f"./{whole}" if whole.startswith("-") else whole  # Or a command would take it for an option.
    short = whole.removesuffix(SUFFIX)
    return whole if os.path.lexists(short) else short


def rank_files(folder: Path) -> list[Path]:
    """The files of a job that was recorded rank by rank."""
    return sorted(
        path for path in folder.glob(f"rank*{SUFFIX}") if path.stem.removeprefix("rank").isdecimal()
    )
