"""A process of a run, read under the user's rules."""

from hiptrace.compare.facts.content import Change
from hiptrace.compare.facts.spared import Spared
from hiptrace.compare.facts.types import TypeResolver
from hiptrace.compare.rules import Rule, Rules
from hiptrace.model.declarations import Scalar, Typed, TypeSource, scalars_of
from hiptrace.model.names import names_of
from hiptrace.model.ops import Op, Operand
from hiptrace.model.sketch import Sketch, format_of
from hiptrace.store.reader import Process
from hiptrace.store.sketches import Sketches
from hiptrace.store.snapshots import Snapshots


class TypedProcess:
    def __init__(self, process: Process, rules: Rules) -> None:
        self.process, self.rules = process, rules
        self.types, self.snapshots = TypeResolver(process, rules), Snapshots(process.file)
        self.sketches, self.spared = Sketches(process.file, self.snapshots), Spared(process)

    def change(self, operand: Operand) -> Change | None:
        """None unless the values were kept both before the op and after it."""
        before, after = (
            self.snapshots.get(digest, operand.size) for digest in (operand.before, operand.after)
        )
        return Change(before, after) if before and after else None

    def sketch(self, op: Op, operand: Operand, digest: bytes | None) -> Sketch | None:
        """Of the operand while it had that digest, such as `operand.after`. It is never of a guessed type.

        None if the operand is not known to hold floats, or the run has neither its sketch nor its values. The
        sketch's `floats` tell how much it covers: a tensor, or else up to the whole operand.
        """
        typed = self.types.declaration(op, operand).typed if digest else None
        if digest is None or typed is None or (name := format_of(typed.element)) is None:
            return None
        return self.sketches.of(operand, digest, name)

    def scalars(self, op: Op) -> list[Scalar]:
        """An op's scalar arguments, with the types that the user gave where those have the right size."""
        scalars = []
        for scalar in scalars_of(op):
            given = self.rules.treatment(op, scalar).dtype
            fits = given and given.size == len(scalar.content)
            scalars.append(scalar._replace(typed=Typed(given, TypeSource.USER)) if given and fits else scalar)
        return scalars


def rule_applies(rule: Rule, op: Op) -> bool:
    paths = [f"arg{n}" for n, _ in enumerate((op.site.kernel and op.site.kernel.parameters) or ())]
    arguments: list[Operand | Scalar] = [*op.operands, *scalars_of(op)]
    return any(rule.matches(op.site, path) for path in paths) or any(
        rule.matches(op.site, each.path, names_of(op, each)) for each in arguments
    )
