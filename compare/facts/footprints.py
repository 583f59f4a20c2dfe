"""What an op may read and write through each of its operands, and how that is known.

A declaration comes first. A measurement adds to it, and wins where the two disagree: `batch_norm` changes its
running mean, though its schema does not say so. What neither settles is assumed. An assumed fact may raise a
question, but it never convicts an op and never clears one.

Only digests are consulted, so a footprint costs no read, and is the same with or without values.
"""

from enum import StrEnum
from typing import NamedTuple

from hiptrace.model.declarations import Declaration, TypeSource, declaration_of
from hiptrace.model.kernels import Access
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.model.tensors import Use
from hiptrace.store.reader import Process


class Basis(StrEnum):
    """How a fact is known."""

    DECLARED = "declared"
    MEASURED = "measured"
    ASSUMED = "assumed"


class Declarer(StrEnum):
    CALL = "call"  # The arguments of a copy or a memset.
    OPERATOR = "operator"
    CONST = "const"
    CODE_OBJECT = "code object"


class Reach(NamedTuple):
    """The first `size` bytes of an operand, with any gaps that strides or a pitch leave. 0 is none of it."""

    size: int
    basis: Basis


class Footprint(NamedTuple):
    use: Use
    basis: Basis  # Of `use`.
    declarer: Declarer | None  # Who declared a use, even if a measurement then overruled it.
    reads: Reach
    writes: Reach  # It may write these bytes. It need not write all of them.


class _Claim(NamedTuple):
    use: Use
    declarer: Declarer


def footprints(process: Process, op: Op) -> list[Footprint]:
    """One for each of `op.operands`, in their order."""
    declarations = [declaration_of(op, operand) for operand in op.operands]
    claims = [_claim(*each) for each in zip(op.operands, declarations, strict=True)]
    changed = [each for each in zip(op.operands, claims, strict=True) if _changed(each[0])]
    found = []
    for operand, declaration, claim in zip(op.operands, declarations, claims, strict=True):
        size, change = _extent(operand, declaration), _change(operand, claim, changed)
        footprint = _declared(op, claim, size, change) if claim else _undeclared(operand, size, change)
        if operand.view and operand.allocation is not None and process.allocation(operand.allocation).scratch:
            footprint = footprint._replace(use=Use.SCRATCH, basis=Basis.DECLARED, declarer=Declarer.OPERATOR)
        found.append(footprint)
    return found


def _claim(operand: Operand, declaration: Declaration) -> _Claim | None:
    """What is said of this launch comes before what is said of its operator, which may have several."""
    if operand.role != Role.REACHED:
        return _Claim(Use.INPUT if operand.role == Role.SOURCE else Use.OUTPUT, Declarer.CALL)
    use = operand.view.use if operand.view else None
    if use not in (Use.INPUT, Use.SCRATCH):
        if declaration.const:
            return _Claim(Use.INPUT, Declarer.CONST)
        if declaration.access:
            reads = declaration.access == Access.READ_ONLY
            return _Claim(Use.INPUT if reads else Use.OUTPUT, Declarer.CODE_OBJECT)
    return _Claim(use, Declarer.OPERATOR) if use else None


def _extent(operand: Operand, declaration: Declaration) -> int:
    """A tensor's view may end before its storage, and so before the operand."""
    span, typed = operand.view.span if operand.view else None, declaration.typed
    if span is None or typed is None or typed.source is not TypeSource.TENSOR or operand.role != Role.REACHED:
        return operand.size
    return min(max(span, 0) * typed.element.size, operand.size)


def _changed(operand: Operand) -> bool:
    return operand.before is not None and operand.after is not None and operand.before != operand.after


def _change(
    operand: Operand, claim: _Claim | None, changed: list[tuple[Operand, _Claim | None]]
) -> Basis | None:
    """How sure it is that the op wrote through this operand. None if nothing suggests that it did.

    An operand runs to the end of its allocation, so it also changes with a neighbour or an alias.
    """
    if not _changed(operand):
        return None
    basis = Basis.MEASURED
    for other, theirs in changed:
        if other is operand or other.allocation != operand.allocation:
            continue
        read_only = theirs is not None and theirs.use is Use.INPUT
        if claim and claim.use is Use.INPUT and not read_only:
            return None
        if (theirs and not read_only) or (other.offset > operand.offset and (claim or not read_only)):
            basis = Basis.ASSUMED
    return basis


def _declared(op: Op, claim: _Claim, size: int, change: Basis | None) -> Footprint:
    whole, nothing = Reach(size, Basis.DECLARED), Reach(0, Basis.DECLARED)
    if claim.use is Use.INPUT and change:
        return Footprint(Use.IN_PLACE, change, claim.declarer, whole, Reach(size, change))
    reads = whole
    if claim.use in (Use.OUTPUT, Use.SCRATCH):
        # An operator's later launches may read what its earlier ones wrote.
        later = claim.declarer is Declarer.OPERATOR and op.invocation != op.number
        reads = Reach(size, Basis.ASSUMED) if later else nothing
    return Footprint(
        claim.use, Basis.DECLARED, claim.declarer, reads, nothing if claim.use is Use.INPUT else whole
    )


def _undeclared(operand: Operand, size: int, change: Basis | None) -> Footprint:
    """Reads leave no trace, and neither does a write of the bytes that were there."""
    reads = Reach(size, Basis.ASSUMED)
    if change:
        return Footprint(Use.IN_PLACE, change, None, reads, Reach(size, change))
    if operand.before is None or operand.after is None:
        return Footprint(Use.IN_PLACE, Basis.ASSUMED, None, reads, reads)
    return Footprint(Use.INPUT, Basis.ASSUMED, None, reads, Reach(0, Basis.MEASURED))
