"""Finds the element type of an operand, and says where it came from."""

from functools import cached_property
from typing import NamedTuple

from hiptrace.compare.facts.xla import trial_sites
from hiptrace.compare.rules import Rules
from hiptrace.model.declarations import Declaration, Typed, TypeSource, declaration_of
from hiptrace.model.elements import Array
from hiptrace.model.guessing import SAMPLE_BYTES, guess_type
from hiptrace.model.ops import Op, Operand, OpKind, Role
from hiptrace.store.queries.operands import users
from hiptrace.store.reader import Process

# An operand without a declared type borrows one from other ops that use the same memory.
_NEIGHBOURS = 6  # How many are asked, each way.
_REACH = 4096  # How many ops are searched for them, each way.
_HINTED_REACH = 64  # Less where the kernel's name has a type in it, since that nearly always settles it.
_REMEMBERED = 65536
_RECHECK_OPS = 512  # A borrowed type is looked up again this many ops later, as memory may be reused.


class _Borrower(NamedTuple):
    allocation: int
    offset: int
    site: int
    position: int


class _Borrowed(NamedTuple):
    found_at: int  # The number of the op.
    declaration: Declaration


class TypeResolver:
    """In order: the user, the kernel's declaration, another op on the same data, then content."""

    def __init__(self, process: Process, rules: Rules | None = None) -> None:
        self._process, self._rules = process, rules or Rules()
        self._borrowed: dict[_Borrower, _Borrowed] = {}

    @cached_property
    def _trials(self) -> set[int]:
        """Their sites. They borrow a pool's memory for data of their own."""
        return trial_sites(self._process)

    def type_of(self, op: Op, operand: Operand, sample: bytes | Array | None = None) -> Typed:
        """`sample` is content to guess from. By default it is the start of the operand."""
        declaration = self.declaration(op, operand)
        if declaration.typed:
            return declaration.typed
        if sample is None:
            digest = operand.after or operand.before
            sample = (digest and self._process.file.read(digest, operand.size, 0, SAMPLE_BYTES)) or b""
        return guess_type(sample, declaration.hints)

    def declaration(self, op: Op, operand: Operand) -> Declaration:
        """What is known without looking at content."""
        own = self._own(op, operand)
        if own.typed:
            return own
        if operand.allocation is None:  # The host's side of a copy has the type of the other side.
            operand = next((other for other in op.operands if other.allocation is not None), operand)
            if operand.allocation is None or (own := self._own(op, operand)).typed:
                return own
        key = _Borrower(operand.allocation, operand.offset, op.site.id, operand.position)
        found_at, borrowed = self._borrowed.get(key, (-_RECHECK_OPS, own))
        if abs(op.number - found_at) >= _RECHECK_OPS:
            if len(self._borrowed) > _REMEMBERED:
                self._borrowed.clear()
            borrowed = self._borrow(op, operand, own, hops=1)
            self._borrowed[key] = _Borrowed(op.number, borrowed)
        return borrowed

    def is_read_as_table(self, op: Op, operand: Operand) -> bool:
        """Whether a later launch takes the operand as pointers, before anything changes it."""
        for other, use in self._uses(op, operand, True, _HINTED_REACH):
            if use.role != Role.SOURCE and use.before != use.after:
                break
            if declaration_of(other, use).table:
                return True
        return False

    def _own(self, op: Op, operand: Operand) -> Declaration:
        declaration = declaration_of(op, operand)
        dtype = self._rules.treatment(op, operand).dtype
        if dtype is None:
            return declaration
        return Declaration(Typed(dtype, TypeSource.USER), declaration.const, access=declaration.access)

    def _borrow(self, op: Op, operand: Operand, own: Declaration, hops: int) -> Declaration:
        """Written data takes its type from what uses it next, and other data from what came before."""
        writes = operand.role != Role.SOURCE and operand.before != operand.after
        hints, struct = own.hints, own.struct
        for ahead in (writes, not writes):
            for other, use in self._uses(op, operand, ahead, _HINTED_REACH if own.hints else _REACH):
                theirs = self._own(other, use)
                if other.site.kind is OpKind.COPY and not theirs.typed and hops and not hints:
                    for far in other.operands:
                        if far is not use and far.allocation is not None:
                            theirs = self._borrow(other, far, theirs, hops - 1)
                if theirs.typed:
                    typed = Typed(theirs.typed.element, TypeSource.OTHER_OP)
                    return Declaration(typed, own.const, theirs.struct, access=own.access)
                hints, struct = hints or theirs.hints, struct or theirs.struct
                if ahead and use.role == Role.DESTINATION and other.site.id != op.site.id:
                    break
        return Declaration(None, own.const, struct, hints, access=own.access)

    def _uses(self, op: Op, operand: Operand, ahead: bool, reach: int) -> list[tuple[Op, Operand]]:
        """The nearest ops with this very pointer. For a copy, failing that, any that overlap it."""
        process, number = self._process, op.number
        born = operand.allocation is not None and process.allocation(operand.allocation).born
        numbers = (
            range(number + 1, number + reach + 1) if ahead else range(max(born or 0, number - reach), number)
        )
        ranges = [range(operand.offset, operand.offset + 1)]
        if op.site.kind is not OpKind.LAUNCH and operand.offset:
            ranges.append(range(operand.offset))
        return [
            (other, use)
            for offsets in ranges
            for other, use in users(
                process, operand.allocation, offsets, numbers, _NEIGHBOURS, latest=not ahead
            )
            if other.site.id not in self._trials
        ]
