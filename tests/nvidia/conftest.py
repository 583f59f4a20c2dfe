"""These tests need a real NVIDIA GPU."""

import pytest
from rig.nvidia import CUDA


@pytest.fixture(scope="session", autouse=True)
def runtime():
    if CUDA.missing:
        pytest.skip(CUDA.missing)
    return CUDA
