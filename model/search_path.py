"""Keeps the traced program's PYTHONPATH, which may be for another Python, from replacing our dependencies.

`python -m hiptrace.model.search_path MODULE ARGUMENTS` runs a module of ours in that way.
"""

import os
import runpy
import sys


def prefer_own_packages() -> None:
    """In a virtual environment that holds hiptrace, PYTHONPATH comes last. Elsewhere we may depend on it."""
    if not (folders := os.environ.get("PYTHONPATH")) or sys.prefix == sys.base_prefix:
        return
    given = {os.path.abspath(folder) for folder in folders.split(os.pathsep)}
    if os.path.abspath(f"{__file__}/../../..") not in given:
        sys.path.sort(key=given.__contains__)


if __name__ == "__main__":
    prefer_own_packages()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
