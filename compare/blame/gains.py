"""How much a kernel's other launches amplify the error of their inputs."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from hiptrace.compare.evidence.forms import Slot
from hiptrace.compare.evidence.outputs import output_name, settled_error
from hiptrace.compare.evidence.records import Evidence, Output, Trace
from hiptrace.compare.evidence.routine import Routine
from hiptrace.compare.values.allowance import (
    GAIN,
    STEEPEST,
    Allowance,
    Arithmetic,
    Error,
    allowance_for,
    largest,
)
from hiptrace.compare.values.mismatch import Mismatch

_NEIGHBOURS = 24  # Launches on either side. A solver's gains drift as it converges.


class _Launch:
    """Few steps ask for their peers, so its gain is worked out only then."""

    def __init__(
        self, step: Evidence | None, measures: tuple[Mismatch, Error, Arithmetic], others: float
    ) -> None:
        """`others` is the largest error of the inputs that are not also the output."""
        self.step, self._measures = step, measures  # The step is kept until it is retired.
        # Whether the output's own old error was by far the largest going in. If that is simply overwritten,
        # the gain comes out near 1, however much the kernel amplifies its other inputs.
        self.masked = measures[1].whole > GAIN * others

    @cached_property
    def _allowance(self) -> Allowance:
        return allowance_for(*self._measures)

    @property
    def gain(self) -> float:
        return self._allowance.gain

    @property
    def inherited(self) -> float:
        """The error of its inputs."""
        return self._allowance.inherited


_Known = _Launch | tuple[Routine, tuple[Slot, Trace, Mismatch]]  # A routine step goes with one output.


class Peers(NamedTuple):
    """A kernel's other launches."""

    gains: list[float]  # In rising order.
    # The highest gain on inputs whose error is of another size. A fault adds as much whatever that error
    # is, so only amplification gives two such launches the same gain.
    proven: float

    def usual(self, share: float) -> float:
        """The gain that this share of them stay within, or else the proven one."""
        listed = self.gains[int(len(self.gains) * share)] if self.gains else 0
        return max(min(listed, STEEPEST), self.proven)


class Gains:
    """Give it each step ahead of the fold, and `retire` each behind it."""

    def __init__(self) -> None:
        self._past: defaultdict[Hashable, deque[_Known]] = defaultdict(lambda: deque(maxlen=_NEIGHBOURS))
        self._coming: defaultdict[Hashable, deque[_Known]] = defaultdict(deque)

    def add(self, evidence: Evidence) -> None:
        for key, output in _keyed(evidence):
            if not output.trace.work and (launch := _measure(evidence, output)):
                self._coming[key].append(launch)

    def retire(self, evidence: Evidence) -> None:
        for key, _ in _keyed(evidence):
            coming = self._coming.get(key)
            if coming and isinstance(coming[0], _Launch) and coming[0].step is evidence:
                coming[0].step = None
                self._past[key].append(coming.popleft())

    def add_routine(self, steps: list[Routine]) -> None:
        for step in steps:
            for output in step.outputs:
                self._coming[output[0].name].append((step, output))

    def retire_routine(self, steps: list[Routine]) -> None:
        for step in steps:
            for slot, _, _ in step.outputs:
                coming = self._coming[slot.name]
                if coming and isinstance(coming[0], tuple) and coming[0][0] is step:
                    self._past[slot.name].append(coming.popleft())

    def peers(self, evidence: Evidence, output: Output) -> Peers:
        key, own = _key(evidence, output), _measure(evidence, output)
        nearby = (*self._past.get(key, ()), *islice(self._coming.get(key, ()), _NEIGHBOURS + 1))
        others = [each for each in map(_as_launch, nearby) if each.step is not evidence]
        level, masked = (own.inherited, own.masked) if own else (0, False)
        # A masked gain is only a lower bound. So an unmasked launch is not held against low masked gains,
        # and a masked launch is not excused by a high unmasked one.
        others = [each for each in others if masked or not each.masked or each.gain > GAIN]
        witnesses = (
            each.gain
            for each in others
            if each.masked >= masked and not level / GAIN <= each.inherited <= level * GAIN
        )
        return Peers(sorted(each.gain for each in others), min(max(witnesses, default=0), STEEPEST))


def _measure(evidence: Evidence, output: Output) -> _Launch | None:
    inputs = settled_error(evidence)
    if output.mismatch is None or inputs.whole == math.inf:
        return None
    others = (
        item.error.whole for item in evidence.inputs if item.pair is not output.pair and not item.trace.work
    )
    return _Launch(evidence, (output.mismatch, inputs, evidence.arithmetic), max(others, default=0))


def _as_launch(known: _Known) -> _Launch:
    if isinstance(known, _Launch):
        return known
    step, (own, _, mismatch) = known
    inputs = largest(trace.error for _, trace in step.inputs)
    others = max((trace.error.whole for slot, trace in step.inputs if slot is not own), default=0)
    return _Launch(None, (mismatch, inputs, step.form.arithmetic), others)


def _keyed(evidence: Evidence) -> Iterator[tuple[Hashable, Output]]:
    return ((_key(evidence, output), output) for output in evidence.outputs if not evidence.is_copy)


def _key(evidence: Evidence, output: Output) -> Hashable:
    return output_name(evidence.op, output.pair.b, in_turn=evidence.in_turn)
