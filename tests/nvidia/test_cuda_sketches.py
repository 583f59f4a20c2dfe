"""The digest kernel on arrays large enough that thousands of thread blocks add to one sketch at once."""

import numpy as np
import pytest
import rig

from hiptrace.agent.device.gpu import Gpu, Region
from hiptrace.agent.device.proof import Trial
from hiptrace.model.elements import dtype_named
from hiptrace.model.sketch import FORMATS, Floats


@pytest.mark.parametrize("name", FORMATS)
def test_it_gives_the_hosts_digests_and_sketches(name):
    values = np.resize(np.random.default_rng(0).normal(size=1_000_003).astype(dtype_named(name)), 12_345_678)
    values[::500_009] = np.nan
    gpu = Gpu("cuda", "libcuda.so.1", 0, (rig.ROOT / "agent/device/digest.ptx").read_bytes())
    trial = Trial(gpu, values.tobytes(), 2)
    sizes = {start: values.nbytes - start for start in (0, values.itemsize)}
    regions = [Region(start, size, Floats(name, size)) for start, size in sizes.items()]
    for span in (16 << 10, 36 << 10, 64 << 10, 244 << 10, 512 << 10):
        trial.check(regions, span)  # It exits if they differ.
