"""Keys of one or several columns, reduced to integers that order and compare as the rows do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hiptrace.model.elements import Array, is_float, total_order

Keys = ArrayLike | Sequence[ArrayLike]  # One column, a list or tuple of columns, or a matrix of rows.


def is_several(keys: Keys) -> bool:
    """Whether the keys are a list or tuple of columns, and not one array or a list of numbers."""
    return isinstance(keys, list | tuple) and len(keys) > 0 and np.ndim(keys[0]) > 0


def columns_of(keys: Keys) -> list[Array]:
    if isinstance(keys, list | tuple) and is_several(keys):
        columns = [np.asarray(column) for column in keys]
    else:
        matrix = np.asarray(keys)
        columns = [matrix[name] for name in matrix.dtype.names or ()] or (
            list(matrix.T) if matrix.ndim == 2 else [matrix]
        )
    if any(column.ndim != 1 or column.shape != columns[0].shape for column in columns):
        raise ValueError(f"columns must be vectors of one length, not of shapes {[c.shape for c in columns]}")
    return columns


def rows_at(keys: Keys, indices: Array) -> Any:
    """The chosen rows, in the form in which the keys were given: an array, or a tuple of columns."""
    return (
        tuple(column[indices] for column in columns_of(keys))
        if is_several(keys)
        else np.asarray(keys)[indices]
    )


def joined(left: Keys, right: Keys) -> Any:
    """The rows of `left`, then those of `right`."""
    first, second = columns_of(left), columns_of(right)
    if len(first) != len(second):
        raise ValueError(f"one side has {len(first)} columns and the other {len(second)}")
    if is_several(left) or is_several(right):
        return tuple(map(_concatenate, first, second))
    return _concatenate(np.asarray(left), np.asarray(right))


def ranks(keys: Keys) -> Array:
    """For each row, how many distinct rows are smaller. The first column counts most."""
    columns = [total_order(column) for column in columns_of(keys)]
    order = np.lexsort(columns[::-1])
    result = np.empty(len(order), np.int64)
    result[order] = np.cumsum(run_starts([column[order] for column in columns])) - 1
    return result


def shared_ranks(left: Keys, right: Keys) -> tuple[Array, Array]:
    """The ranks of `left` and of `right` on one scale, so that equal rows get equal ranks."""
    both, count = ranks(joined(left, right)), len(columns_of(left)[0])
    return both[:count], both[count:]


def run_starts(keys: Keys) -> Array:
    """Whether each row differs from the one before it."""
    columns = [total_order(column) for column in columns_of(keys)]
    starts = np.ones(len(columns[0]), bool)
    starts[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return starts


def _concatenate(first: Array, second: Array) -> Array:
    if not (len(first) and len(second)):  # NumPy takes [] as float64, which would make integer keys floats.
        return first if len(first) else second
    both = np.concatenate([first, second])
    if is_float(both.dtype) and not (is_float(first.dtype) and is_float(second.dtype)):
        raise TypeError(f"{first.dtype} and {second.dtype} keys have no exact common type; cast one side")
    return both
