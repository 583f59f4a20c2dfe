"""An operand in words: its name, type and shape, and what the op does with it."""

from hiptrace.compare.facts.footprints import Basis, Declarer
from hiptrace.compare.results import OperandResult, OpResult
from hiptrace.model.elements import ElementType
from hiptrace.model.layouts import Layout, layout_of, shape_text
from hiptrace.model.names import name_of
from hiptrace.model.ops import Op, Operand
from hiptrace.model.tensors import Use
from hiptrace.report.wording.layout import clipped, size_text


def array_text(name: str | None, element: ElementType | None, layout: Layout | None, size: int) -> str:
    """`out bfloat16[8, 96, 512]`. Without a type, it gives the `size` in bytes."""
    array = f"{element}{shape_text(layout, size // element.size)}" if element else size_text(size)
    return f"{clipped(name, 60)} {array}" if name else array


def operand_text(op: Op, operand: Operand, element: ElementType | None) -> str:
    return array_text(name_of(op, operand), element, layout_of(operand, element), operand.size)


def use_text(use: str, basis: str, declarer: str | None) -> str:
    """From the fields of a footprint."""
    if declarer is None:  # A write that nothing declares may or may not follow a read.
        return f"{'output or in place' if use == Use.IN_PLACE else use} ({basis})"
    by = "as const" if declarer == Declarer.CONST else f"by the {declarer}"
    return f"{use} (declared {by})" if basis == Basis.DECLARED else f"{use} ({basis}; an input {by})"


def shown_path(operand: OperandResult) -> str:
    """B's path, since launches go by B's numbers. Another kernel in A may take it as another argument."""
    return operand.b.path if operand.b else operand.path


def compared_name(result: OpResult, operand: OperandResult) -> str | None:
    """B's name for it, or else A's. What another kernel of A calls it would only mislead."""
    sides = [(result.b, operand.b), (result.a, operand.a)]
    if result.a and result.b and operand.b and result.a.name != result.b.name:
        del sides[1]
    return next(filter(None, (name_of(op, own) for op, own in sides if op and own)), None)


def compared_layout(operand: OperandResult) -> Layout | None:
    """A's, in which a diff counts elements. None if the shapes differ: an index then has two meanings."""
    element = operand.typed.element if operand.typed else None
    layouts = [layout for own in (operand.a, operand.b) if own and (layout := layout_of(own, element))]
    return layouts[0] if len({layout.shape for layout in layouts}) == 1 else None


def named_path(path: str, name: str | None) -> str:
    """`arg2 (out)`. A device variable's path has its name already."""
    return f"{path} ({clipped(name, 60)})" if name and not path.endswith(f" {name}") else path
