"""The store's writer on its own, with values that do not compress."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from measuring import Result, scratch

from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES
from hiptrace.model.schema import Table
from hiptrace.store.writer import RunWriter

_MESSAGE_CHUNKS, _COMMIT_MESSAGES = 16, 8  # As the collector gets and commits them.
_MIB = memoryview(os.urandom(_MESSAGE_CHUNKS * CHUNK_BYTES))


def time_values(path: Path, mib: int) -> float:
    start, run = time.perf_counter(), RunWriter(path)
    chunks = [_MIB[at : at + CHUNK_BYTES] for at in range(0, len(_MIB), CHUNK_BYTES)]
    for message in range(1, mib + 1):
        run.add(Table.CHUNKS, [(os.urandom(DIGEST_BYTES), data) for data in chunks])
        if message % _COMMIT_MESSAGES == 0:
            run.commit()
    run.close()
    return time.perf_counter() - start


def _time_plain(path: Path, mib: int) -> float:
    start = time.perf_counter()
    with open(path, "wb") as file:
        for _ in range(mib):
            file.write(_MIB)
        os.fsync(file.fileno())
    return time.perf_counter() - start


def _against_plain(folder: Path, mib: int) -> tuple[float, str]:
    """The writer's share of a plain file's speed, and that in words."""
    path, trials = folder / "run.hiptrace", []
    for _ in range(5):
        plain = _time_plain(path, mib)
        path.unlink()
        trials.append((plain, time_values(path, mib), path.stat().st_size / (mib << 20)))
        path.unlink()
    plain, ours, size = map(statistics.median, zip(*trials, strict=True))
    speeds = f"{(mib << 20) / ours / 1e9:.2f} against {(mib << 20) / plain / 1e9:.2f} GB/s"
    return plain / ours, f"{plain / ours:.0%} of a plain file ({speeds}, {size:.3f}x its size)"


def main(quick: bool) -> list[Result]:
    """In memory no disk is the limit, so that figure tells the fastest disk that the writer can keep busy."""
    mib = 512 if quick else 2048
    with scratch() as folder:
        share, measured = _against_plain(folder, mib)
    if shutil.disk_usage("/dev/shm").free > 2 * (mib << 20):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            measured += f"; on tmpfs {_against_plain(Path(memory), mib)[1]}"
    return [(f"the writer alone, {mib} MiB of values", measured, "at least 80%", share >= 0.8)]
