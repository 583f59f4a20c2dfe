"""Decides, from the evidence about each step, which made a difference and which only inherited it.

`rules` are pure functions that give the reason for one output's error. `gains` knows how much a kernel's
other launches amplify theirs. The `fold` applies the rules to each step in turn, and follows the `lineage` of
each difference from where it began. It sets each status, by the `rulings` on a step's outputs, and has
`holding` keep a step until its output is known to be a result. `describe` makes what a reader sees.

The `findings` of each pair of processes come together in the `verdict`, with the `coverage` that it rests on.
"""
