"""Reads the launches, copies and memsets of a process as arrays, with no Python work for each op."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from hiptrace.compare.align.regions import family_of
from hiptrace.model.elements import Array
from hiptrace.model.ops import OpKind, Site
from hiptrace.store.queries.columns import NONE, OperandColumns, read_columns
from hiptrace.store.reader import Process

LAUNCH, COPY, MEMSET, _OTHER = range(4)
_KINDS = {OpKind.LAUNCH: LAUNCH, OpKind.COPY: COPY, OpKind.MEMSET: MEMSET}
_THREADED_OPS = 1024  # For fewer, a thread costs more than it saves.
_Read = TypeVar("_Read")


class Page(NamedTuple):
    """The launches, copies and memsets among some ops."""

    number: Array
    site: Array
    kind: Array
    family: Array
    context: Array
    gaps: Array
    unfinished: Array
    operand_count: Array
    args_size: Array
    args: Array  # With pointers cleared.
    operands: OperandColumns  # Here `op` is an index into the arrays above.


def read_page(process: Process, first: int, last: int) -> Page:
    ops, operands = read_columns(process, first, last)
    sites, inverse = np.unique(ops.site, return_inverse=True)
    described = np.array([_describe(process.site(site)) for site in sites.tolist()], np.int64).reshape(-1, 3)
    kind, family, context = described[inverse].T
    kept = kind != _OTHER
    number, args_size = ops.number[kept], ops.args_size[kept]
    args = ops.args.copy() if args_size.sum() == len(ops.args) else ops.args[kept.repeat(ops.args_size)]
    owner = np.searchsorted(number, operands.op)
    owned = np.append(number, NONE)[owner] == operands.op
    operands = operands._replace(op=owner)
    if not owned.all():
        operands = OperandColumns(*(column[owned] for column in operands))
    held = (operands.in_args >= 0) & (operands.in_args + 8 <= args_size[operands.op])
    pointers = (args_size.cumsum() - args_size)[operands.op[held]] + operands.in_args[held]
    for byte in range(8):
        args[pointers + byte] = 0
    columns = (column[kept] for column in (ops.site, kind, family, context, ops.gaps, ops.unfinished))
    counts = np.bincount(operands.op, minlength=len(number))
    return Page(number, *columns, counts, args_size, args, operands)  # type: ignore[call-arg]


def in_both_runs(read: Callable[[int], _Read], ops: int) -> tuple[_Read, _Read]:
    """What `read` gives for run 0 and for run 1, at once if it is about many ops. SQLite frees the GIL."""
    if ops < _THREADED_OPS:
        return read(0), read(1)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(read, 1)
        return read(0), other.result()


def digests_differ(x: Array, y: Array) -> Array:
    """A digest that one side lacks shows no difference."""
    present = (x[:, 0] | x[:, 1] != 0) & (y[:, 0] | y[:, 1] != 0)
    return ((x[:, 0] != y[:, 0]) | (x[:, 1] != y[:, 1])) & present  # type: ignore[no-any-return]


def scrambled(numbers: Array) -> Array:
    """A 64-bit hash of each number, such that sums of hashes do not collide. Zero stays zero."""
    bits = numbers.astype(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's.
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def operand_positions(page: Page) -> Array:
    """The place of each operand among those of its op."""
    owner = page.operands.op
    return np.asarray(np.arange(len(owner)) - (page.operand_count.cumsum() - page.operand_count)[owner])


def scalar_hashes(page: Page) -> Array:
    """For each op, a hash of its arguments without their pointers."""
    args, bounds = page.args.tobytes(), [0, *page.args_size.cumsum().tolist()]
    return np.array([hash(args[start:stop]) for start, stop in pairwise(bounds)], np.int64)


def sums_by_op(page: Page, hashes: Array) -> Array:
    """For each op, the sum of its operands' hashes."""
    running = np.append(np.uint64(0), hashes.cumsum())
    ends = page.operand_count.cumsum()
    return np.asarray(running[ends] - running[ends - page.operand_count])


def _describe(site: Site) -> tuple[int, int, int]:
    context = (site.grid, site.block, site.shared, site.kernel and site.kernel.code_key)
    return _KINDS.get(site.kind, _OTHER), hash(family_of(site)), hash(context) if site.kernel else 0


def gives_host_data(rows: OperandColumns, on_host: Array) -> Array:
    """For the rows of captured ops. Without waiting, a copy's destination on the host may have no digest."""
    had, has = rows.before.any(axis=1), rows.after.any(axis=1)
    return np.asarray(
        (on_host & has & (rows.before != rows.after).any(axis=1)) | ((rows.allocation == NONE) & ~had)
    )
