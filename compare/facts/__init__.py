"""What can be known about one run by itself. Nothing here compares two.

- `types`: an operand's element type, and where that came from. `typed_process` adds the user's rules.
- `footprints`: what an op may read and write through each operand, and how that is known.
- `library_calls`: the call into a GPU library that made an op.
- `content`: which of an operand's elements an op changed.
- `history`: who last wrote some bytes, what lay at an address, and which bytes nothing has written.
- `clocks` and `blocking`: which ops were ordered. `concurrency`: whose digests may depend on timing.
- `waiting`: how much tracing made the program wait.
- `pointer_tables`: the launches that reached memory through pointers which digests could not follow.

Most cost a pass over the run, so they are worked out when first asked for.
"""
