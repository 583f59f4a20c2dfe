"""Decides which differences between two aligned runs an op made, and which it only inherited.

`walk` takes the pairs of ops in order, skipping in `bulk` over stretches that digests settle. `judge` takes a
pair of launches and `copies` a pair of copies: `inputs` finds out why an operand already differed, `scanning`
compares what was written, or `estimating` its sketches, and `blame` decides. An op whose inputs agree and
whose outputs do not is an origin. The bytes that it wrote get `marks`, by which later ops are known for its
victims.

Some differences mean nothing (`stale`, `noise`) until they reach a result (`promotion`, `deliveries`). All is
gathered in `findings`, and `coverage` adds what evidence was missing.
"""
