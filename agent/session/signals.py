"""While a program is recorded, signals meant for it reach it once, and do not end the recorder."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
# Prints the number of each such signal that it gets, until its input ends.
_WITNESS = "".join(f"trap 'echo {int(n)}; woken=1' {int(n)};" for n in _PASSED_ON)
_WITNESS += 'while woken=; read -r line || [ "$woken" ]; do :; done'


class SignalRelay:
    """Passes on the signals that were sent to the recorder alone.

    One that was sent to the whole process group, like Ctrl-C, has reached the program already. A signal does
    not say which kind it is, so a shell runs in the same group, and reports the signals that it got too.
    """

    def __init__(self) -> None:
        self.told_to_stop = False
        self._received: list[int] = []
        self._witnessed: list[int] = []
        self._ripe: list[int] = []  # Received a round ago.
        self._witness = subprocess.Popen(
            ["/bin/sh", "-c", _WITNESS], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}
        )
        assert self._witness.stdout
        self._reports = self._witness.stdout.fileno()
        os.set_blocking(self._reports, False)

    def note(self, number: int, _frame: object) -> None:
        self._received.append(number)
        self.told_to_stop |= number not in (signal.SIGUSR1, signal.SIGUSR2)

    @property
    def pending(self) -> bool:
        """Whether a signal has come since the last round."""
        return bool(self._received)

    def pass_on(self, pid: int) -> None:
        """Call it regularly. A signal waits for one round, to give the witness time."""
        with suppress(BlockingIOError):
            self._witnessed += map(int, os.read(self._reports, 4096).split())
        for number in self._ripe:
            if number in self._witnessed:
                self._witnessed.remove(number)
            else:
                os.kill(pid, number)
        self._ripe, self._received = self._received, []

    def close(self) -> None:
        self._witness.kill()
        self._witness.communicate()


@contextmanager
def relayed_signals() -> Iterator[SignalRelay]:
    relay = SignalRelay()
    # One that is ignored stays so, for the program to inherit.
    old = {n: signal.signal(n, relay.note) for n in _PASSED_ON if signal.getsignal(n) is not signal.SIG_IGN}
    try:
        yield relay
    finally:
        for number, handler in old.items():
            signal.signal(number, handler)
        relay.close()
