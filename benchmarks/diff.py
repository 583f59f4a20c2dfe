"""The speed and memory of `hiptrace diff`, on runs that are written directly, so that no GPU is needed."""

import json
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import differing_runs
import numpy as np
import record
import sqlalchemy as sql
from diffing import compare_arrays
from measuring import Cost, Result, hiptrace_cost
from synthetic import add_content

from hiptrace.compare.diff import diff_runs
from hiptrace.compare.values.comparer import BLOCK_BYTES
from hiptrace.model.digest import CHUNK_BYTES, digest_of, join_digests
from hiptrace.model.elements import parse_type
from hiptrace.model.kernels import Kernel, Parameter, ParameterKind
from hiptrace.model.rows import kernel_row, process_row, run_row
from hiptrace.model.runs import Ending, EndKind, ProcessInfo, RunInfo
from hiptrace.model.schema import Table
from hiptrace.store import schema
from hiptrace.store.engine import connect, driver_of
from hiptrace.store.reader import Run
from hiptrace.store.snapshots import Snapshots
from hiptrace.store.statements import compiled, given
from hiptrace.store.writer import RunWriter

EXITED = Ending(EndKind.EXIT, 0)
LAYOUT = (Parameter(0, 8, ParameterKind.POINTER), Parameter(8, 4, ParameterKind.VALUE))
MEMORY_MIB = 500
BATCH = 10_000


def start_run(path: Path, address: int, size: int) -> RunWriter:
    writer = RunWriter(path)
    writer.add(Table.RUN, [run_row(RunInfo(["./app"], ending=EXITED))])
    writer.add(Table.PROCESSES, [process_row(1, ProcessInfo(1, ["./app"], ending=EXITED))])
    writer.add(Table.KERNELS, [kernel_row(1, 1, Kernel("step", "step(float*, int)", "c0de", LAYOUT))])
    writer.add(
        Table.SITES, [(1, 1, "launch", "hipLaunchKernel", 1, 0, 0, 0, 1, 1, 1, 64, 1, 1, 0, *[None] * 3)]
    )
    writer.add(Table.ALLOCATIONS, [(1, 1, address, size, "device", 0, None, 0, None)])
    return writer


def add_launches(writer: RunWriter, first: int, address: int, size: int, digests: list[bytes]) -> None:
    """Launch `first + i` turns `digests[i]` into `digests[i + 1]`."""
    numbers = range(first, first + len(digests) - 1)
    pointer = address.to_bytes(8, "little")
    ops = [(1, n, 1, n, n, 0, 0, n, 1, pointer + n.to_bytes(4, "little"), None, None, None) for n in numbers]
    writer.add(Table.OPS, ops)
    changes = zip(numbers, digests, digests[1:], strict=False)
    writer.add(
        Table.OPERANDS, [(1, n, 0, "arg0", 0, 1, 0, size, None, 0, *pair, None, None) for n, *pair in changes]
    )


def write_loop(path: Path, launches: int, address: int, fault: int | None = None, garbage: int = 0) -> Path:
    """Every launch changes all but the last two of 64 elements. From launch `fault` on, one is wrong."""
    writer = start_run(path, address, 256)
    for done in range(0, launches, BATCH):
        steps = np.arange(done, min(done + BATCH, launches) + 1)
        states = (steps[:, None] + np.arange(64)).astype(np.float32)
        states[steps >= (fault or launches + 1), 7] *= -1
        states[:, -2:] = garbage
        chunks = [(digest_of(content), content) for content in map(np.ndarray.tobytes, states)]
        writer.add(Table.CHUNKS, chunks)
        add_launches(writer, done + 1, address, 256, [digest for digest, _ in chunks])
    writer.close()
    return path


