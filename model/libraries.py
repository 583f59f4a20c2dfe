"""Finds the parts of the package that run outside this interpreter."""

import sys
from importlib.util import find_spec
from pathlib import Path

from hiptrace.model.errors import HiptraceError


def library_path(module: str) -> str:
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        # Python started in a clone finds the unbuilt source there before any installed copy.
        raise HiptraceError(
            f"the library {module} was not built in {Path(__file__).parents[1]}",
            "if that is in a clone, start Python in another folder or run `pip install -e .`;"
            " otherwise reinstall hiptrace with a C compiler",
        )
    return spec.origin


def module_command(module: str, *arguments: object) -> list[str]:
    """-P keeps the user's own files, such as a zmq.py, from being imported."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]
