"""Watches what reaches the host other than through paired copies. What the host does with it is not seen."""

from collections import Counter, defaultdict

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.sides import Side
from hiptrace.compare.blame.coverage import locate
from hiptrace.compare.blame.findings import Findings
from hiptrace.compare.blame.marks import Mark, MarkedSides, Taint
from hiptrace.compare.results import Cause, OperandResult, OpResult
from hiptrace.model.ops import Operand, Role

_WRITES_PER_ALLOCATION = 64
_Write = tuple[OpResult, Operand, OperandResult]


class Deliveries:
    def __init__(self, sides: MarkedSides, findings: Findings) -> None:
        self._sides, self._findings = sides, findings
        # By run and allocation, then by the first byte written, with the latest last.
        self._lone_writes: defaultdict[tuple[int, int], dict[int, _Write]] = defaultdict(dict)
        self._copied_sizes: tuple[Counter[int], Counter[int]] = Counter(), Counter()
        self._copied_sums = [0, 0]  # Of digests, so that order does not count.
        self._first_copies: list[OpResult | None] = [None, None]
        self._computed_copy: OpResult | None = None  # The first that carried the work of other extra ops.
        self.saw_shift = False

    def lone_write(self, result: OpResult, operand: Operand, start: int, written: OperandResult) -> None:
        """An extra launch changed an operand from byte `start` on."""
        run = int(written.a is None)
        if operand.allocation is None or not self._sides[run].on_host(operand):
            return
        writes = self._lone_writes[run, operand.allocation]
        writes.pop(operand.offset + start, None)
        writes[operand.offset + start] = result, operand, written
        if len(writes) > _WRITES_PER_ALLOCATION:
            del writes[next(iter(writes))]

    def lone_op(self, result: OpResult) -> None:
        """An op that the other run lacks, though it was being recorded."""
        run, op = int(result.a is None), result.op
        side, by_role = self._sides[run], {operand.role: operand for operand in op.operands}
        src, dst = by_role.get(Role.SOURCE), by_role.get(Role.DESTINATION)
        if not (src and dst) or side.on_host(src) or not side.on_host(dst):
            return
        self._first_copies[run] = self._first_copies[run] or result
        self._copied_sizes[run][src.size] += 1
        self._copied_sums[run] += int.from_bytes(src.before or b"")
        if any(_is_extra_work(mark) for _, _, mark in side.marks.over(src, src.size)):
            self._computed_copy = self._computed_copy or result

    def paired_op(self, result: OpResult, pairs: list[Pair]) -> None:
        """Equal data at another offset may be a pool's doing, or a result in the wrong place."""
        for pair in () if self.saw_shift else pairs:
            a, b = pair.a, pair.b
            one_size = a.offset != b.offset and self._block_size(0, a) == self._block_size(1, b)
            if one_size and any(pair.changed) and not pair.shadowed and self._sides[0].on_host(a):
                self.saw_shift = True
                self._findings.warnings.append(
                    f"{locate(result.op)} wrote {self._sides[1].memory(b)} memory at offset {a.offset:,} in A"
                    f" and {b.offset:,} in B; unless that is a pool, the host reads other data"
                )
                return

    def settle_writes(self) -> None:
        """The host reads mapped memory with no op, so an extra op's write there counts if it was the last."""
        for (run, allocation), writes in self._lone_writes.items():
            if not self._sides[1 - run].stops_early:
                for start, write in writes.items():
                    self._blame_if_last(self._sides[run], allocation, start, write)

    def _blame_if_last(self, side: Side, allocation: int, start: int, write: _Write) -> None:
        (result, operand, written), last = write, side.history.last_use(allocation, start)
        if last and any((o.before, o.after) == (operand.before, operand.after) for o in last.operands):
            written.output_differs = True
            result.operands.append(written)
            if (note := f"it was the last to write {side.memory(operand)} memory") not in result.notes:
                result.notes.append(note)
            self._findings.add_origin(result)

    def settle_copies(self) -> None:
        """One more copy may be for debugging. As many in each run, with other data, are more than that."""
        findings, first = (
            self._findings,
            self._computed_copy or self._first_copies[0] or self._first_copies[1],
        )
        if first is None or findings.origins:
            return
        sizes, sums = self._copied_sizes, self._copied_sums
        text = f"{locate(first.op)} gave the host data only in {'A' if first.a else 'B'}"
        if sizes[0] == sizes[1] and sums[0] != sums[1]:
            findings.gaps.append(f"{text}; the other run copied back other data, at another point")
        elif self._computed_copy:
            findings.warnings.append(f"{text}, from launches that the other run lacks")
        else:
            # A is usually the run that is trusted, so B may have forgotten it.
            remarks = findings.warnings if first.a else findings.notes
            remarks.append(f"{text}; what the host did with it is not seen")

    def _block_size(self, run: int, operand: Operand) -> int | None:
        number = operand.allocation
        return None if number is None else self._sides[run].process.allocation(number).size


def _is_extra_work(mark: Mark) -> bool:
    return mark.taint is Taint.PENDING and mark.sources[0].cause is Cause.MISSING
