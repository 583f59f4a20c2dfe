"""A server's weights and cache are mostly not read, in eager launches and in a graph."""

import json
import sys

import pytest
import rig
from diffing import assert_same, diff_files
from rig.nvidia import CUDA

from hiptrace.compare.facts.spared import trusted_in
from hiptrace.model.ops import Gap

pytestmark = pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
SERVE = [sys.executable, rig.PROGRAMS / "serve.py", "--layers", 2, "--steps", 6]
DIGESTS = ["--capture", "digests"]


def test_what_is_spared_is_verified(runtime, trace):
    a, b, overrun = (trace(*SERVE, *words, options=DIGESTS) for words in ((), (), ["--overrun"]))
    assert json.loads(a.stdout)["result"] == rig.run(*SERVE, env=runtime.env, status=0).json["result"]
    last_step = a.launches[-28:]
    assert sum(bool(trusted_in(op)) for op in last_step) >= 8
    assert sum(op.gaps == Gap.DEFERRED for op in last_step) == 4
    assert [(each.size, each.expected) for each in a.process.sweeps] == [(1 << 30, None)] * 2
    assert_same(diff_files(a.path, b.path))
    outcome = diff_files(a.path, overrun.path)
    assert outcome["verdict"] != "same"
    assert all("poke" in each["name"] for each in outcome["origins"])
    assert "memory that was taken on trust changed" in outcome.text
