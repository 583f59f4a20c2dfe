"""Finds out whether this machine can record, by trying."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hiptrace.agent.inject import limits
from hiptrace.agent.inject.permissions import PtraceTrial, attach_obstacle
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import OpKind, Role
from hiptrace.report.wording.layout import size_text
from hiptrace.store.reader import Run
from hiptrace.workflows import selftest

_SECONDS = 60
_LEAST_DISK, _AMPLE_DISK = 64 << 20, 4 << 30
_PROGRAM = (sys.executable, "-I", selftest.__file__)
_HIP_NAMES = ("libamdhip64.so", *(f"libamdhip64.so.{major}" for major in (7, 6, 5)))
# A script that injects the agent into a child of its own, and prints Frida's version if that worked.
_INJECT = """
import os, subprocess, sys
os.environ["TMPDIR"] = os.devnull  # Or Frida leaves a daemon for iPhones there.
import frida
from hiptrace.agent.inject.injection import InjectionError, injected
wait = [sys.executable, "-I", "-c", "print(flush=True); import sys; sys.stdin.read()"]
with subprocess.Popen(wait, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
    try:
        child.stdout.readline()
        with injected(child.pid):
            pass
    except InjectionError as error:
        sys.exit(str(error).partition("; ")[0])
    finally:
        child.kill()
print(frida.__version__)
"""


class Finding(NamedTuple):
    check: str
    state: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    fix: str | None = None


class _Ran(NamedTuple):
    output: str  # The last line of stdout.
    trouble: str | None  # What went wrong, if anything did.


_Described = dict[str, Any]  # What `selftest.py describe` printed: `loaded`, `runtime`, `devices`, `error`.


def examine() -> Iterator[Finding]:
    """Whatever could crash or hang, such as loading a GPU runtime, is done in a child process."""
    if obstacle := limits.shortage(os.getpid(), limits.FOR_RECORDER):
        yield _finding("limits", "failed", obstacle)
        return  # The other checks could hang, or fail for this reason alone.
    runtimes = _runtimes()
    working = [library for library, found in runtimes.items() if found.get("devices")]
    if not runtimes:
        fix = "install ROCm or NVIDIA's driver, or add the folder of libamdhip64.so to LD_LIBRARY_PATH"
        yield Finding("runtime", "failed", "neither libamdhip64 nor libcuda can be loaded", fix)
    for library, found in runtimes.items():
        yield Finding("runtime", "ok", f"{found.get('runtime', 'unknown version')} ({library})")
        yield _devices(library, found, others_work=bool(working))
    injection = _injection()
    yield from (injection, _attach(), _disk())
    if working and injection.state == "ok":
        yield from map(_self_test, working)
    else:
        yield Finding("self-test", "skipped", "it needs injection" if working else "it needs a GPU")


def _finding(check: str, state: Literal["warning", "failed"], obstacle: HiptraceError) -> Finding:
    cause, _, fix = str(obstacle).partition("; ")
    return Finding(check, state, cause, fix or None)


def _runtimes() -> dict[str, _Described]:
    """By library: the first HIP runtime that loads, and the CUDA driver if it does."""
    folders = [Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib")]
    if (torch := find_spec("torch")) and torch.origin:
        folders.append(Path(torch.origin).with_name("lib"))
    searched = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    first, last = (
        [str(f / n) for f in where for n in _HIP_NAMES if (f / n).exists()] for where in (searched, folders)
    )
    runtimes = {}
    for candidates in ([*first, *_HIP_NAMES, *last], ["libcuda.so.1"]):
        for library in candidates:
            output, trouble = _run(*_PROGRAM, library, "describe")
            found = {"loaded": True, "error": trouble} if trouble else json.loads(output)
            if found.get("loaded"):
                runtimes[library] = found
                break
    return runtimes


def _devices(library: str, found: _Described, *, others_work: bool) -> Finding:
    devices: list[str] = found.get("devices", [])
    if devices:
        return Finding(
            "GPUs", "ok", ", ".join(f"{count} x {name}" for name, count in Counter(devices).items())
        )
    if "libcuda" in library:
        fix = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; in Docker, pass --gpus all"
    elif not os.path.exists("/dev/kfd"):
        fix = "load the amdgpu driver; in Docker, pass --device /dev/kfd --device /dev/dri"
    elif not os.access("/dev/kfd", os.R_OK | os.W_OK):
        fix = "run `sudo usermod -aG render,video $USER` and log in again"
    else:
        fix = "check `rocminfo`, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES"
    cause = f"none found: {found['error']}" if "error" in found else "none found"
    return Finding("GPUs", "warning" if others_work else "failed", cause, fix)


def _injection() -> Finding:
    if obstacle := PtraceTrial().obstacle:
        return _finding("injection", "failed", obstacle)
    version, trouble = _run(sys.executable, "-P", "-c", _INJECT)
    if trouble:
        fix = "allow ptrace (in Docker, --cap-add SYS_PTRACE; kernel.yama.ptrace_scope at most 1)"
        return Finding(
            "injection", "failed", trouble, "run `pip install frida`" if "No module" in trouble else fix
        )
    return Finding("injection", "ok", f"Frida {version} got into a child process")


def _attach() -> Finding:
    if obstacle := attach_obstacle(None):
        return _finding("attach", "warning", obstacle)
    return Finding("attach", "ok", "allowed")


def _disk() -> Finding:
    free = shutil.disk_usage(".").free
    detail = f"{size_text(free)} free in {Path.cwd()}"
    if not os.access(".", os.W_OK):
        return Finding("disk", "warning", f"{Path.cwd()} is not writable", "record elsewhere, with -o")
    if free < _AMPLE_DISK:
        fix = "record on a larger disk with -o, or use --capture digests or `hiptrace hunt`"
        return Finding("disk", "failed" if free < _LEAST_DISK else "warning", detail, fix)
    return Finding("disk", "ok", detail)


def _self_test(library: str) -> Finding:
    with tempfile.TemporaryDirectory(prefix="hiptrace-doctor-") as folder:
        path = Path(folder, "run.hiptrace")
        program = (*_PROGRAM, library, "exercise")
        output, trouble = _run(
            sys.executable, "-P", "-m", "hiptrace", "record", "-o", str(path), "--", *program
        )
        try:
            trouble = trouble or json.loads(output).get("error") or _fault_in(path)
        except HiptraceError as error:
            trouble = str(error)
    if not trouble:
        return Finding("self-test", "ok", "recorded two copies and a memset; the stored bytes are right")
    output, alone = _run(*program)
    if alone or "error" in json.loads(output):
        return Finding(
            "self-test", "failed", trouble, "it fails without hiptrace too; check the GPU's driver"
        )
    return Finding(
        "self-test", "failed", trouble, "reinstall hiptrace; if it still fails, report this output"
    )


def _fault_in(path: Path) -> str | None:
    """What is wrong with a recording of `selftest.py exercise`, if anything."""
    with Run(path) as run:
        written = [
            operand.after and process.file.read(operand.after, operand.size)
            for process in run.processes
            for op in process.ops()
            if op.site.kind in (OpKind.COPY, OpKind.MEMSET)
            for operand in op.operands
            if operand.role == Role.DESTINATION
        ]
        if written != [selftest.UPLOADED, selftest.DOWNLOADED[: selftest.FILL_SIZE], selftest.DOWNLOADED]:
            return f"the run holds {len(written)} of 3 writes, and not the bytes that the program wrote"
        return next(iter(run.problems), None)


def _run(*command: str) -> _Ran:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return _Ran("", f"no answer in {_SECONDS} s")
    output, complaint = (text.strip().rpartition("\n")[2] for text in (done.stdout, done.stderr))
    return _Ran(output, (complaint or f"it ended with status {done.returncode}") if done.returncode else None)
