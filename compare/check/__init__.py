"""Judges one run by itself, or against the user's references. A `Run` goes in, and a `CheckResult` comes out.

`checker` takes each op, in order, through the checks, which yield the `findings`:
- `numbers` follows NaN and Inf through memory. `regions` says where to look, `census` counts them there, and
  `specials` knows their bits. `causes` tells a launch that made one from a launch that passed it on, `trails`
  remembers whose they are, `downloads` sees them reach the host, and `origins` decides which are faults.
  `scaling` counts the training steps that overflowed. `unchecked` lists the data in which one could have
  gone unseen. `neighbours` says when an input's NaN may lie further on in its pool.
- `fill`: the NaN of `--fill nan`, where no write shows it. It and `neighbours` go by a launch's `lengths`.
- `transfers`: copies and memsets with a wrong result, and copies to the host of bytes that nothing wrote.
- `const`: writes through a const pointer. `strays`: writes to memory that the writer was not given. `writers`
  tells both who else may have written.
- `calls`: failed calls, and what was running at a crash.
- `trial`: one reference on one launch. `references` loads them, `expected` makes one from a NumPy file, and
  `launches` is the public view of a launch that they are given.
- `compare.races` is given each op too, and finds the missing waits.

Two hazards shape the checks. Fresh memory holds garbage, which may look like NaN, so `ledger` tracks what has
been written. And an operand runs to the end of its allocation, so in a pool it covers its neighbours, whose
changes are not its own. Missing evidence prevents `passed`, and a broken reference never blames the kernel.
"""
