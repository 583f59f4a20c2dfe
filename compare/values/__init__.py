"""How two arrays differ. These are pure functions of arrays, and know nothing of ops or runs.

A `Tolerance` says how close values must be. `ValueComparer` takes two arrays a block at a time, has `scalars`
measure each field of the element type, and sums the result up in a `Mismatch`. `patterns` puts the places and
values of the wrong elements into words. `words` reads a struct whose layout is unknown. `estimates` judges
two arrays by their sketches alone.
"""
