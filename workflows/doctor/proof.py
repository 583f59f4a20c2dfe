"""Proves hiptrace on one runtime's first GPU, with the commands that a user would run."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from hiptrace.agent.device import digest_kernel, hiprtc
from hiptrace.agent.environment import RANK_VARIABLES
from hiptrace.model.errors import HiptraceError
from hiptrace.model.libraries import module_command
from hiptrace.model.ops import OpKind, Role
from hiptrace.model.runs import HOST_DIGESTS, Capture
from hiptrace.store.reader import Run
from hiptrace.workflows.doctor import children, selftest
from hiptrace.workflows.doctor.findings import Finding, State
from hiptrace.workflows.doctor.runtimes import Runtime

Build = Literal["healthy", "faulty"]
Task = Literal["copy", "stream", "graph"]

_CHECKS = ("self-test", "kernels", "values", "digests", "graph", "replay")
_FAULTY_KERNEL, _FAULTY_LAUNCH = "blend", 5  # The second kernel of the second round.
_WRONG_CELLS = range(selftest.BLOCK - 1, selftest.CELLS, selftest.BLOCK)
_REPORT = "reinstall hiptrace; if it still fails, report this output"
_CHECK_DRIVER = "it fails without hiptrace too; check that the driver and the runtime support this GPU"


class _StepError(Exception):
    def __init__(self, cause: str, fix: str | None = _REPORT, state: State = "failed") -> None:
        super().__init__(cause)
        self.fix, self.state = fix, state


def prove(runtime: Runtime, earlier: Sequence[Finding]) -> Iterator[Finding]:
    """If a step fails, it keeps the runs, a log of every command, and the report, `earlier` included."""
    report = list(earlier)
    folder, failed = Path(tempfile.mkdtemp(prefix="hiptrace-doctor-")), False
    try:
        for finding in _Proof(runtime, folder).findings():
            failed |= finding.state == "failed"
            report.append(finding)
            yield finding
    finally:
        shutil.rmtree(folder / "cache" if failed else folder, ignore_errors=True)
    if failed:
        with suppress(OSError):  # A full disk may be why it failed.
            (folder / "report.txt").write_text("".join(f"{each.text}\n" for each in report), "utf-8")
        kept = f"this output, the runs and a log are kept in {folder}"
        yield Finding("evidence", "warning", kept, "add them to a report")


def skip(reason: str) -> list[Finding]:
    return [Finding(check, "skipped", reason) for check in _CHECKS]


def _expected(task: Task, build: Build) -> str:
    """The program's result, worked out on the host."""
    if task == "copy":
        return selftest.fingerprint(selftest.DOWNLOADED)
    values = np.array(selftest.first_values(), np.float32)
    for number in range(selftest.ROUNDS):
        neighbours = np.roll(values, -1)
        if build == "faulty" and number == 1:
            neighbours[_WRONG_CELLS] = values[_WRONG_CELLS]
        values = 2 * values + 2 * neighbours + np.float32(number + 1)
    return selftest.fingerprint(values.tobytes())


def _trouble_with_program(ran: children.Ran, expected: str) -> str | None:
    told = ran.told
    if "error" in told:
        return f"failed: {told['error']}"
    return ran.trouble or (None if told.get("result") == expected else "gave a wrong result")


