"""Expected values from a .npy or .npz file."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hiptrace.compare.check.launches import Launch
from hiptrace.compare.values.comparer import unequal
from hiptrace.model.elements import Array
from hiptrace.model.errors import HiptraceError


def expected_values(path: Path, output: str | None) -> Callable[[Launch], Any]:
    """A reference function that returns what the file holds."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                loaded = dict(loaded)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise HiptraceError(
            f"cannot read {path}: {error}", "save plain arrays with numpy.save or numpy.savez"
        ) from None
    exported = isinstance(loaded, dict) and any(key.endswith("_after") for key in loaded)
    if isinstance(loaded, dict) and output and len(loaded) > 1 and not exported and output not in loaded:
        raise _no_array(path, output, loaded)

    def expected(launch: Launch) -> Any:
        if not isinstance(loaded, dict):
            return loaded
        arrays = _exported(loaded, launch) or loaded
        if list(arrays) == ["arr_0"] or (output and len(loaded) == 1):
            return next(iter(arrays.values()))
        if not output:
            return arrays
        # An export has its arrays by path, which only the launch can tell from a name.
        paths = [output, *(each.path for each in launch.operands.values() if each.name == output)]
        for key in paths:
            if key in arrays:
                return arrays[key]
        raise _no_array(path, output, loaded)

    return expected


def _no_array(path: Path, output: str, arrays: dict[str, Array]) -> HiptraceError:
    return HiptraceError(f"{path} has no array for {output}", f"it has {', '.join(list(arrays)[:12])}")


def _exported(arrays: dict[str, Array], launch: Launch) -> dict[str, Array]:
    """The expected outputs by operand path, if the file came from `hiptrace export`; otherwise empty.

    Elements that neither launch wrote may hold any garbage, so they are given this launch's values.
    """
    results = {}
    for name in (name.removesuffix("_after") for name in arrays if name.endswith("_after")):
        path, after = name.replace("symbol_", "symbol ", 1), arrays[f"{name}_after"].copy()
        argument, before = launch.operands.get(path), arrays.get(f"{name}_before")
        if argument and before is not None and before.nbytes == after.nbytes == argument.after.nbytes:
            old, new, our_old, our_new = (
                each.reshape(-1).view(np.uint8) for each in (before, after, argument.before, argument.after)
            )
            written = unequal(old, new, after.itemsize) | unequal(our_old, our_new, after.itemsize)
            np.copyto(new, our_new, where=np.repeat(~written, after.itemsize))
        results[path] = after
    return results
