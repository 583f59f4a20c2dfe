"""Memory that changed between two ops that were given it: when it was last intact, and what ran since."""

from collections.abc import Sequence
from typing import NamedTuple

from hiptrace.compare.facts.blocking import blocks_host
from hiptrace.model.ops import Edge, Op, Operand, Role, detail_of
from hiptrace.model.spans import Span
from hiptrace.store.queries.operands import users
from hiptrace.store.reader import Process
from hiptrace.store.snapshots import Snapshots

_USES = 1024  # Of the allocation, searched for one that shows the bytes.
_COMPARED_BYTES = 1 << 20
_GPU_ONLY = (None, Edge.BLOCKING, Edge.EVENT_RECORD, Edge.AFTER_EVENT, Edge.VALUE_WRITE)


class Lapse(NamedTuple):
    seen: Op  # The last op to show the memory intact.
    position: int  # Of the operand in which it did.
    launches: range  # Those since, by number.
    by_others: bool  # Whether the host, a library or another process can have written it too.
    in_order: bool  # If not, a launch of another stream may have run meanwhile, whatever its number.
    first_byte: int | None  # The first that changed, from the allocation's start. Only values show it.

    @property
    def text(self) -> str:
        """Who may have written it. There must be launches."""
        first, last = self.launches[0], self.launches[-1]
        who = {0: f"launch {first:,}", 1: f"launch {first:,} or {last:,}"}.get(
            last - first, f"one of launches {first:,} to {last:,}"
        )
        others = ["a launch of another stream"] * (not self.in_order)
        others += ["the host", "a library"] * self.by_others
        unless = f", unless {' or '.join(others)} did" * bool(others)
        return f"{who} wrote it without being given it{unless}"


def lapse_before(
    process: Process, snapshots: Snapshots, op: Op, operand: Operand, span: Span | None = None, since: int = 1
) -> Lapse | None:
    """None unless an op from number `since` on measured these bytes of the operand, and they have changed."""
    if operand.allocation is None or not operand.before:
        return None
    start, stop = (operand.offset + each for each in span or (0, operand.size))
    numbers = range(since, op.number)
    for seen, then in users(process, operand.allocation, range(stop), numbers, _USES, latest=True):
        if then.offset + then.size <= start or then.outside == b"":  # One taken on trust shows nothing.
            continue
        if not (digest := then.before if then.role == Role.SOURCE else then.after):
            if then.may_have_changed:
                return None
            continue
        old, new = snapshots.get(digest, then.size), snapshots.get(operand.before, operand.size)
        first_byte = None
        if old and new and span:
            low = max(start, then.offset)
            high = min(stop, then.offset + then.size, low + _COMPARED_BYTES)
            was = old.read(low - then.offset, high - then.offset)
            changed = was != new.read(low - operand.offset, high - operand.offset)
            if not changed.any():
                return None
            first_byte = low + int(changed.argmax())
        elif (then.offset, then.size) != (operand.offset, operand.size):
            if then.may_have_changed and then.role != Role.SOURCE:
                return None
            continue
        elif digest == operand.before:
            return None
        launches = range(seen.launch + 1, op.window_launch)
        by_others = not launches or _is_open_to_others(process, operand.allocation, seen, op)
        return Lapse(seen, then.position, launches, by_others, _runs_in_order(process, op), first_byte)
    return None


def last_given(process: Process, op: Op, operand: Operand) -> tuple[Op, Operand] | None:
    """The last op before this one to have any of the operand's memory, whether or not it was captured."""
    offsets, numbers = range(operand.offset + operand.size), range(1, op.number)
    earlier = users(process, operand.allocation, offsets, numbers, _USES, latest=True)
    return next(((user, then) for user, then in earlier if then.offset + then.size > operand.offset), None)


def writer_in_each_run(
    processes: Sequence[Process], readers: Sequence[Op | None], run: int, writer: Op
) -> list[Op | None]:
    """The launches of its kernel that came as long before each run's reader as `writer` did in `run`."""
    if not (own := readers[run]):
        return [None, None]
    found = (
        reader and process.launch(reader.launch - own.launch + writer.launch)
        for process, reader in zip(processes, readers, strict=True)
    )
    return [op if op and op.name == writer.name else None for op in found]


def _is_open_to_others(process: Process, allocation: int, seen: Op, op: Op) -> bool:
    """The GPU's own memory is, only once the program has waited for what used it."""
    if not process.allocation(allocation).kind.is_private or process.info.rank is not None:
        return True
    between = process.ops(seen.number, op.number - 1)
    return any(each.site.edge not in _GPU_ONLY or blocks_host(process, each) for each in between)


def _runs_in_order(process: Process, op: Op) -> bool:
    if not process.was_queued(op):
        return True
    streams = {site.stream for site, _ in process.site_counts() if site.kernel}
    return len(streams) <= 1 and "branch" not in detail_of(op)
