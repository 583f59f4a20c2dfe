"""The public `open` and `record`, and the `Run` that they give."""

import atexit
import os
import shutil
import subprocess
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Literal, Self, overload

from hiptrace.compare.check.launches import Launch
from hiptrace.compare.config import load_rules
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.rules import Rules
from hiptrace.model.errors import DamagedRunError, HiptraceError
from hiptrace.model.ops import Site
from hiptrace.model.paths import PathLike
from hiptrace.model.runs import Capture, EndKind
from hiptrace.model.selectors import kernel_matches, module_matches
from hiptrace.store import reader
from hiptrace.store.queries.ops import launch_rows


class Launches(Sequence[Launch]):
    """In order, one process after another. `launches[3]` is the fourth; `launches["gemm*"]` picks kernels."""

    def __init__(
        self, sources: list[TypedProcess], numbers: "array[int]", sites: "array[int]", places: Sequence[int]
    ) -> None:
        # `numbers` and `sites` have each launch's op number and site id, for the whole run. The numbers
        # run on from one process to the next. `places` indexes both, and is all that a selection changes.
        self._sources, self._numbers, self._sites, self._places = sources, numbers, sites, places
        self._starts = list(accumulate((source.process.last_op for source in sources), initial=0))

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, key: int) -> Launch: ...
    @overload
    def __getitem__(self, key: slice | str) -> "Launches": ...
    def __getitem__(self, key: int | slice | str) -> "Launch | Launches":
        if isinstance(key, str):
            return self._matching(lambda site: bool(site.kernel and kernel_matches(key, site.kernel)))
        if isinstance(key, slice):
            return Launches(self._sources, self._numbers, self._sites, self._places[key])
        if not -len(self) <= key < len(self):
            raise IndexError(f"there are {len(self):,} launches, so none at index {key}")
        place = self._places[key]
        index = self._process_of(place)
        source = self._sources[index]
        op = source.process.op(self._numbers[place] - self._starts[index])
        if op is None:
            raise DamagedRunError(source.process.file.path, "an op is missing")
        return Launch(source, op)

    def in_module(self, pattern: str) -> "Launches":
        """Those in the modules that match a glob, and in the modules inside them."""
        return self._matching(lambda site: module_matches(pattern, site.scope.module))

    def __repr__(self) -> str:
        return f"<{len(self):,} launches>"

    def _process_of(self, place: int) -> int:
        return bisect_right(self._starts, self._numbers[place] - 1) - 1

    def _matching(self, wanted: Callable[[Site], bool]) -> "Launches":
        @cache
        def passes(process: int, site: int) -> bool:
            return wanted(self._sources[process].process.site(site))

        places = (place for place in self._places if passes(self._process_of(place), self._sites[place]))
        return Launches(self._sources, self._numbers, self._sites, array("q", places))


class Run:
    """A recording, opened for reading. Make one with `hiptrace.open` or `hiptrace.record`."""

    def __init__(self, path: PathLike, rules: Rules) -> None:
        self._run, self._rules = reader.Run(path), rules
        self._scratch: str | None = None
        self.path: Path = self._run.path.absolute()
        self.command: list[str] = self._run.info.command
        self.problems: list[str] = self._run.problems  # Why it is not complete.
        kind, code = self._run.info.ending
        known = code is not None and kind in (EndKind.EXIT, EndKind.SIGNAL)
        # As in subprocess, -N means signal N. None after an attach, or if the recording was cut off.
        self.returncode: int | None = (code or 0) * (-1 if kind is EndKind.SIGNAL else 1) if known else None

    @property
    def complete(self) -> bool:
        return not self.problems

    @cached_property
    def launches(self) -> Launches:
        numbers, sites, start = array("q"), array("q"), 0
        for process in self._run.processes:
            with process.file.checked():
                for number, site in launch_rows(process):
                    numbers.append(start + number)
                    sites.append(site)
            start += process.last_op
        sources = [TypedProcess(process, self._rules) for process in self._run.processes]
        return Launches(sources, numbers, sites, range(len(numbers)))

    def close(self) -> None:
        """Also deletes a run that was recorded without an `output`."""
        self._run.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        return f"<run {self.path}>"