class _Proof:
    """A step returns what it showed, or raises `_StepError`."""

    def __init__(self, runtime: Runtime, folder: Path) -> None:
        self._runtime, self._folder = runtime, folder
        self._recordings: dict[Path, _StepError | None] = {}
        # A launcher's rank would make each run a part of a job. Without a cache, everything is proved anew.
        self._environment = {name: value for name, value in os.environ.items() if name not in RANK_VARIABLES}
        self._environment["XDG_CACHE_HOME"] = str(folder / "cache")

    def findings(self) -> Iterator[Finding]:
        yield self._attempt("self-test", self._copies)
        yield (kernels := self._attempt("kernels", self._kernels))
        steps = self._values, self._digests, self._graph, self._replay
        for check, step in zip(_CHECKS[2:], steps, strict=True):
            ready = kernels.state == "ok"
            yield self._attempt(check, step) if ready else Finding(check, "skipped", "it needs the kernels")

    def _attempt(self, check: str, step: Callable[[], str]) -> Finding:
        try:
            return Finding(check, "ok", step())
        except _StepError as error:
            return Finding(check, error.state, str(error), error.fix)
        except (HiptraceError, OSError) as error:
            return Finding(check, "failed", str(error), _REPORT)

    def _copies(self) -> str:
        with Run(self._record("copy", "healthy", Capture.VALUES)) as run:
            written = [
                operand.after and process.file.read(operand.after, operand.size)
                for process in run.processes
                for op in process.ops()
                if op.site.kind in (OpKind.COPY, OpKind.MEMSET)
                for operand in op.operands
                if operand.role == Role.DESTINATION
            ]
            if run.problems:
                raise _StepError(f"the run is incomplete: {run.problems[0]}")
        if written != [selftest.UPLOADED, selftest.DOWNLOADED[: selftest.FILL_SIZE], selftest.DOWNLOADED]:
            raise _StepError(f"the run holds {len(written)} of 3 writes, and not the bytes that were written")
        return f"on {self._runtime.name}, recorded two copies and a memset; the stored bytes are right"

    def _kernels(self) -> str:
        _, architecture = self._runtime.devices[0]
        if not self._runtime.is_cuda:
            self._compile(architecture)
        for build in get_args(Build):
            if failure := self._failure_untraced("stream", build):
                raise failure
        maker = "the driver" if self._runtime.is_cuda else "hipRTC"
        return f"{maker} built healthy and faulty kernels for {architecture}; untraced, they run as expected"

    def _values(self) -> str:
        self._require_same(*(self._record("stream", "healthy", Capture.VALUES, take) for take in (1, 2)))
        origin = self._origin("stream", Capture.VALUES)
        count, first = origin["count"], origin["first_index"]
        if (count, first) != (len(_WRONG_CELLS), _WRONG_CELLS[0]):
            raise _StepError(f"diff found {count} wrong values from [{first}], and not the planted ones")
        return f"healthy runs are the same; diff named {_label(origin)}, and its {count} wrong values"

    def _digests(self) -> str:
        with Run(self._record("stream", "healthy", Capture.DIGESTS)) as run:
            info = next((process.info for process in run.processes if process.info.waited), None)
        if info:
            cause = next((note for note in info.notes if HOST_DIGESTS in note), "tracing waited for the GPU")
            raise _StepError(cause, "report this output; meanwhile `--capture digests` is slower")
        self._require_same_at_both_levels("stream")
        origin = self._origin("stream", Capture.DIGESTS)
        return f"made on the GPU without waiting, and equal to the host's; diff named {_label(origin)}"

    def _graph(self) -> str:
        if not self._runtime.is_cuda and self._runtime.version.startswith(("5.0.", "5.1.", "5.2.")):
            raise _StepError("before 5.3, HIP cannot put a module's kernels in a graph", None, "skipped")
        self._require_same_at_both_levels("graph")
        for level in (Capture.VALUES, Capture.DIGESTS):
            if not self._origin("graph", level)["graph"]:
                raise _StepError(f"with {level}, diff did not place the launch in its graph")
        return "at both levels, healthy runs are the same and diff named the faulty node"

    def _replay(self) -> str:
        healthy, faulty = (self._record("stream", build, Capture.VALUES) for build in ("healthy", "faulty"))
        own = self._result_of("replay", faulty, _FAULTY_LAUNCH)
        if own["verdict"] != "same" or not own["identical"]:
            raise _StepError(f"the launch did not give its recorded output: {_why(own)}")
        other = self._result_of("replay", faulty, _FAULTY_LAUNCH, "--inputs", healthy)
        if other["verdict"] != "diverged" or other["failure"]:
            raise _StepError(f"on the healthy run's inputs, the fault did not show: {_why(other)}")
        return "the faulty launch gave its recorded output bit for bit, and not the healthy run's"

    def _compile(self, architecture: str) -> None:
        module = "hiptrace.workflows.doctor.building"
        ran = self._run(module_command(module, self._runtime.path, architecture, self._folder))
        if hiprtc.MISSING in ran.stderr:
            fix = "install hipRTC beside the runtime; until then, `--capture digests` has to wait for each op"
            raise _StepError(hiprtc.MISSING, fix, "warning")
        if ran.trouble:
            fix = f"check that this ROCm supports {architecture}, and has comgr and the device libraries"
            raise _StepError(f"hipRTC {ran.trouble}", fix)

    def _program(self, task: Task, build: Build) -> list[str]:
        shipped, built = Path(__file__).with_name(f"{build}.ptx"), self._folder / f"{build}.co"
        image = [] if task == "copy" else [str(shipped if self._runtime.is_cuda else built)]
        return selftest.command(self._runtime.path, task, *image)

    def _failure_untraced(self, task: Task, build: Build) -> _StepError | None:
        trouble = _trouble_with_program(self._run(self._program(task, build)), _expected(task, build))
        return _StepError(f"untraced, the program {trouble}", _CHECK_DRIVER) if trouble else None

    def _record(self, task: Task, build: Build, level: Capture, take: int = 1) -> Path:
        """Steps share recordings, and so their failures. The program's result must be as without hiptrace."""
        path = self._folder / f"{task}-{build}-{level}-{take}.hiptrace"
        if path not in self._recordings:
            self._recordings[path] = self._failure_to_record(path, task, build, level)
        if failure := self._recordings[path]:
            raise failure
        return path

    def _failure_to_record(self, path: Path, task: Task, build: Build, level: Capture) -> _StepError | None:
        options = ("-o", path, "--capture", level, "--", *self._program(task, build))
        # The first recording of kernels also waits for the digest kernel to be built and proved.
        is_first = task != "copy" and all(each.name.startswith("copy") for each in self._recordings)
        ran = self._run(
            module_command("hiptrace", "record", *options), digest_kernel.PROOF_SECONDS * is_first
        )
        if trouble := _trouble_with_program(ran, _expected(task, build)):
            only_traced = _StepError(f"only when recorded, as {path.stem}, the program {trouble}")
            return self._failure_untraced(task, build) or only_traced
        return None

    def _require_same_at_both_levels(self, task: Task) -> None:
        self._require_same(
            *(self._record(task, "healthy", each) for each in (Capture.DIGESTS, Capture.VALUES))
        )

    def _require_same(self, a: Path, b: Path) -> None:
        result = self._result_of("diff", a, b, "--exact")
        if result["verdict"] != "same":
            raise _StepError(f"diff did not call {a.stem} and {b.stem} the same: {_blame(result)}")

    def _origin(self, task: Task, level: Capture) -> Any:
        """The faulty launch, if a diff blames that and nothing else."""
        result = self._result_of(
            "diff", self._record(task, "healthy", level), self._record(task, "faulty", level)
        )
        wanted = f"{_FAULTY_KERNEL} at launch {_FAULTY_LAUNCH}"
        if list(map(_label, result["origins"])) != [wanted] or result["suspects"]:
            raise _StepError(f"with {level}, diff did not name {wanted} alone: {_blame(result)}")
        return result["origins"][0]

    def _result_of(self, verb: str, *arguments: object) -> Any:
        """The JSON of a diff or a replay, without the rules of the user's hiptrace.toml."""
        ran = self._run(module_command("hiptrace", verb, *arguments, "--json", "--config", os.devnull))
        with suppress(ValueError):
            if ran.status in (0, 1, 3):
                return json.loads(ran.stdout)
        raise _StepError(f"{verb} {ran.trouble or 'printed no result'}")

    def _run(self, command: list[str], more_seconds: float = 0) -> children.Ran:
        ran = children.run(command, self._environment, more_seconds=more_seconds)
        with (self._folder / "commands.log").open("a", errors="replace") as log:
            print(f"$ {shlex.join(command)}\n{ran.stdout}{ran.stderr}({ran.ending})\n", file=log)
        return ran


def _label(op: Any) -> str:
    return f"{op['name'].partition('(')[0]} at launch {op['launch_b']}"


def _blame(diff: Any) -> str:
    blamed = [_label(op) for op in (*diff["origins"], *diff["suspects"])]
    return "; ".join([f"it said {diff['verdict']}", *blamed[:3], *diff["coverage"]["gaps"][:3]])


def _why(replay: Any) -> str:
    return str(replay["obstacle"] or replay["failure"] or f"replay said {replay['verdict']}")
