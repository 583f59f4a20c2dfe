"""Calls that failed, and what was running at a crash."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from hiptrace.compare.check.findings import Check, Finding, Severity, Suspect
from hiptrace.compare.facts.crashes import CRASH_SIGNALS, under_way
from hiptrace.model.ops import Gap, Op, OpKind
from hiptrace.model.runs import EndKind
from hiptrace.store.reader import Process

# Libraries poll and probe, and expect some calls to fail. These errors and calls are only warnings.
_ROUTINE_ERRORS = ("notready", "notfound", "alreadyenabled", "alreadyregistered", "deinitialized")
_ROUTINE_CALLS = (
    "ModuleGetFunction",
    "ModuleGetGlobal",
    "LibraryGetKernel",
    "GetProcAddress",
    "PointerGetAttribute",
    "GetAddressRange",
)
_LISTED = 64  # Of the earliest ops under way.


class CallCheck:
    """Give `add` each op, then ask for the rest.

    A framework checks every call, and raises if it cannot go on. So a call that fails in an operator, as when
    the allocator must first empty its cache, is no finding if the operator then carries on. Nor are the
    tries in a search for code, once a later call says that it ended that search.
    """

    def __init__(self) -> None:
        self._open: dict[int, Finding] = {}  # By thread.
        # The failed calls that may prove to be tries, by thread and call. None stands for no finding.
        self._tries: defaultdict[tuple[int, str], list[Finding | None]] = defaultdict(list)

    def add(self, op: Op, detail: dict[str, Any]) -> Iterator[Finding]:
        earlier = self._open.get(op.site.thread)
        if earlier and earlier.op.invocation != op.invocation:
            yield self._open.pop(op.site.thread)
        elif earlier and op.status == 0 and (op.site.kind.moves_data or op.site.kind is OpKind.ALLOCATE):
            del self._open[op.site.thread]
        if op.status:
            finding = _failed_call(op, detail)
            certain = not op.invocation or op.site.kind.moves_data
            if not certain and finding.severity is Severity.FAILURE:
                self._open.setdefault(op.site.thread, finding)
            if op.site.kind is OpKind.CALL:
                self._tries[op.site.thread, op.site.call].append(finding if certain else None)
            elif certain:
                yield finding
        elif isinstance(count := detail.get("tries"), int) and count > 0:
            del self._tries[op.site.thread, op.site.call][-count:]

    def rest(self) -> Iterator[Finding]:
        yield from filter(None, chain.from_iterable(self._tries.values()))
        yield from self._open.values()


def _failed_call(op: Op, detail: dict[str, Any]) -> Finding:
    error = str(detail.get("error") or f"status {op.status}")
    plain = error.replace("_", "").lower()
    routine = plain.endswith(_ROUTINE_ERRORS) and not plain.endswith(("filenotfound", "symbolnotfound"))
    lookup = any(call in op.site.call for call in _ROUTINE_CALLS)
    severity = (
        Severity.WARNING if lookup or (routine and op.site.kind is not OpKind.LAUNCH) else Severity.FAILURE
    )
    return Finding(Check.CALL, severity, op, f"{op.site.call} failed with {error}", error=error)


class CrashCheck:
    """Says what was running when the process died. Give `add` each op, then ask for `findings`."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._in_flight: Op | None = None  # The first.
        self._last: Op | None = None
        self._faulted = False

    def add(self, op: Op) -> None:
        self._last = op
        if op.gaps and op.gaps & Gap.IN_FLIGHT:
            self._in_flight = self._in_flight or op

    def fault(self, op: Op, error: str) -> Iterator[Finding]:
        """The GPU reported an error while we waited. Every later op repeats it, so it is listed once."""
        if not self._faulted:
            self._faulted = True
            yield Finding(Check.CRASH, Severity.FAILURE, op, f"the GPU reported {error}", error=error)

    def findings(self) -> Iterator[Finding]:
        ending = self._process.ending
        crashed = ending.kind is EndKind.SIGNAL and ending.code in (*CRASH_SIGNALS, None)
        event = (
            f"the process was {str(ending).removeprefix('cut off: ')}"
            if ending.kind is EndKind.SIGNAL
            else "the recording ended"
        )
        severity = Severity.FAILURE if crashed else Severity.WARNING
        numbers, total = under_way(self._process) if crashed or self._in_flight else ([], 0)
        earliest = list(filter(None, map(self._process.op, numbers[:_LISTED])))
        if op := next(iter(earliest), self._in_flight):
            state = "in flight" if op.gaps & Gap.IN_FLIGHT else "not seen to end"
            finding = Finding(Check.CRASH, severity, op, f"{state} when {event}")
            if total > 1:
                finding.message = f"{total:,} ops were not seen to end when {event}"
                finding.suspects = [Suspect(each, self._process.stack(each.site.stack)) for each in earliest]
                finding.suspect_count = total
            yield finding
        elif crashed and self._last:
            yield Finding(
                Check.CRASH, Severity.WARNING, self._last, f"the last op; it had ended when {event}"
            )
