"""A case and its truth. A corpus is a folder for each application, with its recordings and `cases.json`."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

LEVELS = ("values", "digests", "against")  # With the last, B is recorded against A.
Recorder = Callable[[Path, int, Sequence[str]], list["Case"]]  # Records into a folder, by seed and levels.
_INDEX = "cases.json"


@dataclass(frozen=True)
class Planted:
    """An op that was made faulty. An op of a verdict is this one if it agrees in all that is given here."""

    name: str | None = None  # The kernel without its parameters, or the call.
    operator: str | None = None  # Any of the op's operators.
    module: str | None = None
    phase: str | None = None
    occurrence: int | None = None  # Which launch of its kernel it is, from 1.
    launch_b: int | None = None  # A step that holds this launch names it too.
    launch_a: int | None = None  # The same, for a launch that B lost.
    op_b: int | None = None  # For an upload.
    op_a: int | None = None  # For a memset that B lost.


@dataclass(frozen=True)
class Case:
    name: str
    level: str
    a: str  # The recordings, in the application's folder.
    b: str
    planted: tuple[Planted, ...] = ()  # None if the change is harmless; several if a fault recurs.
    excused: tuple[Planted, ...] = ()  # Ops that may be named too, such as a product that moved to TF32.
    faint: bool = False  # The fault is too small for the noise around it; see `scoring`.
    about: str = ""  # What was done, for the list of cases that are not right.
    options: tuple[str, ...] = ()  # For `hiptrace diff`.


def level_of_a(level: str) -> str:
    return "values" if level == "against" else level


def save_cases(folder: Path, cases: Iterable[Case]) -> None:
    (folder / _INDEX).write_text(json.dumps([asdict(case) for case in cases], indent=1))


def has_cases(folder: Path) -> bool:
    return (folder / _INDEX).exists()


def load_cases(folder: Path) -> list[Case]:
    cases = []
    for entry in json.loads((folder / _INDEX).read_text()):
        ops = {key: tuple(Planted(**op) for op in entry.get(key, ())) for key in ("planted", "excused")}
        cases.append(Case(**entry | ops | {"options": tuple(entry["options"])}))
    return cases
