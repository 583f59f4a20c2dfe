"""Writes an output file whole or not at all."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hiptrace.model.errors import HiptraceError


def check_output(path: Path, *, force: bool) -> None:
    """Fails early, before the work that would fill the file."""
    if path.is_dir():
        raise HiptraceError(f"{path} is a folder", "name a file to write")
    if path.is_file() and not force:
        raise HiptraceError(f"{path} exists", "choose another name, or pass --force to replace it")
    if not path.exists() and not os.access(path.parent, os.W_OK | os.X_OK):
        cause = "its folder is not writable" if path.parent.is_dir() else "its folder does not exist"
        raise HiptraceError(f"cannot write {path}: {cause}", "choose another place")


def check_html_path(path: Path) -> None:
    _check_report_path(path, rb"<(!doctype )?html", "an HTML page")


def check_xml_path(path: Path) -> None:
    _check_report_path(path, rb"<", "an XML file")


def _check_report_path(path: Path, opening: bytes, kind: str) -> None:
    """Reports need no --force, so one may replace only an empty file or one that starts like a report."""
    check_output(path, force=True)
    if path.is_file():
        with open(path, "rb") as file:
            start = file.read(200).lstrip()
        if start and not re.match(opening, start, re.IGNORECASE):
            raise HiptraceError(f"{path} exists and is not {kind}", "choose another name")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which takes the place of `path` if all goes well."""
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device, such as /dev/stdout.
        return
    target = path.resolve()
    partial = target.with_name(f".hiptrace-{secrets.token_hex(6)}.partial")
    try:
        yield partial
        partial.replace(target)
    except OSError as error:
        raise HiptraceError(
            f"cannot write {path}: {error.strerror}", "check the folder's permissions and free space"
        ) from None
    finally:
        partial.unlink(missing_ok=True)
