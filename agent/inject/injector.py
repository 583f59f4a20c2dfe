"""The process in which Frida runs.

It is apart from the recorder because Frida reaps children and can abort, and because an injection that is
interrupted kills its target. It stops when its standard input ends, but never in the middle of an injection.

    gate DESCRIPTOR SOCKET    injects each process that connects to DESCRIPTOR, and sends it on to SOCKET
    attach PID                injects one running process

It reports on standard output, one JSON list to a line.
"""

import json
import os
import select
import socket
import sys
import threading
from contextlib import suppress

from hiptrace.agent import procfs
from hiptrace.agent.hooks import RUNTIME_PREFIXES
from hiptrace.agent.inject import limits
from hiptrace.agent.inject.injection import InjectionError, injected, warm_up
from hiptrace.model.errors import HiptraceError

_SETTLE_SECONDS = 3


def _report(*message: object) -> None:
    with suppress(OSError):
        os.write(1, f"{json.dumps(message)}\n".encode())


def _has_runtime(pid: int) -> bool:
    return any(prefix in line for line in procfs.libraries_of(pid) for prefix in RUNTIME_PREFIXES)


def _dismissed() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


def _inject_at_gate(thread: int, recorder_socket: str) -> None:
    if obstacle := limits.shortage(thread, limits.FOR_AGENT):
        raise InjectionError(str(obstacle))
    own_threads = procfs.threads_of(thread)
    with injected(thread, recorder_socket) as agent:
        agent.place_hooks()
        if _has_runtime(thread):
            _report("runtime", None)
    # Frida answers before it lets go of its locks. A child forked then would hang at its next dlopen.
    procfs.wait_for_sleep(thread, own_threads, _SETTLE_SECONDS)


def _let_through(connection: socket.socket, recorder_socket: str) -> None:
    with connection, suppress(ConnectionError):
        pid = procfs.peer_of(connection)
        _report("met", pid)
        # Frida borrows the thread that it is given, and only this one waits with its signals blocked.
        thread = procfs.thread_known_as(pid, int.from_bytes(connection.recv(4), sys.byteorder))
        try:
            _inject_at_gate(thread, recorder_socket)
        except (InjectionError, OSError) as error:
            # One that was killed at the gate has done nothing that we missed.
            if not select.select([connection], [], [], 0.1)[0]:
                _report("problem", f"process {pid} could not be recorded: {error}")
        connection.send(b"\1", socket.MSG_NOSIGNAL)


def _serve_gate(descriptor: str, recorder_socket: str) -> None:
    threads: list[threading.Thread] = []
    with socket.socket(fileno=int(descriptor)) as listener:
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            threads = [thread for thread in threads if thread.is_alive()]
            threads.append(
                threading.Thread(target=_let_through, args=(listener.accept()[0], recorder_socket))
            )
            threads[-1].start()
    for thread in threads:
        thread.join()


def _attach(pid: int) -> int:
    from hiptrace.agent.inject.forks import ForkBarrier
    from hiptrace.agent.inject.freezing import run_frozen
    from hiptrace.agent.inject.readiness import wait_for_thread_to_lend

    def finish() -> None:
        agent.place_hooks()
        forks.lift()  # While no thread is running those bytes.

    forks = ForkBarrier(pid)
    thread = wait_for_thread_to_lend(pid, _dismissed)
    if not _has_runtime(pid):
        raise HiptraceError(
            f"process {pid} has not loaded HIP or CUDA",
            "attach to the process that uses the GPU, once it does",
        )
    before = procfs.threads_of(pid)
    try:
        forks.place()
        with injected(thread) as agent:
            run_frozen(pid, procfs.threads_of(pid) - before, agent.patch_sites, finish)
            return agent.open_channel()
    finally:
        forks.lift()


def _keep_frida_tidy() -> None:
    """Given a temporary folder, Frida leaves a 10 MB daemon for iPhones in it. Given none, it complains."""
    os.environ["TMPDIR"] = os.devnull
    with suppress(OSError), open(os.devnull, "w") as nowhere:
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
        os.dup2(nowhere.fileno(), 2)


def main(mode: str, *arguments: str) -> None:
    _keep_frida_tidy()
    limits.raise_soft_limits()
    warm_up()  # Now, so that the injection follows closely on the check that the loader is quiet.
    try:
        if mode == "gate":
            _serve_gate(*arguments)
        else:
            _report("channel", _attach(int(arguments[0])))
    except HiptraceError as error:
        _report("refused", str(error))
    except (InjectionError, OSError) as error:
        _report("problem", str(error))
    os._exit(0)  # Frida is slow to shut down.


if __name__ == "__main__":
    main(*sys.argv[1:])
