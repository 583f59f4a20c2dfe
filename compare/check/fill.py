"""Follows the fill of `record --fill nan` where no write shows it.

Arithmetic keeps a NaN's bits. So a kernel that adds to the fill, or carries it into a fresh output, changes
no byte. A signalling NaN would change, but no bytes are one in float32 and also a NaN in fp8.

What shows instead is an *idle* launch: one that changed nothing, though it was given the fill to write. If
all of that array then reaches the host, the launch fails. Where only a part is the fill, that is padding if
the launch's counts say so. Otherwise it depends on what the host reads, which is not seen.

In integers the fill is -1, which a launch may well write. So they make no launch idle.
"""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hiptrace.compare.check.findings import Check, Finding, Severity
from hiptrace.compare.check.ledger import Ledger, is_unseen
from hiptrace.compare.check.lengths import counts_of, is_product
from hiptrace.compare.check.regions import Region, memory_kind, regions_of
from hiptrace.compare.check.specials import typed_specials
from hiptrace.compare.check.transfers import copied_bytes, digest_of_fill
from hiptrace.compare.facts.content import blocks
from hiptrace.compare.facts.pools import ends_early
from hiptrace.compare.facts.spared import saving_of
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.declarations import Typed
from hiptrace.model.ops import Op, Operand, OpKind, Role
from hiptrace.model.selectors import bare_name
from hiptrace.model.spans import Span
from hiptrace.model.tensors import Use

_BYTE, _WORD = 0xFF, 4
_ALLOCATIONS, _ARRAYS = 16384, 4096  # Limits on memory. The second is for each allocation.
_COUNTER_BYTES = 64  # An array this small may hold a count.


class _Use(NamedTuple):
    op: Op
    region: Region

    def __str__(self) -> str:
        return f"{self.region.operand.path} of launch {self.op.launch}, {bare_name(self.op.name)}"


class _Idle(NamedTuple):
    use: _Use
    source: str | None  # An input that held the fill too.
    had_work: bool  # False if one of its counts is 0, so that it may rightly have written nothing.

    def finding(self, severity: Severity, outcome: str) -> Finding:
        op, region = self.use
        how = (
            f"passed on the fill of {self.source}" if self.source else "added to memory that nothing cleared"
        )
        message = f"still holds the fill of --fill nan, so the launch {how}, or did not write it"
        typed = region.declaration.typed
        return Finding(Check.UNWRITTEN, severity, op, message, region.operand.path, typed, notes=[outcome])


@dataclass
class _Array:
    """The memory from one pointer that launches were given, up to the next."""

    writer: _Use | None = None  # The last launch that could write it.
    idle: _Idle | None = None  # Why it still begins with the fill.
    busy: set[str] = field(default_factory=set)  # Kernels that had an effect. Their repeats may have none.
    is_copy: bool = False  # A copy brought the fill here, so the ledger has it as written.
    is_ignored: bool = False


class _Found(NamedTuple):
    """The fill in a part of a copy's source. All are in bytes."""

    size: int
    first: int  # From the part's start.
    copied: int


