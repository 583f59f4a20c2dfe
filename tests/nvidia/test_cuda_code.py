"""A kernel's own code, its variables and its names, however the driver got it."""

import pytest
import rig
from rig.cache import compiled

from hiptrace.model.names import name_of

SOURCE = rig.ROOT / "tests/code/sources/variables.cu"


@pytest.mark.parametrize("route", ["file", "memory", "part", "kernel", "function"])
def test_code_that_is_loaded_by_hand_is_read(runtime, trace, route):
    cubin = compiled("variables.cubin", ["nvcc", "-cubin", "-arch=native", "-lineinfo", SOURCE])
    recording = trace(runtime.build("cuda/loading"), route, cubin)
    (launch,) = recording.launches
    assert (recording.changed(launch), recording.process.info.notes) == (["symbol counts"], [])
    assert launch.site.kernel.code.hash
    assert launch.site.kernel.source.file == str(SOURCE)


def test_only_the_kernel_that_changed_has_other_code(runtime, trace):
    good, bad = (trace(runtime.build("named", "-G", f"-DBAD={bad}")).launches for bad in (0, 2))
    same = [a.site.kernel.code.hash == b.site.kernel.code.hash for a, b in zip(good, bad, strict=True)]
    assert same == [True, True, False]
    assert "params.rows[1].values" in [name_of(good[2], operand) for operand in good[2].operands]
