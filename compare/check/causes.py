"""Explains the NaN or Inf that a launch wrote: it passed on what it was given, or else it is an origin."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiptrace.compare.check.census import Census, Count, Counter
from hiptrace.compare.check.findings import Check
from hiptrace.compare.check.neighbours import Neighbours
from hiptrace.compare.check.origins import Kind, Origin
from hiptrace.compare.check.regions import Region, float_limits, memory_kind, read_regions
from hiptrace.compare.check.specials import Specials, specials_in_arguments, typed_specials
from hiptrace.compare.check.trails import Mark, Trails
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.declarations import Scalar
from hiptrace.model.gpu_libraries import is_collective
from hiptrace.model.ops import Op, Role
from hiptrace.model.scopes import Phase
from hiptrace.model.tensors import Use

_NARROW = 65536  # Floats that end below this are why there is loss scaling.
_FEW = 4  # A launch with more outputs is working through a list of tensors.


class Cause(NamedTuple):
    """NaN or Inf that an op was given."""

    given: Census
    check: Check
    origin: Origin
    sure: bool
    mark: Mark | None = None

    @property
    def path(self) -> str:
        return self.given.region.operand.path

    @property
    def found(self) -> Count:
        return self.given.counts[self.check]

    @property
    def may_be_integers(self) -> bool:
        """Negative ones, beside the floats in a pool, read as NaN with bits that no arithmetic gives."""
        return self.mark is None and self.found.usual is False

    @property
    def rank(self) -> tuple[bool, bool, bool, Kind, int]:
        """The highest is followed."""
        nan, origin = self.sure and self.check is Check.NAN, self.origin.root
        return nan, origin.is_computed, self.sure, origin.kind, -origin.op.number


class Launch(NamedTuple):
    op: Op
    regions: list[Region]


@dataclass
class Inputs:
    causes: list[Cause] = field(default_factory=list)
    # The paths whose NaN or Inf seem to be garbage, with any launch that may have written them after all.
    garbage: dict[str, Op | None] = field(default_factory=dict)
    origins: list[Origin] = field(default_factory=list)  # The roots of both.


class Investigator:
    def __init__(self, source: TypedProcess, counter: Counter, trails: Trails) -> None:
        self.source, self.counter, self.trails = source, counter, trails
        self.neighbours = Neighbours(source)
        self.mask_kernels: set[str] = set()  # Those seen to write Inf with nothing to compute it from.

    def inputs(self, op: Op, regions: list[Region], inputs: Inputs | None = None) -> Inputs:
        """Adds to `inputs`, if they are given."""
        inputs = inputs or Inputs()
        for region in regions:
            if not region.may_hold_floats:  # Floats often travel as char* or unsigned short*.
                if region.is_tensor:
                    continue
                region = region._replace(declaration=region.declaration._replace(typed=None, hints=()))
            if census := self.counter.given(region):
                self.attribute(op, census, inputs)
        return inputs

    def attribute(self, op: Op, census: Census, inputs: Inputs) -> None:
        """Finds whose the NaN and Inf are that `op` found."""
        region, operand = census.region, census.region.operand
        marks = self.trails.within(operand.allocation, region.span)
        unfinished = region.footprint.use in (Use.OUTPUT, Use.SCRATCH) and operand.role == Role.REACHED
        found = census.counts
        for mark in marks:
            if mark.check not in found and not mark.origin.root.confirmed and mark.is_within(region.span):
                mark.origin.root.absorbed = True  # It was garbage, and the rest has since been filled.
        for check in found:
            own = [mark for mark in marks if mark.check is check]
            if unfinished:  # Apart from what the operator's earlier launches wrote, it holds garbage.
                own = [mark for mark in own if mark.sure and mark.writer.invocation == op.invocation]
            inputs.origins += [mark.origin.root for mark in own]
            if credible := [mark for mark in own if _is_credible(mark, op)]:
                inputs.causes.extend(Cause(census, check, m.origin, m.sure, m) for m in credible)
            elif unfinished:
                continue
            elif own or check not in census.sure:
                inputs.garbage.setdefault(operand.path, own[0].origin.root.op if own else None)
            else:
                origin = self._found_there(op, census, check)
                inputs.causes.append(Cause(census, check, origin, sure=True))

    def _found_there(self, op: Op, census: Census, check: Check) -> Origin:
        """For those that no checked launch wrote."""
        if not self._is_from_host(census):
            return Origin(op, census, check, Kind.UNKNOWN, "which no checked op wrote")
        ignored = self.trails.is_vouched_for(census.region.operand)
        cause = "which an ignored launch wrote" if ignored else "which came from the host"
        return Origin(op, census, check, Kind.GIVEN, cause)

    def _is_from_host(self, census: Census) -> bool:
        operand = census.region.operand
        if memory_kind(self.source, operand).host_visible:
            return True
        return bool(operand.outside) or self.trails.is_uploaded(operand, intact=not census.from_values)


class Case:
    """One launch that wrote NaN or Inf. The `earlier` launches of its operator may feed its scratch."""

    def __init__(self, investigator: Investigator, launch: Launch, earlier: list[Launch]) -> None:
        self._investigator, self._counter, self._op = investigator, investigator.counter, launch.op
        self._regions = launch.regions
        scratch = any(region.footprint.use is Use.SCRATCH for region in launch.regions)
        self._launches = [launch, *(earlier if scratch else ())]
        self.inputs = Inputs()
        for op, regions in self._launches:
            investigator.inputs(op, read_regions(regions), self.inputs)

    def passed_on(self, census: Census, check: Check) -> Cause | None:
        """What the launch was given that accounts for these, without any fault of its own."""
        cause = self._worst(census, check)
        if cause and check is Check.NAN and Check.NAN not in (cause.check, cause.origin.check):
            return None
        return cause

    def may_be_own(self, census: Census, check: Check) -> bool:
        """Whether it may have read none of what it seems to have passed on, and would then be at fault.

        They may lie further on in a pool, or be an output's old content, if it removed more than it wrote.
        """
        causes = [cause for cause in self._causes(census, check) if cause.check is check]
        if not causes or any(cause.origin.is_computed for cause in causes):
            return False  # What a launch computed is judged there.
        count = census.counts[check]
        if check is Check.NAN:
            return all(c.given.removed > count.number or self._may_be_neighbours(c, census) for c in causes)
        # Healthy programs pass Inf on all the time, so it takes an index to doubt that.
        is_doubtful = census.from_values and all(self._may_be_neighbours(c, census) for c in causes)
        return bool(is_doubtful and count.positive) and self._inf(census).is_computed

    def origin(self, census: Census, check: Check) -> Origin:
        """For those that were not passed on."""
        origin = self._nan(census) if check is Check.NAN else self._inf(census)
        spared = self._investigator.source.spared
        inputs = (each.operand for each in read_regions(self._regions) if each.may_hold_floats)
        hidden = (each for each in inputs if spared.may_hide_specials(self._op, each))
        if origin.is_computed and (hiding := next(hidden, None)):
            cause = f"which it made, or read from {hiding.path}, whose digests were spared"
            return Origin(self._op, census, check, Kind.UNKNOWN, cause)
        if origin.is_computed:
            origin.notes += self._doubts(census)
        narrow = any(limit < _NARROW for limit in float_limits(self._regions))
        if collective := is_collective(self._op.name):  # Another rank's floats may have been narrow.
            origin.cause = "which may have come from another rank"
        origin.scaled = (narrow or collective) and self._op.site.scope.phase is Phase.BACKWARD
        return origin

    def _doubts(self, census: Census) -> list[str]:
        """Why the launch may only have passed on what it seems to have made."""
        for path, writer in self.inputs.garbage.items():
            held = f"{path} holds NaN or Inf"
            if census.from_values:
                return [f"{held} in bytes that nothing has written; they may have been read"]
            if writer and writer.launch:
                either = f"either as garbage or from launch {writer.launch}, which would then be the origin"
                return [f"{held}, {either}; --capture values will tell"]
            return [f"{held}, perhaps as garbage; it may have been read"]
        odd = [cause.path for cause in self.inputs.causes if cause.may_be_integers][:1]
        return [
            f"{path} reaches integers or poison with the bits of a NaN; they may have been read"
            for path in odd
        ]

    def _may_be_neighbours(self, cause: Cause, census: Census) -> bool:
        index = cause.found.first
        if index is not None and census.counts[cause.check].first == index:
            return False
        return self._investigator.neighbours.may_hold(self._op, cause.given, index)

    def _causes(self, census: Census, check: Check) -> list[Cause]:
        """Those that can account for what it wrote."""
        is_usual = check is Check.NAN and census.counts[check].usual
        return [cause for cause in self.inputs.causes if not (is_usual and cause.may_be_integers)]

    def _worst(self, census: Census, check: Check) -> Cause | None:
        causes = self._causes(census, check)
        if check is Check.INF:
            count = census.counts[check]
            causes = [cause for cause in causes if cause.check is Check.INF or cause.sure]
            harmless = all(cause.check is Check.INF and not cause.origin.is_computed for cause in causes)
            # A mask of -Inf does not excuse the +Inf beside it.
            unmatched = (
                count.positive and count.negative and not any(cause.found.positive for cause in causes)
            )
            if causes and harmless and unmatched and self._is_large(census):
                return None
        return max(causes, key=lambda cause: cause.rank, default=None)

    def _nan(self, census: Census) -> Origin:
        op, cause = self._op, self._worst(census, Check.NAN)
        if cause and cause.origin.is_computed:
            made = f"made from the Inf in {cause.path}"
            return Origin(op, census, Check.NAN, Kind.COMPUTED, made, parent=cause.origin)
        given = [(scalar, found.nan.any()) for scalar, found in self._arguments(census)]
        if scalar := next((scalar for scalar, nan in given if nan), None):
            # In a struct of unknown type, what looks like NaN may be padding.
            kind = Kind.GIVEN if scalar.typed or not self._has_float_inputs else Kind.UNKNOWN
            return Origin(
                op, census, Check.NAN, kind, f"passed on from {scalar.path}, which held NaN already"
            )
        # A framework's reductions all have an Inf among their arguments, as a start value.
        path = cause.path if cause else given[0][0].path if given and not census.region.is_tensor else None
        made = f"made from the Inf in {path}" if path else "made from finite inputs"
        return Origin(op, census, Check.NAN, Kind.COMPUTED, made)

    def _inf(self, census: Census) -> Origin:
        def origin(kind: Kind, cause: str) -> Origin:
            return Origin(self._op, census, Check.INF, kind, cause)

        count, tensor = census.counts[Check.INF], census.region.is_tensor
        for scalar, found in self._arguments(census):
            matches = (found.inf & (found.positive_inf == count.positive)).any()
            if found.inf.any() and (not tensor or (matches and count.positive != count.negative)):
                return origin(Kind.INTENDED, f"given as {scalar.path}, as a mask or a start value is")
        masks, likely = self._investigator.mask_kernels, "likely a mask or a start value"
        if not self._has_float_inputs and not tensor:
            masks.add(self._op.name)
        if not self._has_float_inputs or self._op.name in masks or self.is_side_output(census.region):
            return origin(Kind.INTENDED, likely)
        if self._is_large(census):
            return origin(Kind.OVERFLOW, "made from finite inputs")
        if count.positive or tensor:
            return origin(Kind.COMPUTED, "made from finite inputs")
        return origin(Kind.INTENDED, likely)

    def is_side_output(self, region: Region) -> bool:
        """Whether it is one of a few outputs, with fewer axes than another, as attention's logsumexp is."""
        made = (each for each in self._regions if each.footprint.use is Use.OUTPUT and each.may_hold_floats)
        axes = {each.operand.position: len(each.layout.shape) for each in made if each.layout}
        own = axes.get(region.operand.position)
        return own is not None and len(axes) <= _FEW and own < max(axes.values())

    def _is_large(self, census: Census) -> bool:
        """Whether the square of one of the launch's numbers overflows. If not, the Inf may be a pole."""
        operand = census.region.operand
        limit = min(float_limits([census.region]), default=np.inf)
        seen = [(region, region.operand.before) for region in self._float_inputs]
        seen += [(census.region, operand.after)] if census.region.layout else []  # Else it may have garbage.
        return any(self._counter.largest(*each) >= limit**0.5 for each in seen)

    @cached_property
    def _float_inputs(self) -> list[Region]:
        """Without a tensor's view, only those that are all data: a partly written output has garbage."""
        regions = (region for launch in self._launches for region in read_regions(launch.regions))
        return [
            region
            for region in regions
            if region.may_hold_floats
            and (
                region.footprint.use is Use.INPUT
                or (region.footprint.use is Use.IN_PLACE and region.is_declared)
            )
        ]

    @cached_property
    def _has_float_inputs(self) -> bool:
        """Without one, an Inf is no overflow."""
        scalars = self._investigator.source.scalars(self._op)
        if any(scalar.typed and scalar.typed.element.has_floats for scalar in scalars):
            return True
        regions = [r for launch in self._launches for r in read_regions(launch.regions) if r.may_hold_floats]
        return any(
            region.footprint.use is not Use.OUTPUT and (region.is_declared or self._counter.has_data(region))
            for region in regions
        )

    def _arguments(self, census: Census) -> Iterator[tuple[Scalar, Specials]]:
        for scalar in self._investigator.source.scalars(self._op):
            if scalar.typed:
                found = typed_specials(np.frombuffer(scalar.content, np.uint8), scalar.typed.element)
                yield from [(scalar, found)] if found else ()
            elif census.typed:
                written = census.typed.element
                yield from ((scalar, each) for each in specials_in_arguments(scalar.content, written))


def _is_credible(mark: Mark, reader: Op) -> bool:
    """Whether to take what a mark stands for as data, though it may be garbage.

    An operator's result is believed, until some op reads it and is none the worse. A kernel that declares
    nothing may be filling the rest of a buffer, not reading it.
    """
    if mark.sure:
        return True
    changed = (operand for operand in reader.operands if operand.after not in (None, operand.before))
    if not reader.invocation and any(operand.allocation == mark.allocation for operand in changed):
        return False
    root = mark.origin.root
    return root.confirmed or not root.is_computed or (root.census.is_all_result and not root.absorbed)
