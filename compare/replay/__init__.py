"""What a replay works on and what it finds, as plain data. workflows/replay/ does the running.

`launch` is one launch cut loose from its run. `outputs` holds what a replay left against what was recorded,
and `results` is all that a replay has to tell.
"""
