"""What XLA, which runs JAX's programs, tells of itself through call stacks and NVTX ranges.

It tunes each module as it compiles it, by trials on several threads. So each run has those in another order,
and may end up with other kernels under the same names.
"""

import re
from collections.abc import Hashable

from hiptrace.store.queries.ops import has_frame, marked_sites
from hiptrace.store.reader import Process

_TUNER = "xla::Autotuner::"
_MODULE = re.compile(r"XlaModule:#hlo_module=([^,#]+)")


def trial_sites(process: Process) -> set[int]:
    """The ids of the sites of the tuner's launches, copies and memsets."""
    return {
        site.id
        for site, _ in (process.site_counts() if has_frame(process, _TUNER) else ())
        if site.kind.moves_data
        and any((frame.function or "").startswith(_TUNER) for frame in process.stack(site.stack))
    }


def module_in(marker: str | None) -> str | None:
    found = _MODULE.search(marker or "")
    return found[1] if found else None


def kernels_by_module(process: Process, trials: set[int]) -> dict[str, list[Hashable]]:
    """In the order of their first launches. Another tiling may show in the grid, or only in the code."""
    modules: dict[str, dict[Hashable, None]] = {}
    for site, marker in marked_sites(process) if has_frame(process, "xla::") else ():
        if site.kernel and site.id not in trials and (module := module_in(marker)):
            tiling = site.geometry, site.shared, site.kernel.code.hash
            modules.setdefault(module, {})[site.kernel.name, tiling] = None
    return {module: list(kernels) for module, kernels in modules.items()}
