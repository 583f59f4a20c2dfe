"""Which device variables a kernel uses, read from what NVIDIA's compiler built."""

import ctypes
import os
import shutil
from pathlib import Path

import pytest
from rig.cache import compiled

from hiptrace.agent.code.catalog import Catalog
from hiptrace.agent.code.cubins import Cubin
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.regions import Region
from hiptrace.model.declarations import declaration_at
from hiptrace.model.kernels import Kernel, Parameter, ParameterKind

pytestmark = [pytest.mark.toolchain, pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is missing")]
SOURCE = Path(__file__).parent / "sources/variables.cu"
USED = {
    "direct": ["counts"],
    "in_callee": ["totals"],
    "none": [],
    "immediates": [],
    "triton": [],
    "two": ["counts", "preset"],
}


def built(*flags):
    return Region.of_file(compiled("variables.image", ["nvcc", *flags, SOURCE]))


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_each_kernel_gets_the_variables_that_it_uses(architecture):
    builds = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in (75, 90, 120)]
    cubin = Cubin(built("-fatbin", "-Xfatbin=-compress-all", *builds), architecture)
    assert {kernel: cubin.uses(kernel).variables for kernel in USED} == USED


def test_a_kernel_that_launches_another_gets_its_variables():
    cubin = Cubin(built("-dlink", "-cubin", "-rdc=true", "-arch=sm_90"), 90)
    assert (cubin.uses("parent"), cubin.uses("in_callee")) == (
        (["counts"], True),
        (["totals"], False),
    )


def test_code_that_is_not_machine_code_is_refused():
    with pytest.raises(UnreadableError):
        Cubin(Region.of_bytes(b".version 8.0\n" * 10), 90)


def loaded_and_freed(*flags):
    """A catalog that was told of the image as module 1, and the address where that was."""
    image = ctypes.create_string_buffer(built(*flags).read())
    catalog = Catalog(os.getpid())
    catalog.add_module_image(1, ctypes.addressof(image), nvidia=True)
    ctypes.memset(image, 0, len(image))
    return catalog, ctypes.addressof(image)


@pytest.mark.parametrize("form", ["-cubin", "-fatbin"])
def test_an_image_is_copied_before_it_is_freed(form):
    catalog, address = loaded_and_freed(form, "-arch=sm_90")
    found = catalog.find_on_nvidia(Kernel("two", "two", None, None), "sm_90", 1, address)
    assert [variable.name for variable in found.variables] == USED["two"]


def test_device_debug_information_gives_names_and_types():
    catalog, address = loaded_and_freed("-cubin", "-arch=sm_90", "-G")
    layout = (Parameter(0, 16, ParameterKind.VALUE), Parameter(16, 4, ParameterKind.VALUE))
    kernel = catalog.find_on_nvidia(
        Kernel("described", "described", None, layout), "sm_90", 1, address
    ).kernel
    assert [parameter.name for parameter in kernel.parameters] == ["params", "by"]
    types = [
        declaration_at(kernel, (start,)).typed.element.name for start in (8, "symbol totals", "symbol fixed")
    ]
    assert types == ["float32", "float32", "int32"]


def test_the_build_for_this_very_gpu_is_preferred():
    builds = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in ("90", "90a")]
    for order in (builds, builds[::-1]):
        elf = Cubin(built("-fatbin", *order), 90).elf
        assert b"sm_90a" in elf.contents(elf.section(".note.nv.tkinfo")).read()
