"""What was measured of one step. None of it changes afterwards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.evidence.baseline import Noise
from hiptrace.compare.facts.lapses import Lapse
from hiptrace.compare.results import Cause
from hiptrace.compare.values.allowance import NO_ERROR, Arithmetic, Error
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.declarations import Typed
from hiptrace.model.ops import Op, Operand
from hiptrace.model.scopes import COPY_OPERATOR
from hiptrace.model.spans import Span

_LONGEST_STEP = 12  # Launches.
_SINGLE = Arithmetic()


class Nature(Enum):
    """What is known of some bytes that differ."""

    COMPARED = auto()
    UNMEASURED = auto()  # Only digests differ. Its error is presumed to be that of its writer's inputs.
    GARBLED = auto()  # It was computed from bytes that nothing had written.
    MEANINGLESS = auto()  # Garbage, what the user ignores, or equal values in another layout.
    REGROUPED = auto()  # Other parts of the same total, as blocks of another size leave.
    REARRANGED = auto()  # The same values in another order, or what a step made of regrouped parts.
    LONE = auto()  # Only one run wrote it.
    SURPLUS = auto()  # Only one run wrote it, because its arrays are longer.


class Member(NamedTuple):
    """An op whose output has not been compared."""

    op: Op
    partner: Op | None
    cause: Cause
    notes: tuple[str, ...] = ()
    foreign: bool = False  # Whether the other run never launches its kernel.
    # Whether the other run has no other way to do its job: it launches it just once less, or copies less.
    odd: bool = False
    recompiled: bool = False  # Whether XLA laid its module out anew in each run, so that neighbours differ.

    @property
    def is_lone_shared_launch(self) -> bool:
        return self.partner is None and self.op.site.kernel is not None and not self.foreign

    @property
    def is_lost_launch(self) -> bool:
        return self.odd and self.is_lone_shared_launch

    @property
    def is_longer_copy(self) -> bool:
        """Whether it filled memory that its partner, a shorter copy, left as it was."""
        return self.odd and self.partner is not None


class Work(NamedTuple):
    """The ops of one run that led to some bytes since they were last compared, and the traces they read."""

    members: tuple[Member, ...] = ()  # In order.
    inputs: tuple["Trace", ...] = ()
    # Ops of earlier steps that agreed, but that left these inputs too, which nothing was compared with.
    unchecked: tuple[Op, ...] = ()


class Regrouping(NamedTuple):
    """Two lists of parts, compared by their sum, maximum or minimum."""

    total: Mismatch
    recounted: bool  # Whether their number follows the grid. If not, they could be results after all.


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Trace:
    """A difference that one step left in memory."""

    nature: Nature
    error: Error = NO_ERROR
    # For each run, while the trace is provisional: it may be a partial sum or a trial, and no result at all.
    work: tuple[Work, Work] | None = None
    # Whether A's bytes and B's are seen to be the same stage of the job, as when paired ops are given them.
    same_stage: bool = False
    regrouping: Regrouping | None = None
    beneath: tuple["Trace", ...] = ()  # Larger differences in the fields or elements between those written.

    @property
    def is_input(self) -> bool:
        """Whether it is settled, or left by paired copies alone. If not, its ops may join a later step."""
        members = [each for work in self.work or () for each in work.members]
        return not self.work or (bool(members) and all(x.partner and not x.op.site.kernel for x in members))


MEANINGLESS = Trace(Nature.MEANINGLESS)
# As a trace's `work`, this very object marks bytes that were compared but may be padding or garbage.
HELD = (Work(), Work())
HOST = Trace(Nature.COMPARED)  # Stands for all the differing data that the host has received.


class Access(Enum):
    """How likely it is that a step read some bytes. Reads leave no trace."""

    READ = auto()
    MAYBE = auto()  # They may be a neighbour in a pool, or be what the host did not use.
    PADDING = auto()  # They look like the padding of a struct.
    OVERWRITTEN = auto()


class Input(NamedTuple):
    trace: Trace
    error: Error
    access: Access = Access.READ
    pair: Pair | None = None  # None for what came through the host, or was read by an earlier op of the step.
    spans: Sequence[Span] = ()
    # In what may be structs from the host, the first 8-byte words that differ.
    words: frozenset[int] = frozenset()
    completes: Trace | None = None  # A provisional trace that later ops have brought within tolerance.
    writers: Pair | None = None  # The operands through which two paired ops left it.


def ownerless(error: Error, pair: Pair | None = None) -> Input:
    """A difference that a step may have read, and that no step answers for.

    Its trace has no error, or later steps would inherit that and pass for rounding.
    """
    return Input(Trace(Nature.COMPARED), error, Access.MAYBE, pair)


class Doubt(Enum):
    """Why digests that differ may not show a fault."""

    GARBAGE = auto()
    ADDRESSES = auto()
    MAYBE_ADDRESSES = auto()  # Its type has room for them, and its launch was given other ones in each run.
    TIMING = auto()
    ROUNDING = auto()  # Much was rebuilt, and no sketch shows the size of the error.
    # The error is rounding if the op wrote all of the array, and a fault if it wrote a small part.
    DILUTION = auto()
    DEFERRED = auto()  # It has no digests at all.


class Output(NamedTuple):
    """An operand in which a step left a difference."""

    pair: Pair
    spans: list[Span]
    typed: Typed | None
    mismatch: Mismatch | None  # None if only digests show it.
    trace: Trace = MEANINGLESS
    only: tuple[int, int] = (0, 0)  # How many differing elements only A changed, and only B.
    doubt: Doubt | None = None
    ignored: bool = False
    echoes: bool = False  # Whether its error follows the pattern of an input's noise.
    usual: Noise | None = None  # What the baselines show.
    delivered: bool = False  # Whether the host has it.
    written: tuple[Operand | None, Operand | None] | None = None  # The writers' operands, if not the pair's.

    @property
    def is_tolerated(self) -> bool:
        return self.ignored or (self.mismatch is not None and self.mismatch.matches)


class Function(Enum):
    """Whether the two runs computed the same function of a step's inputs."""

    UNKNOWN = auto()
    SAME = auto()  # The same instructions, scalars, grid and kind of device.
    REBUILT = auto()  # Other instructions, or another grid.
    OTHER_SCALARS = auto()
    OTHER_KERNELS = auto()

    @property
    def differs(self) -> bool:
        return self not in (Function.UNKNOWN, Function.SAME)


