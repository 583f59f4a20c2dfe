"""The collector that `record` and `attach` start for themselves. Its arguments are an address and a file."""

import gc
import os
import select
import signal
import sys
from pathlib import Path


class _GivenFile:
    """A `Place` that the recorder has claimed already, and will itself keep or discard."""

    def __init__(self, path: str) -> None:
        self.path = self.working = Path(path)

    def keep(self) -> None:
        pass

    discard = keep


def main(address: str, path: str) -> None:
    gc.disable()  # Rows hold no reference cycles, and the search for them would take a fifth of the time.
    # At its time limit, Slurm sends this to every process of a job. The recorder's end is the one to act on.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    from hiptrace.collector.server import Server, router
    from hiptrace.store.engine import forgo_mutexes

    forgo_mutexes()  # Safe only without `gc`, which could finish one thread's statement in another.
    socket = router()
    socket.bind(address)
    server = Server(socket, lambda *_: _GivenFile(path), lambda _: None)
    # Standard input ends when the recorder does, however it dies.
    server.serve(lambda: bool(select.select([sys.stdin], [], [], 0)[0]))
    os._exit(0)  # Tearing the interpreter down would only keep the user waiting.


main(*sys.argv[1:])
