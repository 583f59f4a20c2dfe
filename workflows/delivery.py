"""Sets up where a recording goes: a file through a collector of its own, or a daemon."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hiptrace.agent.environment import rank_of
from hiptrace.collector import keys
from hiptrace.collector.private import PrivateCollector, private_folder
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import RecordOptions
from hiptrace.model.paths import PathLike
from hiptrace.model.runs import EndKind, RunInfo
from hiptrace.model.version import VERSION
from hiptrace.report.wording.printable import printable
from hiptrace.store.output import Output

if TYPE_CHECKING:
    from hiptrace.agent.session.recording import Recording

_GREETING_SECONDS = 5  # How long a daemon may take to answer the first request.
_INTERPRETERS = ("python", "bash", "sh", "env", "torchrun")


class Daemon(NamedTuple):
    """How to reach a running `hiptrace collect`."""

    address: str
    keys: Path | None = None


class Recorded(NamedTuple):
    path: Path
    returncode: int  # Negative for a signal, as in subprocess.
    launches: int
    problems: list[str]  # Why the recording failed or is incomplete.
    not_replaced: str | None  # Why the old run of that name was kept in spite of --force.
    unused: bool = False  # The command never loaded a GPU runtime.
    is_rank: bool = False  # The file is only one part of a job's run.
    false_starts: Sequence[str] = ()  # Why no kernel ran, in the run or in some of its processes.

    @property
    def run(self) -> Path:
        return self.path.parent if self.is_rank else self.path

    @property
    def failed(self) -> bool:
        return bool(self.problems or self.not_replaced)


def warn_on_stderr(text: str) -> None:
    print(f"hiptrace: warning: {printable(text)}", file=sys.stderr, flush=True)


def describe_run(command: Sequence[str], options: RecordOptions, environment: Mapping[str, str]) -> RunInfo:
    info = RunInfo(list(command), time.time(), VERSION, options.capture, fill=options.fill)
    info.kernel_patterns, info.module_patterns = list(options.kernels), list(options.modules)
    info.first_launch, info.last_launch = options.launches
    info.steering = options.against.steering if options.against else None
    rank = rank_of(environment)
    if rank and (rank.world_size or 0) > 1:
        info.rank, info.world_size, info.job = rank
    return info


def _program_name(command: Sequence[str]) -> str:
    """What to name a run after when the user gives no name: `train` for `python train.py`."""
    if Path(command[0]).name.rstrip("0123456789.") in _INTERPRETERS:
        scripts = [word for word in command[1:] if word.endswith((".py", ".sh")) and " " not in word]
        return Path(scripts[0]).stem if scripts else command[0]
    return command[0]


def _false_starts_in(path: Path, recording: "Recording") -> list[str]:
    """Reading a run needs slow imports, so the agents' counts first rule out nearly every recording."""
    crashed = recording.info.ending.kind is EndKind.SIGNAL
    if not any(each.failed_calls + crashed >= max(each.launches, 1) for each in recording.relays):
        return []
    from hiptrace.compare.facts.false_starts import false_starts
    from hiptrace.store.reader import Run

    with suppress(HiptraceError), Run(path) as run:
        return [str(each) for each in false_starts(run)]
    return []


class Delivery:
    """The output file, the collector and the recording, which are set up and closed together.

    The file is kept only if the recording began.
    """

    def __init__(
        self, folder: Path, info: RunInfo, options: RecordOptions, warn: Callable[[str], None]
    ) -> None:
        self.folder, self._info, self._options, self._warn = folder, info, options, warn
        self._output: Output | None = None
        self._collector: PrivateCollector | None = None
        self._recording: Recording | None = None
        self._false_starts: list[str] = []

    def to_file(self, name: PathLike | None, force: bool) -> None:
        self._output = Output(name, _program_name(self._info.command), force=force, rank=self._info.rank)
        self._info.retake = self._output.retake(self._info)
        self._collector = PrivateCollector(self.folder, self._output.working)

    def to_daemon(self, daemon: Daemon, name: PathLike | None, force: bool) -> None:
        from hiptrace.agent.session.link import Endpoint, LinkError
        from hiptrace.agent.session.recording import Recording

        address, key_folder = keys.resolve(*daemon)
        endpoint = Endpoint(
            address, keys.recorder_keys(key_folder) if key_folder else None, _GREETING_SECONDS
        )
        request = {
            "name": name and os.fspath(name),
            "program": _program_name(self._info.command),
            "force": force,
        }
        try:
            self._recording = Recording(endpoint, self._info, self._options, request, self._warn)
        except LinkError as error:
            self._info.problems.append(str(error))
        if not self._recording or not self._recording.is_open(wait=True):
            cause = self._info.problems[0]
            # A HiptraceError from the daemon reads "cause; fix", and needs no second fix.
            fix = "" if ";" in cause else "check that `hiptrace collect` listens there, with the same keys"
            raise HiptraceError(f"{address}: {cause}", fix)

    @property
    def recording(self) -> "Recording":
        # Imported late, so that the program and the collector can start meanwhile.
        from hiptrace.agent.session.link import Endpoint
        from hiptrace.agent.session.recording import Recording

        if self._recording is None:
            assert self._collector
            endpoint = Endpoint(self._collector.address, is_alive=self._collector.is_alive)
            self._recording = Recording(endpoint, self._info, self._options, {}, self._warn)
        return self._recording

    def result(self, returncode: int, *, even_if_empty: bool = False) -> Recorded:
        """Closes the run. `even_if_empty` is as for `Output.keep`."""
        recording, output = self.recording, self._output
        not_replaced = self.close(even_if_empty=even_if_empty) or recording.not_replaced
        path = output.path if output else Path(recording.path)
        launches, is_rank = recording.progress().launches, self._info.rank is not None
        return Recorded(
            path,
            returncode,
            launches,
            self._info.problems,
            not_replaced,
            is_rank=is_rank,
            false_starts=self._false_starts,
        )

    def close(self, *, even_if_empty: bool = False) -> str | None:
        recording, collector, output = self._recording, self._collector, self._output
        self._collector = self._output = None
        if recording and not recording.closed:
            recording.finish(self._info.ending)
        if collector:
            collector.close(2 if recording is None or recording.failed else 60)
        if output and recording and recording.path:
            self._false_starts = _false_starts_in(output.working, recording)
            return output.keep(even_if_empty=even_if_empty)
        if output:
            output.discard()
        return None


@contextmanager
def delivering(
    info: RunInfo,
    options: RecordOptions,
    name: PathLike | None,
    force: bool,
    daemon: Daemon | None,
    warn: Callable[[str], None],
) -> Iterator[Delivery]:
    with private_folder() as folder:
        delivery = Delivery(folder, info, options, warn)
        try:
            if daemon:
                delivery.to_daemon(daemon, name, force)
            else:
                delivery.to_file(name, force)
            yield delivery
        finally:
            delivery.close()
