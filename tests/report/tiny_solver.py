"""A small run of a solver, as plain HIP would make it."""

import numpy as np
from synthetic import SyntheticRun

FLUX, UPDATE = "flux(float*, float const*, int)", "update(float*, float const*)"
NASTY = (
    "</script><script>window.hacked=1</script><img src=x onerror=window.hacked=1><a href='//x'>{{7*7}}</a>"
)


def write_solver(path, *, fault=None, flux=FLUX, extra=False, **options):
    """20 steps. At the 12th, launch 23, `fault` spoils every 128th element from 43 on."""
    with SyntheticRun(path, seed=int(fault is not None), **options) as run:
        u, flow = run.upload(np.linspace(1, 2, 4096, dtype=np.float32)), run.allocate(4096)
        for step in range(1, 21):
            with run.launch(flux, flow, u, step):
                flow.values[:] = u.values / 8
                if fault is not None and step == 12:
                    flow.values[43::128] *= fault
            with run.launch(UPDATE, u, flow):
                u.values[:] += flow.values
        if extra:
            run.process.environment["HIP_VISIBLE_DEVICES"] = "3"
            with run.launch("probe(float const*)", u):
                pass
        run.download(u)