def open(path: PathLike, *, dtype: Iterable[str] = (), config: PathLike | None = None) -> Run:
    """Opens a run, or a folder of ranks. `dtype` has entries such as `gemm*:arg2=bf16`."""
    return Run(path, load_rules(config=config, dtype=listed(dtype)))


def record(
    command: Sequence[PathLike],
    output: PathLike | None = None,
    *,
    force: bool = False,
    capture: Literal["values", "digests", "calls"] = "values",
    kernels: Iterable[str] = (),
    modules: Iterable[str] = (),
    launches: str | None = None,
    max_size: int | str | None = None,
    fill: Literal["zero", "nan"] | None = None,
    wait: float | None = None,
    against: PathLike | None = None,
    repair: Iterable[str] = (),
    env: Mapping[str, str] | None = None,
    cwd: PathLike | None = None,
    stdout: IO[Any] | int | None = None,
    stderr: IO[Any] | int | None = None,
) -> Run:
    """Runs a command to its end and opens its recording. The keywords are those of `hiptrace record`.

    Without an `output`, the run is deleted when it is closed or when Python exits. A program that fails
    still gives a run: see its `returncode` and `problems`.
    """
    from hiptrace.model.options import Fill, RecordOptions, parse_size
    from hiptrace.model.selectors import LaunchRange, parse_launches
    from hiptrace.workflows.delivery import warn_on_stderr
    from hiptrace.workflows.record import record_command

    if isinstance(command, str | os.PathLike) or not command:
        raise HiptraceError("a command is a list of words", 'write it as ["./app", "input"]')
    if capture not in list(Capture) or fill not in (None, "zero", "nan"):
        raise HiptraceError(
            f"unknown capture {capture!r} or fill {fill!r}", "use values, digests or calls; zero or nan"
        )
    if subprocess.PIPE in (stdout, stderr):
        raise HiptraceError("nothing would read the pipe, so the program could hang", "pass an open file")
    size = None if max_size is None else parse_size(str(max_size))
    if cwd is not None and not os.path.isdir(cwd):
        raise HiptraceError(f"there is no folder {cwd}", "check cwd")
    given: dict[str, Any] = {"max_size": size, "fill": fill and Fill(fill), "wait": wait}
    options = RecordOptions(
        capture=Capture(capture),
        kernels=tuple(listed(kernels)),
        modules=tuple(listed(modules)),
        launches=LaunchRange() if launches is None else parse_launches(str(launches)),
        **{name: value for name, value in given.items() if value is not None},
    )
    rules, scratch = load_rules(), None
    if against is not None:
        from hiptrace.workflows.against import steered

        options = steered(options, against, output, repair=listed(repair), rules=rules)
    elif repair:
        raise HiptraceError("`repair` needs a run to take values from", "give `against` too")
    if output is None:
        scratch = _scratch_folder()
        output = Path(scratch, "run.hiptrace")
    words = [os.fspath(word) for word in command]
    recorded = record_command(
        words,
        output,
        force=force,
        even_if_empty=True,
        options=options,
        env=env,
        cwd=cwd,
        stdout=stdout,
        stderr=stderr,
    )
    path = recorded.path
    if recorded.not_replaced:
        warn_on_stderr(recorded.not_replaced)
        if not recorded.launches:  # It says how the program failed, but is not worth leaving behind.
            scratch = _scratch_folder()
            path = Path(shutil.move(path, scratch))
    run = Run(path, rules)
    run._scratch, run.returncode = scratch, recorded.returncode
    run.problems = list(dict.fromkeys([*run.problems, *recorded.problems]))
    return run


def listed(texts: Iterable[str]) -> list[str]:
    """One string stands for a list of one."""
    return [texts] if isinstance(texts, str) else list(texts)


def _scratch_folder() -> str:
    folder = tempfile.mkdtemp(prefix="hiptrace-")
    atexit.register(_remove, folder, os.getpid())
    return folder


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # Not in a forked child.
        shutil.rmtree(folder, ignore_errors=True)
