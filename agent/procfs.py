"""What Linux tells about another process."""

import fcntl
import os
import select
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 8
# Each table in /proc/net, what its fourth column says of a listening socket, and the column of the inode.
_SOCKET_TABLES = (("unix", "00010000", 6), ("tcp", "0A", 9), ("tcp6", "0A", 9))


def status_of(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def has_capability(number: int) -> bool:
    return bool(int(status_of(os.getpid())["CapEff"], 16) >> number & 1)


def stat_of(pid: int, thread: int | None = None) -> list[str]:
    """The fields from the state on, or none if it is gone."""
    path = f"/proc/{pid}/task/{thread}/stat" if thread else f"/proc/{pid}/stat"
    with suppress(OSError):
        return Path(path).read_text(errors="replace").rpartition(")")[2].split()
    return []


def all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def children_of(pid: int) -> list[int]:
    return [other for other in all_processes() if stat_of(other)[1:2] == [str(pid)]]


def command_of(pid: int) -> list[str]:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").rstrip("\0").split("\0")
    return []


def peer_of(connection: socket.socket) -> int:
    """The id of the process at the other end, as we know it."""
    return int(struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


def threads_of(pid: int) -> set[int]:
    return {int(name) for name in os.listdir(f"/proc/{pid}/task")}


def thread_known_as(pid: int, number: int) -> int:
    """Our id for the thread that has this one in its own pid namespace; failing that, the main thread's."""
    with suppress(OSError):
        for thread in threads_of(pid):
            with suppress(OSError):
                if status_of(thread).get("NSpid", str(thread)).split()[-1] == str(number):
                    return thread
    return pid


def wait_for_sleep(pid: int, ignored: set[int], patience: float) -> None:
    """Until all threads but the `ignored` are asleep at once: in two looks, with no switch in between."""
    deadline, earlier = time.monotonic() + patience, None
    while time.monotonic() < deadline:
        look = {}
        for thread in threads_of(pid) - ignored:
            with suppress(OSError):  # It has ended.
                status = status_of(thread)
                look[thread] = status["State"][0], status.get("voluntary_ctxt_switches")
        if any(state != "S" for state, _ in look.values()):
            time.sleep(0.001)
        elif look == earlier:
            return
        earlier = look


def memory_map_of(pid: int) -> str:
    return Path(f"/proc/{pid}/maps").read_text(errors="replace")


def libraries_of(pid: int) -> list[str]:
    """The lines of its memory map that belong to shared libraries."""
    return [line for line in memory_map_of(pid).splitlines() if ".so" in line]


def is_listening(pid: int) -> bool:
    """Whether it has a socket that accepts connections."""
    files = {os.readlink(entry) for entry in Path(f"/proc/{pid}/fd").iterdir()}
    for table, listening, inode_column in _SOCKET_TABLES:
        with suppress(FileNotFoundError):
            rows = map(str.split, Path(f"/proc/{pid}/net/{table}").read_text(errors="replace").splitlines())
            if any(row[3:4] == [listening] and f"socket:[{row[inode_column]}]" in files for row in rows):
                return True
    return False


def environment_of(pid: int) -> dict[str, str]:
    """As the process was started with it."""
    return parse_environment(Path(f"/proc/{pid}/environ").read_bytes())


def parse_environment(block: bytes) -> dict[str, str]:
    entries = (os.fsdecode(entry).partition("=") for entry in block.split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


class Watch:
    """Tells when a process has ended, whether or not it is our child."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._handle: int | None = None
        with suppress(OSError, AttributeError):
            self._handle = os.pidfd_open(pid)

    def ended(self, timeout: float = 0) -> bool:
        if self._handle is not None:
            poll = select.poll()
            poll.register(self._handle, select.POLLIN)
            return bool(poll.poll(timeout * 1000))
        time.sleep(min(timeout, 0.02))
        fields = stat_of(self.pid)
        return not fields or (fields[0] == "Z" and fields[17] == "1")

    def wait_status(self) -> int | None:
        """Of a process that has ended, if the kernel still tells."""
        fields = stat_of(self.pid)
        if fields and fields[0] == "Z":
            return int(fields[49])
        with suppress(OSError):
            if self._handle is not None:
                info = fcntl.ioctl(self._handle, _PIDFD_GET_INFO, struct.pack("Q56x", _PIDFD_INFO_EXIT))
                mask, status = struct.unpack("Q52xi", info)
                return int(status) if mask & _PIDFD_INFO_EXIT else None
        return None

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None
