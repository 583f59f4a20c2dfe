"""Answers one process's questions about PyTorch, and says which facts cannot be had."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from hiptrace.agent import procfs
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.frameworks import observer
from hiptrace.agent.frameworks.inductor import fused_operators
from hiptrace.agent.hooks.pytorch import MAKERS, TENSORS
from hiptrace.agent.proving import UnavailableError
from hiptrace.model.ops import Frame
from hiptrace.model.scopes import Phase, Scope

if TYPE_CHECKING:
    from hiptrace.agent.frameworks.modules import ModuleNames

_PHASES = (None, *Phase)  # As the agent numbers them.


class Adapter:
    def __init__(self, pid: int, note: Callable[[str], None]) -> None:
        self._pid, self._note = pid, note
        self._python = self._forgettings = 0
        self._names: ModuleNames | None = None
        self._paths: list[str | None] = [None]  # By their numbers.
        self._numbers: dict[str, int] = {}

    def meet(self, library: str, python: int, has_getters: bool) -> None:
        """`python` is the minor version, 0 if the program has no Python, or -1 if that cannot be read."""
        self._python = python
        if python < 0:
            self._note("PyTorch's modules are not recorded: that needs CPython 3.11 to 3.14, with the GIL")
        if not (has_getters and TENSORS and _exports(library_for(self._pid, library), MAKERS)):
            self._note("this build of PyTorch is unknown, so only operators' arguments have types and shapes")

    def observer(self, library: str, environment: Mapping[str, str]) -> bytes:
        """Empty if there is none."""
        try:
            return observer.obtain(library_for(self._pid, library), environment)
        except UnavailableError as error:
            self.lose_operators(str(error))
            return b""

    def lose_operators(self, reason: str) -> None:
        self._note(f"PyTorch's operators and backward pass are not named: {reason}")

    def number_of_path(self, modules: list[int], forgettings: int) -> int:
        """`forgettings` rises when the program has built new modules, perhaps where old ones lay."""
        from hiptrace.agent.code.process import Process
        from hiptrace.agent.frameworks.modules import ModuleNames
        from hiptrace.agent.frameworks.objects import Objects

        try:
            if self._names is None or forgettings != self._forgettings:
                self._names = ModuleNames(Objects(Process(self._pid).memory, self._python))
                self._forgettings = forgettings
            path = self._names.path(modules)
        except (OSError, UnreadableError):
            self._note("some of PyTorch's modules have no name, as the program's memory could not be read")
            return 0
        if path not in self._numbers:
            self._numbers[path] = len(self._paths)
            self._paths.append(path)
        return self._numbers[path]

    def scope(self, operators: list[str], path: int, phase: int, frames: list[Frame]) -> Scope:
        fused = fused_operators(frames, f"/proc/{self._pid}/root")
        # Autocast and tensor subclasses call the same operator again.
        names = (name for name, _ in groupby([*operators, fused]) if name)
        return Scope(tuple(names), self._paths[path], _PHASES[phase])


def prepare_for(pid: int) -> None:
    """Before an attach. Otherwise the running program would stand still while the observer is built."""
    paths = (line.split(maxsplit=5)[-1] for line in procfs.libraries_of(pid))
    if library := next((path for path in paths if path.endswith("/libtorch_cpu.so")), None):
        with suppress(UnavailableError, OSError):  # The run's notes will say why.
            observer.obtain(library_for(pid, library), procfs.environment_of(pid))


def library_for(pid: int, path: str) -> Path:
    """Our way to a file of that process. That is its own path, unless it has other mounts than we do."""
    theirs = Path(f"/proc/{pid}/root{path}" if path.startswith("/") else f"/proc/{pid}/cwd/{path}")
    try:
        return Path(path) if os.path.samefile(path, theirs) else theirs
    except OSError:
        return theirs


def _exports(library: Path, symbols: tuple[str, ...]) -> bool:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.hash import GNUHashSection

    try:
        with library.open("rb") as file:
            tables = [each for each in ELFFile(file).iter_sections() if isinstance(each, GNUHashSection)]
            return all(any(table.get_symbol(symbol) for table in tables) for symbol in symbols)
    except (OSError, ELFError):
        return False
