"""Each stock reference against a naive version, on seeded random tables."""

import itertools
import math
import operator
import struct
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

from hiptrace import references as stock

FLOATS = [-math.nan, -math.inf, -2.0, -0.5, -0.0, 0.0, 0.5, 2.0, math.inf, math.nan]  # In total order.
TYPES = [np.uint8, np.int32, np.uint64, np.int64, np.float32, np.float64, ml_dtypes.bfloat16]
SIZES = [0, 1, 60]


def ladder(dtype):
    """Values of a type in rising order, with its extremes."""
    if np.dtype(dtype).kind not in "iu":
        return np.array(FLOATS).astype(dtype)
    info = np.iinfo(dtype)
    return np.array(
        sorted({info.min, info.min + 1, 0, 1, 7, info.max // 2 + 1, info.max - 1, info.max}), dtype
    )


class Table:
    """`keys` is what the library gets. `rows` has the same order and equality, as tuples of small ints."""

    def __init__(self, dtypes, size, seed, *, ordered=False):
        self.ladders = [ladder(dtype) for dtype in dtypes]
        chance = np.random.default_rng(seed)
        rows = [tuple(int(chance.integers(len(each))) for each in self.ladders) for _ in range(size)]
        self.rows = sorted(rows) if ordered else rows
        self.keys = self.keys_of(self.rows)

    def keys_of(self, rows):
        columns = tuple(each[[row[i] for row in rows]] for i, each in enumerate(self.ladders))
        return columns if len(columns) > 1 else columns[0]


def bits(keys):
    return [bits(column) for column in keys] if isinstance(keys, tuple) else (keys.dtype, keys.tobytes())


@pytest.fixture(
    params=[[t] for t in TYPES] + [[np.uint8, np.float32]], ids=lambda ts: "+".join(t.__name__ for t in ts)
)
def dtypes(request):
    return request.param


def test_joins(dtypes):
    for sizes in itertools.product(SIZES, [0, 5, 40]):
        left, right = Table(dtypes, sizes[0], 1), Table(dtypes, sizes[1], 2)
        pairs = [(i, j) for i, a in enumerate(left.rows) for j, b in enumerate(right.rows) if a == b]
        assert list(zip(*stock.hash_join(left.keys, right.keys), strict=True)) == pairs
        assert list(stock.semi_join(left.keys, right.keys)) == [
            i for i, a in enumerate(left.rows) if a in right.rows
        ]
        assert list(stock.anti_join(left.keys, right.keys)) == [
            i for i, a in enumerate(left.rows) if a not in right.rows
        ]


@pytest.mark.parametrize("dtype", TYPES)
def test_filters(dtype):
    table = Table([dtype], 60, 3)
    relations = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
    for (sign, name), (step, operand) in itertools.product(relations.items(), enumerate(ladder(dtype))):
        mask = [getattr(operator, name)(row[0], step) for row in table.rows]
        kept = bits(table.keys_of(list(itertools.compress(table.rows, mask))))
        assert list(stock.filter_mask(table.keys, sign, operand)) == mask
        assert bits(stock.filter_values(table.keys, sign, operand)) == kept
        assert bits(stock.compact(table.keys, np.array(mask, np.uint8) * 2)) == kept


@pytest.mark.parametrize("descending", [False, True])
def test_sorting_and_its_properties(dtypes, descending):
    for size in SIZES:
        table = Table(dtypes, size, 4)
        order = sorted(range(size), key=table.rows.__getitem__, reverse=descending)
        keys, permutation = stock.stable_sort(table.keys, descending=descending)
        assert list(permutation) == order
        assert bits(keys) == bits(table.keys_of([table.rows[i] for i in order]))
        assert bits(stock.apply_permutation(table.keys, order)) == bits(keys)
        assert stock.is_sorted(keys, descending=descending)
        assert stock.is_stable_sort(table.keys, order, descending=descending)
        assert stock.same_multiset(keys, table.keys)
    unstable = sorted(range(size - 1, -1, -1), key=table.rows.__getitem__, reverse=descending)
    assert not stock.is_stable_sort(table.keys, unstable, descending=descending)
    assert not stock.is_sorted(keys, descending=not descending)
    assert not stock.is_sorted(table.keys, descending=descending)


def test_permutations_and_multisets():
    for indices in itertools.product(range(-1, 4), repeat=3):
        assert stock.is_permutation(indices) == (sorted(indices) == [0, 1, 2])
        assert stock.same_multiset(indices, [1, 2, 1]) == (sorted(indices) == [1, 1, 2])
    assert not stock.same_multiset([1, 2], [1, 2, 2])
    assert not stock.same_multiset(([1, 2], [3, 4]), ([1, 2], [4, 3]))


def wrapped(number, dtype):
    info = np.iinfo(dtype)
    return (number - info.min) % 2**info.bits + info.min


@pytest.mark.parametrize("dtype", TYPES[:4])
@pytest.mark.parametrize("size", SIZES)
def test_scans_wrap_around(dtype, size):
    values = Table([dtype], size, 5).keys
    sums = list(itertools.accumulate(values.tolist(), initial=0))
    assert stock.inclusive_scan(values).tolist() == [wrapped(total, dtype) for total in sums[1:]]
    assert stock.exclusive_scan(values, 9).tolist() == [wrapped(total + 9, dtype) for total in sums[:-1]]
    assert stock.exclusive_scan(values).dtype == dtype


@pytest.mark.parametrize("size", SIZES)
def test_reductions_by_key(dtypes, size):
    table, integers, floats = (
        Table(dtypes, size, 6, ordered=True),
        Table([np.int32], size, 7),
        Table([np.float32], size, 8),
    )
    groups = {row: list(group) for row, group in itertools.groupby(range(size), table.rows.__getitem__)}
    keys, counts = stock.count_by_key(table.keys)
    assert (bits(keys), list(counts)) == (
        bits(table.keys_of(list(groups))),
        [len(g) for g in groups.values()],
    )
    sums = [wrapped(sum(integers.keys[group].tolist()), np.int32) for group in groups.values()]
    assert list(stock.sum_by_key(table.keys, integers.keys)[1]) == sums
    for values, (ours, naive) in itertools.product(
        [integers, floats], [(stock.min_by_key, min), (stock.max_by_key, max)]
    ):
        extremes = [naive(values.rows[i] for i in group) for group in groups.values()]
        assert bits(ours(table.keys, values.keys)[1]) == bits(values.keys_of(extremes))


def test_duplicates_union_and_difference(dtypes):
    for size, other in itertools.product(SIZES, [0, 30]):
        table = Table(dtypes, size, 9)
        assert list(stock.mark_duplicates(table.keys)) == [
            row in table.rows[:i] for i, row in enumerate(table.rows)
        ]
        assert bits(stock.remove_duplicates(table.keys)) == bits(
            table.keys_of(list(dict.fromkeys(table.rows)))
        )
        left, right = Table(dtypes, size, 10, ordered=True), Table(dtypes, other, 11, ordered=True)
        for ours, naive in [(stock.sorted_union, operator.or_), (stock.sorted_difference, operator.sub)]:
            rows = sorted(naive(Counter(left.rows), Counter(right.rows)).elements())
            assert bits(ours(left.keys, right.keys)) == bits(left.keys_of(rows))


def naive_fnv(data):
    value = 2166136261
    for byte in data:
        value = (value ^ byte) * 16777619 % 2**32
    return value


@pytest.mark.parametrize("size", SIZES)
def test_packing_and_hashing(size):
    dtypes = [np.uint8, np.int64, np.uint16]
    columns = Table(dtypes, size, 12).keys
    for aligned, form in [(True, "@BqH6x"), (False, "<BqH")]:
        naive = [struct.pack(form, *row) for row in zip(*columns, strict=True)]
        rows = stock.pack_rows(columns, aligned=aligned)
        assert [bytes(row) for row in rows] == naive
        assert bits(stock.unpack_rows(rows.ravel(), dtypes, aligned=aligned)) == bits(columns)
    assert list(stock.fnv1a_32(columns)) == list(stock.fnv1a_32(rows)) == [naive_fnv(row) for row in naive]
    assert list(stock.fnv1a_32(columns[1])) == [naive_fnv(value.tobytes()) for value in columns[1]]


def test_published_fnv_values():
    assert [stock.fnv1a_32(text) for text in (b"", b"a", b"foobar")] == [0x811C9DC5, 0xE40C292C, 0xBF9CF968]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stock.hash_join(([1], [2]), [1]), "2 columns and the other 1"),
        (lambda: stock.hash_join(([1], [2, 3]), ([1], [2])), "one length"),
        (lambda: stock.semi_join(np.ones(1, np.uint64), np.ones(1, np.int64)), "no exact common type"),
        (lambda: stock.sum_by_key([1, 1], [1]), "2 keys"),
        (lambda: stock.apply_permutation([5, 6], [0, 0]), "not a permutation"),
        (lambda: stock.filter_mask([1], "=", 1), "not one of"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
