"""Builds the digest kernel and checks it on the device, in a process of its own since either can abort.

Its arguments are the target as JSON, and a file that holds the kernel or is to receive it.
"""

import ctypes
import itertools
import json
import math
import os
import random
import resource
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from hiptrace.agent.device.digest_kernel import source_text
from hiptrace.agent.device.gpu import (
    RUNNING_SKETCH_BYTES,
    RUNNING_SUM_BYTES,
    Gpu,
    Places,
    Region,
)
from hiptrace.agent.device.hiprtc import compile_source
from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES, chunk_bounds, digest_of
from hiptrace.model.sketch import (
    FORMATS,
    SKETCH_BYTES,
    WIDTHS,
    Floats,
    Sketch,
    sketch_of_blocks,
    unpack_sketch,
)

_SPANS = (20 << 10, 100 << 10)  # Less than a chunk, and more.
# Offsets and sizes that reach each path: vectors, words, bytes, tails, and several chunks.
_UNTYPED = [
    Region(0, 1),
    Region(0, 16),
    Region(16, 4099),
    Region(4, 1000),
    Region(1, 77),
    Region(0, CHUNK_BYTES),
    Region(32, 2 * CHUNK_BYTES + 21),
    Region(2, 70001),
]
_ARRAY_BYTES = 3 * CHUNK_BYTES
_LANDING_SECONDS = 30  # The traced program may keep the device busy.
_UNLANDED_DIGEST, _UNLANDED_SKETCH = bytes(8), b"\xff" * 8  # What job.h has the host fill each word with.


def _arrays() -> Iterator[tuple[str, bytes]]:
    """For each format: any bits, which hold NaN and huge values; then moderate values; then the smallest."""
    for name in FORMATS:
        width, bits = WIDTHS[name], random.Random(name).randbytes(_ARRAY_BYTES)
        tops, moderate, smallest = slice(width - 1, None, width), bytearray(bits), bytearray(len(bits))
        moderate[tops] = bytes(byte & 0x83 | 0x40 for byte in bits[tops])
        smallest[::width] = bytes(byte & 0x87 for byte in bits[tops])
        # Wide floats are hardly ever Inf by chance, and random float64 would overflow the sums.
        if width >= 4:
            special = struct.pack("<3" + {4: "f", 8: "d"}[width], math.inf, -math.inf, math.nan)
            bits = (special + (moderate if width == 8 else bits)[: 4096 - len(special)]) * (len(bits) // 4096)
        yield from ((name, bytes(each)) for each in (bits, moderate, smallest))


def _sketches_agree(found: Sketch, wanted: Sketch) -> bool:
    apart = math.dist(found.sums, wanted.sums)
    norms_agree = abs(found.norm - wanted.norm) <= 1e-4 * wanted.norm
    return found[3:] == wanted[3:] and apart <= wanted.rounding and norms_agree


def _landed(address: int, size: int, unlanded: bytes) -> bytes:
    """Polls pinned memory until every word has changed."""
    deadline = time.monotonic() + _LANDING_SECONDS
    while unlanded in (ctypes.string_at(address + at, 8) for at in range(0, size, 8)):
        if time.monotonic() > deadline:
            sys.exit("its results do not reach pinned memory unless the host waits")
        time.sleep(0.001)
    return ctypes.string_at(address, size)


class Trial:
    """Regions are given by their offsets in `content`. Each job shows that the last left its sums at zero.

    Results come as they do in a recording: through pinned memory, with no call that could flush a cache.
    """

    def __init__(self, gpu: Gpu, content: bytes, most_regions: int) -> None:
        self._gpu, self._content, self._base = gpu, content, gpu.upload(content)
        self._sums = gpu.upload(bytes(most_regions * RUNNING_SUM_BYTES))
        self._running = gpu.upload(bytes(most_regions * RUNNING_SKETCH_BYTES))
        self._digests = gpu.pinned(most_regions * (len(content) // CHUNK_BYTES + 2) * DIGEST_BYTES)
        self._sketches = gpu.pinned(most_regions * SKETCH_BYTES)
        gpu.call("wait")
        gpu.leave_default_stream()

    def check(self, regions: Sequence[Region], span: int, *, by_chunk: bool = False, grid: int = 0) -> None:
        """With `grid`, the job is a stored one, which so many thread blocks take in turn."""
        gpu, parts = self._gpu, [self._content[offset : offset + size] for offset, size, _ in regions]
        if by_chunk:
            parts = [part[a:b] for part in parts for a, b in itertools.pairwise(chunk_bounds(len(part)))]
        ctypes.memset(self._digests, _UNLANDED_DIGEST[0], len(parts) * DIGEST_BYTES)
        ctypes.memset(self._sketches, _UNLANDED_SKETCH[0], len(regions) * SKETCH_BYTES)
        places = Places(self._digests, 0 if by_chunk else self._sums, self._sketches, self._running)
        job = [r._replace(address=self._base + r.address) for r in regions], places, span
        (gpu.stored_launcher(*job, grid) if grid else gpu.launcher(*job))()
        if by_chunk:  # As the agent does for these.
            gpu.call("wait")
        digests = _landed(self._digests, len(parts) * DIGEST_BYTES, _UNLANDED_DIGEST)
        if digests != b"".join(map(digest_of, parts)):
            sys.exit("its digests differ from the host's")
        for number, (_, _, floats) in enumerate(regions):
            if floats:
                packed = _landed(self._sketches + number * SKETCH_BYTES, SKETCH_BYTES, _UNLANDED_SKETCH)
                found = unpack_sketch(floats, packed)
                wanted = sketch_of_blocks(floats.format, [parts[number][: floats.size]])
                if not _sketches_agree(found, wanted):
                    sys.exit(f"its sketches of {floats.format} differ from the host's")


def prove(gpu: Gpu) -> None:
    names, arrays = zip(*_arrays(), strict=True)
    typed = []
    for number, name in enumerate(names):
        start, width = number * _ARRAY_BYTES, WIDTHS[name]
        # Several chunks, of which the floats fill all but a byte or only half; and some that are not aligned.
        size = _ARRAY_BYTES - 5001 * width
        covered = size // 2 // width * width if number % 3 == 1 else size
        typed += [Region(start, size + 1, Floats(name, covered))]
        typed += [Region(start + width, 999 * width, Floats(name, 999 * width))]
    trial = Trial(gpu, b"".join(arrays), len(typed) + len(_UNTYPED))
    trial.check(_UNTYPED, CHUNK_BYTES)
    trial.check(_UNTYPED, CHUNK_BYTES, by_chunk=True)
    for span in _SPANS:
        trial.check(typed + _UNTYPED, span)
    trial.check(typed + _UNTYPED, CHUNK_BYTES, grid=7)


def main(target: str, file: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    platform, _, runtime_path, (ordinal, _, architecture, _) = json.loads(target)
    image = Path(file).read_bytes() or compile_source(runtime_path, architecture, source_text())
    prove(Gpu(platform, runtime_path, ordinal, image))
    Path(file).write_bytes(image)
    os._exit(0)  # Some runtimes crash as Python unloads them.


if __name__ == "__main__":
    main(*sys.argv[1:])