class Intruder(Enum):
    """What may have written an operand, besides the ops that were compared."""

    HOST = "the host wrote other data to this memory"
    OUTSIDE = "something that was not traced wrote other data to this memory"
    STRAY = "this memory changed between two uses, as by a write out of bounds"
    OLD = "it differed before recording began"
    UNSEEN = "it differs because of ops that were not captured"
    INITIAL = "the symbol starts with another value"
    PRESET = "the host wrote other data to this variable, or it starts with another value"
    ELSEWHERE = "its source holds other data: it copies from another place"

    @property
    def predates(self) -> bool:
        """Whether the runs cannot show when the bytes were written, or whether they ever were."""
        return self in (Intruder.OLD, Intruder.UNSEEN, Intruder.INITIAL, Intruder.PRESET)


class Unjudged(Enum):
    """Why what an op left was not compared element by element."""

    MORE_PARTS = auto()  # The host got another number of parts of one total.
    OTHER_PARTS = auto()  # It got as many numbers with the same total, which may be results after all.
    OTHER_STAGE = auto()  # It got less data in one run, from a kernel that the other lacks.
    OTHER_LENGTH = auto()  # Only values can compare the rows that both runs have.


class Fact(Enum):
    """A difference in what the runs did, rather than in a value."""

    CRASHED = auto()
    IN_FLIGHT = auto()  # It was one of several ops under way when its run crashed.
    UNDELIVERED = auto()  # The host got data in one run that it did not get there in the other.
    UNFINISHED = auto()  # The other run ends before it.
    CONTEXT = auto()  # It counts only under --exact.
    SHAPES = auto()
    REPLACED = auto()  # `record --against` took its inputs for results, and replaced them.


@dataclass(frozen=True, slots=True, eq=False)
class Evidence:
    """`a` and `b` are the ops that the step goes by: those that wrote its output."""

    a: Op | None
    b: Op | None
    cause: Cause
    outputs: Sequence[Output] = ()
    inputs: Sequence[Input] = ()
    pairs: Sequence[Pair] = ()
    ops: tuple[Sequence[Op], Sequence[Op]] | None = None  # All of the step's, if there are more.
    function: Function = Function.UNKNOWN
    arithmetic: Arithmetic = _SINGLE
    notes: Sequence[str] = ()
    fact: Fact | None = None
    scalar_error: float = 0  # The most that a float argument differs by, unless the host inherited that.
    is_copy: bool = False  # Whether its output is its input, bit for bit, in each run.
    captured: bool = True
    blind: Trace | None = None  # What it may have written through a table of pointers that was not followed.
    displaced: Sequence[Pair] = ()  # Inputs whose pointers lead to other data.
    in_turn: bool = True  # False for a step that is seen only from a later op, which reads what it left.
    met_by: Op | None = None  # That later op.
    is_call: bool = False  # Whether it is two whole calls of an operator, which launch other kernels.
    may_be_trial: bool = False  # Whether its ops could as well be unrelated.
    on_trust: bool = False  # Whether some of its inputs were not measured, and no sweep vouches for them.
    has_stray_input: bool = False  # Whether one of those may have been written by what did not own it.
    intruder: Intruder | None = None  # What made the difference, if no op did.
    lapses: Sequence[Lapse | None] = (None, None)  # In each run, since when the intruder can have come.
    shapes: Trace | None = None  # At the first op whose arrays have other shapes, all that follows from that.

    @property
    def all_ops(self) -> tuple[Sequence[Op], Sequence[Op]]:
        return self.ops or ([self.a] if self.a else [], [self.b] if self.b else [])

    @property
    def is_diffuse(self) -> bool:
        """Whether the step is made of so many ops, or modules, that to name it after one would be a guess."""
        ops = self.ops[self.b is not None] if self.ops and self.a and self.b else ()
        modules = {
            op.site.scope.module for op in ops if op.site.kernel and op.site.scope.operator != COPY_OPERATOR
        }
        long = bool(ops) and self.arithmetic.launches > _LONGEST_STEP and not self.is_call
        return len(modules) > 1 or (long and not any(modules))

    @property
    def is_regridded(self) -> bool:
        """Whether its ops have other blocks, on which what each block leaves may depend."""
        return bool(self.a and self.b and self.a.site.geometry != self.b.site.geometry)

    @property
    def op(self) -> Op:
        op = self.b or self.a
        assert op is not None
        return op


def error_of(mismatch: Mismatch | None) -> Error:
    """A wrong integer or a NaN may turn into any error at all."""
    if mismatch is None or mismatch.error == math.inf or (mismatch.integers and not mismatch.matches):
        return Error.unbounded()
    return Error(mismatch.whole, mismatch.peak, mismatch.distance, mismatch.max_abs, mismatch.compared or 1)
