"""Steers a running program, B, by a recorded one, A: gives each of B's steps the inputs that A's had.

The recorder shows the `guide` each op before it runs, and again afterwards. The `follower` finds the op's
partner in the `script` of A's ops. Unlike a diff it cannot see what B will do next, so it pairs only on
evidence, and otherwise leaves the op alone. `memory` has B's bytes, `differences` compares them with A's, and
`marks` remembers what still differs.

A wrong write would plant a fault, which the diff would then blame on an innocent op. So there are two cases:

- Values that differ only by rounding are replaced wherever they are found. Even if B's step is not finished,
  or they are some other step's, that does no more harm than the rounding did.
- Values that are further off are replaced only where both runs are known to have done the same job.
  Otherwise they may be unfinished, other parts of one total, or the same list in another order. `paired`
  decides this for an op that has a partner, and `unpaired` for a kernel of B's own, by its `precedents`.
  docs/experiments.md lists the cases.
"""
