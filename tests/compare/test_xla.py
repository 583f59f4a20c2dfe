"""XLA tunes itself anew in each run, in one pool. The shapes follow recordings of JAX 0.11."""

import numpy as np
import pytest
from diffing import diff_files, named
from synthetic import SyntheticRun

from hiptrace.model.kernels import Code
from hiptrace.model.ops import Frame

COUNT = 256
TUNING = [
    Frame("xla_cuda_plugin.so", 0, "xla::Autotuner::GetTunedConfig(xla::HloInstruction const*)", None, None)
]
RUNNING = [Frame("xla_cuda_plugin.so", 0, "xla::gpu::GpuExecutable::ExecuteThunks()", None, None)]


def in_module(name):
    return {"stack": RUNNING, "marker": f"XlaModule:#hlo_module={name},program_id=3#/Thunk:#hlo_op=fusion#"}


def jax(path, *, trials, fused, scale=2.0):
    with SyntheticRun(path) as run:
        pool = run.allocate(8 * COUNT)
        weights, hidden, result, constant = (pool + i * COUNT for i in range(4))
        run.upload(np.linspace(1, 2, COUNT, dtype="f4"), weights)
        for trial in trials:
            run.upload(np.full(COUNT, trial, "f4"), hidden, stack=TUNING)
            with run.launch("fusion(float*, float*)", hidden, result, stack=TUNING):
                result.values[:COUNT] = hidden.values[:COUNT] * 3
        run.upload(np.array([scale], "f4"), constant)
        with run.launch("fusion(float*, float*, float*)", weights, constant, hidden, **in_module("jit_step")):
            hidden.values[:COUNT] = weights.values[:COUNT] * constant.values[0] + fused
        if not fused:
            with run.launch("fusion_1(float*)", hidden, **in_module("jit_step")):
                hidden.values[:COUNT] += 1
        with run.launch("gemm(float*, float*)", hidden, result, **in_module("jit_step")):
            result.values[:COUNT] = hidden.values[:COUNT] ** 2
        with run.launch("reduce(float*, float*)", result, hidden, **in_module("jit_sum")):
            hidden.values[0] = result.values[:COUNT].sum()
        run.download(hidden, 1)
    return path


@pytest.fixture
def good(tmp_path):
    return jax(tmp_path / "a.hiptrace", trials=[1, 2, 3], fused=True)


def test_trials_are_set_aside(good, tmp_path):
    outcome = diff_files(good, jax(tmp_path / "b.hiptrace", trials=[4, 5], fused=True))
    assert (outcome["verdict"], named(outcome)) == ("same", [])
    assert "6 ops only in A and 4 ops only in B" in outcome.text


def test_a_name_means_nothing_in_a_module_with_other_kernels(good, tmp_path):
    outcome = diff_files(good, jax(tmp_path / "b.hiptrace", trials=[3, 1, 2], fused=False))
    assert (outcome["verdict"], named(outcome), outcome["first_bit_difference"]) == ("same", [], None)


@pytest.mark.parametrize("fused", [True, False])
def test_another_constant_is_the_only_origin(good, tmp_path, fused):
    outcome = diff_files(good, jax(tmp_path / "b.hiptrace", trials=[2, 1], fused=fused, scale=3))
    assert ([op["kind"] for op in outcome["origins"]], outcome["suspects"]) == (["input"], [])


def test_another_tiling_may_round_otherwise_midway(tmp_path):
    def record(name, grid, noise):
        with SyntheticRun(tmp_path / name) as run:
            pool = run.allocate(4 * COUNT)
            weights, gradient, result = (pool + i * COUNT for i in range(3))
            run.upload(np.linspace(1, 2, COUNT, dtype="f4"), weights)
            with run.launch("gemm(float*, float*)", weights, gradient, grid=grid, **in_module("jit_step")):
                gradient.values[:COUNT] = weights.values[:COUNT] * np.float32(1e-6 * (1 + noise))
            with run.launch(
                "update(float*, float*, float*)", weights, gradient, result, **in_module("jit_step")
            ):
                result.values[:COUNT] = weights.values[:COUNT] - gradient.values[:COUNT]
            run.download(result, COUNT)
        return tmp_path / name

    outcome = diff_files(record("a.hiptrace", (1, 1, 1), 0), record("b.hiptrace", (4, 1, 1), 0.01))
    assert (outcome["verdict"], named(outcome)) == ("same", [])


def test_another_tiling_may_show_only_in_the_code(tmp_path):
    def record(name, axis):
        with SyntheticRun(tmp_path / name) as run:
            pool = run.allocate(4 * COUNT)
            weights, parts, total = (pool + i * COUNT for i in range(3))
            run.upload(np.linspace(1, 2, COUNT, dtype="f4"), weights)
            with run.launch("reduce_1", weights, parts, code=Code(hash=name), **in_module("jit_sum")):
                parts.values[:16] = weights.values[:COUNT].reshape(16, 16).sum(axis)
            with run.launch("reduce", parts, total, **in_module("jit_sum")):
                total.values[0] = parts.values[:16].sum(dtype=float)
            run.download(total, 1)
        return tmp_path / name

    outcome = diff_files(record("a.hiptrace", 0), record("b.hiptrace", 1))
    assert named(outcome) == []


def test_a_sum_that_cancels_blames_no_neighbour(tmp_path):
    """The module leaves its arrays at other places in each run, and the sum's operands run on over them."""
    size, rng = 4096, np.random.default_rng(0)
    layers = rng.standard_normal((3, size)).astype("f4")
    layers[0] -= layers[0].mean() - 1e-6

    def record(name, order, noise):
        with SyntheticRun(tmp_path / name) as run:
            pool = run.allocate(8 * size)
            run.upload(layers.ravel(), pool + 5 * size)
            places = [pool + (64 + at * size) for at in order]
            for step in range(15):
                layer, place = step % 3, places[step % 3]
                source = pool + (5 + layer) * size
                with run.launch(f"fusion_{order[layer]}", source, place, **in_module("jit_step")):
                    wobble = noise * np.random.default_rng(step).standard_normal(size)
                    place.values[:size] = source.values[:size] * (1 + wobble) * (1 + step // 3)
            parts = pool + (64 + 3 * size + order[0] * 256)
            with run.launch("reduce_1", places[0], parts, **in_module("jit_sum")):
                parts.values[:128] = places[0].values[:size].reshape(128, -1).sum(1)
            with run.launch("reduce", parts, pool, **in_module("jit_sum")):
                pool.values[0] = parts.values[:128].sum()
            run.download(pool, 1)
        return tmp_path / name

    outcome = diff_files(record("a.hiptrace", (0, 1, 2), 0), record("b.hiptrace", (1, 2, 0), 1e-7))
    assert outcome["results"]["error"] > 1e-4
    assert named(outcome) == []
