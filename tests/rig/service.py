"""Drives tests/programs/processes/service.hip, a process that launches when it is told to."""

import contextlib
import os
from pathlib import Path

import pytest

from hiptrace.agent import procfs

from .commands import HIPTRACE, started

YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
SCOPE = int(YAMA.read_text()) if YAMA.exists() else 0
needs_ptrace = pytest.mark.skipif(
    (2 if os.geteuid() == 0 else 1) < SCOPE, reason=f"Yama's ptrace_scope of {SCOPE} forbids attaching"
)


@contextlib.contextmanager
def service(runtime, *launcher, env=None, **options):
    """Ready for orders. With a `launcher`, such as `hiptrace record --`, the process is the launcher's."""
    command = runtime.build("processes/service"), runtime.build_module("processes/service_module")
    with started(*launcher, *command, env=runtime.env | (env or {}), **options) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def children_with(process, word):
    """The ids of its children that have `word` in their command."""
    return [pid for pid in procfs.children_of(process.pid) if word in " ".join(procfs.command_of(pid))]


def tell(process, line, answer="done"):
    print(line, file=process.stdin, flush=True)
    assert process.stdout.readline() == f"{answer}\n"


def final_value(process, warnings=0):
    """Ends the service, which must have come to no harm."""
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, len(stderr.splitlines())) == (0, warnings), stderr
    return int(stdout.split()[-1])


@contextlib.contextmanager
def attached(process, path, *options, verb=("attach",), env=None):
    """Runs the body once the hooks are live. The tracer must then end well by itself."""
    with started(HIPTRACE, *verb, process.pid, "-o", path, *options, env=env) as tracer:
        said = ""
        while "attached" not in said.lower():
            said += (line := tracer.stderr.readline())
            assert line, said
        yield tracer
        _, stderr = tracer.communicate(timeout=60)
        assert tracer.returncode == 0, stderr