def write_large(path: Path, size: int, address: int, factor: float) -> Path:
    """One launch fills an operand. Its chunks repeat, too far apart for any cache, to keep the file small."""
    writer = start_run(path, address, size)
    count, random = size // CHUNK_BYTES, np.random.default_rng(0)
    contents = [
        (factor * random.normal(size=CHUNK_BYTES // 4)).astype(np.float32).tobytes() for _ in range(509)
    ]
    distinct = [add_content(writer, content) for content in contents]
    lists = [
        add_content(writer, bytes(CHUNK_BYTES)) * count,
        b"".join(distinct[i % 509] for i in range(count)),
    ]
    writer.add(Table.CHUNK_LISTS, [(join_digests(listed), listed) for listed in lists])
    add_launches(writer, 1, address, size, [join_digests(listed) for listed in lists])
    writer.close()
    return path


def diff(a: Path, b: Path, first_launch: int | None, repeats: int = 3) -> Cost:
    """The best time of the whole command, which must name `first_launch` or else say `same`."""
    costs = []
    for _ in range(repeats):
        cost, output = hiptrace_cost(
            "diff", "--json", a, b, status=int(first_launch is not None), cwd=a.parent
        )
        document = json.loads(output)
        named = document["first"]["launch_b"] if document["first"] else document["verdict"]
        if named != (first_launch or "same"):
            raise RuntimeError(f"the diff gave {named}, not {first_launch or 'same'}")
        costs.append(cost)
    return min(costs)


def processor_seconds(a: Path, b: Path) -> float:
    def compare() -> None:
        with Run(a) as x, Run(b) as y:
            diff_runs(x, y)

    return min(timeit.repeat(compare, "gc.enable()", time.process_time, repeat=3, number=1))


def linearity(what: str, seconds: dict[int, float]) -> Result:
    """For three sizes, what the last launches add against what earlier ones did. No fixed cost counts."""
    early, late = ((seconds[more] - seconds[fewer]) / (more - fewer) for fewer, more in pairwise(seconds))
    measured = f"{late / early:.2f}x an earlier one ({late * 1e6:.1f} against {early * 1e6:.1f} µs)"
    return f"{what}: a later launch", measured, "at most 1.3x", 0 < late <= 1.3 * early


def memory(what: str, cost: Cost) -> Result:
    measured = f"{cost.mib:.0f} MiB ({cost.seconds:.1f} s)"
    return f"{what}: memory", measured, f"under {MEMORY_MIB} MiB", cost.mib < MEMORY_MIB


def many_launches(folder: Path, floor_seconds: float, quick: bool) -> Iterator[Result]:
    cases = (("equal", None, 0), ("equal beside garbage", None, 1), ("a fault at launch 100", 100, 0))
    for name, fault, garbage in cases:
        seconds = {}
        for size in [100_000] if quick else [20_000, 100_000, 1_000_000]:
            good, what = folder / f"good{size}.hiptrace", f"diff of {size:,} launches, {name}"
            if not good.exists():
                write_loop(good, size, 0x7F00_0000_0000)
            other = write_loop(folder / "other.hiptrace", size, 0x7E00_0000_0000, fault, garbage)
            seconds[size] = processor_seconds(good, other)
            if size == 100_000:
                took = diff(good, other, fault).seconds
                measured = f"{took / floor_seconds:.2f}x the floor ({took:.2f} s)"
                yield what, measured, "at most 0.33x", took <= floor_seconds / 3
            elif size == 1_000_000:
                yield linearity(what, seconds)
                yield memory(what, diff(good, other, fault, repeats=1))
            other.unlink()


def large_operands(folder: Path, quick: bool) -> Result:
    size = (1 if quick else 4) << 30
    a = write_large(folder / "large_a.hiptrace", size, 0x7F00_0000_0000, 1)
    b = write_large(folder / "large_b.hiptrace", size, 0x7E00_0000_0000, 1.001)
    return memory(f"diff of two {size >> 30} GiB operands that differ throughout", diff(a, b, 1, repeats=1))


def subtract_stored(paths: list[Path], dtype: np.dtype) -> None:
    """The least that NumPy can do: reads each stored array once, a block at a time, as the diff does."""
    with Run(paths[0]) as a, Run(paths[1]) as b, np.errstate(all="ignore"):
        stores, regions = [Snapshots(run.files[0]) for run in (a, b)], {}
        for x, y in zip(a.processes[0].ops(), b.processes[0].ops(), strict=True):
            if x.site.kernel:
                (ours,), (theirs,) = x.operands, y.operands
                regions |= dict.fromkeys(
                    [(ours.before, theirs.before), (ours.after, theirs.after)], ours.size
                )
        for digests, size in regions.items():
            both = [store.get(digest, size) for store, digest in zip(stores, digests, strict=True)]
            for start in range(0, size, BLOCK_BYTES):
                blocks = (each.read(start, start + BLOCK_BYTES).view(dtype) for each in both if each)
                np.linalg.norm(np.subtract(*blocks, dtype=np.float32))


def diff_noise(paths: list[Path]) -> None:
    with Run(paths[0]) as a, Run(paths[1]) as b:
        result = diff_runs(a, b)
    if result.verdict != "same" or result.identical:
        raise RuntimeError(f"the diff of noisy arrays gave {result.verdict}, or saw no noise")


def noisy_arrays(folder: Path, name: str, *, in_place: bool) -> Result:
    """Both sides read, decompress and check the bytes through the store. Times are the processor's."""
    dtype = parse_type(name).dtype
    paths = [
        differing_runs.write_arrays(
            folder / f"array{side}.hiptrace", 8, 32 << 20, dtype, side, in_place=in_place
        )
        for side in (0, 1)
    ]
    ways = partial(diff_noise, paths), partial(subtract_stored, paths, dtype)
    rounds = [[timeit.timeit(way, number=1, timer=time.process_time) for way in ways] for _ in range(5)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    for path in paths:
        path.unlink()
    measured = f"{ours / theirs:.2f}x a subtraction and a norm ({ours:.2f} against {theirs:.2f} s)"
    what = f"diff of 8 launches that fill {'one array' if in_place else '8 arrays'} with noisy {name}"
    return what, measured, "at most 2x", ours <= 2 * theirs


def all_differing(
    folder: Path, name: str, write: Callable[..., Path], status: int, quick: bool
) -> Iterator[Result]:
    """The ratio is of whole commands, each the best of 3. The equal runs are A and A."""
    sizes, seconds = [20_000] if quick else [10_000, 40_000, 100_000], {}
    for launches in sizes:
        a, b = (write(folder / f"differing{side}.hiptrace", launches, side=side) for side in (0, 1))
        seconds[launches] = processor_seconds(a, b)
        if launches == sizes[-1]:
            what, equal = f"diff of {launches:,} launches, {name}", diff(a, a, None).seconds
            cost = min(hiptrace_cost("diff", "--json", a, b, status=status, cwd=folder)[0] for _ in range(3))
            measured = f"{cost.seconds / equal:.1f}x equal runs ({cost.seconds:.1f} against {equal:.2f} s)"
            yield what, measured, "at most 6x", cost.seconds <= 6 * equal
            yield memory(what, cost)
            yield from () if quick else [linearity(what, seconds)]
        a.unlink()
        b.unlink()


def everything_differs(folder: Path, quick: bool) -> Iterator[Result]:
    for name in ("float32", "bfloat16"):
        yield noisy_arrays(folder, name, in_place=False)
        yield noisy_arrays(folder, name, in_place=True)
    for name, write, status in (
        ("noisy values", partial(differing_runs.write_noisy, capture="values"), 1),
        ("noisy sketches", partial(differing_runs.write_noisy, capture="digests"), 1),
        ("independent jobs in unrelated orders", differing_runs.write_shuffled, 0),
        ("unrelated kernels on one buffer", differing_runs.write_scrambled, 1),
    ):
        yield from all_differing(folder, name, write, status, quick)


def against_isclose() -> Result:
    a = np.random.default_rng(0).normal(size=1 << 24).astype(np.float32)
    b = a * np.float32(1.001)

    def seconds(ours: bool) -> float:
        start = time.perf_counter()
        compare_arrays(a, b) if ours else np.isclose(a, b)
        return time.perf_counter() - start

    ours, theirs = (
        min(times) for times in zip(*[(seconds(True), seconds(False)) for _ in range(5)], strict=True)
    )
    measured = f"{ours / theirs:.2f}x numpy.isclose ({a.nbytes / ours / 1e9:.2f} GB/s)"
    return "comparing 16 million differing floats", measured, "at most 1x", ours <= theirs


def against_core_execute(folder: Path) -> Result:
    """The reason why the store runs some statements on the driver: one lookup of a row, each way."""
    ops, numbers = schema.ops, range(1, BATCH + 1)
    lookup = sql.select(ops).where(ops.c.process == 1)
    text = compiled(lookup.where(ops.c.number == given("number")))
    bound = lookup.where(ops.c.number == sql.bindparam("number"))
    with connect(write_loop(folder / "lookups.hiptrace", BATCH, 0), "mode=ro") as core:
        driver = driver_of(core)
        driver.execute("BEGIN")
        ways = [
            lambda: [driver.execute(text, {"number": number}).fetchall() for number in numbers],
            lambda: [core.execute(bound, {"number": number}).all() for number in numbers],
        ]
        ours, theirs = (min(timeit.repeat(way, number=1)) / BATCH for way in ways)
    measured = f"{ours / theirs:.2f}x SQLAlchemy's execute ({ours * 1e6:.1f} against {theirs * 1e6:.0f} µs)"
    return "looking up one op on the driver", measured, "at most 0.5x", ours <= theirs / 2


def main(quick: bool) -> list[Result]:
    """Rows of what was measured, the figure, the target, and whether it is met."""
    floor_seconds = record.time_floor(record.usable_runtimes()[-1])
    with tempfile.TemporaryDirectory(prefix="hiptrace-bench-") as name:
        folder = Path(name)
        return [
            *many_launches(folder, floor_seconds, quick),
            large_operands(folder, quick),
            *everything_differs(folder, quick),
            against_isclose(),
            against_core_execute(folder),
        ]
