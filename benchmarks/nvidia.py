"""Recording on a real NVIDIA GPU."""

import json
import statistics
import sys
from collections.abc import Iterator

import rig
from measuring import Result, fresh_floats, recording, scratch, timed
from rig.nvidia import CUDA

from hiptrace.store.reader import Run

_WARM_STEPS = 3


def _slowdown(what: str, traced: float, alone: float, target: float) -> Result:
    measured = f"{traced / alone:.2f}x ({traced * 1e3:.1f} against {alone * 1e3:.1f} ms)"
    return f"NVIDIA: {what}", measured, f"at most {target}x", traced <= target * alone


def _serving(steps: int) -> Iterator[Result]:
    """By the mean, over enough steps to take in the checks that come only now and then."""
    command = [sys.executable, rig.PROGRAMS / "serve.py", "--steps", steps]
    with scratch() as folder:
        alone = json.loads(timed(command, CUDA.env).output)
        traced = json.loads(timed(recording(folder / "run.hiptrace", "digests", command), CUDA.env).output)
    for way, target in (("graph", 2.5), ("eager", 2)):
        means = (statistics.mean(report[way][_WARM_STEPS:]) for report in (traced, alone))
        yield _slowdown(f"serving step, {way}, digests", *means, target=target)


def _gpt2(steps: int) -> list[Result]:
    command = [sys.executable, rig.PROGRAMS / "gpt2.py", "--steps", steps]
    with scratch() as folder:
        reports = {"alone": json.loads(timed(command, CUDA.env).output)}
        for level in ("digests", "calls"):
            traced = recording(folder / f"{level}.hiptrace", level, command)
            reports[level] = json.loads(timed(traced, CUDA.env).output)
        peer = [*command[:2], "--steps", _WARM_STEPS + 3, "--debug-mode"]
        reports["DebugMode"] = json.loads(timed(peer, CUDA.env).output)
        with Run(folder / "digests") as run:
            launches, size = run.launches, run.path.stat().st_size
    step = {name: statistics.median(report["seconds"][_WARM_STEPS:]) for name, report in reports.items()}
    extra = (reports["digests"]["device_bytes"] - reports["alone"]["device_bytes"]) / 2**20

    return [
        _slowdown("GPT-2 step, digests", step["digests"], step["alone"], 1.6),
        _slowdown("GPT-2 step, calls", step["calls"], step["alone"], 1.25),
        (
            "NVIDIA: GPT-2 step, PyTorch's DebugMode with hashes",
            f"{step['DebugMode'] / step['alone']:.1f}x",
            "slower than digests",
            step["DebugMode"] > step["digests"],
        ),
        (
            f"NVIDIA: file size, {launches:,} launches",
            f"{size / launches:,.0f} B each",
            "at most 2,048 B",
            size <= 2048 * launches,
        ),
        ("NVIDIA: extra device memory", f"{extra:.0f} MiB", "under 256 MiB", extra < 256),
    ]


def _digest_speed(launches: int) -> Result:
    """Each launch of an empty kernel costs one pass, as it starts from what the one before left."""
    command = [CUDA.build("workloads"), "huge_operand", launches]
    with scratch() as folder:
        seconds = float(timed(recording(folder / "run.hiptrace", "digests", command), CUDA.env).output)
    speed = (launches - 1) * 4 * 2**30 / seconds / 1e9
    return "NVIDIA: digest of a 4 GiB operand", f"{speed:,.0f} GB/s", "at least 2,500 GB/s", speed >= 2500


def main(quick: bool) -> list[Result]:
    if CUDA.missing_for_pytorch:
        print(f"NVIDIA: skipped, as {CUDA.missing_for_pytorch}")
        return []
    floats = fresh_floats(CUDA.build("workloads"), CUDA.env, 2 if quick else 8, "NVIDIA: ")
    return [_digest_speed(200), floats, *_gpt2(10 if quick else 30), *_serving(20 if quick else 300)]
