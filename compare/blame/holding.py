"""Keeps the steps that would be blamed, were it known that their output is a result, until that shows."""

from collections.abc import Sequence
from weakref import WeakSet

from hiptrace.compare.blame.lineage import Held, Lineage
from hiptrace.compare.blame.rules import Source
from hiptrace.compare.evidence.records import Access, Evidence, Input, Nature, Output, Trace
from hiptrace.compare.results import OpResult

_LASTING = 256  # A difference that this many steps have passed on is no partial result.
_Meeting = tuple[str, str, str]  # A held op's name, a kernel that was given its output, and the operand.


class Holding:
    def __init__(self) -> None:
        self._unread: dict[Trace, Sequence[Held]] = {}  # Left by ops that are known to do the same job.
        self._completed: WeakSet[Trace] = WeakSet()
        self._last: Held | None = None
        self._harmless: dict[_Meeting, set[int]] = {}  # With the words of a struct that differed.

    def sources_for(self, evidence: Evidence, result: OpResult, sources: list[Source]) -> list[Source]:
        """Without what has been made good, or what the step may not read and has met before with no harm."""
        for item in evidence.inputs if evidence.a and evidence.b else ():
            self._unread.pop(item.completes or item.trace, None)
            if item.completes:
                self._completed.add(item.completes)
        current = (each for each in sources if each.item.pair or each.item.trace not in self._completed)
        return [each for each in current if not self._is_harmless(each, result)]

    def _is_harmless(self, source: Source, reader: OpResult) -> bool:
        item, waiting = source.item, source.lineage.waiting
        if not waiting or item.access not in (Access.MAYBE, Access.PADDING):
            return False
        known = (self._harmless.get(_meeting(held, reader, item)) for held in waiting)
        return all(words is not None and words >= item.words for words in known)

    def note_harmless(self, reader: OpResult, sources: Sequence[Source]) -> None:
        """The step's output agrees despite these."""
        for item, lineage in sources:
            for held in lineage.waiting:
                self._harmless.setdefault(_meeting(held, reader, item), set()).update(item.words)

    def follow(self, evidence: Evidence, output: Output, lineage: Lineage, result: OpResult) -> list[Held]:
        """Takes in a launch's output. Returns the held steps whose difference has now lasted too long."""
        if not (lineage.waiting and evidence.in_turn and evidence.op.site.kernel):
            return []
        self._last = next((held for held in lineage.waiting if held.result is result), self._last)
        if output.trace.nature is Nature.GARBLED:  # Work on padding goes on harmlessly for ever.
            return []
        if output.pair.sure and not evidence.may_be_trial:
            self._unread[output.trace] = lineage.waiting
        for held in lineage.waiting:
            held.result.victims += held.result is not result and output is evidence.outputs[0]
        return [held for held in lineage.waiting if held.result.victims > _LASTING]

    def left_at_end(self, last_paired: int) -> list[Held]:
        """The last op's output is a result. So is any that no op read, unless such output was harmless."""
        harmless = {name for name, *_ in self._harmless}
        unread = [held for own in self._unread.values() for held in own if held.result.name not in harmless]
        return [self._last, *unread] if self._last and self._last.result.op.number == last_paired else unread


def _meeting(held: Held, reader: OpResult, item: Input) -> _Meeting:
    return held.result.name, reader.name, item.pair.a.path if item.pair else ""
