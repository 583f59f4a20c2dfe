"""Names a step: the ops that do one job in each run."""

from collections.abc import Sequence
from itertools import takewhile

from hiptrace.compare.results import OpResult
from hiptrace.model.ops import Op
from hiptrace.model.selectors import bare_name
from hiptrace.report.wording.layout import clipped, counted

_LISTED = 3
_LONGEST = 60


def launches_of(ops: Sequence[Op]) -> list[int]:
    return [op.launch for op in ops if op.site.kernel]


def ops_of(result: OpResult) -> list[Sequence[Op]]:
    """A's and B's. An op is a step by itself, unless it is known to have company."""
    return [ops or ([own] if own else []) for ops, own in zip(result.ops, (result.a, result.b), strict=True)]


def has_several_ops(result: OpResult) -> bool:
    return any(len(ops) > 1 for ops in result.ops)


def own_ops(result: OpResult) -> Sequence[Op]:
    """Those of the run whose numbers the step goes by."""
    return ops_of(result)[result.b is not None]


def is_compound(result: OpResult) -> bool:
    """Whether the step is several jobs, so that the name of its last op would claim too much."""
    return len(launches_of(own_ops(result))) > 1 and len(_jobs(own_ops(result))) > 1


def module_of(result: OpResult) -> str | None:
    """Of several jobs, the innermost that holds all in either run. The other may prepare things earlier."""
    if not is_compound(result):
        return result.op.site.scope.module
    return max((_common_module(ops) for ops in result.ops), key=len) or None


def step_text(result: OpResult) -> str:
    """`A runs aten::scaled_dot_product_attention, B runs 7 other operators`. Empty for one op against one."""
    if not has_several_ops(result):
        return ""
    sides = ops_of(result)
    a, b = (list(dict.fromkeys(_jobs(ops))) for ops in sides)
    counts = [len(launches_of(ops)) for ops in sides]
    if a == b:
        launches = counted(counts[0], "launch", "launches")
        sizes = f"{launches} each" if counts[0] == counts[1] else f"{launches} in A and {counts[1]:,} in B"
        return f"both run {_listed(a, sides[0], [])}, as {sizes}"
    ours, theirs = _listed(a, sides[0], []), _listed(b, sides[1], a)
    return f"A runs {ours}{';' if ' and ' in ours else ','} B runs {theirs}"


def _jobs(ops: Sequence[Op]) -> list[str]:
    """A name for each call of an operator, and for each launch outside one."""
    launches = [op for op in ops if op.site.kernel] or ops
    names = {
        op.invocation or -op.number: next(iter(op.site.scope.operators), None)
        or bare_name(op.name)
        or op.name
        for op in launches
    }
    return list(names.values())


def _listed(names: Sequence[str], ops: Sequence[Op], others: Sequence[str]) -> str:
    if len(names) > _LISTED:
        noun = "operators" if all(op.site.scope.operators for op in ops) else "kernels"
        return f"{len(names):,} {'other ' * bool(others and set(names).isdisjoint(others))}{noun}"
    *first, last = [clipped(name, _LONGEST) for name in names] or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last


def _common_module(ops: Sequence[Op]) -> str:
    paths = [(op.site.scope.module or "").split(".") for op in ops]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return ".".join(parts[0] for parts in shared)
