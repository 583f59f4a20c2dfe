"""The keys for what a framework or a library says of an op, which are the same in every document."""

from collections.abc import Sequence

from hiptrace.compare.facts.footprints import Footprint
from hiptrace.compare.facts.library_calls import library_call
from hiptrace.model.layouts import Layout
from hiptrace.model.ops import Frame
from hiptrace.model.scopes import Scope
from hiptrace.report.json.values import Json


def scope_keys(scope: Scope, stack: Sequence[Frame]) -> Json:
    return {
        "operator": scope.operator,
        "operators": list(scope.operators),
        "module": scope.module,
        "phase": scope.phase and scope.phase.value,
        "library_call": library_call(stack),
    }


def scope_in(keys: Json) -> Scope:
    return Scope(tuple(keys["operators"]), keys["module"], keys["phase"])


def use_keys(footprint: Footprint | None) -> Json:
    return {
        "use": footprint and footprint.use.value,
        "use_source": footprint and footprint.basis.value,
        "use_declared_by": footprint and footprint.declarer and footprint.declarer.value,
    }


def coordinates_of(layout: Layout | None, index: int | None) -> list[int] | None:
    found = None if layout is None or index is None else layout.coordinates(index)
    return None if found is None else list(found)
