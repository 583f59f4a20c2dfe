"""Runs `hiptrace collect`."""

import contextlib
import tempfile
import threading

from .commands import HIPTRACE, started


@contextlib.contextmanager
def daemon(folder, *options, address=None, **process_options):
    """A listening daemon, with its `.address`, and the lines that it has said since in `.said`."""
    with tempfile.TemporaryDirectory() as short:  # A socket's path must fit in 107 bytes.
        listen = ["--address", address or f"ipc://{short}/collector"]
        with started(HIPTRACE, "collect", "--dir", folder, *listen, *options, **process_options) as process:
            greeting = process.stderr.readline()
            assert "://" in greeting, greeting
            process.address, process.said = greeting.split()[-1], []
            reader = threading.Thread(target=process.said.extend, args=[process.stderr])
            reader.start()
            try:
                yield process
            finally:
                process.kill()
                reader.join()
