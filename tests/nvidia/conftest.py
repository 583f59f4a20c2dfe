"""These tests need a real NVIDIA GPU."""

import pytest
import rig
from rig.nvidia import CUDA


@pytest.fixture(scope="session", autouse=True)
def runtime():
    return rig.usable(CUDA)
