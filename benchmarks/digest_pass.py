"""The speed of the digest kernel on an NVIDIA GPU, without a sketch and with one of each format.

Usage: python benchmarks/digest_pass.py [PTX...]

Each PTX file is measured beside the project's own, which is also tried with each span for a thread block.
"""

import ctypes
import subprocess
import sys
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hiptrace.agent.device.gpu import RUNNING_SKETCH_BYTES, RUNNING_SUM_BYTES, Gpu, Places, Region, check_call
from hiptrace.agent.device.proof import prove
from hiptrace.model.elements import parse_type
from hiptrace.model.sketch import FORMATS, Floats

Launcher = Callable[[int, int], Callable[[], None]]  # For an address and a size.

ROOT = Path(__file__).parent.parent
MULTIPROCESSOR_COUNT = 16  # The number of that attribute of a device.
LIBRARY, OWN = "libcuda.so.1", "digest.ptx"
BUFFER_BYTES, PATTERN_BYTES = 2 << 30, 8 << 20
# Each size, and how far on in the buffer the next launch reads.
CASES = {
    "4 KiB": (4 << 10, 0),
    "64 KiB": (64 << 10, 0),
    "1 MiB": (1 << 20, 0),
    "8 MiB": (8 << 20, 0),
    "32 MiB, cached": (32 << 20, 0),
    "32 MiB": (32 << 20, 32 << 20),
    "256 MiB": (256 << 20, 256 << 20),
    "2 GiB": (BUFFER_BYTES, 0),
}
LAUNCHES, ROUNDS = 20, 5


def native_span_for(multiprocessors: int) -> Callable[[int], int]:
    """The span that the agent chooses for one region of a size, compiled from the agent's own header."""
    resident = f"{multiprocessors} * BLOCKS_PER_MULTIPROCESSOR"
    source = f'#include "job.h"\nunsigned one_span(Word size) {{ return span_for(size, 1, {resident}); }}'
    with TemporaryDirectory() as folder:
        includes = [f"-I{ROOT / each}" for each in ("agent/device", "model")]
        command = ["cc", "-shared", "-fPIC", *includes, "-xc", "-", "-o", f"{folder}/span.so"]
        subprocess.run(command, input=source, text=True, check=True)
        function = ctypes.CDLL(f"{folder}/span.so").one_span
    function.argtypes = [c_size_t]
    return function


class Bench:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._cuda = gpu, ctypes.CDLL(LIBRARY)
        multiprocessors = c_int()
        check_call(self._cuda, "cuDeviceGetAttribute", byref(multiprocessors), MULTIPROCESSOR_COUNT, 0)
        self._span_for = native_span_for(multiprocessors.value)
        data, pinned, self._events = c_void_p(), c_void_p(), (c_void_p(), c_void_p())
        gpu.call("allocate", byref(data), c_size_t(BUFFER_BYTES))
        check_call(self._cuda, "cuMemHostAlloc", byref(pinned), c_size_t(4096), 0)
        for event in self._events:
            check_call(self._cuda, "cuEventCreate", byref(event), 0)
        self._data, results = data.value or 0, pinned.value or 0
        sums, running = (gpu.upload(bytes(size)) for size in (RUNNING_SUM_BYTES, RUNNING_SKETCH_BYTES))
        self._places = Places(results, sums, results + 128, running)
        self._delay = self.launcher(gpu, None, None, self._data, BUFFER_BYTES)
        self._first_row: list[float] = []

    def fill(self, pattern: bytes) -> None:
        for at in range(0, BUFFER_BYTES, len(pattern)):
            self._gpu.call("upload", c_void_p(self._data + at), pattern, c_size_t(len(pattern)))

    def launcher(
        self, gpu: Gpu, name: str | None, span: int | None, address: int, size: int
    ) -> Callable[[], None]:
        region = Region(address, size, Floats(name, size) if name else None)
        return gpu.launcher([region], self._places, span or self._span_for(size))

    def print_row(self, label: str, launcher: Launcher) -> None:
        row = [
            self._seconds(
                [launcher(self._data + turn * step % BUFFER_BYTES, size) for turn in range(LAUNCHES)]
            )
            for size, step in CASES.values()
        ]
        self._first_row = self._first_row or row
        cells = (
            f"{size / taken / 1e9:5.0f} {taken * 1e6:6.1f} {first / taken:4.0%}"
            for (size, _), taken, first in zip(CASES.values(), row, self._first_row, strict=True)
        )
        print(f"{label:40}", *cells, sep=" |", flush=True)

    def _seconds(self, launches: list[Callable[[], None]]) -> float:
        """For one of them. They queue up behind a long one, so that Python's speed plays no part."""
        times = []
        for _ in range(ROUNDS):
            self._delay()
            check_call(self._cuda, "cuEventRecord", self._events[0], None)
            for launch in launches:
                launch()
            check_call(self._cuda, "cuEventRecord", self._events[1], None)
            self._gpu.call("wait")
            milliseconds = c_float()
            check_call(self._cuda, "cuEventElapsedTime", byref(milliseconds), *self._events)
            times.append(milliseconds.value / 1000 / len(launches))
        return float(np.median(times))


def main(paths: list[str]) -> None:
    images = {OWN: (files("hiptrace.agent.device") / OWN).read_bytes()}
    images |= {Path(path).name: Path(path).read_bytes() for path in paths}
    gpus = {label: Gpu("cuda", LIBRARY, 0, image) for label, image in images.items()}
    for label in gpus:
        try:
            prove(Gpu("cuda", LIBRARY, 0, images[label]))  # Its own, since a proof leaves the timed stream.
        except SystemExit as failure:
            print(f"{label} FAILS ITS PROOF: {failure}")
    bench, random = Bench(gpus[OWN]), np.random.default_rng(0)
    print("Each cell has GB/s, microseconds, and the speed as a share of the first row's.")
    print(" " * 40, *(f"{case:>17}" for case in CASES), sep=" |")
    titles = {"no sketch": None} | {name: name for name in FORMATS} | {"garbage as bfloat16": "bfloat16"}
    for title, name in titles.items():
        if title in FORMATS:
            element = parse_type(title)
            bench.fill(random.normal(size=PATTERN_BYTES // element.size).astype(element.dtype).tobytes())
        else:
            bench.fill(random.bytes(PATTERN_BYTES))
        for label, gpu in gpus.items():
            bench.print_row(f"{title}, {label}", partial(bench.launcher, gpu, name, None))
        for shift in range(14, 20) if title in ("no sketch", "float32", "bfloat16") else ():
            bench.print_row(
                f"  spans of {1 << shift - 10} KiB", partial(bench.launcher, gpus[OWN], name, 1 << shift)
            )


if __name__ == "__main__":
    main(sys.argv[1:])
