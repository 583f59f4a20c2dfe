"""`hiptrace hunt`: finds a divergence by rerunning programs, with values only where they are needed.

`runner` records each command once with digests. The diff of those two runs is the survey. It has the whole
history of both runs, but sees only estimates of errors, and cannot tell some differences from garbage.
`search` decides what values to record. If all of them fit, one plain diff of those gives the verdict.

Otherwise `plan` lays windows over the steps that differ, and `inspection` compares each window's values. A
window lacks history, so it does not replace the survey. It gives the survey's origins their values, clears
what was only rounding or garbage, and adds an origin that was too small for a sketch. Steps that are left
over prevent `same`.

A rerun is another execution, and may not repeat the first: it may launch other kernels, or the difference may
stay away. `reruns` makes them and notices both. Values clear a difference only if they show it.

If memory changed between two ops that were given it, `strays` finds the launch that wrote it out of bounds.
Then `replays` gives the steps that are still in doubt the other run's inputs, which clears or confirms them.
If asked to, `confirm` does the same for every step, by steering one more run of the program.
"""
