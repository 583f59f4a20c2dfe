"""How much a kernel's other launches amplify the error of their inputs."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from hiptrace.compare.evidence.outputs import settled_error
from hiptrace.compare.evidence.records import Evidence, Output
from hiptrace.compare.values.allowance import allowance_for

_NEIGHBOURS = 24  # Launches on either side. A solver's gains drift as it converges.


class Peer(NamedTuple):
    """Another launch."""

    gain: float
    inherited: float  # The error of its inputs.
    step: int  # The id of its evidence.


class Gains:
    """Give it each step ahead of the fold, and `retire` each behind it."""

    def __init__(self) -> None:
        self._past: defaultdict[Hashable, deque[Peer]] = defaultdict(lambda: deque(maxlen=_NEIGHBOURS))
        self._coming: defaultdict[Hashable, deque[Peer]] = defaultdict(deque)

    def add(self, evidence: Evidence) -> None:
        inputs = settled_error(evidence)
        for key, output in _keyed(evidence) if inputs.whole < math.inf else ():
            if output.mismatch and not output.trace.work:
                found = allowance_for(output.mismatch, inputs, evidence.arithmetic)
                self._coming[key].append(Peer(found.gain, found.inherited, id(evidence)))

    def retire(self, evidence: Evidence) -> None:
        for key, _ in _keyed(evidence):
            coming = self._coming.get(key)
            if coming and coming[0].step == id(evidence):
                self._past[key].append(coming.popleft())

    def others(self, evidence: Evidence, output: Output) -> list[Peer]:
        """In rising order of gain."""
        key = _key(evidence, output)
        coming = (
            each for each in islice(self._coming.get(key, ()), _NEIGHBOURS + 1) if each.step != id(evidence)
        )
        return sorted([*self._past.get(key, ()), *coming])


def _keyed(evidence: Evidence) -> Iterator[tuple[Hashable, Output]]:
    return ((_key(evidence, output), output) for output in evidence.outputs if not evidence.is_copy)


def _key(evidence: Evidence, output: Output) -> Hashable:
    """A library picks its kernels by size, so an operator goes by its own name."""
    op, operand = evidence.op, output.pair.b
    if operand.view and op.site.scope.operators:
        return op.site.scope.operators, operand.view.name
    return op.name, operand.path if evidence.in_turn else None
