"""Decides, from the evidence about each step, which made a difference and which only inherited it.

`rules` are pure functions that give the reason for one output's error. `gains` knows how much a kernel's other
launches amplify theirs. The `fold` applies the rules to each step in turn, and follows each difference's
`lineage` from where it began. It alone sets an op's status. `describe` turns evidence into what a reader sees.

The `findings` of each pair of processes come together in the `verdict`, with the `coverage` that it rests on.
"""
