"""The calls of a framework's operators. Each is paired as a whole, whichever kernels it launches."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from hiptrace.compare.align.sides import Side, Sides
from hiptrace.model.ops import Op, Operand, Role, Site
from hiptrace.model.scopes import Phase
from hiptrace.model.tensors import Use
from hiptrace.store.queries.ops import scopes_of, unfailed_calls

_Operators = dict[tuple[str | None, Phase | None], set[str]]  # Those that run in each module and phase.


class Step(NamedTuple):
    """The ops of each run that do one job. An op that the other run lacks is a step by itself."""

    a: Sequence[Op]
    b: Sequence[Op]
    sure: bool = True  # False if they could as well be unrelated, as two trials of a tuner may be.
    lost: bool = False  # Whether the runs go on in step without this op, which only one of them has.


class Tensor(NamedTuple):
    """An operand of some ops taken together: `before` is from the first, and `after` from the last."""

    op: Op  # The last to write it, or else to be given it.
    operand: Operand
    written: bool
    used_up: bool = False  # Whether one of the ops then only read it.


def family_of(site: Site) -> str:
    """A kernel's name, or "copy" or "memset": what an op does, whichever vendor's call asked for it."""
    return site.kernel.name if site.kernel else site.kind.value


class Operators:
    """Names the calls of operators in terms that both runs share."""

    def __init__(self, sides: Sides) -> None:
        self._scopes = [[scope for scope in scopes_of(side.process) if scope.operators] for side in sides]
        self._sides, self.in_both = sides, all(self._scopes)
        self._families: dict[tuple[int, int], str] = {}

    def family(self, run: int, site: Site) -> str:
        """Of the call that ends at this site: its module, and the outermost operator that both runs have.

        So `aten::linear` in eager pairs with the `aten::mm` that `torch.compile` leaves of it.
        """
        if site.kernel and site.kernel.name in self._homeless_kernels:
            return site.kernel.name
        if (run, site.id) not in self._families:
            operators, module, phase = site.scope
            module = module if self._share_modules else None
            theirs = self._operators[1 - run].get((module, phase), ())
            shared = [each for each in operators if each in theirs] or operators or [family_of(site)]
            self._families[run, site.id] = f"{shared[0]} in {module}, {phase}"
        return self._families[run, site.id]

    @cached_property
    def _homeless_kernels(self) -> set[str]:
        """Those that go by their own name, as `torch.compile` leaves a custom operator's.

        A run launches them outside any call, or as often as the other, for an operator that the two never
        call in the same module.
        """
        ours, theirs = ({(scope.operators[0], scope.module) for scope in scopes} for scopes in self._scopes)
        at_home = {operator for operator, _ in ours & theirs}
        bare: set[str] = set()
        moved: list[Counter[tuple[str, str]]] = [Counter(), Counter()]
        for side, own in zip(self._sides, moved, strict=True):
            for site, is_call, count in unfailed_calls(side.process, 1, side.last_op):
                operators = site.scope.operators
                if site.kernel and not is_call:
                    bare.add(site.kernel.name)
                elif site.kernel and operators and operators[0] not in at_home and self._share_modules:
                    own[site.kernel.name, operators[0]] += count
        return bare | {key[0] for key, count in moved[0].items() if moved[1][key] == count}

    @cached_property
    def _share_modules(self) -> bool:
        """They do not if one run wraps the model in another module, which renames them all."""
        ours, theirs = ({scope.module for scope in scopes} for scopes in self._scopes)
        return 2 * len(ours & theirs) >= min(len(ours), len(theirs))

    @cached_property
    def _operators(self) -> list[_Operators]:
        found: list[_Operators] = [defaultdict(set), defaultdict(set)]
        for known, scopes in zip(found, self._scopes, strict=True):
            for operators, module, phase in scopes:
                known[module if self._share_modules else None, phase].update(operators)
        return found


def is_scratch(side: Side, operand: Operand) -> bool:
    if operand.view is None or operand.allocation is None:
        return False
    return operand.view.use is Use.SCRATCH or side.process.allocation(operand.allocation).scratch


def is_written(operand: Operand) -> bool:
    declared = operand.view is not None and operand.view.use in (Use.OUTPUT, Use.IN_PLACE)
    return declared or operand.after not in (None, operand.before)


def tensors_of(ops: Sequence[Op]) -> list[Tensor]:
    """Each once, oldest first. A kernel's arguments hold them many times over, in no steady order."""
    found: dict[tuple[int, int, int], Tensor] = {}
    for op in ops:
        whole = {each.allocation for each in op.operands if each.view and each.view.shape is not None}
        for operand in op.operands:
            if operand.view and operand.view.shape is None and operand.allocation in whole:
                continue  # A pointer into the middle of a tensor that the op is given anyway.
            key, written = (operand.allocation or 0, operand.offset, operand.size), is_written(operand)
            known = found.get(key)
            if known is None:
                found[key] = Tensor(op, operand, written)
            elif written and (known.op is not op or not known.written):
                found[key] = Tensor(op, operand._replace(before=known.operand.before), True)
            elif known.written and known.op is not op:
                found[key] = known._replace(used_up=True)
    return [found[key] for key in sorted(found)]


def steps_of(sides: Sides, a: Sequence[Op], b: Sequence[Op], *, sure: bool) -> list[Step]:
    """Divides two calls of one operator into steps that are as short as can be compared."""
    ours, theirs = ([family_of(op.site) for op in ops] for ops in (a, b))
    if ours == theirs and (len(a) == 1 or not _has_workspace(sides[0], a)):
        return [Step([x], [y], sure) for x, y in zip(a, b, strict=True)]
    transfers = [
        [op for op in ops if _crosses_to_host(side, op)] for side, ops in zip(sides, (a, b), strict=True)
    ]
    if not any(transfers):
        return [Step(a, b, sure)]
    # What the host sends or gets is compared by itself, and the work between as if it had no partner.
    steps, rest = [], [list(a), list(b)]
    for x, y in zip(*transfers, strict=False):
        ends = rest[0].index(x), rest[1].index(y)
        steps += [
            *lone_steps(0, rest[0][: ends[0]]),
            *lone_steps(1, rest[1][: ends[1]]),
            Step([x], [y], sure),
        ]
        rest = [rest[0][ends[0] + 1 :], rest[1][ends[1] + 1 :]]
    return [*steps, *lone_steps(0, rest[0]), *lone_steps(1, rest[1])]


def lone_steps(run: int, ops: Sequence[Op]) -> list[Step]:
    return [Step([], [op]) if run else Step([op], []) for op in ops]


def _has_workspace(side: Side, ops: Sequence[Op]) -> bool:
    """Whether they pass data to each other in scratch memory of no known type."""
    return any(
        each.view and each.view.type in (None, "uint8") and is_scratch(side, each)
        for op in ops
        for each in op.operands
        if each.before != each.after or each.after is None
    )


def _crosses_to_host(side: Side, op: Op) -> bool:
    return any(each.role != Role.REACHED and side.on_host(each) for each in op.operands)
