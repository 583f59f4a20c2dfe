"""Addresses of the daemon, and the CURVE keys that guard it on tcp://."""

import os
import stat
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hiptrace.agent.wire import RecorderKeys
from hiptrace.model.errors import HiptraceError

_KEY_LENGTH = 40  # 32 bytes in Z85, ZeroMQ's text encoding.


class Resolved(NamedTuple):
    address: str
    keys: Path | None  # The folder of keys. None for ipc://, which the socket's permissions guard.


class KeyPair(NamedTuple):
    public: bytes
    secret: bytes  # Empty if the file holds only the public key.


@contextmanager
def owner_only() -> Iterator[None]:
    """Files, folders and sockets made meanwhile are closed to other users."""
    old_mask = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(old_mask)


def default_address() -> str:
    folder = Path(os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir()) / f"hiptrace-{os.geteuid()}"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        raise HiptraceError(f"cannot make {folder}: {error.strerror}", "give an address") from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise HiptraceError(f"{folder} is not a private folder of yours", "remove it, or give an address")
    return f"ipc://{folder}/collector"


def resolve(address: str, keys: Path | None) -> Resolved:
    """Expands `default`, and refuses what any user could reach: abstract sockets, and tcp:// without keys."""
    if address == "default":
        address = default_address()
    if address.startswith("ipc://") and not address.startswith("ipc://@"):
        return Resolved(address, None)
    if not address.startswith("tcp://"):
        raise HiptraceError(
            f"{address!r} is not a collector's address", "write ipc://PATH, tcp://HOST:PORT or default"
        )
    if keys is None:
        raise HiptraceError(
            "tcp:// needs CURVE keys", "make them with `hiptrace keys DIR`, and pass --keys DIR on both sides"
        )
    return Resolved(address, keys)


def make_keys(folder: Path) -> None:
    from zmq.auth import create_certificates

    if any(folder.glob("*.key*")):
        raise HiptraceError(f"{folder} holds keys already", "name another folder")
    try:
        with owner_only(), warnings.catch_warnings(action="ignore"):
            folder.mkdir(parents=True, exist_ok=True)
            for name in ("collector", "recorder"):
                create_certificates(folder, name)
    except OSError as error:
        raise HiptraceError(f"cannot write {folder}: {error.strerror}", "name another folder") from None


def load_key(path: Path) -> KeyPair:
    from zmq.auth import load_certificate
    from zmq.utils import z85

    try:
        public, secret = load_certificate(path)
        keys = [public, secret or b""] if path.suffix == ".key_secret" else [public]
        if all(len(key) == _KEY_LENGTH and z85.decode(key) for key in keys):
            return KeyPair(public, secret or b"")
    except (OSError, ValueError, KeyError, OverflowError):
        pass
    raise HiptraceError(
        f"{path} is missing or is not a key", "copy it from the folder that `hiptrace keys` made"
    )


def recorder_keys(folder: Path) -> RecorderKeys:
    return RecorderKeys(load_key(folder / "collector.key").public, *load_key(folder / "recorder.key_secret"))
