"""Writes through a pointer that the kernel declares const."""

from collections.abc import Iterator

from hiptrace.compare.check.findings import AS_BYTES, Check, Finding, Severity
from hiptrace.compare.check.writers import OtherWriters
from hiptrace.compare.facts.content import changed_operands, own_size
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.declarations import declaration_of
from hiptrace.model.layouts import index_text, layout_of
from hiptrace.model.ops import Op


def check_const(source: TypedProcess, writers: OtherWriters, op: Op) -> Iterator[Finding]:
    for operand in changed_operands(op):
        declaration = declaration_of(op, operand)
        if not declaration.const or operand.allocation is None or source.rules.treatment(op, operand).ignore:
            continue
        aliases = [
            other
            for other in op.operands
            if other.allocation == operand.allocation
            and (other.before != other.after or other.after is None)
            and other.offset <= operand.offset
            and not declaration_of(op, other).const
        ]
        if aliases:  # A writable pointer reaches the same bytes: in place, or a neighbour in a pool.
            continue
        size, typed = own_size(operand, op.operands), declaration.typed or AS_BYTES
        change = source.change(operand)
        count, first = change.elements(0, size, typed.element.size) if change else (None, None)
        # Only a neighbour's bytes changed, or there are only digests and they cover a neighbour too.
        if count == 0 or (change is None and size < operand.size):
            continue
        message = "is declared const, yet changed"
        if count and first is not None:
            place = index_text(layout_of(operand, typed.element), first)
            message += f": {count:,} element{'s' * (count > 1)}, first at {place}"
        finding = Finding(Check.CONST, Severity.FAILURE, op, message, operand.path, typed, first, count)
        was_waited_for = source.process.info.waited and not source.process.was_queued(op)
        if not was_waited_for and (other := writers.during(op, operand.allocation)):
            finding.severity = Severity.WARNING
            finding.notes.append(f"the recording did not wait, so {other} may have written it")
        yield finding
