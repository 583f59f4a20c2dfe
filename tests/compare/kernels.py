"""Small kernels for synthetic runs."""

import numpy as np

N = 256


def samples(seed=0, count=N, dtype=np.float32):
    return np.random.default_rng(seed).uniform(0.5, 1.5, count).astype(dtype)


def nudged(values):
    """One unit in the last place away."""
    return (values.view(f"u{values.itemsize}") + 1).view(values.dtype)


def apply(run, name, out, source, function, *scalars, wrong=None, count=None, **options):
    """out = function(source), with element `wrong` doubled."""
    with run.launch(
        f"{name}(float*, float const*{', int' * len(scalars)})", out, source, *scalars, **options
    ):
        result = function(source.values[:count])
        out.values[: len(result)] = result
        if wrong is not None:
            out.values[wrong] *= 2


def update(run, name, state, *scalars, wrong=None, count=None, **options):
    """An in-place step that neither grows nor loses an error quickly."""
    with run.launch(f"{name}(float*{', int' * len(scalars)})", state, *scalars, **options):
        state.values[:count] = state.values[:count] * np.float32(0.9999) + np.float32(0.001)
        if wrong is not None:
            state.values[wrong] *= 2


def double(values):
    return 2 * values
