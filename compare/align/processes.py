"""Pairs the processes of two runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from hiptrace.compare.align.workers import match_workers
from hiptrace.compare.results import Pairing
from hiptrace.store.reader import Process, Run

_NAMED = 8


def pair_processes(
    a: Run, b: Run, agree: Callable[[Pairing], bool] = lambda _: False
) -> tuple[list[Pairing], list[str]]:
    """By rank, then by command, then by their work. Also says what this leaves without a partner.

    `agree` compares two processes in full, for where rounding hides which belong together.
    """
    active = [[index for index, p in enumerate(run.processes) if moves_data(p)] for run in (a, b)]
    numbers = [list(run.numbered) for run in (a, b)]
    by_rank = defaultdict[int | None, tuple[list[int], list[int]]](lambda: ([], []))
    for side, run in enumerate((a, b)):
        for index in active[side]:
            by_rank[run.processes[index].info.rank][side].append(index)
    if len(active[0]) == len(active[1]) == 1 and None in by_rank:
        by_rank.clear()
        by_rank[None] = active[0], active[1]

    def pair_within(rank: int | None, ours: list[int], theirs: list[int]) -> Iterator[Pairing]:
        def pairing(x: int, y: int) -> Pairing:
            hosts = a.processes[ours[x]].info.host, b.processes[theirs[y]].info.host
            return Pairing(
                ours[x], theirs[y], rank, (numbers[0][ours[x]], numbers[1][theirs[y]]), hosts=hosts
            )

        if len(ours) == len(theirs) == 1:
            yield pairing(0, 0)
        elif ours and theirs:
            processes = [a.processes[index] for index in ours], [b.processes[index] for index in theirs]
            for match in match_workers(*processes, lambda x, y: agree(pairing(x, y))):
                yield pairing(match.a, match.b)._replace(
                    interchangeable=match.interchangeable, ends=match.ends
                )

    found = (pairing for rank, indices in by_rank.items() for pairing in pair_within(rank, *indices))
    pairings = sorted(found, key=lambda pairing: pairing.a)
    gaps = list(_parted(b, pairings))
    for side, run in enumerate((a, b)):
        lone = sorted(set(active[side]) - {(pairing.a, pairing.b)[side] for pairing in pairings})
        gaps += [f"{_name(run.processes[index])} is only in {'AB'[side]}" for index in lone[:_NAMED]]
    return pairings, gaps


def _parted(b: Run, pairings: list[Pairing]) -> Iterator[str]:
    if parted := [(pairing, pairing.ends[1]) for pairing in pairings if pairing.ends]:
        (first, end), others = parted[0], len(parted) - 1
        launch = 1 + (end and b.processes[first.b].launches_by(end))
        where = f"B's process {first.numbers[1]} from launch {launch:,} on" + f", and {others:,} more" * bool(
            others
        )
        yield (
            f"workers cannot be paired, as they seem to have taken other tasks in each run ({where});"
            " use one worker, or give each the same tasks in both runs"
        )


def moves_data(process: Process) -> bool:
    return process.launches > 0 or any(site.kind.moves_data for site, _ in process.site_counts())


def _name(process: Process) -> str:
    if process.info.rank is not None:
        return f"rank {process.info.rank}"
    return f"process {process.info.pid} ({' '.join(process.info.command)[:60]})"
