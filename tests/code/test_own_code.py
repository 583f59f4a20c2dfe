"""A kernel's own code: its hash, what it needs, and where it was written. From both vendors' compilers."""

import os
import re
import shutil

import pytest
from code_objects import BARE, SOURCES, find, needs
from rig.cache import compiled

from hiptrace.agent.code.catalog import Catalog
from hiptrace.model.kernels import Code, Kernel

pytestmark = pytest.mark.toolchain
SOURCE = SOURCES / "own_code.h"
TARGETS = ["gfx90a", "gfx1100", "gfx1250", "sm_75", "sm_90", "sm_120"]


def built(target, *flags, source=SOURCE):
    if target.startswith("sm_"):
        needs("nvcc")
        return compiled("own.cubin", ["nvcc", "-x", "cu", "-cubin", f"-arch={target}", *flags, source])
    compiler = "clang-19" if target == "gfx90a" else "clang-22"
    needs(compiler)
    command = [compiler, "-xhip", "--cuda-device-only", "-nogpuinc", "-nogpulib", "-O2", BARE]
    return compiled("own.co", [*command, f"--offload-arch={target}", *flags, source])


def kernel_in(path, target, name="subject"):
    if not target.startswith("sm_"):
        return find(path, name, target).kernel
    catalog = Catalog(os.getpid())
    catalog.add_module_file(1, str(path))
    return catalog.find_on_nvidia(Kernel(name, name, None, None), target, 1, 0).kernel


def hash_with(target, *flags, **how):
    found = kernel_in(built(target, *flags, **how), target).code.hash
    assert found
    return found


@pytest.mark.parametrize("target", TARGETS)
def test_the_hash_ignores_what_lies_around_the_kernel(target, tmp_path):
    elsewhere = tmp_path / "another name.h"
    shutil.copy(SOURCE, elsewhere)
    variants = [["-DNEIGHBOURS=1"], ["-DNEIGHBOURS=2"]]
    hashes = [hash_with(target, source=elsewhere), *(hash_with(target, *flags) for flags in variants)]
    assert hashes == [hash_with(target)] * 3


@pytest.mark.parametrize(("target", "flag"), [("gfx1100", "-g"), ("sm_90", "-lineinfo")])
def test_the_hash_ignores_debug_information(target, flag):
    assert hash_with(target, flag) == hash_with(target)


@pytest.mark.parametrize("target", ["gfx90a", "gfx1250", "sm_90"])
def test_the_hash_follows_all_that_the_kernel_runs_or_reads(target):
    changes = [f"-D{name}=5" for name in ("FACTOR", "IN_CALLEE", "IN_TABLE", "IN_LOCAL_TABLE", "IN_CONSTANT")]
    hashes = {change: hash_with(target, change) for change in ["-DNOTHING", "-DREAD=others", *changes]}
    assert len(set(hashes.values())) == len(hashes), hashes


def test_flushing_denormals_is_other_code_though_no_instruction_changes():
    flushing = built("gfx90a", "-fgpu-flush-denormals-to-zero")
    assert kernel_in(flushing, "gfx90a", "later").code != kernel_in(built("gfx90a"), "gfx90a", "later").code


@pytest.mark.parametrize("target", ["gfx90a", "sm_75", "sm_90"])
def test_what_a_kernel_needs(target):
    light, crowded = (kernel_in(built(target), target, name).code for name in ("later", "crowded"))
    assert re.fullmatch(r"(\w+ )?clang 19\.[\d.]+|CUDA [\d.]+", light.compiler)
    assert (light.shared_bytes, crowded.shared_bytes) == (0, 256)
    assert 0 < light.registers < crowded.registers
    assert crowded.spills > 0
    assert crowded.stack_bytes > 0
    assert not light.spills


@pytest.mark.parametrize(
    ("target", "flag"),
    [("gfx90a", "-g"), ("gfx90a", "-gline-tables-only"), ("sm_90", "-lineinfo"), ("sm_120", "-G")],
)
def test_a_kernel_knows_its_line(target, flag):
    lines = SOURCE.read_text().splitlines()
    for name in ("subject", "later"):
        file, line = kernel_in(built(target, flag), target, name).source
        slack = 2 if flag == "-gline-tables-only" else 0  # That has only the lines of statements.
        assert (file, f"void {name}(" in "".join(lines[line - 1 - slack : line])) == (str(SOURCE), True)
    assert kernel_in(built(target), target).source is None


def test_no_hash_is_claimed_for_code_that_the_driver_compiles_anew():
    needs("nvcc")
    fatbin = compiled("own.fatbin", ["nvcc", "-x", "cu", "-fatbin", "-arch=sm_80", SOURCE])
    assert kernel_in(fatbin, "sm_86").code.hash
    assert kernel_in(fatbin, "sm_90").code == Code()


def test_strings_count_but_not_their_order_or_the_path_of_the_source(tmp_path):
    needs("hipcc")

    def hash_of(source, *flags, last=7):
        command = ["env", "HIP_PLATFORM=amd", "hipcc", "--genco", "--offload-arch=gfx906", "-O2", *flags]
        return kernel_in(compiled("messages.co", [*command, f"-DLAST={last}", source]), "gfx906").code.hash

    source = SOURCES / "messages.hip"
    moved = shutil.copy(source, tmp_path / "moved.hip")
    assert hash_of(source) == hash_of(moved, "-DNEIGHBOURS") != hash_of(source, last=6)
