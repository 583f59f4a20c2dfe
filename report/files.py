"""Writes an output file whole or not at all."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hiptrace.model.errors import HiptraceError

_READ_BYTES = 1 << 20


def _check_writable(path: Path) -> None:
    """Fails early, before the work that would fill the file."""
    if path.is_dir():
        raise HiptraceError(f"{path} is a folder", "name a file to write")
    if not path.exists() and not os.access(path.parent, os.W_OK | os.X_OK):
        cause = "its folder is not writable" if path.parent.is_dir() else "its folder does not exist"
        raise HiptraceError(f"cannot write {path}: {cause}", "choose another place")


def check_export_path(path: Path, suffix: str, opening: bytes, *, force: bool) -> None:
    """Even `force` replaces only a file of the same kind, by its name or its first bytes."""
    _check_writable(path)
    if path.suffix != suffix and not opening.startswith(_start_of(path)[: len(opening)]):
        raise HiptraceError(f"{path} exists and is no {suffix} file", "choose another name")
    if path.is_file() and not force:
        raise HiptraceError(f"{path} exists", "choose another name, or pass --force to replace it")


def check_html_path(path: Path) -> None:
    _check_report_path(
        path, rb"<!doctype html>\s<html lang=\"en\">\s<head>.{0,2000}<title>hiptrace: ", "a report"
    )


def check_xml_path(path: Path) -> None:
    # A file into which other suites have been merged is no longer ours.
    ours = rb'<\?xml [^>]*>\s<testsuites [^>]*>\s*<testsuite name="hiptrace diff: (?!.*<testsuite )'
    _check_report_path(path, ours, "JUnit XML")


def check_distinct(html: Path, junit: Path) -> None:
    if html.resolve() == junit.resolve() and (html.is_file() or not html.exists()):
        raise HiptraceError(f"--html and --junit both name {html}", "give each a file of its own")


def _check_report_path(path: Path, opening: bytes, kind: str) -> None:
    """Reports need no --force, so one may replace only an empty file or a report of the same kind."""
    _check_writable(path)
    start = _start_of(path).replace(b"\r\n", b"\n")
    if start and not re.match(opening, start, re.DOTALL):
        raise HiptraceError(f"{path} exists and is not {kind} from hiptrace", "choose another name")


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with open(path, "rb") as file:
        return file.read(_READ_BYTES)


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
