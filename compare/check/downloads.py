"""Accounts for each NaN and Inf that reaches the host."""

from hiptrace.compare.check.causes import Inputs, Investigator
from hiptrace.compare.check.findings import Check, Severity
from hiptrace.compare.check.origins import Kind, Origin, Verdicts
from hiptrace.compare.check.regions import regions_of
from hiptrace.compare.check.trails import Mark
from hiptrace.compare.check.unchecked import Unchecked
from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.ops import Op, Operand


class Downloads:
    def __init__(self, investigator: Investigator, verdicts: Verdicts, unchecked: Unchecked) -> None:
        self._investigator, self._verdicts, self._unchecked = investigator, verdicts, unchecked
        self._source, self._counter = investigator.source, investigator.counter

    def add(self, op: Op, src: Operand) -> None:
        region = next(region for region in regions_of(self._source, op) if region.operand is src)
        marks = self._investigator.trails.within(src.allocation, region.span)
        if region.declaration.typed is None:
            if not marks and not self._counter.may_have_specials(src):
                return
            region = region.typed_as(self._borrowed_type(op, src, marks))
        if not region.may_hold_floats:
            return
        census, inputs = self._counter.given(region), Inputs()
        if census is None:
            for mark in marks:
                self._verdicts.reached_host(mark.origin, op, sure=mark.sure and mark.is_within(region.span))
            return
        self._investigator.attribute(op, census, inputs)
        for cause in sorted(inputs.causes, key=lambda cause: cause.rank, reverse=True):
            self._verdicts.reached_host(cause.origin, op, sure=cause.sure)
            if cause.check is Check.NAN and cause.origin.kind is Kind.GIVEN:
                self._verdicts.passed_on(cause.origin.finding(Severity.WARNING))
        if Check.NAN in census.counts and all(c.check is Check.INF for c in inputs.causes):
            self._verdicts.garbage_reached_host(Origin(op, census, Check.NAN, Kind.UNKNOWN, ""))
        if census.suspicious and not self._investigator.trails.is_uploaded(src):
            self._unchecked.add_result(op)

    def _borrowed_type(self, op: Op, src: Operand, marks: list[Mark]) -> Typed | None:
        """In a pool, a mark that is only a sketch's count also covers neighbours of other types."""
        exact = (mark.typed for mark in marks if mark.sure and mark.origin.census.from_values)
        typed = next(exact, None) or self._source.types.declaration(op, src).typed
        typed = typed or next((mark.typed for mark in marks), None)
        return typed and Typed(typed.element, TypeSource.OTHER_OP)
