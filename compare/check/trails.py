"""Remembers where in memory the NaN and Inf of each origin may lie."""

from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import NamedTuple

from hiptrace.compare.check.findings import Check
from hiptrace.compare.check.origins import Origin
from hiptrace.model.declarations import Typed
from hiptrace.model.ops import Op, Operand, OpKind
from hiptrace.model.spans import Span

# Limits on memory, since tensors have no op that frees them. What is forgotten is no longer accounted for.
_ALLOCATIONS = 16384
_MARKS = 32  # For each allocation.


@dataclass(eq=False, slots=True)
class Mark:
    """It says whose they are. Whether any are still there, only the content says."""

    allocation: int | None
    span: Span
    check: Check
    typed: Typed | None
    origin: Origin
    writer: Op
    sure: bool  # False if they may be garbage that the writer left.

    def is_within(self, span: Span) -> bool:
        return span[0] <= self.span[0] and self.span[1] <= span[1]


class _Upload(NamedTuple):
    op: int
    digest: bytes | None
    by_launch: bool  # One that the user ignores, and so vouches for.


class Trails:
    def __init__(self) -> None:
        self._marks: OrderedDict[int | None, list[Mark]] = OrderedDict()  # The latest first.
        self._uploads: OrderedDict[int | None, _Upload] = OrderedDict()  # The last copy from the host.
        self._last_gap = 0

    def __bool__(self) -> bool:
        return bool(self._marks)

    def within(self, allocation: int | None, span: Span) -> list[Mark]:
        return [m for m in self._marks.get(allocation, ()) if m.span[0] < span[1] and span[0] < m.span[1]]

    def add(self, mark: Mark) -> None:
        others = self._marks.pop(mark.allocation, [])
        kept = (each for each in others if each.check is not mark.check or not each.is_within(mark.span))
        self._marks[mark.allocation] = [mark, *kept][:_MARKS]
        if len(self._marks) > _ALLOCATIONS:
            self._marks.popitem(last=False)

    def clear(self, allocation: int | None, span: Span, spared: tuple[Check, ...] = ()) -> None:
        if marks := self._marks.get(allocation):
            marks[:] = [each for each in marks if each.check in spared or not each.is_within(span)]
            if not marks:
                del self._marks[allocation]

    def copy(self, src: Operand, dst: Operand) -> list[Mark]:
        """Follows a copy within the device, and gives the new marks."""
        span, marks = (dst.offset, dst.offset + dst.size), []
        for mark in reversed(self.within(src.allocation, (src.offset, src.offset + src.size))):
            marks.append(replace(mark, allocation=dst.allocation, span=span))
        self.clear(dst.allocation, span)
        for mark in marks:
            self.add(mark)
        if upload := self._uploads.get(src.allocation):
            self._note(dst.allocation, upload)
        return marks

    def upload(self, op: Op, dst: Operand) -> None:
        self.clear(dst.allocation, (dst.offset, dst.offset + dst.size))
        self._note(dst.allocation, _Upload(op.number, dst.after, op.site.kind is OpKind.LAUNCH))

    def is_uploaded(self, operand: Operand, *, intact: bool = False) -> bool:
        """Whether what no mark accounts for came from the host. With `intact`, it must be all there is."""
        upload = self._uploads.get(operand.allocation)
        if upload is None:
            return False
        return upload.digest == operand.before or (not intact and upload.op > self._last_gap)

    def is_vouched_for(self, operand: Operand) -> bool:
        upload = self._uploads.get(operand.allocation)
        return upload is not None and upload.by_launch

    def lose_sight(self, allocation: int | None) -> None:
        """Something wrote there in which a NaN might have gone unseen."""
        self._uploads.pop(allocation, None)

    def lose_sight_of_all(self, op: Op) -> None:
        self._last_gap = op.number

    def _note(self, allocation: int | None, upload: _Upload) -> None:
        self._uploads.pop(allocation, None)
        self._uploads[allocation] = upload
        if len(self._uploads) > _ALLOCATIONS:
            self._uploads.popitem(last=False)
