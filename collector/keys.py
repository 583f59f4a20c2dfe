"""Addresses of the daemon, and the CURVE keys that guard it on tcp://."""

import os
import stat
import tempfile
import warnings
from pathlib import Path

from hiptrace.model.errors import HiptraceError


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


def resolve(address: str, keys: Path | None) -> tuple[str, Path | None]:
    """The address in full, and the folder of keys if it needs one."""
    if address == "default":
        address = default_address()
    if address.startswith("ipc://") and not address.startswith("ipc://@"):
        return address, None
    if not address.startswith("tcp://"):
        raise HiptraceError(
            f"{address!r} is not a collector's address", "write ipc://PATH, tcp://HOST:PORT or default"
        )
    if keys is None:
        raise HiptraceError(
            "tcp:// needs CURVE keys", "make them with `hiptrace keys DIR`, and pass --keys DIR on both sides"
        )
    return address, keys


def make_keys(folder: Path) -> None:
    from zmq.auth import create_certificates

    if any(folder.glob("*.key*")):
        raise HiptraceError(f"{folder} holds keys already", "name another folder")
    old_mask = os.umask(0o077)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            for name in ("collector", "recorder"):
                create_certificates(folder, name)
    except OSError as error:
        raise HiptraceError(f"cannot write {folder}: {error.strerror}", "name another folder") from None
    finally:
        os.umask(old_mask)


def load_key(path: Path) -> tuple[bytes, bytes]:
    """The public key, and the secret one if the file is a `.key_secret`."""
    from zmq.auth import load_certificate
    from zmq.utils import z85

    try:
        public, secret = load_certificate(path)
        keys = [public, secret or b""] if path.suffix == ".key_secret" else [public]
        if all(len(key) == 40 and z85.decode(key) for key in keys):
            return public, secret or b""
    except (OSError, ValueError, KeyError, OverflowError):
        pass
    raise HiptraceError(
        f"{path} is missing or is not a key", "copy it from the folder that `hiptrace keys` made"
    )


def recorder_keys(folder: Path) -> tuple[bytes, bytes, bytes]:
    return load_key(folder / "collector.key")[0], *load_key(folder / "recorder.key_secret")
