"""The memory that an op reads and writes, with the types under which it is searched for NaN and Inf."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hiptrace.compare.facts.footprints import Basis, Footprint, Reach, footprints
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
    regions: dict[object, Region] = {}
    in_operator = op.invocation and any(operand.view and operand.view.use for operand in op.operands)
    for operand, footprint in zip(op.operands, footprints(source.process, op), strict=True):
        # A library's arguments may point to one tensor a dozen times.
        key = (
            (operand.allocation, operand.offset, operand.role, operand.view)
            if operand.view
            else operand.position
        )
        if key in regions:
            continue
        declaration = declaration_of(op, operand)
        if given := source.rules.treatment(op, operand).dtype:
            declaration = declaration._replace(typed=Typed(given, TypeSource.USER))
        size = max(footprint.reads.size, footprint.writes.size)
        if in_operator and operand.role == Role.REACHED and not (operand.view and operand.view.use):
            footprint = _undeclared(operand, footprint)
        regions[key] = Region(operand, footprint, declaration, size)
    found = list(regions.values())
    return [region for region in found if not _is_part_of_another(region, found)] if in_operator else found


def _is_part_of_another(region: Region, regions: list[Region]) -> bool:
    """Whether it is a pointer into the middle of a tensor that the launch also has as a whole."""
    operand = region.operand
    if operand.view is None or operand.view.shape is not None:
        return False
    alike = (each for each in regions if each.footprint.use is region.footprint.use and each.layout)
    spans = (each.span for each in alike if each.operand.allocation == operand.allocation)
    return any(start <= operand.offset < stop for start, stop in spans)


def _undeclared(operand: Operand, footprint: Footprint) -> Footprint:
    """For an operand that is none of the arguments and results of the launch's operator."""
    if operand.view is None:  # A library's own memory.
        return footprint._replace(use=Use.SCRATCH)
    if footprint.writes.basis is Basis.MEASURED and footprint.writes.size:  # Hidden state.
        return footprint
    nothing = Reach(0, Basis.ASSUMED)  # A stale pointer, in the padding of a struct.
    return footprint._replace(reads=nothing, writes=nothing)


def read_regions(regions: list[Region]) -> list[Region]:
    """Those that may be a launch's inputs. A workspace is none."""
    readable = (region for region in regions if region.footprint.reads.size)
    return [each for each in readable if each.footprint.use is not Use.SCRATCH or each.declaration.typed]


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
