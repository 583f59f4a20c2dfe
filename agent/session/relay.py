"""Serves one traced process: answers its agent, and passes its rows on to the collector."""

import os
import signal
import threading
import time
from collections import deque
from contextlib import closing
from typing import Protocol

from hiptrace.agent import wire
from hiptrace.agent.procfs import Watch, stat_of
from hiptrace.agent.session.answers import Answers
from hiptrace.agent.session.channel import CAPTURES, FILLS, Channel, SeenEnding, State
from hiptrace.agent.session.link import Link, LinkError
from hiptrace.agent.session.size_limit import SizeLimit
from hiptrace.model.options import RecordOptions
from hiptrace.model.rows import Row, process_row
from hiptrace.model.runs import Ending, EndKind
from hiptrace.model.schema import Table
from hiptrace.model.selectors import LaunchRange

_TICK_SECONDS = 0.04
_REQUESTS_IN_FLIGHT = 4
_PF_FORKNOEXEC = 0x40


class Destination(Protocol):
    """What a relay needs of its `Recording`."""

    @property
    def failed(self) -> bool: ...
    @property
    def size_limit(self) -> SizeLimit: ...
    def is_open(self, wait: bool) -> bool: ...
    def connect(self) -> Link: ...
    def note_size_limit(self, launch: int) -> None: ...
    def fail(self, cause: str) -> None: ...
    def warn(self, text: str) -> None: ...


