"""Supplies the digest kernel, once a throwaway process has built it and proved it against the host."""

import hashlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from hiptrace.agent.environment import GATE_VARIABLE
from hiptrace.model.errors import HiptraceError
from hiptrace.model.libraries import module_command
from hiptrace.model.runs import Device

PREBUILT_VARIABLE = "HIPTRACE_DIGEST_KERNEL"
_PROOF_SECONDS = 120
_FAILURE_SECONDS = 3600  # A failure may pass, as when the device was out of memory.


class UnavailableError(Exception):
    pass


class Target(NamedTuple):
    platform: str
    runtime_version: str
    runtime_path: str
    device: Device


def source_text() -> str:
    """The kernel with its two headers spelt out, as hipRTC has no files."""
    device = files(__package__)
    job = (
        (device / "job.h")
        .read_text()
        .replace('#include "digest.h"', (files("hiptrace.model") / "digest.h").read_text())
    )
    return (device / "digest.hip").read_text().replace('#include "job.h"', job)


def prebuilt(environment: Mapping[str, str]) -> bytes | None:
    path = environment.get(PREBUILT_VARIABLE) or os.environ.get(PREBUILT_VARIABLE)
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise HiptraceError(
            f"cannot read {PREBUILT_VARIABLE}={path}: {error.strerror}", "correct or unset it"
        ) from None


def obtain(target: Target, environment: Mapping[str, str]) -> bytes:
    """`environment` is the traced process's, so that the proof meets the same runtime and devices."""
    try:
        image = prebuilt(environment)
    except HiptraceError as error:
        raise UnavailableError(str(error)) from None
    if image is None and target.platform == "cuda":
        image = (files(__package__) / "digest.ptx").read_bytes()
    identity = repr((target[:3], target.device[1:], image or source_text()))
    proved = _cache_folder() / hashlib.sha256(identity.encode()).hexdigest()[:32]
    failed = proved.with_suffix(".failed")
    with suppress(OSError):
        return proved.read_bytes()
    with suppress(OSError):
        if time.time() - failed.stat().st_mtime < _FAILURE_SECONDS:
            raise UnavailableError(failed.read_text())
    try:
        image = _prove(target, environment, image)
    except UnavailableError as error:
        _store(failed, str(error).encode())
        raise
    _store(proved, image)
    return image


def _prove(target: Target, environment: Mapping[str, str], image: bytes | None) -> bytes:
    theirs = {
        name: value for name, value in environment.items() if not name.startswith(("PYTHON", GATE_VARIABLE))
    }
    ours = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    with tempfile.NamedTemporaryFile() as file:
        file.write(image or b"")
        file.flush()
        command = module_command("hiptrace.agent.device.proof", json.dumps(target), file.name)
        try:
            result = subprocess.run(
                command,
                env=theirs | ours,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROOF_SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise UnavailableError("the digest kernel's trial did not end") from None
        if result.returncode < 0:
            raise UnavailableError("the digest kernel's trial crashed")
        if result.returncode:
            last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UnavailableError(f"the digest kernel's trial failed: {last_line[:200]}")
        return Path(file.name).read_bytes()


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "hiptrace"


def _store(path: Path, content: bytes) -> None:
    with suppress(OSError):  # Without a cache it is proved again next time.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(content)
        os.replace(file.name, path)
