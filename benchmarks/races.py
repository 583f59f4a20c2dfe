"""What finding races adds to `hiptrace check`, on 64 streams that share two allocations slice by slice."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import Result, cost_of
from synthetic import SyntheticRun

from hiptrace.model.kernels import Code
from hiptrace.model.ops import OpKind

LIMIT_MIB, STREAMS, SLICE = 500, 64, 16
CHECK = """
import sys
from hiptrace.compare.check import checker
from hiptrace.cli.main import main
if sys.argv.pop() == "without":
    checker.race_finder = lambda *_: None
main()
"""


def write_run(path: Path, ops: int, capture: str) -> None:
    """A ring of events orders each stream after its neighbour's last turn. The host waits only at the end."""
    with SyntheticRun(path, capture=capture) as run:
        x, y = (run.upload(np.zeros(STREAMS * SLICE, np.float32)) for _ in "xy")
        while run.ops < ops:
            for stream in range(1, STREAMS + 1):
                own = (stream - 1) * SLICE
                for target, source in ((y + own, x + own), (x + own, y + own)):
                    options = {"stream": stream, "block": (SLICE, 1, 1), "code": Code(atomics=False)}
                    with run.launch("step(float*, float const*)", target, source, **options):
                        target.values[:SLICE] = source.values[:SLICE] + 1
                run.op(OpKind.SYNC, "hipEventRecord", stream=stream, detail={"event": stream})
                run.op(
                    OpKind.SYNC, "hipStreamWaitEvent", stream=stream, detail={"event": stream % STREAMS + 1}
                )
        run.sync()


def main(quick: bool) -> list[Result]:
    ops, rows = 50_000 if quick else 1_000_000, []
    for capture in ("values", "digests"):
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder, "run.hiptrace")
            write_run(run, ops, capture)
            without, whole = (
                cost_of(sys.executable, "-c", CHECK, "check", run, how, status=0, cwd=folder)[0]
                for how in ("without", "with")
            )
        ratio = whole.seconds / without.seconds
        measured = f"{ratio:.2f} times the {without.seconds:.0f} s without races; {whole.mib:.0f} MiB"
        target = f"at most 2 times, under {LIMIT_MIB} MiB"
        rows.append(
            (f"check, {ops:,} ops, {capture}", measured, target, ratio <= 2 and whole.mib < LIMIT_MIB)
        )
    return rows
