"""Finds where two runs first disagree, or what is wrong with one.

`diff` is the way in. It pairs the processes of the runs and walks each pair: `align` says which op of A is
which op of B, `values` measures how their operands differ, and `blame` decides whether an op made a
difference or only inherited it. `facts` answers questions about one run for all of them. What comes out is
the plain data of `results` and `reasons`, which outlives the runs' files; `detail` goes back to them for one
operand's wrong indices.

`check` judges a single run, and `races` finds the missing waits in one, for both.
`config` turns options and hiptrace.toml into the `rules` that both follow.

Runs may be far larger than memory, so ops are read a page at a time, values a block at a time, and no more
than a few numbers are kept for each op or allocation.
"""
