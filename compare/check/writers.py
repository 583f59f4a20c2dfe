"""Who else may have changed memory, before an op is blamed for it."""

from functools import cached_property

from hiptrace.compare.facts.concurrency import Contested, find_accompanied, find_contested
from hiptrace.compare.facts.pointer_tables import find_blind_launches
from hiptrace.model.ops import Edge, MemoryKind, Op
from hiptrace.store.reader import Process


class OtherWriters:
    """Each answer names one for a message, or is None if the run knows of none."""

    def __init__(self, process: Process, *, has_peers: bool) -> None:
        self._process, self._has_peers = process, has_peers

    def is_open(self, allocation: int) -> bool:
        """Whether it is meant to be written without any op of this process."""
        kind = self._process.allocation(allocation).kind
        # CUDA's __managed__ variables are symbols too.
        may_be_managed = kind is MemoryKind.SYMBOL and self._process.info.platform == "cuda"
        return kind.host_visible or may_be_managed or kind is MemoryKind.IMPORTED

    def of(self, allocation: int) -> str | None:
        """One that needs no op of this process."""
        if self.is_open(allocation):
            return "the host or another process"
        if self._process.allocation(allocation).kind is MemoryKind.VIRTUAL:
            return "another mapping of that memory"
        return "another process" if self._may_share else None

    def contested(self, allocation: int) -> set[int]:
        """The ops whose digests of it may show what another stream wrote meanwhile."""
        return self._contested.by_allocation.get(allocation, set())

    @cached_property
    def _contested(self) -> Contested:
        return find_contested(self._process, set())

    def during(self, op: Op, allocation: int) -> str | None:
        """While an op ran that was not waited for."""
        if other := self.of(allocation):
            return other
        if op.number in self.blind_launches:
            return "a pointer that digests cannot follow"
        return "another stream" if op.number in self._accompanied else None

    @cached_property
    def blind_launches(self) -> set[int]:
        return set(find_blind_launches(self._process).tolist())

    @cached_property
    def _accompanied(self) -> set[int]:
        return find_accompanied(self._process)

    @cached_property
    def _may_share(self) -> bool:
        """A run does not say which memory was exported, nor show every buffer that MPI was given."""
        if self._has_peers or self._process.info.rank is not None:
            return True
        return any(site.edge is Edge.HOST_ACCESS for site, _ in self._process.site_counts())
