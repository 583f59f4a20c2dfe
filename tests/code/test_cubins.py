"""Which device variables a kernel uses, read from what NVIDIA's compiler built."""

import shutil
from pathlib import Path

import pytest
from rig.cache import compiled

from hiptrace.agent.code.cubins import Cubin
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.regions import Region

pytestmark = [pytest.mark.toolchain, pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is missing")]
SOURCE = Path(__file__).parent / "sources/variables.cu"
USED = {"direct": ["counts"], "in_callee": ["totals"], "none": [], "two": ["counts", "preset"]}


def built(*flags):
    return Region.of_file(compiled("variables.image", ["nvcc", *flags, SOURCE]))


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_each_kernel_gets_the_variables_that_it_uses(architecture):
    builds = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in (75, 90, 120)]
    cubin = Cubin(built("-fatbin", "-Xfatbin=-compress-all", *builds), 0, architecture)
    assert {kernel: cubin.uses(kernel).variables for kernel in USED} == USED


def test_a_kernel_that_launches_another_gets_its_variables():
    cubin = Cubin(built("-dlink", "-cubin", "-rdc=true", "-arch=sm_90"), 0, 90)
    assert (cubin.uses("parent"), cubin.uses("in_callee")) == ((["counts"], True), (["totals"], False))


def test_code_that_is_not_machine_code_is_refused():
    with pytest.raises(UnreadableError):
        Cubin(Region.of_bytes(b".version 8.0\n" * 10), 0, 90)
