"""Says which process, op, operand and memory of run A stands for which of run B. It knows nothing of blame.

The runs seldom match one for one: addresses differ, threads interleave in another order, a library tunes
itself or picks another kernel. `processes` pairs the processes by rank, and `workers` pairs the rest by their
`work`, which is read in `pages`. `pitches` gives their pitched memory one layout.

Each is then wrapped in a `Side`. The `aligner` takes ops from the `backlog` of each side and pairs them. In
doubt, a `search` looks ahead and ranks candidates by `scoring` their names, their data, and the `places`
that earlier pairs have shown to correspond. `operands` pairs the operands of two ops, and `context` lists
what else differs between them, such as a grid or a scalar. Long stretches that digests settle are paired in
`bulk`, or as `unordered` ones.

Wherever a pair of things is indexed by `run`, 0 is A and 1 is B.
"""
