"""Frameworks that keep their own pools. Usage: pool_trials.py NAME 0|1, where 1 is the changed variant."""

import os
import sys

CHANGED = bool(int(sys.argv[2]))


def jax_mlp():
    """Trains four layers for six steps. The variant passes another constant at the fifth."""
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = ".15"
    import jax
    import jax.numpy as jnp

    weights = [jax.random.normal(jax.random.key(i), (512, 512)) / 23 for i in range(4)]
    batch = jax.random.normal(jax.random.key(9), (256, 512))

    def loss(weights, scale):
        hidden = batch
        for layer in weights:
            hidden = jnp.tanh(hidden @ layer) * scale
        return (hidden**2).mean()

    @jax.jit
    def step(weights, scale):
        gradients = jax.grad(loss)(weights, scale)
        return [layer - 0.1 * gradient for layer, gradient in zip(weights, gradients, strict=True)]

    for turn in range(6):
        weights = step(weights, 1.5 if CHANGED and turn == 4 else 1.0)
    print(float(weights[0].sum()))


def cupy_stencil():
    """Smooths an array eight times, in a block that the pool splits. The variant's sixth weight is wrong."""
    import cupy

    cupy.empty(1 << 30, cupy.uint8)  # It goes back to the pool at once.
    field = cupy.sin(cupy.arange(100_000, dtype=cupy.float32))
    for turn in range(8):
        weight = cupy.float32(0.4 if CHANGED and turn == 5 else 0.5)
        field = (field + cupy.roll(field, 1)) * weight
    print(float(field.sum()))


globals()[sys.argv[1]]()
