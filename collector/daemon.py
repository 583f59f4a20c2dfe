"""The collector that takes many recordings at once into one folder."""

import os
import signal
import socket as sockets
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import zmq
from zmq.auth.thread import ThreadAuthenticator

from hiptrace.collector.keys import load_key, owner_only, resolve
from hiptrace.collector.server import Server, router
from hiptrace.model.errors import HiptraceError
from hiptrace.model.runs import RunInfo
from hiptrace.store.output import Output


def run_daemon(folder: Path, address: str, keys: Path | None, log: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT, and then closes the recordings that are still open."""
    address, keys = resolve(address, keys)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HiptraceError(f"cannot make {folder}: {error.strerror}", "name another with --dir") from None
    if not os.access(folder, os.W_OK):
        raise HiptraceError(f"cannot write in {folder}", "name another with --dir")
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as cleanup:
        socket = router()
        if keys:
            cleanup.callback(_require_keys(socket, keys).stop)
        _bind(socket, address)
        log(f"collecting into {folder} on {socket.get_string(zmq.LAST_ENDPOINT)}")
        Server(socket, partial(_place, folder.absolute()), log).serve(stopping.is_set)


def _require_keys(socket: zmq.Socket[bytes], keys: Path) -> ThreadAuthenticator:
    """Admits only recorders whose public key is in the folder `keys`. The caller stops the thread."""
    socket.curve_publickey, socket.curve_secretkey = load_key(keys / "collector.key_secret")
    socket.curve_server = True
    load_key(keys / "recorder.key")  # Fail now if it is unusable, not by refusing every recorder later.
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.start()
    authenticator.configure_curve(domain="hiptrace", location=str(keys))
    socket.zap_domain = b"hiptrace"
    return authenticator


def _bind(socket: zmq.Socket[bytes], address: str) -> None:
    if address.startswith("ipc://"):
        _check_unused(Path(address.removeprefix("ipc://")))
    try:
        with owner_only():
            socket.bind(address)
    except zmq.ZMQError as error:
        raise HiptraceError(
            f"cannot listen on {address}: {error.strerror}", "give another --address"
        ) from None


def _check_unused(path: Path) -> None:
    """Binding makes ZeroMQ delete whatever is at the path, so refuse a user's file or a live socket."""
    if os.path.lexists(path) and not path.is_socket():
        raise HiptraceError(f"{path} exists and is not a socket", "give another --address")
    with sockets.socket(sockets.AF_UNIX) as probe, suppress(OSError):
        probe.connect(str(path))
        raise HiptraceError(f"another collector listens on {path}", "use that one, or give another --address")


def _place(folder: Path, request: dict[str, Any], info: RunInfo) -> Output:
    """Claims the file for an OPEN request. The client chose its name, which must not lead out of `folder`."""
    name = request["name"]
    if name is not None and (
        not isinstance(name, str) or name[:1] in ("", ".") or "/" in name or not name.isprintable()
    ):
        raise HiptraceError("a run sent to a collector takes a plain name", "leave folders out of -o")
    if name is not None and (folder / name).is_symlink():
        raise HiptraceError(f"{name} is a link", "choose another name with -o")
    output = Output(
        name, str(request["program"]), force=bool(request["force"]), rank=info.rank, folder=folder
    )
    info.retake = output.retake(info)
    return output
