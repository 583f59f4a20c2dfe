"""What a replay finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hiptrace.compare.replay.launch import Part
from hiptrace.compare.replay.outputs import Output
from hiptrace.compare.results import Verdict
from hiptrace.model.ops import Op


class Elements(NamedTuple):
    total: int = 0
    first: int | None = None  # Its index.


class Usage(NamedTuple):
    """What a launch is seen to do with a part when that is poisoned."""

    part: Part
    size: int  # In elements, without those that a tensor's strides leave out.
    written: int
    reads: bool | None = None  # Whether any output depends on it. None if that was not tried.
    unwritten: Elements = Elements()  # Of an output that is not read, what the launch leaves as it was.
    stale: Elements = Elements()  # Elements that nothing had written, if an output depends on some of them.
    surely_stale: bool = True  # False if an earlier op may have stored the bytes that were there.


class Overrun(NamedTuple):
    part: Part
    past_end: bool  # Or else before its start.
    size: int  # In bytes, from the operand to the farthest that was written.


@dataclass
class Probes:
    usages: list[Usage] = field(default_factory=list)
    overruns: list[Overrun] = field(default_factory=list)
    steady: bool = False  # Whether it gives the same output each time, within the default tolerance.
    reads_outside: bool = False  # Whether an output depends on the memory around the operands.
    notes: list[str] = field(default_factory=list)


@dataclass
class ReplayResult:
    run: str
    process: int
    op: Op
    comparison: str  # The tolerance and rules, in words.
    inputs: str | None = None  # The other run, if it supplied them.
    partner: Op | None = None  # Its launch.
    code: str | None = None  # The file, if it is not the recorded code.
    verdict: Verdict = Verdict.INCONCLUSIVE
    obstacle: str | None = None  # Why it cannot tell, and the fix.
    failure: str | None = None  # How the kernel crashed or hung.
    hung: bool = False
    outputs: list[Output] = field(default_factory=list)  # Of the first try that fails, or else that differs.
    tries: int = 0
    matching: int = 0  # Of the tries.
    distinct: int = 0  # Outputs, bit for bit.
    probes: Probes = field(default_factory=Probes)
    context: list[str] = field(default_factory=list)  # What differs between the two launches, and stayed so.
    notes: list[str] = field(default_factory=list)

    @property
    def identical(self) -> bool:
        return self.verdict is Verdict.SAME and not self.outputs
