"""What a program asked of the GPU. The numbers and strings here are part of the file format."""

import json
from enum import IntEnum, IntFlag, StrEnum
from typing import Any, NamedTuple

from hiptrace.model.kernels import Kernel
from hiptrace.model.scopes import Scope
from hiptrace.model.tensors import Use, View


class OpKind(StrEnum):
    LAUNCH = "launch"
    COPY = "copy"
    MEMSET = "memset"
    ALLOCATE = "allocate"
    FREE = "free"
    SYNC = "sync"
    CALL = "call"  # Any other call: one to MPI, or one that was not decoded or that failed.

    @property
    def moves_data(self) -> bool:
        return self in (OpKind.LAUNCH, OpKind.COPY, OpKind.MEMSET)


class Edge(StrEnum):
    """The order that a call adds to that of its stream. compare/facts/clocks.py gives each its meaning."""

    BLOCKING = "blocking"  # The form of a copy, a memset or a free that is not asynchronous.
    # The host waits. A query that succeeds is as good as a wait.
    DEVICE_WAIT = "device wait"
    STREAM_WAIT = "stream wait"
    EVENT_WAIT = "event wait"
    # PyTorch's watchdog polls each collective. That may release its tensors, but tells no other thread.
    WATCHDOG_QUERY = "watchdog query"
    # A stream signals, or waits.
    EVENT_RECORD = "event record"
    AFTER_EVENT = "after event"
    VALUE_WRITE = "value write"
    AFTER_VALUE = "after value"
    HOST_FUNCTION = "host function"
    HOST_ACCESS = "host access"  # A library of the host's uses the memory at once, in no stream.
    UNKNOWN = "unknown"


class MemoryKind(StrEnum):
    DEVICE = "device"
    PINNED = "pinned"
    REGISTERED = "registered"
    MANAGED = "managed"
    POOLED = "pooled"
    VIRTUAL = "virtual"
    IMPORTED = "imported"
    SYMBOL = "symbol"
    TENSOR = "tensor"

    @property
    def host_visible(self) -> bool:
        """Whether the host can write it without any op."""
        return self in (MemoryKind.PINNED, MemoryKind.REGISTERED, MemoryKind.MANAGED)

    @property
    def is_private(self) -> bool:
        """Whether only ops write it: no host or other process can, and it has no first value."""
        return self in (MemoryKind.DEVICE, MemoryKind.POOLED, MemoryKind.TENSOR)


class Role(IntEnum):
    REACHED = 0  # By a kernel, which may read it, write it, or neither.
    SOURCE = 1
    DESTINATION = 2
    SUBJECT = 3  # What an allocation, a free or a call to MPI is about.


MPI_SEND, MPI_RECEIVE = "send", "receive"  # The paths of the buffers that a call to MPI reads and writes.


class Gap(IntFlag):
    """Why an op's record holds less than everything."""

    UNSELECTED = 1  # The user left it out, so no evidence is missing.
    UNDECODED = 2
    IN_FLIGHT = 4
    NOT_WAITED = 8
    UNREADABLE = 16
    CAPTURE_OPEN = 32
    POINTER_LIMIT = 64
    SIZE_LIMIT = 128
    WHOLE_GRAPH = 256
    OTHER_PITCH = 512  # Never stored: a diff sets it.
    SURFACE = 1024
    NO_CODE = 2048
    DEFERRED = 4096  # An operand has no digests. A sweep answers for it.

    def __invert__(self) -> "Gap":
        """With the flags of later versions too, which `gaps & ~Gap.UNSELECTED` would otherwise drop."""
        return Gap(self.value ^ (1 << 63) - 1)

    @property
    def reasons(self) -> list[str]:
        known = [reason for gap, reason in GAP_REASONS.items() if gap & self]
        return [*known, _UNKNOWN_REASON] if self.value & ~sum(gap.value for gap in Gap) else known


# With one of these, an op may have used memory that the run does not hold.
UNREAD_MEMORY = Gap.UNREADABLE | Gap.POINTER_LIMIT | Gap.SURFACE | Gap.NO_CODE
# With only these, the digests that an op has can be compared.
COMPARABLE = Gap.SIZE_LIMIT | Gap.POINTER_LIMIT | Gap.DEFERRED
GAP_REASONS = {
    Gap.UNSELECTED: "outside the selection",
    Gap.UNDECODED: "arguments not decoded",
    Gap.IN_FLIGHT: "in flight when the recording ended",
    Gap.NOT_WAITED: "not finished by the deadline (see record --wait)",
    Gap.UNREADABLE: "memory could not be read",
    Gap.CAPTURE_OPEN: "ran while a graph was being captured",
    Gap.POINTER_LIMIT: "more pointers than are followed",
    Gap.SIZE_LIMIT: "digests only, past --max-size",
    Gap.WHOLE_GRAPH: "in a graph that had to run whole",
    Gap.OTHER_PITCH: "on rows of another pitch, which only --capture values can compare",
    Gap.SURFACE: "given a surface, whose memory cannot be read",
    Gap.NO_CODE: "its code was not found, so its device variables are unknown",
    Gap.DEFERRED: "given a huge tensor that is digested only now and then",
}
_UNKNOWN_REASON = "marked for a reason that only a later hiptrace knows"


