"""Device memory that changed between two ops, though no op between them was given it.

A launch in between wrote it out of bounds, or else the program fills it by a way that hiptrace cannot see:
an encoded pointer, a network card, a process that it was exported to. Such a way shows the first time that
its kernel runs. So the change is a fault only if each of those kernels has run before and left that memory
alone, or if it brought NaN. Digests follow fewer pointers than values, so they only ask for values.
"""

from array import array
from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from hiptrace.compare.check.findings import AS_BYTES, Check, Finding, Severity, Suspect
from hiptrace.compare.check.ledger import is_unseen
from hiptrace.compare.check.writers import OtherWriters
from hiptrace.compare.facts.content import Change
from hiptrace.compare.facts.lapses import Lapse, lapse_before
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.gpu_libraries import is_collective
from hiptrace.model.layouts import index_text, layout_of
from hiptrace.model.ops import Edge, Gap, Op, Operand, OpKind, Role

_ALLOCATIONS = 65536  # Bounds the memory, since tensors have no op that frees them.
_EXAMINED = 1024  # Allocations that changed. Each costs a pass over the ops in between.
_SUSPECTS = 64


class _Sighting(NamedTuple):
    """An allocation as the last op to be given it left it."""

    op: int
    digests: dict[tuple[int, int], bytes]  # By offset and size.
    watched_from: int  # Each launch after this one, up to that op, is known to have made no stray write here.


