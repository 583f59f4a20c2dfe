"""Whatever the bytes, the answer is a sound layout or none."""

import os
import random
import struct
import tracemalloc

import pytest
import zstandard
from code_objects import BARE, SCALE, build, compress, find, layout
from test_own_code import built

from hiptrace.agent.code import limits
from hiptrace.agent.code.catalog import Catalog
from hiptrace.model.kernels import Kernel
from hiptrace.model.rows import kernel_row, parse_kernel
from hiptrace.store.validation import well_typed


def corrupted(data, seed):
    chance, data = random.Random(seed), bytearray(data)
    if seed % 8 == 0:
        return data[: chance.randrange(len(data))]
    for _ in range(chance.choice([1, 4, 32])):
        at = chance.randrange(chance.choice([200, len(data)]))
        patch = chance.choice([chance.randbytes(1), b"\xff" * 8, bytes(4), b"\xff\xff\xff\x7f"])
        data[at : at + len(patch)] = patch
    return data


@pytest.mark.parametrize("flags", [[BARE], [BARE, "-g"], [], ["--offload-compress"]], ids=" ".join)
@pytest.mark.toolchain
def test_corruption_never_raises(tmp_path, flags):
    image, refused = build(*flags).read_bytes(), 0
    for seed in range(150):
        (tmp_path / "image").write_bytes(corrupted(image, seed))
        found = layout(find(tmp_path / "image", SCALE))
        refused += found is None
        assert all(
            0 <= offset <= offset + size <= limits.MAX_ARGUMENT_BYTES for offset, size, _ in found or []
        )
    assert 0 < refused < 150


def test_a_bundle_that_expands_enormously_is_refused_in_little_memory(tmp_path):
    target = b"hipv4-amdgcn-amd-amdhsa--gfx90a"
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 4096, 1 << 30, len(target)) + target
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    pieces = [compressor.compress(header), *(compressor.compress(bytes(1 << 24)) for _ in range(16))]
    payload = b"".join(pieces) + compressor.flush()
    tracemalloc.start()
    for claimed in (1000, 1 << 31, limits.MAX_BUNDLE_BYTES + 1):
        (tmp_path / "bomb").write_bytes(
            struct.pack("<4sHH3Q", b"CCOB", 3, 1, 32 + len(payload), claimed, 0) + payload
        )
        assert layout(find(tmp_path / "bomb", SCALE)) is None
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 128 << 20


@pytest.mark.toolchain
def test_an_unknown_version_and_an_endless_name_are_refused(tmp_path):
    packed = compress(build().read_bytes(), 3)
    (tmp_path / "newer").write_bytes(packed[:4] + b"\x09" + packed[5:])
    assert layout(find(tmp_path / "newer", SCALE)) is None
    kernel = find(build(), "x" * 10 * limits.MAX_NAME_BYTES).kernel
    assert (len(kernel.name), kernel.parameters) == (limits.MAX_NAME_BYTES, None)


@pytest.mark.toolchain
def test_a_corrupt_cubin_never_raises(tmp_path):
    image = built("sm_90", "-lineinfo").read_bytes()
    refused = 0
    for seed in range(150):
        (tmp_path / "image").write_bytes(corrupted(image, seed))
        catalog = Catalog(os.getpid())
        catalog.add_module_file(1, str(tmp_path / "image"))
        found = catalog.find_on_nvidia(Kernel("subject", "subject", None, None), "sm_90", 1, 0)
        refused += found is None
        assert found is None or well_typed(parse_kernel(kernel_row(1, 1, found.kernel)))
    assert 0 < refused < 150