# In a block of this size or more, an operand may end early. An H100 digests it in 45 µs, which is about what
# waiting for a launch costs anyway.
LEAST_POOL_BYTES = 128 << 20


class Allocation(NamedTuple):
    """A block of memory from its allocation to its free. A reused address gets a new id."""

    id: int
    address: int
    size: int
    kind: MemoryKind
    device: int
    name: str | None  # Of a symbol.
    born: int | None  # How many ops came before it. None if it is older than the recording.
    scratch: bool = False  # A tensor that an operator made for its own use, and did not return.


Dimensions = tuple[int, int, int]  # x, y and z.


def dimensions_text(sizes: Dimensions) -> str:
    """`32x4` for (32, 4, 1)."""
    return "x".join(map(str, sizes)).removesuffix("x1").removesuffix("x1")


class Site(NamedTuple):
    """What the ops of a loop have in common. Streams and threads count from 0 in order of first use."""

    id: int
    kind: OpKind
    call: str
    kernel: Kernel | None
    stream: int  # 0 is the null stream.
    device: int
    thread: int
    grid: Dimensions  # In blocks.
    block: Dimensions
    shared: int
    stack: int | None
    scope: Scope = Scope()
    edge: Edge | None = None

    @property
    def geometry(self) -> tuple[Dimensions, Dimensions]:
        """What a block leaves, and the order of a sum, may depend on it."""
        return self.grid, self.block


class Operand(NamedTuple):
    """A region that an op can reach. A digest is None where the region was not captured at that moment."""

    position: int
    path: str  # arg2, arg0+24, arg1[3]+8, symbol params; src and dst for copies and memsets.
    role: int  # A Role.
    allocation: int | None  # None for ordinary host memory.
    offset: int  # From the allocation's start.
    size: int
    parent: int | None  # The position of the operand that held the pointer; None for an argument.
    held_at: int | None  # The pointer's byte offset in its parent, or in the op's `args`.
    before: bytes | None
    after: bytes | None
    # After an outside write: the region's digest when an op last saw it. Empty if it was taken on trust.
    outside: bytes | None
    view: View | None = None

    @property
    def may_have_changed(self) -> bool:
        """Without digests it may have, unless it is a library's workspace, which leaves nothing for later."""
        if self.after is None:
            return self.role != Role.SOURCE and not (self.view and self.view.use is Use.SCRATCH)
        return self.after != self.before


class Op(NamedTuple):
    number: int  # From 1 within its process.
    site: Site
    launch: int  # How many launches there have been, this op included.
    occurrence: int  # For a launch, how many launches of this kernel name. Otherwise 0.
    status: int | None  # The call's return code; None if it had not returned.
    gaps: int  # A Gap.
    start: int  # Nanoseconds since the recording began.
    duration: int
    args: bytes | None  # A launch's explicit arguments, each at its offset.
    detail: str | None  # A JSON object; docs/format.md lists the keys.
    marker: str | None  # The open ROCTx and NVTX ranges, outermost first, joined by "/".
    invocation: int | None  # The number of the first op of the outermost operator call that it is part of.
    operands: list[Operand]

    @property
    def name(self) -> str:
        return self.site.kernel.name if self.site.kernel else self.site.call

    def operand_as(self, role: Role) -> Operand | None:
        """Such as a copy's source or destination."""
        return next((each for each in self.operands if each.role == role), None)

    @property
    def window_launch(self) -> int:
        """The launch that a range must include to select this op: its own, or else the next."""
        return self.launch + (self.site.kind is not OpKind.LAUNCH)


class Sweep(NamedTuple):
    """A digest of memory that the ops after `since`, up to `until`, did not measure."""

    allocation: int
    offset: int
    size: int
    since: int
    until: int
    expected: bytes | None  # What they took it to hold. None if they were known to write it.
    found: bytes


def detail_of(op: Op) -> dict[str, Any]:
    """What else the call said, under the keys that docs/format.md lists. Empty if there is nothing usable."""
    try:
        detail = json.loads(op.detail or "{}")
    except (ValueError, RecursionError):
        return {}
    return detail if isinstance(detail, dict) else {}


class Frame(NamedTuple):
    """One line of a host call stack."""

    binary: str | None  # None for Python code.
    offset: int
    function: str | None
    file: str | None
    line: int | None
    callee: str | None = None  # The function that it calls by name, if that is a GPU library's.
