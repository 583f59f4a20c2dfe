"""Watches the processes that descend from the program, for GPU work that the recording misses.

The gate cannot follow a child everywhere: not into a setuid program, another user or a container, nor past an
exec that bypasses libc. And a child may outlive the program. So the recorder also looks through /proc, which
needs nothing of the child and changes nothing for it.
"""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hiptrace.agent import procfs
from hiptrace.agent.environment import GATE_VARIABLE
from hiptrace.agent.inject.gate import Gate

_LOOK_SECONDS = 0.025  # A GPU runtime takes longer than this to start.
_LOOKING_SHARE = 0.03  # The most of one processor that looking may take.
_MOST_LOOKS = 10  # For one answer, on a machine whose processes come and go all the time.
_IDLE_SECONDS = 0.2
_INERT_PROGRAMS = ("cat", "sleep", "tail", "tee")  # They start nothing, and scripts often leave them behind.
_COMMAND_WIDTH = 60

# What a memory map can show. The driver maps a queue's doorbell at an offset with the top two bits set.
_AMD_QUEUE = re.compile(r" [c-f][0-9a-f]{15} \S+ \d+ +/dev/kfd$", re.MULTILINE)
_AGENT, _CHANNEL, _LAST_MAPPING = "frida-agent", "/memfd:hiptrace", "[stack]"

_WITHOUT_AGENT = (
    "loaded a GPU runtime out of hiptrace's reach; start it as the same user, and not through sudo, a"
    " container or a static program that drops LD_PRELOAD, or else put `hiptrace record` inside those"
)
_SHUT_OUT = (
    "used a GPU but could not reach the recorder; let it keep its user, its /tmp and a few spare files"
)
_BELOW_RUNTIME = "used a GPU without libamdhip64, which is not recorded; link HIP dynamically"
_LEFT_RUNNING = "outlived the command, and goes on unrecorded; make the command wait for it, or end it"
_CLOSED = "may have used a GPU, but this user cannot look into it; run `hiptrace record` as its user"


class _Stat(NamedTuple):
    asleep: bool
    parent: int
    group: int
    session: int
    ticks: int  # Of processor time.
    threads: int
    started: int
    size: int
    has_environment: bool  # True as well where exec has yet to lay one out.


@dataclass
class _Member:
    stat: _Stat
    active_at: float
    certain: bool  # That it descends from the program. An orphan in its process group only may.
    examined_size: int = 0


