"""Runs the command line in a fork of a process that has done the imports, which are most of a short command.

Only `scripts/test fast` does this. The whole suite starts the installed program each time, as a user would.
It stands apart from rig/, which every fork would otherwise have to import.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_STAGES = (
    "cli.main compare.diff compare.check.checker report.text.verdict workflows.export workflows.hunt.runner"
)
_FORKS.set_forkserver_preload(["pydantic.types", *(f"hiptrace.{name}" for name in _STAGES.split())])


def run_forked(arguments, cwd, timeout):
    """The exit status, standard output and standard error of `hiptrace ARGUMENTS`."""
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        outputs = stdout.name, stderr.name
        process = _FORKS.Process(target=_become_hiptrace, args=(arguments, cwd, dict(os.environ), outputs))
        process.start()
        process.join(timeout)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
        return process.exitcode, *(Path(name).read_text() for name in outputs)


def _become_hiptrace(arguments, cwd, environment, outputs):
    from hiptrace.cli.main import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, name in enumerate(outputs, 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = ["hiptrace", *arguments]
    main()