class FillCheck:
    """Give `add` each op, before the ledger hears what it wrote. Then call `finish`."""

    def __init__(self, source: TypedProcess, ledger: Ledger) -> None:
        self._source, self._ledger = source, ledger
        self._arrays: OrderedDict[int | None, dict[int, _Array]] = OrderedDict()  # By allocation and offset.
        self._readers: dict[int, _Idle] = {}  # By op, the idle launch whose array it was the first to use.
        self._read: set[int] = set()  # The numbers of those idle launches.
        self._gaps: dict[int, str] = {}  # By the op that they are about.

    @property
    def gaps(self) -> list[str]:
        return list(self._gaps.values())[:1]

    def add(self, op: Op) -> Iterator[Finding]:
        if is_unseen(op):
            self._arrays.clear()
        elif op.site.kind is OpKind.LAUNCH and not op.status:
            self._launch(op)
        elif op.site.kind.moves_data and not op.status:
            yield from self._transfer(op)

    def behind(self, finding: Finding) -> Iterator[Finding]:
        """The idle launch, if there is one, whose fill became the NaN of this finding."""
        is_nan = finding.check is Check.NAN and finding.severity is Severity.FAILURE
        if is_nan and (idle := self._readers.get(finding.op.number)):
            yield self._fail(idle, f"it led to NaN in launch {finding.op.launch}")

    def finish(self) -> Iterator[Finding]:
        for allocation, arrays in self._arrays.items():
            for idle in (array.idle for array in arrays.values() if array.idle and array.idle.had_work):
                if self._source.process.allocation(allocation or 0).kind.host_visible:
                    self._cannot_tell(idle.use, "lies in memory that the host can read", "the host")
                    yield idle.finding(Severity.WARNING, "the host can read it")

    def _launch(self, op: Op) -> None:
        uses = [(_Use(op, each), self._array(each.operand)) for each in self._regions(op)]
        had_effect = not all(self._is_unchanged(op, each) for each in op.operands)
        for use, array in uses:
            operand = use.region.operand
            array.is_ignored |= self._source.rules.treatment(op, operand).ignore
            if array.idle and (array.is_ignored or not self._begins_with_fill(operand, operand.after)):
                array.idle = None
            if _is_writable(use.region):
                array.writer = use
                array.busy.update([op.name] * had_effect)
            if had_effect and array.idle and array.idle.had_work:
                self._note_reader(use, array.idle)
        if not had_effect:
            self._note_idle([each for each in uses if self._is_unwritten(*each)])

    def _is_unchanged(self, op: Op, operand: Operand) -> bool:
        """Not if its digest was spared, or it covers only a part of what the launch can reach in a pool."""
        is_whole = not (saving_of(op, operand) or ends_early(self._source.process, operand))
        return operand.before is not None and operand.before == operand.after and is_whole

    def _note_idle(self, unwritten: list[tuple[_Use, _Array]]) -> None:
        """Of a chain of idle launches, the first stands for the rest."""
        inputs = (use.region.operand.path for use, _ in unwritten if not _is_writable(use.region))
        source = next(inputs, None)
        earlier = min((a.idle for _, a in unwritten if a.idle), key=lambda i: i.use.op.number, default=None)
        for use, array in unwritten:
            if _is_writable(use.region) and use.op.name not in array.busy:
                had_work = use.region.is_declared or 0 not in self._counts(use.op)
                if not array.idle or (had_work and not array.idle.had_work):
                    is_heir = earlier is not None and earlier.had_work >= had_work
                    array.idle = earlier if is_heir else _Idle(use, source, had_work)

    def _note_reader(self, use: _Use, idle: _Idle) -> None:
        if idle.use.op.number not in self._read:
            self._readers[use.op.number] = idle
        if not _is_writable(use.region):
            self._read.add(idle.use.op.number)
            self._cannot_tell(idle.use, f"is an input of launch {use.op.launch}", "that launch")

    def _transfer(self, op: Op) -> Iterator[Finding]:
        dst, src = op.operand_as(Role.DESTINATION), op.operand_as(Role.SOURCE)
        if dst is None:
            return
        ignored = any(self._source.rules.treatment(op, each).ignore for each in op.operands)
        parts = list(self._parts(op, src)) if src and src.allocation is not None and not ignored else []
        for offset, replaced in self._arrays.get(dst.allocation, {}).items():
            if 0 <= offset - dst.offset < dst.size:
                replaced.idle, replaced.is_copy = None, False
        for start, array, found in parts:
            if src and memory_kind(self._source, dst).host_visible:
                yield from self._download(op, src, start, array, found)
            elif array:
                self._of(dst.allocation)[dst.offset + max(start, 0)] = replace(array, is_copy=True)

    def _download(
        self, op: Op, src: Operand, start: int, array: _Array | None, found: _Found
    ) -> Iterator[Finding]:
        """`start` is where the array begins in the source, or before it."""
        idle, is_all = array and array.idle, found.size == found.copied
        if idle and idle.had_work and idle.use.region.declaration.typed and is_all and start >= 0:
            yield self._fail(idle, f"it reached the host in op {op.number}")
            return
        first, writer = max(start, 0) + found.first, idle.use if idle else array and array.writer
        message = f"copies back {found.size:,} bytes that hold the NaN of --fill, first at [{first}]"
        warning = Finding(Check.UNWRITTEN, Severity.WARNING, op, message, src.path, None, first, found.size)
        typed = self._type_of(op, src, array)
        if writer and self._is_padding(writer, found, typed):
            warning.message += f"; by the counts of launch {writer.op.launch} they are padding"
        elif (writer or found.size == src.size) and (idle or typed is None or typed.element.has_floats):
            self._cannot_tell(writer or op, f"reaches the host in op {op.number}", "the host")
        yield warning

    def _fail(self, idle: _Idle, outcome: str) -> Finding:
        self._gaps.pop(idle.use.op.number, None)
        return idle.finding(Severity.FAILURE, outcome)

    def _cannot_tell(self, subject: _Use | Op, fate: str, reader: str) -> None:
        number, place = (
            (subject.op.number, f" in {subject},") if isinstance(subject, _Use) else (subject.number, "")
        )
        self._gaps.setdefault(
            number,
            f"the fill of --fill nan{place} {fate}, and it is not seen whether {reader} uses it;"
            " clear that memory, or --ignore the operand if it is padding",
        )

    def _parts(self, op: Op, src: Operand) -> Iterator[tuple[int, _Array | None, _Found]]:
        """The arrays in a copy's source that hold some of the fill, and where in it they begin."""
        arrays = {offset - src.offset: each for offset, each in self._arrays.get(src.allocation, {}).items()}
        first = max((start for start in arrays if start <= 0), default=0)
        starts = [first, *sorted(start for start in arrays if 0 < start < src.size)]
        for start, stop in pairwise([*starts, src.size]):
            array = arrays.get(start)
            if not (array and array.is_ignored) and (found := self._find(op, src, (start, stop), array)):
                yield start, array, found

    def _find(self, op: Op, src: Operand, span: Span, array: _Array | None) -> _Found | None:
        low, length = max(span[0], 0), span[1] - max(span[0], 0)
        is_fill = bool(array and (array.idle or array.is_copy))
        content = self._source.snapshots.get(src.before, src.size)
        if content is None:
            is_all = (is_fill or self._ledger.never_written(src)) and self._begins_with_fill(src, src.before)
            return _Found(length, 0, length) if is_all and length else None
        typed = self._type_of(op, src, array)
        unit, size, first, copied = typed.element.size if typed else _WORD, 0, None, 0
        for start, stop in blocks(length, unit):
            data = content.read(low + start, low + stop)
            taken = copied_bytes(op, src, low + start, low + stop)
            copied += int(np.count_nonzero(taken[::unit])) * unit
            if not (fill := (data == _BYTE) & taken).any():
                continue
            if not is_fill:
                fill &= self._ledger.stale(src, low + start, data, 1)
            elements = fill.reshape(-1, unit).all(axis=1)
            if typed and typed.element.has_floats:  # One field is enough, and a struct's padding is none.
                specials = typed_specials(fill * np.uint8(_BYTE), typed.element)
                elements = specials.nan if specials else elements
            if elements.any():
                first = start + unit * int(elements.argmax()) if first is None else first
                size += unit * int(np.count_nonzero(elements))
        return None if first is None else _Found(size, first, copied)

    def _is_padding(self, writer: _Use, found: _Found, typed: Typed | None) -> bool:
        """Whether the rest is just what the launch's counts ask for: rows, or the start of the array."""
        counts, written = self._counts(writer.op) - {0}, found.copied - found.size

        def is_counted(size: int) -> bool:
            units = (typed.element.size,) if typed else (2, 4, 8)
            return size > 0 and any(size % each == 0 and is_product(size // each, counts) for each in units)

        has_rows = found.first < written
        return is_counted(written) and (is_counted(found.first) if has_rows else not is_counted(found.copied))

    def _counts(self, op: Op) -> set[int]:
        """With those in memory, which may tell the launch how much to write, or say how much it wrote."""
        counts = counts_of(self._source, op)
        for region in self._regions(op):
            operand, typed = region.operand, region.declaration.typed
            may_count = _is_writable(region) or operand.size <= _COUNTER_BYTES
            if may_count and not (typed and typed.element.has_floats):
                if content := self._source.snapshots.get(operand.after, operand.size):
                    first = content.read(0, min(typed.element.size if typed else _WORD, _WORD))
                    counts.add(int.from_bytes(first.tobytes(), "little"))
                elif not self._begins_with_fill(operand, operand.after):
                    counts.add(0)  # For all that its digest says.
        return counts

    def _is_unwritten(self, use: _Use, array: _Array) -> bool:
        operand = use.region.operand
        is_exempt = array.is_ignored or not use.region.may_hold_floats
        if is_exempt or not self._begins_with_fill(operand, operand.before):
            return False
        if array.idle or array.is_copy or self._ledger.never_written(operand):
            return True
        if self._source.snapshots.get(operand.before, operand.size) is None:
            return memory_kind(self._source, operand).host_visible  # The ledger needs values for such memory.
        return bool(
            self._ledger.stale(operand, 0, np.full(min(operand.size, _WORD), _BYTE, np.uint8), 1).all()
        )

    def _begins_with_fill(self, operand: Operand, digest: bytes | None) -> bool:
        """Without values, that is known only if all of it is the fill."""
        if content := self._source.snapshots.get(digest, operand.size):
            return bool((content.read(0, min(operand.size, 2 * _WORD)) == _BYTE).all())
        return digest == digest_of_fill(bytes([_BYTE]), operand.size)

    def _type_of(self, op: Op, src: Operand, array: _Array | None) -> Typed | None:
        written_as = array.writer.region.declaration.typed if array and array.writer else None
        return written_as or self._source.types.declaration(op, src).typed

    def _regions(self, op: Op) -> Iterator[Region]:
        """Neither workspaces, nor the stale pointers in an operator's structs."""
        for region in regions_of(self._source, op):
            footprint = region.footprint
            is_used = footprint.reads.size or footprint.writes.size
            if is_used and footprint.use is not Use.SCRATCH and region.operand.allocation is not None:
                yield region

    def _array(self, operand: Operand) -> _Array:
        arrays = self._of(operand.allocation)
        array = arrays[operand.offset] = arrays.pop(operand.offset, _Array())
        if len(arrays) > _ARRAYS:
            del arrays[next(iter(arrays))]
        return array

    def _of(self, allocation: int | None) -> dict[int, _Array]:
        arrays = self._arrays[allocation] = self._arrays.pop(allocation, {})
        if len(self._arrays) > _ALLOCATIONS:
            self._arrays.popitem(last=False)
        return arrays


def _is_writable(region: Region) -> bool:
    return region.footprint.declarer is None or region.footprint.use is not Use.INPUT
