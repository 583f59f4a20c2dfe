"""Find the GPU kernel that makes two runs of a program disagree.

`record` and `open` give a `Run`, and `diff` compares two. `reference` ties a CPU function to a kernel for
`hiptrace check`; `references` has stock ones, and `testing` has assertions. Only the names in `__all__` are
public, with the command line, its JSON and the file format. Everything else may change.

In the repository, agent/, cli/, compare/ and the other stages stand at the top, and a build installs them
inside this package. The folders here are links to them, so that editors, linters and pytest resolve
`hiptrace.compare` from a plain checkout.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hiptrace import references, testing
    from hiptrace._diffs import ArgumentDiff, Diff, OpDiff, diff
    from hiptrace._runs import Launches, Run, open, record
    from hiptrace.compare.check.launches import Argument, Launch
    from hiptrace.compare.check.references import reference
    from hiptrace.model.errors import HiptraceError
    from hiptrace.model.version import VERSION as __version__  # noqa: F401

__all__ = [
    "Argument",
    "ArgumentDiff",
    "Diff",
    "HiptraceError",
    "Launch",
    "Launches",
    "OpDiff",
    "Run",
    "diff",
    "open",
    "record",
    "reference",
    "references",
    "testing",
]

# This file runs before every command and every pytest session, so each name is loaded at its first use.
_HOMES = {
    **dict.fromkeys(("ArgumentDiff", "Diff", "OpDiff", "diff"), "_diffs"),
    **dict.fromkeys(("Launches", "Run", "open", "record"), "_runs"),
    **dict.fromkeys(("Argument", "Launch"), "compare.check.launches"),
    "reference": "compare.check.references",
    "HiptraceError": "model.errors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(import_module(f"hiptrace.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"hiptrace.{name}")
        if name == "__version__":
            return import_module("hiptrace.model.version").VERSION
        raise AttributeError(f"module 'hiptrace' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
