"""Picks processes and ops from a run."""

import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import Op, OpKind, Site
from hiptrace.model.paths import short_name
from hiptrace.model.selectors import (
    LaunchRange,
    kernel_matches,
    module_matches,
    no_module_matched,
)
from hiptrace.store.reader import Process, Run
from hiptrace.store.slices import op_numbers


class FoundOp(NamedTuple):
    process_number: int
    process: Process
    op: Op


def numbered_processes(run: Run, wanted: int | None = None) -> dict[int, Process]:
    """The run's processes, or only the wanted one, by the numbers that --process takes."""
    found = run.numbered
    if wanted is None:
        return found
    if wanted not in found:
        raise HiptraceError(f"{run.path} has no process {wanted}", _choose_among(found))
    return {wanted: found[wanted]}


def find_op(run: Run, process: int | None, launch: int | None, number: int | None) -> FoundOp:
    """The op of that launch, or else with that number. It is an error if no process has it, or several do."""
    if launch is not None and number is not None:
        raise HiptraceError("a launch and --op each name an op", "give one of them")
    chosen = numbered_processes(run, process)
    wanted = f"op {number}" if launch is None else f"launch {launch}"
    found = {}
    for index, candidate in chosen.items():
        if op := candidate.op(max(number or 0, 0)) if launch is None else candidate.launch(launch):
            found[index] = FoundOp(index, candidate, op)
    if len(found) > 1:
        raise HiptraceError(f"{len(found)} processes of {run.path} have {wanted}", _choose_among(found))
    if not found:
        last = max((p.last_op if launch is None else p.launches for p in chosen.values()), default=0)
        name = shlex.quote(short_name(run.path))
        fix = f"the last is {last}; `hiptrace show {name} --ops` lists them" if last else "it has none at all"
        raise HiptraceError(f"{run.path} has no {wanted}", fix)
    return found.popitem()[1]


def find_compared_launch(a: Run, b: Run, process: int | None, launch: int) -> tuple[int, FoundOp]:
    """The side and op that a diff means by that launch: B's, unless only A has so many."""
    in_a, in_b = (any(each.launches >= launch for each in run.processes) for run in (a, b))
    side = int(in_b or not in_a)
    return side, find_op((a, b)[side], process, launch, None)


@dataclass(frozen=True)
class OpFilter:
    """Selects the ops that meet every condition. An empty collection sets no condition."""

    launches: LaunchRange = LaunchRange()  # noqa: RUF009 (a tuple)
    kernels: Collection[str] = ()
    kinds: Collection[OpKind] = ()
    streams: Collection[int] = ()
    modules: Collection[str] = ()

    def unmatched_modules(self, processes: Iterable[Process]) -> str | None:
        """A warning, if some glob matches no module in them."""
        sites = (site for process in processes for site, _ in process.site_counts())
        known = dict.fromkeys(site.scope.module for site in sites) if self.modules else {}
        idle = [glob for glob in self.modules if not any(module_matches(glob, each) for each in known)]
        return no_module_matched(idle, known) if idle else None

    def ops(self, process: Process) -> Iterator[Op]:
        numbers, passes = op_numbers(process, self.launches), lru_cache(65536)(self._passes)
        return (op for op in process.ops(numbers.start, numbers.stop - 1) if passes(op.site))

    def _passes(self, site: Site) -> bool:
        named = site.kernel and any(kernel_matches(pattern, site.kernel) for pattern in self.kernels)
        inside = any(module_matches(pattern, site.scope.module) for pattern in self.modules)
        return (
            bool(named or not self.kernels)
            and (inside or not self.modules)
            and (not self.kinds or site.kind in self.kinds)
            and (not self.streams or site.stream in self.streams)
        )


def _choose_among(numbers: Collection[int]) -> str:
    if not numbers:
        return "none of its processes used a GPU"
    listed = ", ".join(map(str, list(numbers)[:16])) + ", ..." * (len(numbers) > 16)
    return f"pass --process with one of {listed}"
