"""Memory and time of `hiptrace check` on a long run in which every launch writes new values."""

import tempfile
from pathlib import Path

import numpy as np
from measuring import Result, hiptrace_cost
from synthetic import SyntheticRun

LIMIT_MIB = 500
REFERENCE = """
import hiptrace
@hiptrace.reference("step")
def step(x, by):
    return x + by
"""


def write_run(path: Path, launches: int) -> None:
    with SyntheticRun(path) as run:
        x = run.upload(np.arange(256, dtype=np.float32))
        for _ in range(launches):
            with run.launch("step(float*, float)", x, 1.0):
                x.values[:] += 1


def main(quick: bool) -> list[Result]:
    launches, rows = 10_000 if quick else 100_000, []
    with tempfile.TemporaryDirectory() as folder:
        run, references = Path(folder, "run.hiptrace"), Path(folder, "refs.py")
        references.write_text(REFERENCE)
        write_run(run, launches)
        for what, options in [("check", []), ("check --reference", ["--reference", str(references)])]:
            (seconds, mib), _ = hiptrace_cost("check", run, *options, status=0, cwd=run.parent)
            measured = f"{mib:.0f} MiB, {seconds / launches * 1e6:.0f} µs per launch"
            rows.append(
                (f"{what}, {launches:,} launches", measured, f"under {LIMIT_MIB} MiB", mib < LIMIT_MIB)
            )
    return rows
