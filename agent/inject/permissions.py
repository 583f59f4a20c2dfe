"""Why this process may not trace another, and what to do about it."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hiptrace.agent.procfs import has_capability, status_of
from hiptrace.model.errors import HiptraceError

_CAP_SYS_PTRACE = 19
_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_AS_ROOT = 'run `sudo env "PATH=$PATH" hiptrace attach ...`'
_IN_CONTAINER = "start the container with --cap-add SYS_PTRACE"
_SECCOMP_FIX = f"allow ptrace in it (under systemd, SystemCallFilter=ptrace), or {_IN_CONTAINER}"


def in_container() -> bool:
    markers = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    return any(map(os.path.exists, markers)) or "KUBERNETES_SERVICE_HOST" in os.environ


def privilege_fix() -> str:
    return f"{_IN_CONTAINER}, and run as root" if in_container() else _AS_ROOT


class PtraceTrial:
    """Finds out, in the background, whether a process of ours may trace a child of its own.

    Ask this first. Where ptrace is refused, Frida patches a stub into its target, which can hang it.
    """

    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("trial.py"))]
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    @cached_property
    def obstacle(self) -> HiptraceError | None:
        answer = self._process.communicate()[0]
        if self._process.returncode == -signal.SIGSYS:
            return HiptraceError("a seccomp filter kills any process that calls ptrace", _SECCOMP_FIX)
        return _explain_refusal(int(answer)) if answer.isdigit() and int(answer) else None

    def require_success(self) -> None:
        if self.obstacle:
            raise self.obstacle

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()


def _explain_refusal(number: int) -> HiptraceError:
    status, scope = status_of(os.getpid()), _yama_scope()
    if scope == 3:
        return HiptraceError(
            "Yama forbids all tracing (ptrace_scope is 3)",
            "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot",
        )
    if scope == 2 and not has_capability(_CAP_SYS_PTRACE):
        privilege = privilege_fix() if in_container() else "run hiptrace as root or with CAP_SYS_PTRACE"
        return HiptraceError(
            "Yama lets only privileged processes trace (ptrace_scope is 2)",
            f"run `sudo sysctl kernel.yama.ptrace_scope=1`, or {privilege}",
        )
    if tracer := int(status["TracerPid"]):
        return HiptraceError(
            f"hiptrace and its children are being traced by process {tracer}", "run it without that debugger"
        )
    if int(status.get("Seccomp", 0)):
        return HiptraceError("a seccomp filter forbids ptrace", _SECCOMP_FIX)
    return HiptraceError(
        f"the system forbids ptrace ({os.strerror(number)})", "allow it in the SELinux or AppArmor policy"
    )


def ptrace_obstacle(thread: int | None) -> HiptraceError | None:
    """What keeps us from this thread, where a `PtraceTrial` has succeeded."""
    if thread is not None and (tracer := int(status_of(thread)["TracerPid"])):
        return HiptraceError(
            f"process {thread} is being traced by process {tracer}", "detach that debugger first"
        )
    return None


def attach_obstacle(pid: int | None) -> HiptraceError | None:
    """With no `pid`, for a process of the same user that this one did not start."""
    privileged = has_capability(_CAP_SYS_PTRACE)
    if pid is not None and (obstacle := _target_obstacle(pid, privileged)):
        return obstacle
    if obstacle := ptrace_obstacle(pid) or PtraceTrial().obstacle:
        return obstacle
    if (scope := _yama_scope()) and not privileged:
        fix = (
            _IN_CONTAINER
            if in_container()
            else f"run `sudo sysctl kernel.yama.ptrace_scope=0`, or {_AS_ROOT}"
        )
        return HiptraceError(f"Yama forbids attaching to a running process (ptrace_scope is {scope})", fix)
    return None


def _yama_scope() -> int:
    with suppress(OSError):
        return int(_SCOPE.read_text())
    return 0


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
