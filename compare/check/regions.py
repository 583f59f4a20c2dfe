"""The memory that an op reads and writes, with the types under which it is searched for NaN and Inf."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hiptrace.compare.facts.footprints import Footprint, footprints
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.declarations import Declaration, Typed, TypeSource, declaration_of
from hiptrace.model.elements import float_info, is_float
from hiptrace.model.layouts import Layout, layout_of
from hiptrace.model.ops import MemoryKind, Op, Operand, Role
from hiptrace.model.spans import Span
from hiptrace.model.tensors import Use


class Region(NamedTuple):
    """The part of an operand that matters to an op."""

    operand: Operand
    footprint: Footprint
    declaration: Declaration  # With the user's type, but never a guessed one.
    size: int

    @property
    def span(self) -> Span:
        """In its allocation."""
        return self.operand.offset, self.operand.offset + self.size

    @property
    def is_tensor(self) -> bool:
        return self.operand.view is not None

    @property
    def is_declared(self) -> bool:
        """Whether an operator says what it does with it."""
        return self.operand.view is not None and self.operand.view.use is not None

    @property
    def may_hold_floats(self) -> bool:
        return self.declaration.typed is None or self.declaration.typed.element.has_floats

    @property
    def layout(self) -> Layout | None:
        """Of the tensor whose elements are the region's. A copy takes every byte, whatever the strides."""
        typed = self.declaration.typed
        return layout_of(self.operand, typed.element) if typed and self.operand.role == Role.REACHED else None

    def typed_as(self, typed: Typed | None) -> "Region":
        return self._replace(declaration=self.declaration._replace(typed=typed))


def regions_of(source: TypedProcess, op: Op) -> list[Region]:
    """Types are declared or the user's. One borrowed from another op may be out of date in a pool."""
    regions, in_operator = [], op.invocation and any(operand.view for operand in op.operands)
    for operand, footprint in zip(op.operands, footprints(source.process, op), strict=True):
        declaration = declaration_of(op, operand)
        if given := source.rules.treatment(op, operand).dtype:
            declaration = declaration._replace(typed=Typed(given, TypeSource.USER))
        if in_operator and not operand.view and memory_kind(source, operand) is MemoryKind.DEVICE:
            footprint = footprint._replace(use=Use.SCRATCH)  # No tensor, so a library's own memory.
        regions.append(
            Region(operand, footprint, declaration, max(footprint.reads.size, footprint.writes.size))
        )
    return regions


def read_regions(regions: list[Region]) -> list[Region]:
    """Those that may be a launch's inputs.

    A workspace is none. Nor is a tensor that the operator does not declare: a stale pointer leads to it.
    """
    declares = any(region.is_declared for region in regions)
    return [
        region
        for region in regions
        if region.footprint.reads.size
        and not (region.footprint.use is Use.SCRATCH and region.declaration.typed is None)
        and not (declares and region.is_tensor and not (region.is_declared or region.footprint.writes.size))
    ]


def memory_kind(source: TypedProcess, operand: Operand) -> MemoryKind:
    """Ordinary host memory counts as pinned."""
    if operand.allocation is None:
        return MemoryKind.PINNED
    return source.process.allocation(operand.allocation).kind


def float_limits(regions: Iterable[Region]) -> Iterator[float]:
    """The largest number of each float type that these are declared to hold."""
    for typed in filter(None, (region.declaration.typed for region in regions)):
        yield from (
            float(float_info(each.scalar).max) for each in typed.element.fields if is_float(each.scalar)
        )