class Family:
    """Make it before the program starts, so that it knows the processes that are not ours."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._group = gate, os.getpgrp()
        self._judged = set(procfs.all_processes())
        self._members: dict[int, _Member] = {}
        self._suspects: dict[tuple[int, str], str] = {}  # By process and cause, the process's description.
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._closing = threading.Event()

    def watch(self, program: int) -> None:
        """Keeps looking in a thread, until `close`. Only then may `lingering` and `escapes` be asked."""
        self._judged.add(program)
        if stat := _stat_of(program):
            self._members[program] = _Member(stat, time.monotonic(), certain=True)
        self._watcher.start()

    def close(self) -> None:
        self._closing.set()
        if self._watcher.is_alive():
            self._watcher.join()

    def lingering(self) -> list[int]:
        """The processes that are alive and may yet use a GPU of their own accord."""
        for _ in range(_MOST_LOOKS):
            self._look()
            if self._judged.issuperset(procfs.all_processes()):  # Else one may have forked and ended unseen.
                break
        return [
            pid
            for pid, member in self._members.items()
            if pid in self._gate.joined or (member.certain and not _is_harmless(pid, member))
        ]

    def escapes(self) -> Iterator[str]:
        """One problem for each cause. A process that was seen on its way into the recording is none."""
        by_cause: dict[str, list[str]] = {}
        for (pid, cause), description in self._suspects.items():
            if pid not in self._gate.joined and not (cause == _WITHOUT_AGENT and pid in self._gate.met):
                by_cause.setdefault(cause, []).append(description)
        for cause, (first, *others) in by_cause.items():
            yield f"{first}{_and_more(len(others))} {cause}"

    def _watch(self) -> None:
        spent = 0.0
        while not self._closing.wait(max(_LOOK_SECONDS, spent / _LOOKING_SHARE)):
            before = time.thread_time()
            with suppress(OSError):  # The recorder is out of files for the moment.
                self._look()
            spent = time.thread_time() - before

    def _look(self) -> None:
        everyone = set(procfs.all_processes())
        self._judged &= everyone
        stats = {pid: _stat_of(pid) for pid in (everyone - self._judged) | self._members.keys()}
        alive = {pid: stat for pid, stat in stats.items() if stat}
        self._judged |= stats.keys() - alive.keys()
        for pid in sorted(alive.keys() - self._members.keys(), key=lambda pid: (alive[pid].started, pid)):
            self._judge(pid, alive[pid])
        self._members = {pid: member for pid, member in self._members.items() if pid in alive}
        for pid, member in self._members.items():
            if alive[pid].ticks != member.stat.ticks or not alive[pid].asleep:
                member.active_at = time.monotonic()
            member.stat = alive[pid]
            if pid not in self._gate.joined:
                self._examine(pid, member)

    def _examine(self, pid: int, member: _Member) -> None:
        # Every GPU runtime starts a thread. This also spares a child of vfork, whose map is its parent's.
        if member.stat.threads > 1 and member.stat.size != member.examined_size:
            member.examined_size = member.stat.size
            if cause := _sign_of_escape(pid):
                self._suspects.setdefault((pid, cause), _described(pid))

    def _judge(self, pid: int, stat: _Stat) -> None:
        """Finds out whether a new process is ours. One in the midst of an exec is left for the next look."""
        parent, environment = self._members.get(stat.parent), b""
        with suppress(OSError):
            environment = Path(f"/proc/{pid}/environ").read_bytes()
            if not environment and not parent and (now := _stat_of(pid)) and now.has_environment:
                return
        self._judged.add(pid)
        has_our_gate = os.fsencode(self._gate.address) in environment
        if has_our_gate or parent:
            certain = has_our_gate or bool(parent and parent.certain)
            self._members[pid] = _Member(stat, time.monotonic(), certain)
        elif stat.group == self._group and GATE_VARIABLE.encode() not in environment:
            reaper = _stat_of(stat.parent)
            if reaper and reaper.group != self._group:
                self._members[pid] = _Member(stat, time.monotonic(), certain=False)


def left_running(pids: list[int]) -> str:
    return f"{_described(pids[0])}{_and_more(len(pids) - 1)} {_LEFT_RUNNING}"


def _and_more(count: int) -> str:
    return f", like {count} more," if count else ""


def _described(pid: int) -> str:
    """Only the program is named, as its arguments may hold secrets."""
    program = os.path.basename(next(iter(procfs.command_of(pid)), "").partition(" ")[0])[:_COMMAND_WIDTH]
    return f"process {pid} ({program})" if program else f"process {pid}"


def _stat_of(pid: int) -> _Stat | None:
    """None once it has ended."""
    fields = procfs.stat_of(pid)
    if not fields or (fields[0] in "ZX" and int(fields[17]) <= 1):
        return None
    parent, group, session, user, system, threads, started, size = (
        int(fields[index]) for index in (1, 2, 3, 11, 12, 17, 19, 20)
    )
    first, last = map(int, fields[47:49])  # The environment's bounds.
    asleep, has_environment = fields[0] == "S", size > 0 and (first != last or not last)
    return _Stat(asleep, parent, group, session, user + system, threads, started, size, has_environment)


def _has_runtime(memory: str) -> bool:
    from hiptrace.agent.hooks import RUNTIME_PREFIXES  # Imported late, so that the program starts sooner.

    return any(f"/{prefix}" in memory for prefix in RUNTIME_PREFIXES)


def _sign_of_escape(pid: int) -> str | None:
    try:
        memory = procfs.memory_map_of(pid)
    except OSError as error:
        return _CLOSED if isinstance(error, PermissionError) and _has_other_rights(pid) else None
    if _CHANNEL in memory:  # The agent makes one at the first GPU call.
        return _SHUT_OUT
    # A map stops short if the process ends or calls exec as it is read. What it lacks then proves nothing.
    if _LAST_MAPPING not in memory:
        return None
    if _has_runtime(memory):
        return None if _AGENT in memory else _WITHOUT_AGENT
    return _BELOW_RUNTIME if _AMD_QUEUE.search(memory) else None


def _has_other_rights(pid: int) -> bool:
    """If not, it has only closed itself to debuggers, as keepers of keys do, and still has the gate."""
    with suppress(OSError):
        theirs, ours = procfs.status_of(pid), procfs.status_of(os.getpid())
        return any(theirs[field] != ours[field] for field in ("Uid", "Gid", "CapPrm"))
    return False


def _is_harmless(pid: int, member: _Member) -> bool:
    """Whether it is an inert program, or an idle server such as ssh-agent, which works only when asked."""
    idle = time.monotonic() - member.active_at >= _IDLE_SECONDS
    try:
        if os.path.basename(os.readlink(f"/proc/{pid}/exe")) in _INERT_PROGRAMS:
            return True
        return idle and procfs.is_listening(pid) and not _has_runtime(procfs.memory_map_of(pid))
    except PermissionError:  # Those that keep keys let nobody look. They make sessions of their own.
        return idle and member.stat.session == pid and member.stat.threads == 1
    except OSError:
        return False
