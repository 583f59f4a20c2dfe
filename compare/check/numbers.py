"""Follows NaN and Inf through a process's memory, from the op that makes them to where they end."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from hiptrace.compare.check.causes import Case, Cause, Investigator, Launch
from hiptrace.compare.check.census import Census, Counter
from hiptrace.compare.check.downloads import Downloads
from hiptrace.compare.check.findings import Check, Finding, Severity
from hiptrace.compare.check.ledger import Ledger
from hiptrace.compare.check.origins import Kind, Origin, Verdicts
from hiptrace.compare.check.regions import Region, memory_kind, read_regions, regions_of
from hiptrace.compare.check.trails import Mark, Trails
from hiptrace.compare.check.unchecked import Unchecked
from hiptrace.compare.facts.content import own_size
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.ops import Op, Operand, OpKind, Role
from hiptrace.model.tensors import Use

_EARLIER = 8  # How many of an operator's launches are remembered.
_FLAG_BYTES = 8


@dataclass
class _Invocation:
    """A call of an operator that has not been seen to end. What it writes is judged only then."""

    number: int
    launches: list[Launch] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)


class NumberCheck:
    """Give each op to `add`, or to `skip` if it lacks evidence. Then call `finish`."""

    def __init__(self, source: TypedProcess, ledger: Ledger, unchecked: Unchecked) -> None:
        self._source, self._unchecked = source, unchecked
        self._counter, self._trails, self.verdicts = Counter(source, ledger), Trails(), Verdicts()
        self._investigator = Investigator(source, self._counter, self._trails)
        self._downloads = Downloads(self._investigator, self.verdicts, unchecked)
        self._invocations: dict[int, _Invocation] = {}  # By thread.

    def add(self, op: Op) -> Iterator[Finding]:
        if self._invocations or op.invocation:
            self._enter(op)
        self.verdicts.passes.add(op)
        if not self.verdicts.decided:
            with np.errstate(all="ignore"):
                if op.site.kind is OpKind.LAUNCH:
                    self._launch(Launch(op, regions_of(self._source, op)))
                else:
                    self._transfer(op)
        return self._findings()

    def skip(self, op: Op) -> None:
        self._trails.lose_sight_of_all(op)

    def finish(self) -> Iterator[Finding]:
        for thread in list(self._invocations):
            self._leave(thread)
        self.verdicts.finish()
        return self._findings()

    def _findings(self) -> Iterator[Finding]:
        findings, self.verdicts.findings = self.verdicts.findings, []
        return iter(findings)

    def _enter(self, op: Op) -> None:
        thread = op.site.thread
        if thread in self._invocations and self._invocations[thread].number != op.invocation:
            self._leave(thread)
        if op.invocation and thread not in self._invocations:
            self._invocations[thread] = _Invocation(op.invocation)

    def _leave(self, thread: int) -> None:
        for mark in self._invocations.pop(thread).marks:
            # What the operator itself made finite was a temporary, unless another turns out to read it.
            mended = mark.origin.root.absorbed and not mark.origin.root.confirmed
            if mark in self._trails.within(mark.allocation, mark.span) and not mended:
                self._returned(mark)

    def _returned(self, mark: Mark) -> None:
        if not self.verdicts.decided:
            self.verdicts.returned(mark.origin, mark.writer, sure=mark.sure)

    def _launch(self, launch: Launch) -> None:
        invocation = self._invocations.get(launch.op.site.thread)
        written = list(self._written(launch))
        case, inputs = None, None
        if not all(census.is_clean for census in written):
            case = Case(self._investigator, launch, invocation.launches if invocation else [])
            inputs = case.inputs
        elif self._trails and (watched := list(filter(self._is_watched, read_regions(launch.regions)))):
            inputs = self._investigator.inputs(launch.op, watched)
        if inputs:
            self._read(launch.op, inputs.causes)
            _note_fates(launch, written, inputs.origins)
        for census in written:
            if census.is_whole and self._trails:
                self._trails.clear(census.region.operand.allocation, census.region.span, tuple(census.counts))
            if case:
                self._mark(launch.op, case, census)
        for region in launch.regions:
            searched = region.declaration.typed and region.may_hold_floats
            if _changed(region.operand) and not searched and not self._is_ignored(launch.op, region.operand):
                self._trails.lose_sight(region.operand.allocation)
        if invocation:
            invocation.launches = [launch, *invocation.launches[: _EARLIER - 1]]

    def _written(self, launch: Launch) -> Iterator[Census]:
        op = launch.op
        writable = [region for region in launch.regions if region.footprint.writes.size]
        # A sketch runs on over the neighbours in a pool, so the highest pointer has the first claim.
        for region in sorted(writable, key=lambda each: -each.operand.offset * (each.layout is None)):
            operand, use = region.operand, region.footprint.use
            untyped = region.declaration.typed is None
            if self._is_ignored(op, operand):
                self._trails.upload(op, operand)  # The user vouches for it.
                continue
            whole = use is Use.OUTPUT and region.layout is not None
            if not region.may_hold_floats or (untyped and use is Use.SCRATCH):
                continue
            if operand.before == operand.after and not whole:
                continue
            if len(writable) > 1 and region.layout is None:  # In a pool, the nearest pointer owns a change.
                size = own_size(operand, [each.operand for each in writable if _changed(each.operand)])
                region = region._replace(size=min(region.size, size))
            marks = self._trails.within(operand.allocation, region.span) if self._trails else ()
            whole |= any(op.invocation and mark.writer.invocation == op.invocation for mark in marks)
            census = self._counter.written(region, whole=whole)
            if use is not Use.SCRATCH:
                self._unchecked.add_write(op, region, census)
            if census:
                yield census

    def _mark(self, op: Op, case: Case, census: Census) -> None:
        region, nan = census.region, None
        for check in (Check.NAN, Check.INF):
            if check not in census.counts:
                continue
            sure = check in census.sure
            cause = case.passed_on(census, check)
            if not sure and self._is_explained(census, check, cause):
                continue
            origin = cause.origin if cause else nan or case.origin(census, check)
            # With values, bytes that did not change are garbage, unless there is a reason to think otherwise.
            unlikely = census.from_values or case.is_side_output(region)
            if not sure and not cause and origin.is_computed and unlikely:
                continue
            if check is Check.NAN and sure:
                nan = origin
                self._warn_if_passed_on(op, census, origin, cause)
            if sure and cause and case.may_be_own(census, check):
                self._unchecked.add_perhaps_own(op, cause.given)
            for other in case.inputs.causes if sure else ():
                if other.origin.root is not origin.root and origin.root.kind >= other.origin.root.kind:
                    other.origin.root.absorbed = True
            mark = Mark(region.operand.allocation, region.span, check, census.typed, origin, op, sure)
            self._trails.add(mark)
            if region.footprint.use is not Use.SCRATCH:
                self._written_out(op, mark)
                if sure and memory_kind(self._source, region.operand).host_visible:
                    self.verdicts.reached_host(origin, op, sure=True)

    def _is_explained(self, census: Census, check: Check, cause: Cause | None) -> bool:
        """Whether NaN or Inf that may have been there before the launch need no new mark."""
        operand = census.region.operand
        marks = [m for m in self._trails.within(operand.allocation, census.region.span) if m.check is check]
        return any(mark.sure or cause is None or mark.origin is cause.origin for mark in marks)

    def _warn_if_passed_on(self, op: Op, census: Census, origin: Origin, cause: Cause | None) -> None:
        if origin.is_computed or census.region.footprint.use is Use.SCRATCH:
            return
        if cause:
            text = f"passed on from {cause.path}, which held NaN already"
            origin = replace(origin, op=op, census=census, check=Check.NAN, cause=text)
        if cause or not census.region.is_tensor:  # A tensor that is filled with NaN matters once it is read.
            self.verdicts.passed_on(origin.finding(Severity.WARNING))
        if origin.kind is Kind.UNKNOWN and not census.from_values:
            self._unchecked.add_unexplained(op)

    def _written_out(self, op: Op, mark: Mark) -> None:
        if invocation := self._invocations.get(op.site.thread):
            invocation.marks.append(mark)
        else:
            self._returned(mark)

    def _read(self, op: Op, causes: list[Cause]) -> None:
        """What another operator reads has been returned, even if it was declared scratch."""
        for mark in filter(None, (cause.mark for cause in causes)):
            if mark.writer.invocation not in (None, op.invocation):
                self._returned(mark)

    def _is_ignored(self, op: Op, operand: Operand) -> bool:
        return self._source.rules.treatment(op, operand).ignore

    def _is_watched(self, region: Region) -> bool:
        """Whether it may hold a NaN or an Inf whose verdict depends on what reads it."""
        for mark in self._trails.within(region.operand.allocation, region.span):
            root = mark.origin.root
            settled = root.confirmed and (root.absorbed or not root.census.region.is_tensor)
            if root.is_computed and not settled:
                return True
        return False

    def _transfer(self, op: Op) -> None:
        dst, src = op.operand_as(Role.DESTINATION), op.operand_as(Role.SOURCE)
        if dst is None:
            return
        if src is None or memory_kind(self._source, src).host_visible:
            if src and self._trails.within(src.allocation, (src.offset, src.offset + src.size)):
                self._trails.copy(src, dst)
            elif dst.allocation is not None:
                self._trails.upload(op, dst)
                self._investigator.neighbours.add_upload(dst)
        elif not memory_kind(self._source, dst).host_visible:
            for mark in self._trails.copy(src, dst):
                if op.invocation and not self._source.process.allocation(dst.allocation or 0).scratch:
                    self._written_out(op, mark)
        else:
            self._trails.clear(dst.allocation, (dst.offset, dst.offset + dst.size))
            if not any(self._is_ignored(op, operand) for operand in op.operands):
                self._downloads.add(op, src)


def _note_fates(launch: Launch, written: list[Census], origins: list[Origin]) -> None:
    """Notes what a launch made of the NaN and Inf that it read."""
    results = [r for r in launch.regions if r.footprint.writes.size and r.footprint.use is not Use.SCRATCH]
    spoilt = [census.region.operand for census in written if not census.is_clean]
    clean = [region for region in results if region.operand not in spoilt]
    absorbed = not any(census.sure for census in written) and any(each.may_hold_floats for each in clean)
    tested = any(not region.may_hold_floats or region.size <= _FLAG_BYTES for region in clean)
    for origin in origins:
        origin.absorbed |= absorbed
        origin.tested |= tested


def _changed(operand: Operand) -> bool:
    return operand.before != operand.after
