"""Why this process may not trace another, and what to do about it."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from hiptrace.agent.inject.ptrace import Request, ptrace
from hiptrace.agent.procfs import status_of
from hiptrace.model.errors import HiptraceError

_CAP_SYS_PTRACE = 19
_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_AS_ROOT = 'run `sudo env "PATH=$PATH" hiptrace attach ...`'
_IN_CONTAINER = "start the container with --cap-add SYS_PTRACE"


def in_container() -> bool:
    markers = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    return any(map(os.path.exists, markers)) or "KUBERNETES_SERVICE_HOST" in os.environ


def privilege_fix() -> str:
    return f"{_IN_CONTAINER}, and run as root" if in_container() else _AS_ROOT


def ptrace_obstacle(thread: int | None) -> HiptraceError | None:
    """Ask this first. Where ptrace is refused, Frida patches a stub into its target, which can hang it."""
    if thread is not None and (tracer := int(status_of(thread)["TracerPid"])):
        return HiptraceError(
            f"process {thread} is being traced by process {tracer}", "detach that debugger first"
        )
    if ptrace(Request.SEIZE, 0) != errno.ESRCH:  # No process has this id, so only a filter answers otherwise.
        return HiptraceError("a seccomp filter forbids ptrace", f"lift it, or {_IN_CONTAINER}")
    return None


def attach_obstacle(pid: int | None) -> HiptraceError | None:
    """With no `pid`, for a process of the same user that this one did not start."""
    privileged = int(status_of(os.getpid())["CapEff"], 16) >> _CAP_SYS_PTRACE & 1
    if pid is not None and (obstacle := _target_obstacle(pid, bool(privileged))):
        return obstacle
    if obstacle := ptrace_obstacle(pid):
        return obstacle
    scope = 0
    with suppress(OSError):
        scope = int(_SCOPE.read_text())
    if scope == 3:
        return HiptraceError(
            "Yama forbids all tracing (ptrace_scope is 3)", "set kernel.yama.ptrace_scope=0 and reboot"
        )
    if scope and not privileged:
        fix = (
            _IN_CONTAINER
            if in_container()
            else f"run `sudo sysctl kernel.yama.ptrace_scope=0`, or {_AS_ROOT}"
        )
        return HiptraceError(f"Yama forbids attaching to a running process (ptrace_scope is {scope})", fix)
    return None


def _target_obstacle(pid: int, privileged: bool) -> HiptraceError | None:
    try:
        status = status_of(pid)
    except OSError:
        return HiptraceError(f"there is no process {pid}", "find the id with `ps` or `pgrep`")
    if int(status["Tgid"]) != pid:
        return HiptraceError(f"{pid} is a thread", f"attach to its process, {status['Tgid']}")
    if not privileged and {int(user) for user in status["Uid"].split()} != {os.geteuid()}:
        return HiptraceError(
            f"process {pid} belongs to another user", f"run as that user, or {privilege_fix()}"
        )
    if status["State"][0] == "Z":
        return HiptraceError(f"process {pid} has ended", "start it again")
    if status["State"][0] == "T":
        return HiptraceError(f"process {pid} is stopped", f"continue it with `kill -CONT {pid}`")
    return None
