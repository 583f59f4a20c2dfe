"""Recording on the real HIP runtimes, over cpu-hsa."""

import statistics

import rig
from measuring import Result, fresh_floats, recording, scratch, timed

LAUNCHES = 100_000


def usable_runtimes() -> list[rig.Runtime]:
    return [runtime for runtime in rig.RUNTIMES if not runtime.missing]


def environment_of(runtime: rig.Runtime) -> dict[str, str]:
    """The test rig's guards would slow the floor more than the recording."""
    return {**runtime.env, "CPU_HSA_PROTECT": "0", "CPU_HSA_GARBAGE": "0"}


def time_floor(runtime: rig.Runtime) -> float:
    return timed([runtime.build("workloads"), "floor", LAUNCHES], environment_of(runtime)).seconds


def _tiny_launches(runtime: rig.Runtime, rounds: int) -> list[Result]:
    program, environment = runtime.build("workloads"), environment_of(runtime)
    floors, values, added = [], [], []
    with scratch() as folder:
        run, bursts = folder / "run.hiptrace", [program, "bursts", LAUNCHES]
        for _ in range(rounds):
            floors.append(time_floor(runtime))
            values.append(
                timed(recording(run, "values", [program, "launches", LAUNCHES]), environment).seconds
            )
            traced = float(timed(recording(run, "calls", bursts), environment).output)
            added.append((traced - float(timed(bursts, environment).output)) / LAUNCHES * 1e6)
    floor, recorded, calls = map(statistics.median, (floors, values, added))
    measured = f"{recorded / floor:.2f}x the floor ({recorded:.2f} against {floor:.2f} s)"
    return [
        (
            f"HIP {runtime.version}: values, {LAUNCHES:,} launches",
            measured,
            "at most 1.3x",
            recorded <= 1.3 * floor,
        ),
        (f"HIP {runtime.version}: calls, added to a launch", f"{calls:.2f} us", "at most 3 us", calls <= 3),
    ]


def _small_commands(runtime: rig.Runtime) -> Result:
    command = [
        "bash",
        "-c",
        f"for i in $(seq 200); do /bin/true; done; {runtime.build('workloads')} launches 1",
    ]
    with scratch() as folder:
        traced = timed(recording(folder / "run.hiptrace", "values", command), environment_of(runtime)).seconds
    lost = traced - timed(command, environment_of(runtime)).seconds
    return "a script of 200 small commands", f"{lost:.2f} s lost", "at most 2 s", lost <= 2


def main(quick: bool) -> list[Result]:
    runtimes = usable_runtimes()
    results = [result for runtime in runtimes for result in _tiny_launches(runtime, 1 if quick else 3)]
    floats = fresh_floats(
        runtimes[-1].build("workloads"), environment_of(runtimes[-1]), 2 if quick else 8, ""
    )
    return [*results, _small_commands(runtimes[-1]), floats]
