"""What the user calls an operand. A name is for people; the path is what identifies an operand."""

import re
from functools import lru_cache

from hiptrace.model.debug_types import pointer_along
from hiptrace.model.declarations import Route, Scalar, route_of
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Op, Operand

_PATH = re.compile(r"arg\d+\b")


def name_of(op: Op, held: Operand | Scalar) -> str | None:
    """As in the source, such as `params.out` or `bodies[3].position`; or else the operator's name for it."""
    if isinstance(held, Scalar):
        return held.name
    return _name_in_source(op, held) or (held.view.name if held.view else None)


def names_of(op: Op, held: Operand | Scalar) -> tuple[str, ...]:
    """The names by which a user may pick it. `arg1` always means the path, whatever the source calls so."""
    if isinstance(held, Scalar):
        names = [held.name]
    else:
        names = [_name_in_source(op, held), held.view.name if held.view else None]
    return tuple(name for name in names if name and not _PATH.match(name))


def _name_in_source(op: Op, operand: Operand) -> str | None:
    return _source_name(op.site.kernel, route_of(op, operand), operand.path) if op.site.kernel else None


@lru_cache(maxsize=16384)
def _source_name(kernel: Kernel, route: Route, path: str) -> str | None:
    start, offsets = route[0], [step for step in route[1:] if isinstance(step, int)]
    if isinstance(start, str):
        variable = kernel.variable_at(start)
        root, name, debug_type = start, variable.name, variable.debug_type
    elif (number := kernel.parameter_at(start)) is not None:
        parameter = (kernel.parameters or ())[number]
        root, name, debug_type = f"arg{number}", parameter.name or "", parameter.debug_type
        offsets.insert(0, start - parameter.offset)
    else:
        return None
    pointer = pointer_along(debug_type, offsets) if offsets else None
    # Where the types end, as in a union or behind a void*, the path's own offsets go on.
    return name + (pointer.suffix if pointer else path.removeprefix(root)) if name else None
