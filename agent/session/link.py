"""A connection to a collector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgpack
import zmq

from hiptrace.agent import wire

_POLL_MS = 50


class LinkError(Exception):
    """The collector refused, died or stalled. The text says which."""


@dataclass(frozen=True)
class Endpoint:
    address: str
    curve: wire.RecorderKeys | None = None
    greeting_seconds: float = 120  # A collector of our own has yet to start.
    is_alive: Callable[[], bool] = lambda: True


class Link:
    """For one thread at a time. Replies come in the order of the requests."""

    def __init__(self, endpoint: Endpoint, token: str) -> None:
        self._endpoint, self._token = endpoint, token
        self._sequence = self._replied = 0
        self.open()

    def open(self) -> None:
        """After `close`, the numbering of requests goes on where it stopped."""
        endpoint = self._endpoint
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.RECONNECT_IVL, 10)  # A collector of our own may still be starting.
        if endpoint.curve:
            options = (zmq.CURVE_SERVERKEY, zmq.CURVE_PUBLICKEY, zmq.CURVE_SECRETKEY)
            for option, key in zip(options, endpoint.curve, strict=True):
                self._socket.set(option, key)
        try:
            self._socket.connect(endpoint.address)
        except zmq.ZMQError as error:
            raise LinkError(f"cannot connect: {error.strerror}") from None

    def send(
        self, verb: wire.Verb, argument: object = None, frames: Sequence[bytes | memoryview] = ()
    ) -> None:
        """Large frames are not copied, and must stay as they are until the reply has come."""
        self._sequence += 1
        header = wire.pack([wire.VERSION, verb, self._token, self._sequence, argument])
        try:
            self._socket.send_multipart([header, *frames], zmq.NOBLOCK, copy=False)
        except zmq.Again:
            raise LinkError("the collector refused the connection") from None

    def has_reply(self) -> bool:
        return bool(self._socket.poll(0))

    def receive(self, patience: float | None = None, meanwhile: Callable[[], object] = lambda: None) -> Any:
        patience = wire.stall_seconds() if patience is None else patience
        # Counted in polls and not by the clock, so that a suspended job does not time out.
        for _ in range(int(patience * 1000 / _POLL_MS) + 1):
            if self._socket.poll(_POLL_MS):
                return self._parse(self._socket.recv())
            if not self._endpoint.is_alive() and not self.has_reply():
                raise LinkError("the collector died")
            meanwhile()
        raise LinkError(f"the collector did not answer for {patience:g} s")

    def close(self) -> None:
        self._socket.close()

    def _parse(self, reply: bytes) -> Any:
        sequence, error, value = msgpack.unpackb(reply)
        self._replied += 1
        if error is not None:
            raise LinkError(error)
        if sequence != self._replied:
            raise LinkError("the connection to the collector was lost")
        return value
