"""A process of a run, read under the user's rules."""

from hiptrace.compare.facts.content import Change
from hiptrace.compare.facts.types import TypeResolver
from hiptrace.compare.rules import Rule, Rules
from hiptrace.model.declarations import Scalar, Typed, TypeSource, scalars_of
from hiptrace.model.ops import Op, Operand, Role
from hiptrace.store.reader import Process
from hiptrace.store.snapshots import Snapshots


class TypedProcess:
    def __init__(self, process: Process, rules: Rules) -> None:
        self.process, self.rules = process, rules
        self.types, self.snapshots = TypeResolver(process, rules), Snapshots(process.file)

    def change(self, operand: Operand) -> Change | None:
        """None unless the values were kept both before the op and after it."""
        before, after = (
            self.snapshots.get(digest, operand.size) for digest in (operand.before, operand.after)
        )
        return Change(before, after) if before and after else None

    def scalars(self, op: Op) -> list[Scalar]:
        """An op's scalar arguments, with the types that the user gave where those have the right size."""
        scalars = []
        for scalar in scalars_of(op):
            stand_in = Operand(0, scalar.path, Role.REACHED, None, 0, 0, None, None, None, None, None)
            given = self.rules.treatment(op, stand_in).dtype
            fits = given and given.size == len(scalar.content)
            scalars.append(scalar._replace(typed=Typed(given, TypeSource.USER)) if given and fits else scalar)
        return scalars


def rule_applies(rule: Rule, op: Op) -> bool:
    parameters = (op.site.kernel and op.site.kernel.parameters) or ()
    paths = [*(operand.path for operand in op.operands), *(f"arg{n}" for n in range(len(parameters)))]
    return any(rule.matches(op.site, path) for path in paths)
