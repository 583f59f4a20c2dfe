"""Finds missing waits in one run: two ops with no order between them, on the same memory, where one writes.

The order comes from the program's own calls (`facts.clocks`), so a race shows whether or not it fired.

- `accesses` says which memory an op uses, and how well that is known. `arrays` gives a pointer a length.
- `overlap` decides whether two accesses meet: surely, perhaps, or not.
- `pending` keeps the accesses that the host has not yet waited for, by address. Where it must drop one,
  `forgotten` keeps its place, so that the verdict can say if a race may have gone unseen. `turns` keeps a
  loop's earlier writes to one range, and their union in one of `byte_sets`.
- `loans` knows when the host has changed memory under an op. `refills` finds such changes in format 1.
- `signals` knows the kernels that may order themselves through memory.
- `finder` takes each op through those, but for what `shortcuts` rules out. `tally` makes the `records`.

The hazard is that a kernel's pointer has no length. So a race is proven only by what is declared or measured.
Anything less is unproven, and only a warning.
"""
