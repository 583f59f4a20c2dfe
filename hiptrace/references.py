"""CPU versions of common data-parallel kernels, and properties of their results.

Keys are one column, or a list or tuple of columns of which the first counts most. Floats are in total
order, so -0.0 is less than 0.0 and a NaN equals itself. Integer sums wrap around in their own type.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hiptrace import _columns
from hiptrace._columns import Keys
from hiptrace.model.elements import Array, is_float, total_order

__all__ = [
    "anti_join",
    "apply_permutation",
    "compact",
    "count_by_key",
    "exclusive_scan",
    "filter_mask",
    "filter_values",
    "fnv1a_32",
    "hash_join",
    "inclusive_scan",
    "is_permutation",
    "is_sorted",
    "is_stable_sort",
    "mark_duplicates",
    "max_by_key",
    "min_by_key",
    "pack_rows",
    "remove_duplicates",
    "same_multiset",
    "semi_join",
    "sorted_difference",
    "sorted_union",
    "stable_sort",
    "sum_by_key",
    "unpack_rows",
]

Relation = Literal["==", "!=", "<", "<=", ">", ">="]
_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def hash_join(left: Keys, right: Keys) -> tuple[Array, Array]:
    """The row numbers of every matching pair, ordered by left row and then by right row."""
    probes, targets = _columns.shared_ranks(left, right)
    order = np.argsort(targets, kind="stable")
    first, stop = (
        np.searchsorted(targets[order], probes, "left"),
        np.searchsorted(targets[order], probes, "right"),
    )
    counts = stop - first
    places = np.repeat(first - exclusive_scan(counts), counts) + np.arange(counts.sum())
    return np.repeat(np.arange(len(probes)), counts), order[places]


def semi_join(left: Keys, right: Keys) -> Array:
    """The numbers of the left rows that have a match."""
    return np.flatnonzero(np.isin(*_columns.shared_ranks(left, right)))


def anti_join(left: Keys, right: Keys) -> Array:
    """The numbers of the left rows that have no match."""
    return np.flatnonzero(~np.isin(*_columns.shared_ranks(left, right)))


def filter_mask(values: ArrayLike, relation: Relation, operand: ArrayLike) -> Array:
    """Where `value <relation> operand` holds. The operand is a scalar or a column."""
    if relation not in _RELATIONS:
        raise ValueError(f"{relation!r} is not one of {', '.join(_RELATIONS)}")
    column = np.asarray(values)
    if not is_float(column.dtype):
        return np.asarray(_RELATIONS[relation](column, operand))
    other = np.asarray(operand).astype(column.dtype)
    return np.asarray(_RELATIONS[relation](total_order(column), total_order(other)))


def filter_values(values: ArrayLike, relation: Relation, operand: ArrayLike) -> Array:
    """The values for which `filter_mask` holds, in order."""
    return compact(values, filter_mask(values, relation, operand))


def compact(values: ArrayLike, mask: ArrayLike) -> Array:
    """The values whose flag is not zero, in order."""
    return np.asarray(np.asarray(values)[np.asarray(mask) != 0])


def stable_sort(keys: Keys, *, descending: bool = False) -> tuple[Any, Array]:
    """The sorted keys, and the row that each came from. Equal keys keep their order, either way."""
    ranks = _columns.ranks(keys)
    permutation = np.argsort(-ranks if descending else ranks, kind="stable")
    return _columns.rows_at(keys, permutation), permutation


def apply_permutation(values: Keys, permutation: ArrayLike) -> Any:
    """Gathers: `result[i]` is `values[permutation[i]]`."""
    rows = len(_columns.columns_of(values)[0])
    if not is_permutation(permutation) or np.size(permutation) != rows:
        raise ValueError(f"that is not a permutation of {rows} rows")
    return _columns.rows_at(values, np.asarray(permutation, np.intp))


def inclusive_scan(values: ArrayLike) -> Array:
    """Running sums, each with its own element."""
    column = np.asarray(values)
    return np.cumsum(column, dtype=_sum_type(column))


def exclusive_scan(values: ArrayLike, initial: float = 0) -> Array:
    """Running sums from `initial`, each without its own element."""
    column = np.asarray(values)
    return inclusive_scan(np.concatenate([np.array([initial]).astype(_sum_type(column)), column]))[:-1]


def count_by_key(keys: Keys) -> tuple[Any, Array]:
    """The key of each run of equal keys, and its length."""
    return sum_by_key(keys, np.ones(len(_columns.columns_of(keys)[0]), np.int64))


def sum_by_key(keys: Keys, values: ArrayLike) -> tuple[Any, Array]:
    """The key of each run of equal keys, and the sum of its values."""
    column = np.asarray(values)
    starts = _runs(keys, column)
    return _columns.rows_at(keys, starts), np.add.reduceat(column, starts, dtype=_sum_type(column))


def min_by_key(keys: Keys, values: ArrayLike) -> tuple[Any, Array]:
    """The key of each run of equal keys, and the least of its values."""
    return _extreme_by_key(np.minimum, keys, np.asarray(values))


def max_by_key(keys: Keys, values: ArrayLike) -> tuple[Any, Array]:
    """The key of each run of equal keys, and the greatest of its values."""
    return _extreme_by_key(np.maximum, keys, np.asarray(values))


def mark_duplicates(keys: Keys) -> Array:
    """True for each row that equals an earlier one."""
    return _repeats(_columns.ranks(keys)) > 0


def remove_duplicates(keys: Keys) -> Any:
    """The first of each distinct row, in order."""
    return _columns.rows_at(keys, ~mark_duplicates(keys))


def sorted_union(left: Keys, right: Keys) -> Any:
    """As std::set_union: a row that one input has m times and the other n times appears max(m, n) times."""
    return stable_sort(_columns.joined(left, sorted_difference(right, left)))[0]


def sorted_difference(left: Keys, right: Keys) -> Any:
    """As std::set_difference: each right row removes one equal left row."""
    kept, removed = _columns.shared_ranks(left, right)
    counts = np.bincount(removed, minlength=len(kept) + len(removed))
    return stable_sort(_columns.rows_at(left, _repeats(kept) >= counts[kept]))[0]


def pack_rows(columns: Sequence[ArrayLike], *, aligned: bool = False) -> Array:
    """A matrix of bytes, one row for each. `aligned` pads with zeros as a C struct would."""
    arrays = _columns.columns_of(columns)
    rows = np.zeros(len(arrays[0]), _row_type([array.dtype for array in arrays], aligned))
    for index, array in enumerate(arrays):
        rows[f"f{index}"] = array
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize)


def unpack_rows(rows: ArrayLike, dtypes: Sequence[DTypeLike], *, aligned: bool = False) -> tuple[Array, ...]:
    """The columns of packed rows, which may be a matrix or flat."""
    packed = np.frombuffer(_bytes_of(rows), _row_type(dtypes, aligned))
    return tuple(packed[f"f{index}"].copy() for index in range(len(dtypes)))


def fnv1a_32(keys: Keys) -> Array:
    """The hash of each row's bytes, column after column. A `bytes` object is one row, and gives a scalar."""
    if isinstance(keys, bytes | bytearray):
        return fnv1a_32(np.frombuffer(keys, np.uint8)[np.newaxis]).reshape(())
    packed = pack_rows(_columns.columns_of(keys)) if _columns.is_several(keys) else np.ascontiguousarray(keys)
    width = packed.itemsize * int(np.prod(packed.shape[1:]))
    hashes = np.full(len(packed), 0x811C9DC5, np.uint32)
    for column in _bytes_of(packed).reshape(len(packed), width).T:
        hashes = (hashes ^ column) * np.uint32(0x01000193)
    return hashes