class StrayCheck:
    """Give `add` each op. It reports only the first change of each allocation."""

    def __init__(self, source: TypedProcess, writers: OtherWriters) -> None:
        self._source, self._process, self._writers = source, source.process, writers
        self._sightings: OrderedDict[int, _Sighting] = OrderedDict()
        self._closed: set[int] = set()  # The allocations that are no longer watched.
        self._kernels = array("I")  # Of each launch so far, as numbered in `_names`.
        self._names: dict[str, int] = {}
        self._examined = 0
        self._has_unfinished = False  # Whether an op was left to run, and so may write at any time.
        self.gaps: list[str] = []
        self.notes: list[str] = []

    def add(self, op: Op) -> Iterator[Finding]:
        if is_unseen(op) or (op.status and op.site.kind.moves_data):
            self._sightings.clear()
            self._has_unfinished |= bool(op.gaps & (Gap.NOT_WAITED | Gap.CAPTURE_OPEN | Gap.WHOLE_GRAPH))
        elif not self._process.file.info.steering:  # Steering writes memory between ops.
            given: dict[int, list[Operand]] = {}
            for operand in op.operands:
                if operand.allocation is not None and operand.allocation not in self._closed:
                    given.setdefault(operand.allocation, []).append(operand)
            for allocation, operands in given.items():
                if finding := self._watch(op, allocation, operands):
                    yield finding
        if op.site.kind is OpKind.LAUNCH:
            self._kernels.append(self._names.setdefault(op.name, len(self._names)))

    def _watch(self, op: Op, allocation: int, operands: list[Operand]) -> Finding | None:
        last = self._sightings.pop(allocation, None)
        if op.site.edge is Edge.HOST_ACCESS:
            self._closed.add(allocation)
            return None
        watched_from, digests = len(self._kernels), {}
        only_reads = all(each.role == Role.SOURCE for each in operands)
        for operand in operands:
            if operand.outside == b"":  # Taken on trust, so a sweep answers for it.
                continue
            region = operand.offset, operand.size
            expected = last.digests.get(region) if last else None
            if last and expected and operand.before not in (None, expected):
                self._closed.add(allocation)
                return self._examine(op, operand, allocation, last, expected)
            if last and (expected or operand.role == Role.DESTINATION):
                watched_from = last.watched_from
            if digest := operand.before if only_reads else operand.after:
                digests[region] = digest
        if last and only_reads and digests.keys().isdisjoint(last.digests):
            self._sightings[allocation] = last  # A copy of a part shows nothing of the rest.
        elif op.site.kind.moves_data:
            self._sightings[allocation] = _Sighting(op.number, digests, watched_from)
            if len(self._sightings) > _ALLOCATIONS:
                self._sightings.popitem(last=False)
        return None

    def _examine(
        self, op: Op, operand: Operand, allocation: int, last: _Sighting, expected: bytes
    ) -> Finding | None:
        source, writers = self._source, self._writers
        if writers.is_open(allocation) or source.rules.treatment(op, operand).ignore:
            return None
        self._examined += 1
        if self._examined == _EXAMINED + 1:
            self.notes.append(
                f"after {_EXAMINED:,} allocations had changed between ops, no more were examined"
            )
        if self._examined > _EXAMINED or not writers.contested(allocation).isdisjoint((last.op, op.number)):
            return None
        lapse = lapse_before(self._process, source.snapshots, op, operand, since=last.op)
        if not lapse or not lapse.launches or self._has_known_writer(lapse.seen, op, operand, allocation):
            return None
        then = len(self._kernels) - len(lapse.launches)
        is_new = not set(self._kernels[then:]) <= set(self._kernels[last.watched_from : then])
        was, now = (source.sketch(op, operand, digest) for digest in (expected, operand.before))
        brought_nan = bool(was and now and now.nans > was.nans)
        is_fault = not is_new or brought_nan
        other = writers.of(allocation) or "an op that was left to run" * self._has_unfinished
        if other and not is_fault:
            return None
        finding = self._finding(op, operand, lapse, expected)
        has_values = op.number < (self._process.digests_from or op.number + 1)
        # Format 1 followed fewer pointers too.
        if is_fault and has_values and not (other or self._process.info.from_format_1):
            if lapse.by_others and not brought_nan:
                self.gaps.append(
                    f"op {op.number} found memory changed that no op was given; if the host, a library or"
                    " another process writes it, --ignore that operand"
                )
            else:
                finding.severity = Severity.FAILURE
            return finding
        finding.message += f"; or {other or 'a pointer that hiptrace cannot see'} explains it"
        if is_fault and not (other or has_values):
            self.gaps.append(
                f"digests cannot tell whether the write that op {op.number} found was a stray one;"
                " record with --capture values"
            )
        return finding

    def _has_known_writer(self, seen: Op, op: Op, operand: Operand, allocation: int) -> bool:
        """Whether an op in between wrote those addresses under another name, or hides pointers."""
        process = self._process
        start = process.allocation(allocation).address + operand.offset
        for other in process.ops(seen.number + 1, op.number - 1):
            if other.number in self._writers.blind_launches or is_collective(other.name):
                return True
            for each in other.operands:
                is_written = each.role != Role.SOURCE and (each.after is None or each.before != each.after)
                if each.allocation is not None and is_written:
                    low = process.allocation(each.allocation).address + each.offset
                    if low < start + operand.size and start < low + each.size:
                        return True
        return False

    def _finding(self, op: Op, operand: Operand, lapse: Lapse, expected: bytes) -> Finding:
        process, typed = self._process, self._source.types.declaration(op, operand).typed or AS_BYTES
        old, new = (self._source.snapshots.get(each, operand.size) for each in (expected, operand.before))
        count, first, extent = None, None, ""
        if old and new:
            count, first = Change(old, new).elements(0, operand.size, typed.element.size)
        if count and first is not None:
            place = index_text(layout_of(operand, typed.element), first)
            extent = f" in {count:,} element{'s' * (count > 1)}, first at {place},"
        message = f"had changed{extent} before this op; {lapse.text}"
        finding = Finding(Check.STRAY, Severity.WARNING, op, message, operand.path, typed, first, count)
        launches = filter(None, map(process.launch, lapse.launches[:_SUSPECTS]))
        finding.suspects = [Suspect(each, process.stack(each.site.stack)) for each in launches]
        finding.suspect_count = len(lapse.launches)
        return finding
