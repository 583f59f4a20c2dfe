"""Time and memory in a long recording: on an NVIDIA GPU if there is one, as that is quicker."""

import subprocess
import time
from pathlib import Path

from measuring import Result, recording, scratch
from record import LAUNCHES, environment_of, usable_runtimes
from rig.nvidia import CUDA


def _resident_bytes(pid: int) -> int:
    """Of a process and all that it started."""
    try:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in rollup.splitlines() if line.startswith("Pss:")) * 1024
    return own + sum(_resident_bytes(int(child)) for child in children)


def _watch(command: list[object], environment: dict[str, str]) -> tuple[float, int]:
    start, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), env=environment, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(0.5)
    if process.returncode:
        raise RuntimeError(f"{command} ended with {process.returncode}")
    return time.perf_counter() - start, peak


def main(quick: bool) -> list[Result]:
    few = 100_000 if quick else 1_000_000
    if not CUDA.missing:
        program, environment = CUDA.build("workloads"), CUDA.env
    elif runtimes := usable_runtimes():
        program, environment = runtimes[-1].build("workloads"), environment_of(runtimes[-1])
    else:
        print("scale: skipped, as no GPU runtime can run here")
        return []
    with scratch() as folder:
        (short, _), (long, peak) = (
            _watch(recording(folder / "run.hiptrace", "values", [program, "launches", count]), environment)
            for count in (few, 10 * few)
        )
    extra = (peak - _watch([program, "floor", LAUNCHES], environment)[1]) / 2**20
    ratio = long / 10 / short
    return [
        (
            f"values, {10 * few:,} launches: time for each",
            f"{ratio:.2f}x that at {few:,} ({long / few * 1e5:.1f} us)",
            "at most 1.3x",
            ratio <= 1.3,
        ),
        (f"values, {10 * few:,} launches: memory added", f"{extra:.0f} MiB", "under 300 MiB", extra < 300),
    ]