def is_sorted(keys: Keys, *, descending: bool = False) -> bool:
    """Whether no row is less than the one before it or, if `descending`, greater."""
    steps = np.diff(_columns.ranks(keys))
    return bool((steps <= 0 if descending else steps >= 0).all())


def is_permutation(indices: ArrayLike) -> bool:
    """Whether n indices are 0 to n - 1, each once."""
    column = np.asarray(indices)
    return column.ndim == 1 and np.array_equal(np.sort(column), np.arange(column.size))


def is_stable_sort(keys: Keys, permutation: ArrayLike, *, descending: bool = False) -> bool:
    """Whether gathering the unsorted keys by this permutation sorts them, with equal keys in order."""
    return np.array_equal(permutation, stable_sort(keys, descending=descending)[1])


def same_multiset(left: Keys, right: Keys) -> bool:
    """Whether both have the same rows, each as often, in any order."""
    first, second = _columns.shared_ranks(left, right)
    return np.array_equal(np.sort(first), np.sort(second))


def _sum_type(column: Array) -> np.dtype[Any]:
    return np.dtype(np.int64) if column.dtype == bool else column.dtype


def _runs(keys: Keys, values: Array) -> Array:
    """The index at which each run of equal keys starts."""
    starts = _columns.run_starts(keys)
    if values.shape != starts.shape:
        raise ValueError(f"there are {len(starts)} keys but values of shape {values.shape}")
    return np.flatnonzero(starts)


def _extreme_by_key(extreme: np.ufunc, keys: Keys, values: Array) -> tuple[Any, Array]:
    starts = _runs(keys, values)
    ordered = extreme.reduceat(total_order(values), starts)
    # `total_order` is its own inverse, so applying it again gives the values back.
    return _columns.rows_at(keys, starts), total_order(ordered.view(values.dtype)).view(values.dtype)


def _repeats(ranks: Array) -> Array:
    """How many earlier rows equal each row."""
    order = np.argsort(ranks, kind="stable")
    result = np.empty_like(order)
    result[order] = np.arange(len(order)) - np.searchsorted(ranks[order], ranks[order])
    return result


def _row_type(dtypes: Sequence[DTypeLike], aligned: bool) -> np.dtype[np.void]:
    return np.dtype([(f"f{index}", dtype) for index, dtype in enumerate(dtypes)], align=aligned)


def _bytes_of(data: ArrayLike) -> Array:
    return np.frombuffer(data if isinstance(data, bytes) else np.asarray(data).tobytes(), np.uint8)
