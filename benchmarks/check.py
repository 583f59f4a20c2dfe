"""Memory and time of `hiptrace check` on a long run in which every launch writes new values."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
LIMIT_MIB = 500
MAKE_RUN = """
import sys, pathlib, numpy as np, synthetic
with synthetic.SyntheticRun(pathlib.Path(sys.argv[1])) as run:
    x = run.upload(np.arange(256, dtype=np.float32))
    for _ in range(int(sys.argv[2])):
        with run.launch("step(float*, float)", x, 1.0):
            x.values[:] += 1
"""
REFERENCE = """
import hiptrace
@hiptrace.reference("step")
def step(x, by):
    return x + by
"""


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak MiB of a check, which must pass."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "hiptrace", "check", *arguments], stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"hiptrace check exited with {os.waitstatus_to_exitcode(status)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(quick: bool) -> list[tuple[str, str, str, bool]]:
    launches, rows = 10_000 if quick else 100_000, []
    with tempfile.TemporaryDirectory() as folder:
        run, references = Path(folder, "run.hiptrace"), Path(folder, "refs.py")
        references.write_text(REFERENCE)
        # In another process, because a child starts out with its parent's peak memory.
        subprocess.run([sys.executable, "-c", MAKE_RUN, run, str(launches)], cwd=TESTS, check=True)
        for what, options in [("check", []), ("check --reference", ["--reference", str(references)])]:
            seconds, mib = measure(run, *options)
            measured = f"{mib:.0f} MiB, {seconds / launches * 1e6:.0f} µs per launch"
            rows.append(
                (f"{what}, {launches:,} launches", measured, f"under {LIMIT_MIB} MiB", mib < LIMIT_MIB)
            )
    return rows
