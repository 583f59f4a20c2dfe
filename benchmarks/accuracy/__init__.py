"""How often `hiptrace diff` is right, on programs whose faults we planted ourselves.

A case is two recordings of one application. B differs from A by harmless changes, by a planted fault, or by
both. Its truth comes from how it was made, never from what hiptrace says about it.

    cases     a case, its truth, and how a folder keeps them
    scoring   what counts as right, and the diff that is scored
    table     the printed result
    hip_cases the applications in hip/, their harmless changes, and how they are recorded
    faults    draws a fault, and measures it against the noise
    journal   what an application says that its ops wrote
    torch_*   the PyTorch models, which need a GPU; `torch_plan` lists their changes and faults
    command   `scripts/bench accuracy`
"""
