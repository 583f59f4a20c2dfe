"""Remembers which outputs of B's own kernels have agreed with which of A's, and so finish a step."""

from collections.abc import Hashable
from typing import NamedTuple

from hiptrace.compare.steering.script import job_of
from hiptrace.model.ops import Op, Operand

_REMEMBERED = 1 << 16


class Counterpart(NamedTuple):
    """Where A has an output of B's."""

    job: Hashable
    position: int
    launches: int  # How many lie between the place and the op. Behind the place they count from -1.


class Precedents:
    """An output has None for good, once it was seen not to finish a step."""

    def __init__(self) -> None:
        self._by_site: dict[Hashable, Counterpart | None] = {}
        # A compiler that unrolls a loop gives each turn a site of its own. None too if the sites disagree.
        self._by_job: dict[Hashable, Counterpart | None] = {}
        self._at_several_sites: set[Hashable] = set()  # One alone may be a special first turn.

    def of(self, op: Op, operand: Operand) -> Counterpart | None:
        job = job_of(op), operand.position
        usual = self._by_job[job] if job in self._at_several_sites else None
        return self._by_site.get((op.site.id, operand.position), usual)

    def note(self, op: Op, operand: Operand, found: Counterpart | None) -> None:
        site, job = (op.site.id, operand.position), (job_of(op), operand.position)
        if len(self._by_site) > _REMEMBERED:
            self._by_site, self._by_job, self._at_several_sites = {}, {}, set()
        if job in self._by_job and site not in self._by_site:
            self._at_several_sites.add(job)
        if self._by_site.get(site, found):
            self._by_site[site] = found
        self._by_site.setdefault(site, None)
        self._by_job[job] = found if self._by_job.get(job, found) == found else None
