"""Names an op by the job that it does in the user's program: its module, operator and library call."""

from collections.abc import Sequence

from hiptrace.compare.facts.library_calls import library_call
from hiptrace.model.ops import Frame, Op, Site
from hiptrace.model.scopes import Phase, Scope
from hiptrace.report.wording.layout import clipped
from hiptrace.report.wording.names import shorten

_LONGEST = 100  # Of a module or an operator. Fused operators can run to hundreds of characters.


def is_scoped(site: Site) -> bool:
    return site.scope != Scope()


def scoped_name(scope: Scope, fallback: str) -> str:
    """`model.layers.2.mlp: aten::mul (backward)`. `fallback` stands in where there is no operator."""
    module = f"{clipped(scope.module, _LONGEST)}: " if scope.module else ""
    phase = f" ({scope.phase})" * (scope.phase not in (None, Phase.FORWARD))
    return f"{module}{clipped(scope.operator, _LONGEST) if scope.operator else fallback}{phase}"


def title(op: Op, width: int = 60) -> str:
    """The op's module and operator, or else its kernel or call, shortened to about `width`."""
    return scoped_name(op.site.scope, shorten(op.name, width))


def callers(scope: Scope, stack: Sequence[Frame]) -> str:
    """`aten::linear > aten::addmm > cublasLtMatmul`. Empty if that would only repeat the title."""
    chain = [*scope.operators, *filter(None, [library_call(stack)])]
    return "" if chain == [scope.operator] else " > ".join(clipped(each, _LONGEST) for each in chain)
