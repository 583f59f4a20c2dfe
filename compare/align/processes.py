"""Pairs the processes of two runs."""

from collections import defaultdict
from collections.abc import Callable

from hiptrace.compare.results import Pairing
from hiptrace.model.selectors import process_numbers
from hiptrace.store.reader import Process, Run


def pair_processes(a: Run, b: Run) -> tuple[list[Pairing], list[str]]:
    """By rank, then by command and first data, then in order. Also names those left without a partner."""
    left = [[index for index, p in enumerate(run.processes) if _moves_data(p)] for run in (a, b)]
    keys: list[Callable[[Process], object]] = [_first_data, _arguments, _first_kernel, lambda process: None]
    pairings = []
    numbers = [process_numbers([process.info.rank for process in run.processes]) for run in (a, b)]

    def pairing(x: int, y: int, rank: int | None) -> Pairing:
        return Pairing(x, y, rank, (numbers[0][x], numbers[1][y]))

    if len(left[0]) == len(left[1]) == 1 and None in (
        a.processes[left[0][0]].info.rank,
        b.processes[left[1][0]].info.rank,
    ):
        return [pairing(left[0][0], left[1][0], None)], []
    for key in keys:
        waiting = defaultdict(list)
        for index in left[1]:
            waiting[b.processes[index].info.rank, key(b.processes[index])].append(index)
        for index in list(left[0]):
            rank = a.processes[index].info.rank
            if partners := waiting[rank, key(a.processes[index])]:
                pairings.append(pairing(index, partners.pop(0), rank))
                left[0].remove(index)
                left[1].remove(pairings[-1].b)
    unpaired = [
        f"{_name(run.processes[index])} is only in {label}"
        for label, run, indices in zip("AB", (a, b), left, strict=True)
        for index in indices[:8]
    ]
    return sorted(pairings, key=lambda each: each.a), unpaired


def _moves_data(process: Process) -> bool:
    return process.launches > 0 or any(site.kind.moves_data for site, _ in process.site_counts())


def _first_data(process: Process) -> object:
    launch = process.launch(1)
    return _arguments(process), launch and (launch.name, tuple(operand.after for operand in launch.operands))


def _arguments(process: Process) -> object:
    return tuple(process.info.command[1:]), _first_kernel(process)


def _first_kernel(process: Process) -> object:
    launch = process.launch(1)
    return launch and launch.name


def _name(process: Process) -> str:
    if process.info.rank is not None:
        return f"rank {process.info.rank}"
    return f"process {process.info.pid} ({' '.join(process.info.command)[:60]})"
