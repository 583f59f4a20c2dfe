"""The writer alone, with values that do not compress, and what each launch costs the collector."""

import gc
import os
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measuring import Result, scratch

from hiptrace.agent import wire
from hiptrace.collector.intake import Intake
from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES
from hiptrace.model.runs import RunInfo
from hiptrace.model.schema import Table
from hiptrace.store.engine import forgo_mutexes
from hiptrace.store.writer import RunWriter

_MESSAGE_CHUNKS, _COMMIT_MESSAGES = 16, 8  # As the collector gets and commits them.
_MESSAGE_LAUNCHES = 400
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


def _launch(number: int) -> bytes:
    """As many rows, of the same sizes, as a launch of tests/programs/serve.py has."""
    op = (
        1,
        number,
        40,
        number,
        number // 20,
        0,
        0,
        number * 20_000,
        15_000,
        bytes(700),
        "{}".ljust(34),
        None,
        number,
    )
    tensor = (1, number, 0x7F00 << 32, 32768, "tensor", 0, None, number, None)
    operands = [
        (1, number, at, f"arg0+{at * 64}", 0, number, 0, 32768, None, at * 64, *digests, None, 20 + at)
        for at, digests in enumerate((os.urandom(DIGEST_BYTES), os.urandom(DIGEST_BYTES)) for _ in range(8))
    ]
    rows = wire.pack_rows([(Table.OPS, op), *((Table.OPERANDS, operand) for operand in operands)])
    return (
        wire.pack_rows([(Table.ALLOCATIONS, tensor)])
        + wire.pack(wire.IN_FLIGHT)
        + wire.pack((number, rows))
        + rows
    )


def launches(count: int) -> Result:
    """Processor time of the thread that checks, inserts and commits, the best of 3."""
    firsts = range(1, count, _MESSAGE_LAUNCHES)
    messages = [bytearray().join(map(_launch, range(first, first + _MESSAGE_LAUNCHES))) for first in firsts]
    trials = []
    gc.disable()  # As a recording's own collector does, so this too needs a process to itself.
    forgo_mutexes()
    with scratch() as folder:
        for trial in range(3):
            intake = Intake(folder / f"{trial}.hiptrace", RunInfo(["./app"]))
            start = time.thread_time()
            for sequence, message in enumerate(messages, 1):
                intake.take(1, sequence, [memoryview(message)])
            taken = time.thread_time()
            intake.close()
            trials.append((taken - start, time.thread_time() - taken))
    taking, closing = (min(seconds) / count * 1e6 for seconds in zip(*trials, strict=True))
    measured = (
        f"{1e6 / taking:,.0f} a second ({taking:.1f} µs each, and {closing:.1f} µs more to close the run)"
    )
    return "the collector alone, launches with 8 operands", measured, "at least 100,000", taking <= 10


def main(quick: bool) -> list[Result]:
    """In memory no disk is the limit, so that figure tells the fastest disk that the writer can keep busy."""
    mib = 512 if quick else 2048
    with ProcessPoolExecutor(1) as apart:
        rate = apart.submit(launches, 20_000 if quick else 100_000).result()
    with scratch() as folder:
        share, measured = _against_plain(folder, mib)
    if shutil.disk_usage("/dev/shm").free > 2 * (mib << 20):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            measured += f"; on tmpfs {_against_plain(Path(memory), mib)[1]}"
    return [
        (f"the writer alone, {mib} MiB of values", measured, "at least 80%", share >= 0.8),
        rate,
    ]
