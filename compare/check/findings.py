"""What a check finds. All of it is plain data that outlives the run's files."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hiptrace.compare.facts.false_starts import FalseStart
from hiptrace.compare.facts.waiting import Waiting
from hiptrace.compare.races.records import Race
from hiptrace.model.declarations import Typed, TypeSource
from hiptrace.model.elements import BYTES
from hiptrace.model.ops import Frame, Op, Operand

AS_BYTES = Typed(BYTES, TypeSource.SIGNATURE)  # The type of a finding that counts bytes, not elements.


class Severity(StrEnum):
    FAILURE = "failure"
    ERROR = "error"  # The reference is at fault, so the kernel was not judged.
    WARNING = "warning"


class Check(StrEnum):
    NAN = "nan"
    INF = "inf"
    COPY = "copy"
    MEMSET = "memset"
    CALL = "call"
    CONST = "const"
    STRAY = "stray"
    CRASH = "crash"
    UNWRITTEN = "unwritten"
    REFERENCE = "reference"
    RACE = "race"


class Suspect(NamedTuple):
    op: Op
    stack: list[Frame]


@dataclass
class Finding:
    check: Check
    severity: Severity
    op: Op
    message: str
    operand: str | None = None
    typed: Typed | None = None
    first_index: int | None = None
    count: int | None = None
    error: str | None = None  # The runtime's name for a failed call's status.
    notes: list[str] = field(default_factory=list)
    repeats: int = 0  # Later ops of the same name with the same finding.
    repeated_at: list[int] = field(default_factory=list)  # The numbers of those ops, unless it is a race.
    process: int = 0  # Its rank if it has one, or else its place in the run.
    stack: list[Frame] = field(default_factory=list)
    race: Race | None = None  # If it is one, `op` is its writer.
    # If `op` is not known to be at fault: the earliest ops that may be, and how many there are in all.
    suspects: list[Suspect] = field(default_factory=list)
    suspect_count: int = 0

    @property
    def subject(self) -> Operand | None:
        """The one whose path is `operand`."""
        return next((each for each in self.op.operands if each.path == self.operand), None)


@dataclass
class CheckResult:
    run: str
    capture: str
    command: list[str]
    processes: int
    waiting: Waiting
    launches: int = 0
    checked: int = 0  # Launches whose values were there to check, and are not ignored.
    referenced: int = 0  # Launches that a reference judged.
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # Missing evidence. Any of it prevents `passed`.
    notes: list[str] = field(default_factory=list)
    # For each process, the numbers of the launches that were not checked in full.
    unjudged: dict[int, list[int]] = field(default_factory=dict)
    false_starts: list[FalseStart] = field(default_factory=list)

    def of(self, severity: Severity) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is severity]

    @property
    def first(self) -> Finding | None:
        return next(iter(self.of(Severity.FAILURE)), None)

    @property
    def leading_false_start(self) -> FalseStart | None:
        """The first, unless the first failure is in a process in which kernels did run."""
        return next(
            (each for each in self.false_starts if not self.first or each.includes(self.first.process)), None
        )

    @property
    def verdict(self) -> str:
        return (
            "failed" if self.first else "inconclusive" if self.gaps or self.of(Severity.ERROR) else "passed"
        )

    @property
    def exit_code(self) -> int:
        return 1 if self.first else 2 if self.of(Severity.ERROR) else 3 if self.gaps else 0
