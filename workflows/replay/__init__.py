"""`hiptrace replay`: runs one recorded launch again, without its program.

`staging` cuts the launch loose from its run. Operands that overlap or touch become one buffer, so that they
stay as aliased as they were. With another run's inputs, which `partners` finds, the buffers are that run's,
whole: only the code, the grid and the scalars are the launch's own. `code` supplies the recorded code or a
rebuilt one.

`bench` lays the buffers out between guards, moves every pointer along, and has `child`, a process of its own,
run the kernel. That is the only place where hiptrace executes code from a run.

`probes` runs it again with one part after another poisoned, to see what it reads and writes, and `stale` does
so for memory that nothing had written. `verdict` decides. Another output counts against a kernel only if the
recorded kernels give their recorded outputs when replayed, since a recording may lack what a kernel reads.
"""
