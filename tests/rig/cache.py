"""Compiler outputs under build/, keyed by content and safe to share between test workers."""

import fcntl
import hashlib
import re
import shlex
import subprocess
from pathlib import Path

from .paths import BUILD

LOCAL_INCLUDE = re.compile(rb'^#include "(.+?)"', re.MULTILINE)


def _contents(path, folders, seen):
    """A file's bytes, and those of the headers that it includes by quotes."""
    seen.add(path.resolve())
    data = path.read_bytes()
    yield data
    if path.suffix in (".c", ".cpp", ".h", ".hip", ".kernels"):
        for name in LOCAL_INCLUDE.findall(data):
            header = next(filter(Path.exists, (folder / name.decode() for folder in (path.parent, *folders))))
            if header.resolve() not in seen:
                yield from _contents(header, folders, seen)


def compiled(name, command, also_depends_on=()):
    """The file `name` that `command -o FILE` writes. Each Path in the command counts as an input."""
    key = hashlib.sha256()
    folders = [Path(word[2:]) for word in map(str, command) if word.startswith("-I")]
    for word in (*command, *also_depends_on):
        key.update(f"{word}\0".encode())
        if isinstance(word, Path):
            key.update(b"".join(_contents(word, folders, set())))
    output = BUILD / "programs" / key.hexdigest()[:16] / name
    output.parent.mkdir(parents=True, exist_ok=True)
    with open(output.parent / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            partial = output.with_name(f".{name}")
            words = [str(word) for word in (*command, "-o", partial)]
            result = subprocess.run(words, capture_output=True, text=True)
            if result.returncode:
                raise RuntimeError(f"{shlex.join(words)}\n{result.stdout}{result.stderr}")
            partial.rename(output)
    return output
