"""Where a NaN or an Inf began, and whether that is a fault.

A NaN that an op computed is one. An Inf is harder, since healthy programs use it for masks, start values and
padding. So it is judged by how it came about, which is its `Kind`, and by where it leads:

- One that was computed fails once it leads to a NaN or reaches the host. That failure is the op that made the
  Inf, and not the later one that turned it into NaN.
- One that was intended never fails. A NaN that comes of it is the fault of the op that made the NaN.
- Where a framework declares the tensors, one that leads nowhere is no finding, unless it is plainly an
  overflow. Elsewhere, what a kernel reads is only assumed, so +Inf fails at once and the rest are warnings.

Loss scaling raises gradients until a narrow float overflows, tests them, and skips that step. So what begins
in a backward pass over such floats is no fault if the program tests it, and it reaches neither the model nor
the host.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum

from hiptrace.compare.check.census import Census, Count
from hiptrace.compare.check.findings import Check, Finding, Severity
from hiptrace.compare.check.scaling import BackwardPasses
from hiptrace.model.layouts import index_text, layout_of
from hiptrace.model.ops import Op
from hiptrace.model.scopes import Phase

_WAITING = 4096  # Origins whose verdict is open. Past that, the earliest ones stand for the rest.


class Kind(IntEnum):
    """From the most harmless. Where two flow together, the worse is followed."""

    INTENDED = 0  # An Inf that is a mask, a start value or padding.
    GIVEN = 1  # The host gave it.
    UNKNOWN = 2  # It was there, and no op that was checked accounts for it.
    COMPUTED = 3
    OVERFLOW = 4  # An Inf that was computed among numbers large enough to overflow.


@dataclass(eq=False)
class Origin:
    op: Op  # For GIVEN and UNKNOWN, the op that found it.
    census: Census
    check: Check
    kind: Kind
    cause: str  # Ends the message.
    parent: "Origin | None" = None  # The computed Inf of which this NaN was made.
    notes: list[str] = field(default_factory=list)
    scaled: bool = False  # Loss scaling may explain it.
    # What has become of it. These are kept in the root.
    confirmed: bool = False  # It is no garbage: some op surely wrote it, or what came of it.
    absorbed: bool = False  # An op made finite floats of it or found none, or it flowed into a worse one.
    tested: bool = False  # An op read it and wrote a flag or integers.
    warned: bool = False

    @property
    def root(self) -> "Origin":
        return self.parent or self

    @property
    def is_computed(self) -> bool:
        return self.kind >= Kind.COMPUTED

    @property
    def is_sure(self) -> bool:
        return self.check in self.census.sure

    @property
    def count(self) -> Count:
        return self.census.counts[self.check]

    def finding(self, severity: Severity, *notes: str) -> Finding:
        count, census = self.count, self.census
        word = "NaN" if self.check is Check.NAN else "Inf" if count.positive else "-Inf"
        layout = layout_of(census.region.operand, census.typed.element if census.typed else None)
        place = "" if count.first is None else f", first at {index_text(layout, count.first)}"
        message, path = f"{count.number:,} {word}{place}, {self.cause}", census.region.operand.path
        doubt = (
            []
            if self.is_sure or census.from_values
            else ["digests cannot tell this from garbage that the op left unwritten"]
        )
        found = Finding(self.check, severity, self.op, message, path, census.typed, count.first, count.number)
        found.notes = [*notes, *self.notes, *doubt]
        return found


class Verdicts:
    """Hears what becomes of each origin. Only the first failure of each check is reported."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []  # For the caller to take.
        self.gaps: dict[str, str] = {}  # The first of each sort.
        self.notes: list[str] = []
        self.passes = BackwardPasses()
        self._failed: set[Check] = set()
        self._waiting: dict[Origin, None] = {}
        self._passed_on = self._noted_garbage = False

    @property
    def decided(self) -> bool:
        """Whether a NaN has failed. Later ones most likely follow from it."""
        return Check.NAN in self._failed

    def returned(self, origin: Origin, op: Op, *, sure: bool) -> None:
        """`op` wrote it, or what came of it, and it outlasted the operator. Else it was nobody's business."""
        root, scope = origin.root, op.site.scope
        root.confirmed |= sure
        if not origin.is_computed:
            if origin.kind is Kind.INTENDED and sure and not origin.census.region.is_tensor:
                self._warn(origin)
        elif not sure:
            self._wait(origin if origin.check is Check.NAN else root)
        elif root.scaled:
            self.passes.note_overflow()
            if scope.phase is Phase.OPTIMIZER or (scope.phase is Phase.FORWARD and scope.module):
                self._fail(origin, f"it reached the model in launch {op.launch}")
            self._wait(origin)
        elif origin.check is Check.NAN or (origin.count.positive and not origin.census.region.is_tensor):
            self._fail(origin)
        elif origin.census.region.is_tensor:
            self._wait(origin)
        else:
            self._warn(origin)

    def reached_host(self, origin: Origin, op: Op, *, sure: bool) -> None:
        tensor = origin.census.region.is_tensor
        if origin.kind is Kind.UNKNOWN and origin.check is Check.NAN:
            self.gaps.setdefault(
                "unknown",
                f"op {op.number} brings the host a NaN that no checked op accounts for;"
                " record the values of every launch, and give their types with --dtype or -g",
            )
        elif not origin.is_computed:
            return
        elif not (sure or origin.census.is_all_result):
            self._cannot_tell(origin)
        elif origin.check is Check.NAN or origin.count.positive or (tensor and origin.kind is Kind.OVERFLOW):
            self._fail(origin, f"it reached the host in op {op.number}")
        else:
            self._warn(origin, f"it reached the host in op {op.number}")

    def garbage_reached_host(self, origin: Origin) -> None:
        """A copy took NaN from bytes that nothing seems to have written. A tensor is all result."""
        origin.cause = "in bytes that nothing seems to have written"
        if not origin.census.from_values:
            self._cannot_tell(origin)
        elif origin.census.region.is_tensor:
            self._fail(origin)
        else:
            self.findings.append(replace(origin.finding(Severity.WARNING), check=Check.UNWRITTEN))

    def passed_on(self, finding: Finding) -> None:
        """A NaN that no op of the run made. Once is enough."""
        if not self._passed_on:
            self._passed_on = True
            self.findings.append(finding)

    def finish(self) -> None:
        """Judges those that led neither to a failure nor to the host."""
        caught = dict.fromkeys(() if self.decided else self._judge_waiting())
        if not caught or self._failed:
            return
        first = min(caught, key=lambda origin: origin.op.number)
        always = (
            f"gradients overflowed in all {self.passes.count:,} backward passes, so the model learned nothing"
        )
        if self.passes.never_recovered:
            self._warn(first, always)
        else:
            self.notes.append(
                f"gradients overflowed, first in launch {first.op.launch},"
                " and the program kept that from the model, as loss scaling does"
            )
        if self.passes.should_have_recovered:
            self.gaps["scaling"] = f"{always}; record more steps, to see whether loss scaling ever recovers"

    def _judge_waiting(self) -> Iterator[Origin]:
        """Yields those that loss scaling caught."""
        for origin in self._waiting:
            root = origin.root
            if not root.confirmed:
                layout = root.census.region.layout  # Only a tensor without gaps should have been filled.
                filled = root.census.refilled or (layout and not layout.has_gaps)
                # That a later op removed a NaN is no excuse, but loss scaling is.
                is_fault = origin.check is Check.NAN and not root.scaled
                if (is_fault and root.census.is_all_written) or (
                    not root.absorbed and (root.tested or filled)
                ):
                    self._cannot_tell(origin)
                elif is_fault and not root.census.from_values:
                    self._note_garbage(root)
            elif root.scaled and (root.tested or root.absorbed):
                yield root
            elif root.scaled or (root.kind is Kind.OVERFLOW and not root.absorbed):
                self._fail(origin)
            elif root.kind is Kind.OVERFLOW:
                self._warn(root, "it led to no NaN, and did not reach the host")

    def _wait(self, origin: Origin) -> None:
        root = origin.root
        overflow = root.kind is Kind.OVERFLOW and root.count.positive
        if origin.check is Check.NAN or overflow or root.scaled:
            if len(self._waiting) >= _WAITING:
                first = next(iter(self._waiting))
                open_ = (each for each in self._waiting if not each.root.absorbed and not each.root.tested)
                self._waiting = dict.fromkeys([first, *open_][: _WAITING // 2])
            self._waiting[origin] = None

    def _cannot_tell(self, origin: Origin) -> None:
        if not origin.root.census.from_values:
            self.gaps.setdefault(
                "garbage",
                f"op {origin.root.op.number} has NaN or Inf in {origin.root.census.region.operand.path},"
                " which digests cannot tell from garbage; record with --capture values, or --fill zero",
            )

    def _note_garbage(self, root: Origin) -> None:
        if not self._noted_garbage:
            self._noted_garbage = True
            self.notes.append(
                f"NaN in {root.census.region.operand.path} of launch {root.op.launch} is taken for garbage"
                " that was there before, and led nowhere; only --capture values can show that it wrote none"
            )

    def _fail(self, origin: Origin, *notes: str) -> None:
        if origin.parent and Check.INF not in self._failed:
            self._fail(origin.parent, f"it led to NaN in launch {origin.op.launch}", *notes)
        if origin.check not in self._failed:
            self._failed.add(origin.check)
            origin.warned = True
            self.findings.append(origin.finding(Severity.FAILURE, *notes))

    def _warn(self, origin: Origin, *notes: str) -> None:
        if not origin.warned:
            origin.warned = True
            self.findings.append(origin.finding(Severity.WARNING, *notes))
