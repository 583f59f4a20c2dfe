"""Sums up what a process was asked to do and what came of it, as a few hashes for each op.

Equal hashes mean equal work. Unequal ones may be no more than rounding, or the padding in a struct.
"""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.pages import (
    COPY,
    LAUNCH,
    MEMSET,
    Page,
    digests_differ,
    read_page,
    scalar_hashes,
    scrambled,
    sums_by_op,
)
from hiptrace.model.elements import Array
from hiptrace.store.queries.allocations import shared
from hiptrace.store.queries.columns import NONE
from hiptrace.store.reader import Process

_PAGE_OPS = 8192


class Work(NamedTuple):
    """Each array has an entry for each launch, copy and memset. 0 means that there was nothing to hash."""

    number: Array
    family: Array
    settings: Array  # The family with the grid, scalars and code of a launch, or the length of a copy.
    data: Array  # What came from outside: an upload, a memset's value, or memory that others can write.
    result: Array

    def tasks(self, *, with_settings: bool = True) -> Array:
        """The hashes of what it was asked to do, in order."""
        both = np.stack([self.data, self.settings] if with_settings else [self.data], axis=1).ravel()
        return np.asarray(both[both != 0])

    def outcomes(self) -> Array:
        return np.asarray(self.family + self.result)


NO_WORK = Work(*np.zeros((len(Work._fields), 0), np.uint64))


def read_work(process: Process, shared_code: Set[object], *, partial: bool) -> Work:
    """Only code that both runs have tells tasks apart, since a rebuilt kernel still does the same job.

    In a `partial` capture, ops that were left out may have brought any operand its data.
    """
    foreign = np.array([NONE, *shared(process)])
    parts = [NO_WORK]
    for first in range(process.first_op, process.last_op + 1, _PAGE_OPS):
        page = read_page(process, first, first + _PAGE_OPS - 1)
        from_outside = np.isin(page.operands.allocation, foreign) | partial
        settings = _settings(process, page, shared_code)
        number, family = page.number.astype(np.uint64), scrambled(page.family)
        parts.append(Work(number, family, settings, *_data_and_result(page, from_outside)))
    return Work(*map(np.concatenate, zip(*parts, strict=True)))


def common_start(x: Work, y: Work, *, with_settings: bool) -> int:
    """How many ops come before the first that was asked something else, and gave something else for it."""
    count = min(len(x.number), len(y.number))
    x, y = (Work(*(column[:count] for column in work)) for work in (x, y))
    other_task = (x.data != y.data) | ((x.settings != y.settings) & with_settings)
    other_result = (x.result != y.result) & (x.result != 0) & (y.result != 0)
    parted = (x.family != y.family) | (other_task & other_result)
    return int(parted.argmax()) if parted.any() else count


def _settings(process: Process, page: Page, shared_code: Set[object]) -> Array:
    sites, inverse = np.unique(page.site, return_inverse=True)
    shapes = []
    for site in map(process.site, sites.tolist()):
        code = site.kernel and site.kernel.code_key
        shapes.append(hash((site.grid, site.block, site.shared, code in shared_code and code)))
    scalars = scalar_hashes(page)
    lengths = sums_by_op(page, scrambled(page.operands.size * (page.kind[page.operands.op] != LAUNCH)))
    return scrambled(
        scrambled(page.family + np.array(shapes, np.int64)[inverse]) + scrambled(scalars) + lengths
    )


def _data_and_result(page: Page, from_outside: Array) -> tuple[Array, Array]:
    rows = page.operands
    kind, before, after = page.kind[rows.op], rows.before[:, 0], rows.after[:, 0]
    # A copy's operands are its destination and then its source. Either digest may stand for the bytes copied.
    source = (kind == COPY) & (np.diff(rows.op, prepend=-1) == 0)
    copied = np.where(before != 0, before, np.roll(after, 1)) * source
    filled = after * (kind == MEMSET)
    given = (before * (kind == LAUNCH) + copied) * from_outside + filled
    written = after * ((kind == LAUNCH) & digests_differ(rows.before, rows.after)) + copied + filled
    captured = sums_by_op(page, before | after) != 0
    # Adding `captured` tells a launch that changed nothing from one that has no digests.
    return sums_by_op(page, scrambled(given)), scrambled(sums_by_op(page, scrambled(written)) + captured)
