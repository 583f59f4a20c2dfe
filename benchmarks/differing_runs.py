"""Writes pairs of runs in which everything differs. `side` is 0 for A, 1 for B."""

from pathlib import Path

import numpy as np
from synthetic import SyntheticRun

from hiptrace.model.kernels import Code

_ELEMENTS = 256  # More than a sketch has sums, so that it is an estimate.
_KERNELS = 8
_JOBS = 16


def _rounded(values: np.ndarray, side: int) -> np.ndarray:
    """Turns each two values by an angle. That keeps their size, so noise neither dies nor explodes."""
    x, y = values.astype(np.float64 if side else np.float32).reshape(2, -1)
    return np.stack([0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y], axis=1).astype(np.float32).ravel()


def write_noisy(path: Path, launches: int, capture: str, side: int) -> Path:
    """Each launch reads one buffer and fills the other. B's kernels are built otherwise, and round less."""
    with SyntheticRun(path, seed=side, capture=capture) as run:
        source = run.upload(np.random.default_rng(0).normal(size=_ELEMENTS).astype(np.float32))
        target = run.upload(np.zeros(_ELEMENTS, np.float32))
        for launch in range(launches):
            name = f"stage{launch % _KERNELS}(float*, float const*, int)"
            with run.launch(name, target, source, _ELEMENTS, code=Code(f"build{side}")):
                target.values[:] = _rounded(source.values, side)
            source, target = target, source
        run.download(source)
    return path


def write_shuffled(path: Path, launches: int, side: int) -> Path:
    """Independent jobs share some kernels, and take their turns in a random order.

    They share a stream too. With more, the search for races would slow the equal runs and flatter the ratio.
    """
    order = np.random.default_rng(side).permutation(np.arange(launches) % _JOBS)
    with SyntheticRun(path, seed=side) as run:
        data = np.random.default_rng(0).normal(size=(_JOBS, _ELEMENTS)).astype(np.float32)
        buffers = [run.upload(values) for values in data]
        for job in order.tolist():
            with run.launch(f"stage{job % _KERNELS}(float*, int)", buffers[job], _ELEMENTS):
                buffers[job].values[:] = _rounded(buffers[job].values, 0)
        for buffer in buffers:
            run.download(buffer)
    return path


def write_scrambled(path: Path, launches: int, side: int) -> Path:
    """Random kernels take turns on one buffer, so each launch depends on all before it, and none agrees."""
    with SyntheticRun(path, seed=side) as run:
        buffer = run.upload(np.random.default_rng(0).normal(size=_ELEMENTS).astype(np.float32))
        for kernel in np.random.default_rng(side).integers(_KERNELS, size=launches).tolist():
            with run.launch(f"stage{kernel}(float*, int)", buffer, _ELEMENTS):
                buffer.values[:] = _rounded(np.roll(buffer.values, kernel), 0)
        run.download(buffer)
    return path


def write_arrays(path: Path, launches: int, size: int, dtype: np.dtype, side: int, *, in_place: bool) -> Path:
    """Each launch fills a large array. In B about half of its elements are rounded the other way."""
    values, noise, count = np.random.default_rng(0), np.random.default_rng(1), size // dtype.itemsize
    with SyntheticRun(path, seed=side) as run:
        array = run.allocate(count, dtype)
        for _ in range(launches):
            with run.launch("draw", array.tensor(), code=Code(f"build{side}")):
                array.values[:] = values.standard_normal(count, np.float32)
                bits = array.values.view(f"u{dtype.itemsize}")
                bits ^= noise.integers(1 + side, size=count, dtype=bits.dtype)
            array = array if in_place else run.allocate(count, dtype)
    return path
