"""Decides whether two accesses to overlapping ranges use the same bytes."""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hiptrace.compare.races.accesses import Access, Accesses, Extent
from hiptrace.model.elements import Array
from hiptrace.model.spans import Span, common

# A large measured write is judged by this many blocks, spread evenly over the chunks that it changed.
_BLOCKS, _BLOCK_BYTES = 16, 1 << 16
# The share of a kernel's array that the other op must use, where it is not known which part the kernel does.
# `_MOST` is worth a warning, since slices and double buffers have a half at most. `_NEARLY_ALL` is proof.
_MOST, _NEARLY_ALL = 3 / 4, 63 / 64
# The same for a kernel that takes all of its array. Less may be a halo, which a stencil leaves out.
_MORE_THAN_A_HALO = 1 / 5
_PIECES = 64  # Of a region that the agent watches for the host's writes. See docs/format.md.
_SOLVER_STEPS: Any = 100_000  # NumPy takes any number, though its types allow only two.
_NOTHING = np.zeros(1, np.uint8)


class Overlap(IntEnum):
    NONE = 0
    POSSIBLE = 1
    SURE = 2


def overlap_of(source: Accesses, x: Access, y: Access) -> Overlap:
    # An operator's launches share its tensors out among themselves in ways that it does not declare.
    if x.op.invocation and x.op.invocation == y.op.invocation and {x.extent, y.extent} != {Extent.MEASURED}:
        return Overlap.NONE
    if x.is_exact and y.is_exact:
        return _between_exact(source, x, y)
    if x.is_exact or y.is_exact:
        exact, vague = (x, y) if x.is_exact else (y, x)
        return _by_share(vague, _share_used(source, exact, vague))
    return _between_vague(source, x, y)


def overlap_with_host(source: Accesses, access: Access, pieces: int) -> Overlap:
    """`pieces` has a bit for each piece of the access's operand in which the host changed something."""
    spans = [
        (start, stop)
        for start, stop in changed_pieces(source.address_of(access.operand), access.operand.size, pieces)
        if start < access.stop and access.start < stop
    ]
    if not spans:
        return Overlap.NONE
    if not access.is_exact:
        changed = sum(min(stop, access.stop) - start for start, stop in spans)
        found = _by_share(access, changed / (access.stop - access.start))
        return max(found, Overlap.POSSIBLE) if access.takes_all else found
    # Where only a part of a piece is the op's, the host may have written the rest.
    inside = [span for span in spans if access.start <= span[0] and span[1] <= access.stop]
    if any(all(_used(source, access, *block).all() for block in _blocks([span])) for span in inside):
        return Overlap.SURE
    return Overlap.POSSIBLE if len(inside) > _PIECES * _MOST else Overlap.NONE


def changed_pieces(start: int, size: int, pieces: int) -> list[Span]:
    piece = -(-size // (8 * _PIECES)) * 8
    bits = (bit for bit in range(_PIECES) if pieces >> bit & 1)
    return [(start + bit * piece, start + min((bit + 1) * piece, size)) for bit in bits]


def _between_exact(source: Accesses, x: Access, y: Access) -> Overlap:
    start, stop = max(x.start, y.start), min(x.stop, y.stop)
    if x.extent is y.extent is Extent.DECLARED:
        lowest = min(x.start, y.start)
        try:
            meet = np.shares_memory(_as_array(x, lowest), _as_array(y, lowest), max_work=_SOLVER_STEPS)
        except np.exceptions.TooHardError:
            return Overlap.POSSIBLE
        return Overlap.SURE if meet else Overlap.NONE
    spans = [(start, stop)]
    for measured in (each for each in (x, y) if each.extent is Extent.MEASURED):
        spans = common(spans, source.changed_chunks(measured, start, stop))
    meet = any((_used(source, x, *block) & _used(source, y, *block)).any() for block in _blocks(spans))
    return Overlap.SURE if meet else Overlap.NONE


def _as_array(access: Access, lowest: int) -> Array:
    """With its offset from `lowest`, its shape and its strides. There is no memory behind it to read."""
    axes = (*access.axes, (1, access.unit if access.axes else access.stop - access.start))
    first = as_strided(_NOTHING, (access.start - lowest + 1,), (1,))[-1:]
    return as_strided(first, [count for _, count in axes], [stride for stride, _ in axes])


def _by_share(vague: Access, share: float) -> Overlap:
    """`share` is how much of its array the other op surely uses."""
    elements = (vague.stop - vague.start) // vague.unit
    spared, site = round(elements * (1 - share)), vague.op.site
    # A write leaves the odd element as it was. A launch with far more threads cannot be using only those.
    needs_more = spared <= 1 or 4 * spared < (math.prod(site.grid) - 1) * math.prod(site.block)
    reads_it = vague.takes_all and not vague.writes and share >= _MORE_THAN_A_HALO
    if vague.extent is Extent.SOMEWHERE and (reads_it or (share >= _NEARLY_ALL and needs_more)):
        return Overlap.SURE
    is_much = share >= (_MORE_THAN_A_HALO if vague.takes_all else _MOST)
    return Overlap.POSSIBLE if is_much else Overlap.NONE


def _between_vague(source: Accesses, x: Access, y: Access) -> Overlap:
    if x.start != y.start:
        return Overlap.POSSIBLE if x.takes_all or y.takes_all else Overlap.NONE
    if x.extent is y.extent is Extent.SOMEWHERE and x.takes_all and y.takes_all and x.writes != y.writes:
        return Overlap.SURE
    are_slices = x.op.args != y.op.args and source.may_take_a_slice(x) and source.may_take_a_slice(y)
    return Overlap.NONE if are_slices else Overlap.POSSIBLE


def _share_used(source: Accesses, exact: Access, vague: Access) -> float:
    unit = vague.unit
    start, stop = max(exact.start, vague.start), min(exact.stop, vague.stop)
    share = (stop - start) / (vague.stop - vague.start)
    if _is_solid(exact) or share < _MORE_THAN_A_HALO or stop - start < unit:
        return share
    used = np.concatenate([_used(source, exact, *block) for block in _blocks([(start, stop)], unit)])
    return share * float(used[: len(used) // unit * unit].reshape(-1, unit).any(axis=1).mean())


def _is_solid(access: Access) -> bool:
    return access.extent is Extent.DECLARED and not access.axes


def _blocks(spans: list[Span], unit: int = 1) -> list[Span]:
    size = max(_BLOCK_BYTES // unit, 1) * unit
    every = [(at, min(at + size, stop)) for start, stop in spans for at in range(start, stop, size)]
    return [every[index] for index in np.linspace(0, len(every) - 1, min(len(every), _BLOCKS)).astype(int)]


def _used(source: Accesses, access: Access, start: int, stop: int) -> Array:
    """Which of these bytes an exact access uses."""
    if access.extent is Extent.MEASURED:
        return source.changed(access, start, stop)
    if not access.axes:
        return np.ones(stop - start, bool)
    rest = np.arange(start - access.start, stop - access.start)
    for stride, count in access.axes:
        rest -= np.minimum(rest // stride, count - 1) * stride
    return rest < access.unit
