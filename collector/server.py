"""Answers recorders on a ZeroMQ socket. agent/wire.py describes the messages."""

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgpack
import zmq

from hiptrace.agent import wire
from hiptrace.collector.intake import COMMIT_SECONDS, DiskFullError, Intake
from hiptrace.collector.rows import BadMessageError
from hiptrace.model.errors import HiptraceError
from hiptrace.model.rows import parse_run
from hiptrace.model.runs import RunInfo
from hiptrace.store.engine import DATABASE_ERRORS, cause_of
from hiptrace.store.validation import well_typed

_MAX_RECORDINGS = 256
_SILENCE_SECONDS = 3600  # A live recorder pings far more often, but a job may be suspended.
_MAX_HEADER_BYTES = 4 << 20
_WRITE_ERRORS = (*DATABASE_ERRORS, OSError)
_MALFORMED = (ValueError, TypeError, KeyError, OverflowError, RecursionError, msgpack.UnpackException)


class Place(Protocol):
    """Where a run goes. It is written at `working`, which differs from `path` while an old run is there."""

    path: Path
    working: Path

    def keep(self) -> str | None: ...
    def discard(self) -> None: ...


class _Open(NamedTuple):
    intake: Intake
    place: Place


class _Closed(NamedTuple):
    problem: str | None
    path: Path
    not_replaced: str | None  # Why an old run was kept.


class _Closing(NamedTuple):
    """A CLOSE request, whose reply waits until the file is closed."""

    result: Future[_Closed]
    sender: zmq.Frame
    sequence: int


def _reuse_freed_memory() -> None:
    """Left alone, malloc returns each message's buffers to the system, and faults them in again."""
    trim_threshold, mmap_threshold = -1, -3  # glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD.
    with suppress(AttributeError):
        for setting, size in ((trim_threshold, 64 << 20), (mmap_threshold, 16 << 20)):
            ctypes.CDLL(None).mallopt(setting, size)


def router() -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.ROUTER)
    # A recorder waits for its replies, so only a client that misbehaves runs into these limits.
    socket.maxmsgsize, socket.rcvhwm, socket.linger = wire.MAX_FRAME_BYTES, 4, 1000
    return socket


class Server:
    def __init__(
        self,
        socket: zmq.Socket[bytes],
        place_for: Callable[[dict[str, Any], RunInfo], Place],
        log: Callable[[str], None],
    ) -> None:
        self._socket, self._place_for, self._log = socket, place_for, log
        self._recordings: dict[str, _Open] = {}  # By token.
        # Closing a large run takes a while, in which the other recordings must be served.
        self._closer = ThreadPoolExecutor(4)
        self._closing: list[_Closing] = []

    def serve(self, should_stop: Callable[[], bool]) -> None:
        _reuse_freed_memory()
        try:
            while not should_stop():
                self._take_one(0.002 if self._closing else COMMIT_SECONDS / 2)
                self._tend()
            deadline = time.monotonic() + 1  # To take the messages that are queued already.
            while self._recordings and time.monotonic() < deadline and self._take_one(0):
                pass
        finally:
            for token in list(self._recordings):
                self._end(token, problem="the collector stopped before the recording ended")
            self._closer.shutdown()
            self._tend()
            self._socket.close()

    def _take_one(self, seconds: float) -> bool:
        """Handles one request, if one comes within `seconds`. An error ends the recording that it names."""
        if not self._socket.poll(int(seconds * 1000)):
            return False
        sender, header, *frames = self._socket.recv_multipart(copy=False)
        token, sequence, error, value = None, 0, None, None
        try:
            if len(header) > _MAX_HEADER_BYTES:
                raise BadMessageError("its header is too long")
            version, verb, named, sequence, argument = msgpack.unpackb(
                header.bytes, max_array_len=16, max_map_len=16
            )
            if version != wire.VERSION:
                raise HiptraceError(
                    "the collector is of another hiptrace version", "use the same on both sides"
                )
            token, sequence = str(named), int(sequence)
            value = self._obey(wire.Verb(verb), token, sequence, argument, [frame.buffer for frame in frames])
            if isinstance(value, Future):
                self._closing.append(_Closing(value, sender, sequence))
                return True
        except HiptraceError as refusal:
            error = str(refusal)
        except (DiskFullError, *_WRITE_ERRORS) as failure:
            error = _write_failure(failure)
        except (BadMessageError, *_MALFORMED) as fault:
            error = f"the collector got a bad message: {str(fault)[:200]}"
        if error and token in self._recordings:
            self._end(token, problem=error)
        self._reply(sender, sequence, error, value)
        return True

    def _reply(self, sender: zmq.Frame, sequence: int, error: str | None, value: object = None) -> None:
        self._socket.send_multipart([sender, wire.pack([0 if error else sequence, error, value])])

    def _obey(
        self, verb: wire.Verb, token: str, sequence: int, argument: Any, frames: list[memoryview]
    ) -> object:
        """Returns the value of the reply, or for CLOSE the future of the closing."""
        if verb is wire.Verb.OPEN:
            return self._open(token, argument)
        if token not in self._recordings:
            raise HiptraceError("the collector has ended this recording")
        intake = self._recordings[token].intake
        intake.heard_at = time.monotonic()
        if verb is wire.Verb.ROWS:
            return intake.take(int(argument), sequence, frames)
        return self._end(token, info=well_typed(parse_run(argument))) if verb is wire.Verb.CLOSE else None

    def _open(self, token: str, request: dict[str, Any]) -> object:
        if token in self._recordings or len(self._recordings) >= _MAX_RECORDINGS:
            raise HiptraceError(f"the collector has {len(self._recordings)} recordings open", "start another")
        info = well_typed(parse_run(request["info"]))
        place = self._place_for(request, info)
        try:
            intake = Intake(place.working, info)
        except BaseException:
            place.discard()
            raise
        self._recordings[token] = _Open(intake, place)
        self._log(f"recording {place.path}")
        return [str(place.path), intake.capacity]

    def _tend(self) -> None:
        """The work between requests: replies for files now closed, overdue commits, and silent recorders."""
        for done in [closing for closing in self._closing if closing.result.done()]:
            self._closing.remove(done)
            problem, path, not_replaced = done.result.result()
            self._reply(done.sender, done.sequence, problem, [str(path), not_replaced])
        for token, (intake, _) in list(self._recordings.items()):
            try:
                intake.commit_if_due()
            except _WRITE_ERRORS as failure:
                self._end(token, problem=_write_failure(failure))
                continue
            if time.monotonic() - intake.heard_at > _SILENCE_SECONDS:
                self._end(token, problem="the recorder fell silent")

    def _end(self, token: str, *, info: RunInfo | None = None, problem: str | None = None) -> Future[_Closed]:
        return self._closer.submit(self._close, *self._recordings.pop(token), info, problem)

    def _close(self, intake: Intake, place: Place, info: RunInfo | None, problem: str | None) -> _Closed:
        """Runs in the pool. Whatever goes wrong, the file still keeps what was committed."""
        try:
            intake.close(info, problem)
        except (BadMessageError, *_MALFORMED, *_WRITE_ERRORS) as failure:
            problem = _write_failure(failure)
        try:
            not_replaced = place.keep()
        except OSError as failure:
            problem, not_replaced = _write_failure(failure), None
        self._log(": ".join(filter(None, (f"finished {place.path}", problem, not_replaced))))
        return _Closed(problem, place.path, not_replaced)


def _write_failure(error: Exception) -> str:
    if isinstance(error, DiskFullError):
        return "the disk is full"
    return f"the run could not be written: {str(cause_of(error))[:200]}"
