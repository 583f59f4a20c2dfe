"""What is known of the two runs' memory while one steers the other, and the writes to B's."""

from collections.abc import Generator, Iterator, Sequence

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.regions import tensors_of
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.gaps import by_pointer
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.facts.content import own_size
from hiptrace.compare.rules import Rules
from hiptrace.compare.steering.differences import Difference, Differences
from hiptrace.compare.steering.marks import Marks, Why
from hiptrace.compare.steering.memory import Memory
from hiptrace.compare.steering.remarks import Remarks
from hiptrace.model.declarations import TypeSource, declaration_of
from hiptrace.model.elements import ElementType
from hiptrace.model.ops import Op, Operand
from hiptrace.model.selectors import op_matches
from hiptrace.model.spans import Span, merged
from hiptrace.model.steering import Replacement, Write
from hiptrace.store.reader import Process

PROBED_BYTES = 1024
_DISTINCT_BYTES = 16  # Data with fewer byte values, such as a fill, agrees at too many places.


def replacement_of(pair: Pair, *, far: bool) -> Replacement:
    return Replacement(pair.b.position, pair.ops[0].number, pair.a.position, far)


class Patcher:
    def __init__(self, process: Process, rules: Rules, repair: Sequence[str], remarks: Remarks) -> None:
        self.side, self._rules = Side("A", process, rules), rules
        self.repair, self.remarks = repair, remarks
        self.memory = Memory(process.file, self.side.snapshots)
        self.differences, self.marks = Differences(self.side, self.memory), (Marks(), Marks())

    def floats_in(self, pair: Pair) -> ElementType | None:
        """The operand's type, if that is known, is the same in both runs, and has floats."""
        ours = self.side.types.type_of(pair.ops[0], pair.a)
        theirs = None if ours.source is TypeSource.USER else declaration_of(pair.ops[1], pair.b).typed
        if ours.source is TypeSource.GUESS or (theirs and theirs.element.dtype != ours.element.dtype):
            return None
        ignored = self._rules.treatment(pair.ops[0], pair.a).ignore
        return ours.element if ours.element.has_floats and not ignored else None

    def write(self, pair: Pair, difference: Difference) -> Generator[Write, bytes | None, bool]:
        """Returns whether it changed anything."""
        for offset, content in difference.patches:
            if (yield Write(pair.b.position, offset, content)) is None:
                self.remarks.note_failed_write(pair.ops[1])
                return False
        self.mark(pair, difference.spans, None)
        return bool(difference.patches)

    def mark(self, pair: Pair, spans: list[Span], why: Why | None) -> None:
        for marks, operand in zip(self.marks, (pair.a, pair.b), strict=True):
            marks.put(operand, spans, why, chosen=bool(self.repair))

    def mark_written(self, pair: Pair, why: Why | None) -> None:
        operands = pair.a, pair.b
        if why or any(marks.over(own, pair.size) for marks, own in zip(self.marks, operands, strict=True)):
            spans = (span for run, own in enumerate(operands) for span in self._changed(run, own, pair.size))
            self.mark(pair, merged(spans), why)

    def outputs_of(self, run: int, op: Op) -> Iterator[tuple[Operand, int, list[Span]]]:
        """Each with its own size and what changed there. In a pool it ends where the next output begins."""
        changed = [
            each
            for each in tensors_of([op])
            if each.operand.allocation is not None and each.operand.after not in (None, each.operand.before)
        ]
        writable = [
            each.operand for each in by_pointer(changed) if not declaration_of(op, each.operand).const
        ]
        for operand in writable:
            size = operand.size if operand.view else own_size(operand, writable)
            if spans := self._changed(run, operand, size):
                yield operand, size, spans

    def changes_of(self, pair: Pair) -> list[list[Span]]:
        """Roughly where each run's op wrote."""
        return [self._changed(run, own, pair.size) for run, own in enumerate((pair.a, pair.b))]

    def ends_of(self, pair: Pair) -> list[int]:
        """The last byte that each run's op has changed."""
        return [spans[-1][1] - 1 if spans else 0 for spans in self.changes_of(pair)]

    def is_telling(self, operand: Operand, start: int, stop: int | None = None) -> bool:
        """Whether A's output is so varied from there on that to agree with it means something."""
        content = self.side.after(operand)
        stop = start + PROBED_BYTES if stop is None else min(stop, start + PROBED_BYTES)
        return content is not None and len({*content.read(start, stop).tobytes()}) >= _DISTINCT_BYTES

    def is_named(self, op: Op) -> bool:
        """Whether its outputs are to be replaced."""
        return not self.repair or any(op_matches(pattern, op.site) for pattern in self.repair)

    def _changed(self, run: int, operand: Operand, size: int) -> list[Span]:
        if run:
            return self.differences.changed_in_b(operand.before, operand.after, operand.size, size)
        return changed_spans(self.side, operand, 0, size)
