"""What the digests of one process spared, and what its sweeps then found."""

from collections import defaultdict
from functools import cached_property, lru_cache

from hiptrace.compare.facts.concurrency import Contested, find_contested
from hiptrace.compare.facts.pools import ends_early
from hiptrace.model.ops import Gap, Op, Operand, Sweep, detail_of
from hiptrace.model.tensors import Use
from hiptrace.store.queries.operands import has_operand_that_ends_early, users
from hiptrace.store.reader import Process

ON_TRUST = "its large inputs were taken on trust, and the recording ended before they were swept"
_LAST_USES = 1024  # Trust lasts for 64 ops, and each may point to a region a dozen times.


def is_deferred(op: Op, operand: Operand) -> bool:
    if not op.gaps & Gap.DEFERRED.value or operand.before or operand.after:
        return False
    return operand.view is not None and operand.view.use is not Use.SCRATCH


def trusted_in(op: Op) -> list[Operand]:
    """The inputs whose digests were carried over from an earlier op."""
    return [each for each in op.operands if saving_of(op, each) == "trusted"]


def _lane(op: Op) -> tuple[int, object]:
    return op.site.stream, detail_of(op).get("branch", 0)


def saving_of(op: Op, operand: Operand) -> str | None:
    """How the operand was spared its digests, if it was."""
    if operand.outside == b"":
        return "trusted"
    return "deferred" if is_deferred(op, operand) else None


class Spared:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._last_measured = lru_cache(maxsize=4096)(self._find_last_measured)

    @cached_property
    def changes(self) -> list[Sweep]:
        """The sweeps that found writes which no op's digests show."""
        return [each for each in self.surprises if not (each.expected and self._may_be_early(each))]

    @cached_property
    def surprises(self) -> list[Sweep]:
        """Those, and the sweeps that may only have overtaken another stream."""
        return [each for each in self._process.sweeps if each.expected != each.found]

    def _may_be_early(self, sweep: Sweep) -> bool:
        """Whether it was made for an op that has no order against the digest that it expected."""
        op = self._process.op(sweep.until + 1)
        if not op or all(each.allocation != sweep.allocation for each in op.operands):
            return False
        first = self._process.op(sweep.since)
        if not first or not op.site.kind.moves_data or not self._process.was_queued(op):
            return False
        contested = self._contested.by_allocation.get(sweep.allocation, set())
        return _lane(first) != _lane(op) and not contested.isdisjoint((sweep.since, op.number))

    @cached_property
    def _contested(self) -> Contested:
        return find_contested(self._process, set())

    @cached_property
    def _by_allocation(self) -> dict[int | None, list[Sweep]]:
        found: defaultdict[int | None, list[Sweep]] = defaultdict(list)
        for sweep in self.surprises:
            found[sweep.allocation].append(sweep)
        return dict(found)

    def change_around(self, op: Op, operand: Operand) -> Sweep | None:
        """One in the operand's allocation, that may have come before the op or from it."""
        sweeps = self._by_allocation.get(operand.allocation, ())
        return next((each for each in sweeps if each.since < op.number <= each.until), None)

    def change_found_by(self, op: Op, operand: Operand) -> Sweep | None:
        """One that the operand's own digest showed, just before the op."""
        sweeps = self._by_allocation.get(operand.allocation, ())
        return next((x for x in sweeps if (x.until + 1, x.found) == (op.number, operand.before)), None)

    @property
    def is_unverified(self) -> bool:
        """Whether it ended with sweeps still owed."""
        return self._process.info.unverified or not self._process.info.ending.whole

    @cached_property
    def has_unswept_writes(self) -> bool:
        return self.is_unverified and any(each.gaps & Gap.DEFERRED for each in self._process.gaps)

    @cached_property
    def has_unswept_pool(self) -> bool:
        return self._process.info.unverified and has_operand_that_ends_early(self._process)

    def trusts(self, op: Op) -> bool:
        """Whether it may have read memory that was not measured for it."""
        in_pool = self._process.info.unverified and any(
            ends_early(self._process, each) for each in op.operands
        )
        return in_pool or bool(trusted_in(op))

    def may_hold_specials(self, sweep: Sweep) -> bool:
        """Whether the memory may have held a NaN or an Inf that no op's sketch shows."""
        sketches = self._process.file.sketches(sweep.found)
        return sweep.expected is not None or any(each.nans or each.infinities for each in sketches)

    def may_hide_specials(self, op: Op, operand: Operand) -> bool:
        """The same, for what an op was given."""
        sweep = self.change_around(op, operand)
        if sweep:
            return self.may_hold_specials(sweep)
        return is_deferred(op, operand) or self.is_unswept(op, operand)

    def is_unswept(self, op: Op, operand: Operand) -> bool:
        """Whether the op was given it on trust, and the recording ended before anything confirmed that."""
        if saving_of(op, operand) == "trusted":
            place = operand.allocation, operand.offset
            return self.is_unverified and self._last_measured(*place) < op.number
        return self._process.info.unverified and ends_early(self._process, operand)

    def _find_last_measured(self, allocation: int | None, offset: int) -> int:
        """The last launch to digest that region, and so sweep it. 0 if none is among its last uses."""
        offsets, numbers = range(offset, offset + 1), range(1, self._process.last_op + 1)
        found = users(self._process, allocation, offsets, numbers, _LAST_USES, latest=True)
        measured = (op for op, own in found if op.site.kernel and own.after and not saving_of(op, own))
        return next((op.number for op in measured), 0)

    def launches_of(self, sweep: Sweep) -> tuple[int, int]:
        """The first and the last that may have made its change."""
        first, last = (
            self._process.launches_by(min(number, self._process.last_op))
            for number in (sweep.since, sweep.until)
        )
        return min(first + 1, last), last
