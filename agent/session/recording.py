"""One run on its way to a collector, from any number of processes."""

import secrets
import threading
import time
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

from hiptrace.agent import wire
from hiptrace.agent.session.channel import Channel
from hiptrace.agent.session.dismissal import dismissed_workers
from hiptrace.agent.session.link import Endpoint, Link, LinkError
from hiptrace.agent.session.relay import Relay
from hiptrace.agent.session.size_limit import SizeLimit
from hiptrace.model.options import RecordOptions
from hiptrace.model.rows import run_row
from hiptrace.model.runs import Capture, Ending, EndKind, Progress, RunInfo
from hiptrace.model.selectors import no_module_matched

_HEARTBEAT_SECONDS = 0.05
_PING_SECONDS = 30
# Closing builds indexes, hashes every row and waits for the disk, so a large run is given longer.
_CLOSE_SECONDS, _SLOWEST_CLOSE_BYTES_A_SECOND = 600, 2 << 20


class Recording:
    """It opens the run in the background, so that the program need not wait for a collector to start."""

    def __init__(
        self,
        endpoint: Endpoint,
        info: RunInfo,
        options: RecordOptions,
        request: Mapping[str, object],
        warn: Callable[[str], None],
    ) -> None:
        self.info, self.path, self.failed = info, "", False
        self.not_replaced: str | None = None  # Why a daemon kept the old run of this name.
        self.relays: list[Relay] = []
        self._endpoint, self._options, self._print_warning = endpoint, options, warn
        self.size_limit = SizeLimit(options.max_size, info.world_size or 1)
        self._is_limited = False
        self._token = secrets.token_hex(16)
        self._warned: set[str] = set()
        self._lock, self._control_lock = threading.RLock(), threading.Lock()
        self._opened, self._closed = threading.Event(), threading.Event()
        self._control = self.connect()
        self._control.send(wire.Verb.OPEN, {**request, "info": run_row(info)[1]})
        threading.Thread(target=self._keep_in_touch, daemon=True).start()
        threading.Thread(target=self._beat, daemon=True).start()

    def add_process(self, pid: int, channel: Channel) -> Relay:
        with self._lock:
            for earlier in self.relays:
                if earlier.pid == pid:  # It has called exec.
                    earlier.stop()
            relay = Relay(pid, len(self.relays) + 1, channel, self._options, self)
            relay.begin(attached=self.info.attached)
            self.relays.append(relay)
            return relay

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def progress(self) -> Progress:
        relays = list(self.relays)
        launches = sum(relay.launches for relay in relays)
        limit = self.size_limit.limit if self._options.capture is Capture.VALUES else None
        size = self.size_limit.size
        return Progress(launches, len(relays), self.info.rank, size, limit, self._is_limited, self.closed)

    def finish(
        self,
        ending: Ending,
        *,
        terminated: Container[int] = (),
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        """`terminated` has the processes that the program itself has ended."""
        for relay in self.relays:
            relay.stop()
        for relay in self.relays:
            relay.join()
            for problem in relay.answers.problems:
                self.report(problem)
            if relay.answers.info.ending.kind is EndKind.LOST and not self.failed:
                problem = f"process {relay.pid} went on after its recording had ended"
                if relay.gave_up:
                    self.info.problems.append(problem)
                else:
                    self.report(problem)
        if (
            self._options.kernels
            and self.relays
            and not any(relay.answers.kernels.selected_any for relay in self.relays)
        ):
            patterns = ", ".join(self._options.kernels)
            self.warn(f"no kernel matched {patterns}; `hiptrace show --all` lists their names")
        modules = {
            name: chosen for relay in self.relays for name, chosen in relay.answers.frameworks.modules.items()
        }
        if self._options.modules and self.relays and not any(modules.values()):
            self.warn(no_module_matched(self._options.modules, modules))
        if self._options.against and (windows := [relay.window for relay in self.relays if relay.launches]):
            self.info.first_launch = min(window.first for window in windows)
            lasts = [window.last for window in windows if window.last]
            self.info.last_launch = max(lasts) if len(lasts) == len(windows) else None
        self.info.ending, self.info.ended = ending, time.time()
        for relay in dismissed_workers(self.relays, self.info, terminated):
            if not self.failed:
                relay.amend_ending(Ending(EndKind.DISMISSED))
        if self.is_open(wait=True):
            with self._control_lock:
                self._closed.set()
                try:
                    self._control.send(wire.Verb.CLOSE, run_row(self.info)[1])
                    self.path, self.not_replaced = self._await_closing(progress)
                except LinkError as error:
                    self.fail(str(error))
        self._closed.set()
        self._control.close()

    def report(self, problem: str) -> None:
        """Something is missing from the run, but the recording goes on."""
        with self._lock:
            if problem not in self.info.problems:
                self.info.problems.append(problem)
                self.warn(problem)

    def fail(self, cause: str) -> None:
        """The run can take no more. Every relay then lets its process go."""
        with self._lock:
            if not self.failed:
                self.failed = True
                self.info.problems.append(cause)
                if self.path or self.relays:
                    self.warn(f"{cause}; the program goes on unrecorded")

    def warn(self, text: str) -> None:
        with self._lock:
            if text not in self._warned:
                self._warned.add(text)
                with suppress(OSError):
                    self._print_warning(text)

    def is_open(self, wait: bool) -> bool:
        return self._opened.wait(None if wait else 0) and bool(self.path)

    def connect(self) -> Link:
        return Link(self._endpoint, self._token)

    def note_size_limit(self, launch: int) -> None:
        """A process has stopped keeping values. Only the first is told of, since the others soon follow."""
        with self._lock:
            if not self._is_limited:
                self._is_limited = True
                rank = "" if self.info.rank is None else f"rank {self.info.rank}: "
                self.warn(rank + self.size_limit.warning(launch))

    def _await_closing(self, progress: Callable[[Progress], None] | None) -> Any:
        patience = _CLOSE_SECONDS + self.size_limit.size // _SLOWEST_CLOSE_BYTES_A_SECOND
        return self._control.receive(
            1 if self.failed else patience, lambda: progress and progress(self.progress())
        )

    def _keep_in_touch(self) -> None:
        try:
            self.path, capacity = self._control.receive(self._endpoint.greeting_seconds)
            self.size_limit.note(0, capacity)
            self._opened.set()
            while not self._closed.wait(_PING_SECONDS):
                with self._control_lock:
                    if not self._closed.is_set():
                        self._control.send(wire.Verb.PING)
                        self._control.receive()
        except LinkError as error:
            self.fail(str(error))
        finally:
            self._opened.set()

    def _beat(self) -> None:
        """Tells the agents that we are alive, however long an answer or the disk takes."""
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            for relay in list(self.relays):
                if relay.is_alive():
                    relay.header.heartbeat += 1
