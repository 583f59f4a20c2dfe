"""Measures each step of two aligned runs. It says what differs and by how much, never who is to blame.

`walk` takes the steps in order, and gives out their `records`. For a step, `launches` or `copies` has
`outputs` compare what it wrote, through `scanning` for values and `estimating` for sketches. Each difference
is a trace, which the `ledger` keeps on the bytes that hold it. `inputs` finds those traces again under a
later step's operands, and `arrivals` finds the data that no step left there. A large output is `kept` in
memory if a later step will soon need it as its old content.

What only one run wrote cannot be compared at once. `gaps` carries it along until a paired op is given it in
both runs, and only then makes a step of the ops that led there. So a workspace or a trial is never compared.

Evidence that is costly is gathered only for a step that exceeds its allowance: whether its output was made
from `garbage`, is an `echo` of its inputs' noise, or is one of other `stages` or `lists` of the same job.
In a long run, `routine` passes over plain noise, which `batches` measures for many launches of known `forms`.
`deliveries` watches what the host gets, `doubts` what digests leave open, and `uncompared` the rest.
"""
