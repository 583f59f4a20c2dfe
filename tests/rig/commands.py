"""Runs commands as a user would, and leaves no process behind."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

HIPTRACE = Path(sys.executable).with_name("hiptrace")
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="mpirun is not installed")


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


@contextlib.contextmanager
def started(*command, **options):
    """A process in a session of its own, with text pipes. Its group is killed on the way out."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [str(word) for word in command]
    with subprocess.Popen(words, text=True, start_new_session=True, **pipes | options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(*command, status=None, input="", timeout=120, **options):
    """Runs a command to its end. It must end with `status`, where one is given."""
    with started(*command, **options) as process:
        stdout, stderr = process.communicate(input, timeout)
    if status is not None and process.returncode != status:
        raise AssertionError(
            f"{process.args} ended with {process.returncode}, not {status}\n{stdout}{stderr}"
        )
    return Finished(process.args, process.returncode, stdout, stderr)


def run_hiptrace(*arguments, **options):
    return run(HIPTRACE, *arguments, **options)
