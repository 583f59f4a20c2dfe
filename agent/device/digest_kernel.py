"""Supplies the digest kernel, once a throwaway process has built it and proved it against the host."""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from hiptrace.agent.proving import UnavailableError, cached, run_apart
from hiptrace.model.errors import HiptraceError
from hiptrace.model.libraries import module_command
from hiptrace.model.runs import Device

PREBUILT_VARIABLE = "HIPTRACE_DIGEST_KERNEL"
PROOF_SECONDS = 120


class Target(NamedTuple):
    platform: str
    runtime_version: str
    runtime_path: str
    device: Device


def source_text(name: str = "digest.hip") -> str:
    """The kernel with its headers spelt out, as hipRTC has no files."""
    own = files(__package__) / name
    text = (own if own.is_file() else files("hiptrace.model") / name).read_text()
    return re.sub(r'^#include "(.+)"$', lambda found: source_text(found[1]), text, flags=re.MULTILINE)


def prebuilt(environment: Mapping[str, str]) -> bytes | None:
    path = environment.get(PREBUILT_VARIABLE) or os.environ.get(PREBUILT_VARIABLE)
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise HiptraceError(
            f"cannot read {PREBUILT_VARIABLE}={path}: {error.strerror}", "correct or unset it"
        ) from None


def ptx_for(architecture: str) -> bytes:
    """From sm_90 on, a kernel can let the next one start. Older drivers would refuse PTX that says so."""
    text = (files(__package__) / "digest.ptx").read_text()
    if int(architecture.removeprefix("sm_") or 0) >= 90:
        text = text.replace(".version 6.0\n.target sm_60", ".version 7.8\n.target sm_90")
        text = text.replace("// griddepcontrol", "griddepcontrol")
    return text.encode()


def obtain(target: Target, environment: Mapping[str, str]) -> bytes:
    """`environment` is the traced process's, so that the proof meets the same runtime and devices."""
    try:
        image = prebuilt(environment)
    except HiptraceError as error:
        raise UnavailableError(str(error)) from None
    if image is None and target.platform == "cuda":
        image = ptx_for(target.device.architecture)
    # The source counts even beside an image, which may have been built for another release of hiptrace.
    identity = (target[:3], target.device[1:], image, source_text())
    return cached(identity, lambda: _prove(target, environment, image))


def _prove(target: Target, environment: Mapping[str, str], image: bytes | None) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        file.write(image or b"")
        file.flush()
        command = module_command("hiptrace.agent.device.proof", json.dumps(target), file.name)
        run_apart("the digest kernel's trial", command, environment, PROOF_SECONDS)
        return Path(file.name).read_bytes()