class Relay(threading.Thread):
    def __init__(
        self, pid: int, process: int, channel: Channel, options: RecordOptions, destination: Destination
    ) -> None:
        super().__init__(daemon=True)
        self.pid, self.header = pid, channel.header
        self._process, self._channel = process, channel
        self._options, self._destination = options, destination
        self._rows: deque[tuple[Table, Row]] = deque()  # Our own, such as kernels and stacks.
        self.answers = Answers(
            pid,
            process,
            options,
            lambda table, row: self._rows.append((table, row)),
            destination.warn,
            lambda count: setattr(self.header, "kernels_read", count),
        )
        self._watch = Watch(pid)
        self.parent, self.is_fork = _descent_of(pid)
        self.died_while_idle = False  # With no op in flight, by SIGTERM or an unknown signal.
        self._link: Link | None = None
        self._unanswered: deque[int] = deque()  # Where in the ring each request ended.
        self._sent, self._sent_at = 0, 0.0
        self._last_info = ""
        self._stop_by: float | None = None  # When to stop waiting for the ops that have begun.
        self._due: float | None = None  # When to block for the oldest outstanding reply.
        self.launches = self.failed_calls = 0
        self.gave_up = False  # The agent stopped recording by itself, and has said why.

    def begin(self, *, attached: bool) -> None:
        """Gives the agent its settings, which it reads at a new session number, and starts the thread."""
        header, options = self.header, self._options
        header.state = State.IDLE
        header.process, header.attached, header.stop_after_window = self._process, attached, attached
        header.capture, header.fill = CAPTURES.index(options.capture), FILLS.index(options.fill)
        header.steered = options.against is not None
        # What is spared must be verified before any op runs unobserved.
        selects = options.kernels or options.modules or options.launches.last
        header.thorough = bool(attached or selects or options.against)
        header.tripwire_op, header.tripwire_position = options.tripwire or (0, 0)
        self._set_window()
        header.wait_ns, header.stall_ns = int(options.wait * 1e9), int(wire.stall_seconds() * 1e9)
        same_pids = os.readlink(f"/proc/{self.pid}/ns/pid") == os.readlink("/proc/self/ns/pid")
        header.recorder_pid = os.getpid() if same_pids else 0
        self._destination.size_limit.note_busy(self._process)
        self._allow_values_after(header.head)
        header.stored = header.head
        header.answered, header.kernels_read = header.asked, 0
        header.session += 1
        header.state = State.RECORDING
        self.start()

    @property
    def window(self) -> LaunchRange:
        """The launches to capture. Under --against they may follow from the other run's."""
        steering = self.answers.steering
        return (steering and steering.guide.window) or self._options.launches

    def _set_window(self) -> None:
        first, last = self.window
        self.header.first_launch, self.header.last_launch = first, last or 0

    def stop(self) -> None:
        """Ends the recording of a process that goes on. Ops that have begun get time to finish."""
        if self.header.state == State.RECORDING:
            self.header.state = State.STOPPING

    def wake(self) -> None:
        self._channel.ring_doorbell()

    def amend_ending(self, ending: Ending) -> None:
        """Replaces the ending that the thread stored. Call it after the thread has finished."""
        assert self._link
        self.answers.info.ending = ending
        row = (Table.PROCESSES, process_row(self._process, self.answers.info))
        try:
            with closing(self._link) as link:
                link.open()
                link.send(wire.Verb.ROWS, self._process, [wire.pack_rows([row])])
                link.receive()
        except LinkError as error:
            self._destination.fail(str(error))

    def run(self) -> None:
        try:
            ending = self._serve()
            self.gave_up = self.header.state == State.ABANDONED
            terminated = ending.kind is EndKind.SIGNAL and ending.code in (signal.SIGTERM, None)
            self.died_while_idle = terminated and not self.header.unfinished_ops
            self.header.state = State.IDLE
            self._destination.is_open(wait=True)
            while self._send_batch(however_small=True):
                pass
            self.answers.finish()
            self.answers.info.ending = ending
            self._send_batch(however_small=True)
            self._take_replies(0)
        except LinkError as error:
            self._destination.fail(str(error))
        except Exception as error:  # Whatever went wrong, the program must be let go.
            self._destination.fail(f"recording process {self.pid} failed: {error!r}")
        finally:
            self.header.state = State.IDLE
            if self._link:
                self._link.close()
            self._watch.close()
            self._channel.close()
            # A run may have thousands of processes, each with 33 MiB of ring and its parsed code.
            self.header = self._channel.header
            self.answers.forget()

    def _serve(self) -> Ending:
        header = self.header
        while True:
            doorbell, ending = header.doorbell, self._ending()
            if ending:
                return ending
            if self._channel.joined and (asked := header.asked) > header.answered:
                answer = self.answers.answer(*self._channel.question())
                self._set_window()
                self._channel.answer(asked, answer)
            overdue = time.monotonic() - self._sent_at >= _TICK_SECONDS
            if not (self._destination.is_open(wait=False) and self._send_batch(however_small=overdue)):
                self._channel.wait_for_doorbell(doorbell, _TICK_SECONDS / (4 if self._unanswered else 1))

    def _ending(self) -> Ending | None:
        """None while the recording of this process goes on."""
        header = self.header
        if header.state == State.ABANDONED or self._destination.failed:
            return Ending(EndKind.LOST)
        if self._watch.ended():
            if header.ending == SeenEnding.EXIT:
                return Ending(EndKind.EXIT, header.exit_status)
            if header.ending == SeenEnding.EXEC:
                return Ending(EndKind.EXEC)
            status = self._watch.wait_status()
            if status is not None and os.WIFEXITED(status):
                return Ending(EndKind.EXIT, os.WEXITSTATUS(status))
            return Ending(EndKind.SIGNAL, None if status is None else os.WTERMSIG(status))
        if header.state != State.STOPPING:
            return None
        # The deadline is for an op that is stuck, not for one that is sending a large operand.
        if self._stop_by is None or self._unanswered:
            self._stop_by = time.monotonic() + self._options.wait + 1
            return None
        if self._channel.joined and header.unfinished_ops and time.monotonic() < self._stop_by:
            return None
        if header.ending == SeenEnding.EXEC:
            return Ending(EndKind.EXEC)
        return Ending(EndKind.DETACHED if header.attached else EndKind.LOST)

    def _send_batch(self, *, however_small: bool) -> bool:
        """Returns whether more is waiting."""
        link = self._link = self._link or self._destination.connect()
        self._send_code(link)
        joined = self._channel.joined
        head = self.header.head if joined else 0
        start = max(self._sent, self.header.start) if joined else 0
        stop = self._channel.batch_end(start, head)
        if stop or however_small:
            stop = stop or head
            self._update_info(joined)
            # Taken after the head was read, so that they hold every kernel and stack that its rows name.
            rows = wire.pack_rows(self._rows.popleft() for _ in range(len(self._rows)))
            if rows or stop > start:
                link.send(wire.Verb.ROWS, self._process, [rows, *self._channel.view(start, stop)])
                self._unanswered.append(stop)
                self._sent, self._sent_at = stop, time.monotonic()
                self._destination.size_limit.note_busy(self._process)
            elif not self._unanswered:  # Other processes may be using the room up.
                self._allow_values_after(self.header.stored)
        self._take_replies(_REQUESTS_IN_FLIGHT - 1)
        return stop is not None and stop < head

    def _send_code(self, link: Link) -> None:
        """In messages of its own, since a code object can be larger than one may be."""
        while rows := self.answers.kernels.code.next_batch():
            link.send(wire.Verb.ROWS, self._process, [wire.pack_rows(rows)])
            self._unanswered.append(0)
            self._take_replies(_REQUESTS_IN_FLIGHT - 1)

    def _take_replies(self, allowed_in_flight: int) -> None:
        while self._link and self._unanswered:
            if len(self._unanswered) <= allowed_in_flight and not self._is_due(self._link):
                return
            self._destination.size_limit.note(*self._link.receive())
            if stored := self._unanswered.popleft():
                self._allow_values_after(stored)
                self.header.tail = self.header.stored = stored
            self._due = None

    def _allow_values_after(self, position: int) -> None:
        self.header.value_limit = position + self._destination.size_limit.share_of(self._process)

    def _is_due(self, link: Link) -> bool:
        """Whether a reply has come, or has been outstanding so long that it is to be waited for."""
        self._due = self._due or time.monotonic() + 0.5
        return link.has_reply() or time.monotonic() > self._due

    def _update_info(self, joined: bool) -> None:
        answers = self.answers
        if joined:
            self.launches, self.failed_calls = self.header.launches, self.header.failed_calls
            answers.info.waited = bool(self.header.waited)
            answers.info.unverified = bool(self.header.unverified)
            answers.info.waited_for_pool = bool(self.header.waited_for_pool)
            if self.header.split_graphs:
                answers.info.note("graphs ran node by node")
            if self.header.size_limited and not answers.info.limited_at:
                answers.note_size_limit(self.header.size_limited)
                self._destination.note_size_limit(self.header.limited_launch)
        state = repr(answers.info)
        if state != self._last_info:
            self._last_info = state
            self._rows.append((Table.PROCESSES, process_row(self._process, answers.info)))


def _descent_of(pid: int) -> tuple[int, bool]:
    """Its parent, and whether it is a fork of that with no exec since. 0 and False if it is gone."""
    fields = stat_of(pid)
    return (int(fields[1]), bool(int(fields[6]) & _PF_FORKNOEXEC)) if fields else (0, False)
