"""What the benchmarks share."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rig

Result = tuple[str, str, str, bool]  # What, measured, target, and whether it was met.


class Timed(NamedTuple):
    seconds: float
    output: str


def timed(command: Sequence[object], environment: Mapping[str, str]) -> Timed:
    start = time.perf_counter()
    result = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command} ended with {result.returncode}\n{result.stderr}")
    return Timed(time.perf_counter() - start, result.stdout)


class Cost(NamedTuple):
    seconds: float
    mib: float  # At the peak.


def hiptrace_cost(*arguments: object, status: int, cwd: Path) -> tuple[Cost, str]:
    """What a command of hiptrace's takes, and what it prints. It must exit with `status`."""
    return cost_of(rig.HIPTRACE, *arguments, status=status, cwd=cwd)


def cost_of(*words: object, status: int, cwd: Path) -> tuple[Cost, str]:
    # A child's peak memory starts at its parent's, so a small process stands between.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        " status = subprocess.run(sys.argv[1:]).returncode;"
        " print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss);"
        " sys.exit(status)"
    )
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package has its bytecode.
    command = sys.executable, "-c", measure, *words
    done = rig.run(*command, status=status, timeout=None, cwd=cwd, env=environment)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, kib = figures.split()
    return Cost(float(seconds), int(kib) / 1024), output


@contextmanager
def scratch() -> Iterator[Path]:
    """On the checkout's disk, since /tmp may be memory."""
    rig.BUILD.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="bench-", dir=rig.BUILD))
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def recording(run: Path, level: str, command: Sequence[object]) -> list[object]:
    run.unlink(missing_ok=True)
    return [rig.HIPTRACE, "record", "-o", run, "--capture", level, "--", *command]


def fresh_floats(program: Path, environment: Mapping[str, str], rounds: int, label: str) -> Result:
    """The time that the data adds to a recording, closing and fsync included, against a plain file."""
    block = np.random.default_rng(0).random(64 << 20, np.float32)

    def tracing_cost(folder: Path, count: int) -> float:
        command = [program, "fresh_floats", count]
        traced = timed(recording(folder / "run.hiptrace", "values", command), environment)
        return traced.seconds - timed(command, environment).seconds

    def plain_cost(folder: Path) -> float:
        (folder / "plain").unlink(missing_ok=True)
        start = time.perf_counter()
        with open(folder / "plain", "wb") as file:
            for _ in range(rounds):
                file.write(block.data)
            os.fsync(file.fileno())
        return time.perf_counter() - start

    with scratch() as folder:
        trials = [
            (tracing_cost(folder, 1), tracing_cost(folder, 1 + rounds), plain_cost(folder)) for _ in range(3)
        ]
    small, large, plain = map(statistics.median, zip(*trials, strict=True))
    size, share = rounds * block.nbytes, plain / (large - small)
    speeds = f"{size / (large - small) / 1e9:.2f} against {size / plain / 1e9:.2f} GB/s"
    what = f"{label}values, {size / 2**30:g} GiB of fresh floats"
    return what, f"{share:.0%} of a plain file ({speeds})", "at least 80%", share >= 0.8
