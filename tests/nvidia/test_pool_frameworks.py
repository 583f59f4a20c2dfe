"""JAX and CuPy carve their arrays out of pools, and no adapter says where those end."""

import importlib.util
import sys

import pytest
import rig
from diffing import diff_files, named

pytestmark = pytest.mark.timeout(600)
levels = pytest.mark.parametrize("level", ["values", "digests"])


@pytest.fixture
def runs(runtime, hiptrace, tmp_path):
    """Records variant 0 twice and variant 1 once."""

    def record(trial, level):
        package = trial.partition("_")[0]
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
        paths = [tmp_path / f"{name}.hiptrace" for name in ("good", "again", "bad")]
        for path, variant in zip(paths, (0, 0, 1), strict=True):
            command = sys.executable, rig.PROGRAMS / "pool_trials.py", trial, variant
            options = "-o", path, "--capture", level
            hiptrace("record", *options, "--", *command, env=runtime.env, status=0, timeout=180)
            assert path.stat().st_size < 1 << 30
        return paths

    return record


@levels
def test_cupy(runs, level):
    good, again, bad = runs("cupy_stencil", level)
    assert diff_files(good, again)["verdict"] == "same"
    outcome = diff_files(good, bad)
    blamed = [(op["name"], op["occurrence"]) for op in (*outcome["origins"], *outcome["suspects"])]
    assert (outcome["verdict"], blamed) == ("diverged", [("cupy_multiply__float32_float_float32", 6)])


@levels
def test_jax(runs, level):
    good, again, bad = runs("jax_mlp", level)
    # Each run tunes itself, which may change the rounding. Only values can size that.
    retuned = diff_files(good, again)
    assert (named(retuned) if level == "values" else retuned["origins"]) == []
    assert [(op["kind"], op["name"]) for op in diff_files(good, bad)["origins"]] == [
        ("input", "cuMemcpyHtoDAsync_v2")
    ]
