"""Programs that divide up one large block by themselves."""

import importlib.util
import statistics
import sys

import rig
from measuring import Result, recording, scratch, timed
from record import environment_of, usable_runtimes
from rig.nvidia import CUDA

_LEVELS = ("values", "digests")


def _small_launches(label: str, program: object, environment: dict[str, str], rounds: int) -> list[Result]:
    results = []
    for level in _LEVELS:
        with scratch() as folder:
            run = folder / "run.hiptrace"
            trials = [
                [
                    timed(recording(run, level, [program, "pool", mib]), environment).seconds
                    for mib in (16, 1024)
                ]
                for _ in range(rounds)
            ]
        small, large = map(statistics.median, zip(*trials, strict=True))
        what = f"{label}: {level}, 200 launches that each touch 4 KiB of a 1 GiB pool"
        measured = f"{large / small:.2f}x those in 16 MiB ({large:.1f} against {small:.1f} s)"
        results.append((what, measured, "at most 4x", large <= 4 * small))
    return results


def _jax() -> list[Result]:
    command = [sys.executable, rig.PROGRAMS / "pool_trials.py", "jax_mlp", 0]
    timed(
        [sys.executable, "-c", "import jax; jax.devices()"], CUDA.env
    )  # Or the first would read it from disk.
    alone = timed(command, CUDA.env).seconds
    with scratch() as folder:
        run = folder / "run.hiptrace"
        traced = timed(recording(run, "values", command), CUDA.env).seconds
        mib = run.stat().st_size / 2**20
    measured = f"{traced / alone:.2f}x untraced ({traced:.1f} against {alone:.1f} s)"
    return [
        ("NVIDIA: jax_mlp, values", measured, "at most 3x", traced <= 3 * alone),
        ("NVIDIA: its file", f"{mib:,.0f} MiB", "under 1,024 MiB", mib < 1024),
    ]


def main(quick: bool) -> list[Result]:
    results, rounds = [], 1 if quick else 3
    if runtimes := usable_runtimes():
        runtime = runtimes[-1]
        environment = environment_of(runtime) | runtime.digest_env
        results += _small_launches(f"HIP {runtime.version}", runtime.build("workloads"), environment, rounds)
    else:
        print("pools on HIP: skipped, as no HIP runtime can run here")
    if CUDA.missing:
        print(f"pools on NVIDIA: skipped, as {CUDA.missing}")
        return results
    results += _small_launches("NVIDIA", CUDA.build("workloads"), CUDA.env, rounds)
    if not importlib.util.find_spec("jax"):
        print("jax_mlp: skipped, as jax is not installed")
        return results
    return [*results, *_jax()]
