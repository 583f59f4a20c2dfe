"""Decides whether two accesses to overlapping ranges use the same bytes."""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hiptrace.compare.races.accesses import Access, Accesses, Comb, Extent
from hiptrace.model.elements import Array
from hiptrace.model.spans import Span, common

# A sample of a large measured write is this many blocks, spread evenly over the chunks that it changed.
_BLOCKS, _BLOCK_BYTES = 16, 1 << 16
SAMPLE_BYTES = _BLOCKS * _BLOCK_BYTES
# Shares of a kernel's array, where it is not known which part the kernel uses. If the other op uses `_MOST`,
# that is worth a warning, since slices and double buffers have a half at most. `_NEARLY_ALL` is proof.
_MOST, _NEARLY_ALL = 3 / 4, 63 / 64
_HALO = 1 / 8  # Up to this, it may be the rim that a stencil on the interior leaves out.
_PIECES = 64  # Of a region that the agent watches for the host's writes. See docs/format.md.
_SOLVER_STEPS: Any = 100_000  # NumPy takes any number, though its types allow only two.
_NOTHING = np.zeros(1, np.uint8)


class Overlap(IntEnum):
    NONE = 0
    FAINT = 1  # It cannot be ruled out, but correct programs look the same.
    POSSIBLE = 2
    SURE = 3


def least_to_prove(access: Access) -> int:
    """How many bytes of its range another access must span, for a race between them to be proven."""
    size = access.stop - access.start
    return 1 if access.is_exact else size + 1 if access.extent is Extent.ASSUMED else int(size * _HALO / 2)


def may_be_sure(x: Access, y: Access) -> bool:
    """By their ranges alone."""
    shared = min(x.stop, y.stop) - max(x.start, y.start)
    return shared >= max(least_to_prove(x), least_to_prove(y)) and (
        x.is_exact or y.is_exact or x.start == y.start
    )


def interleave(source: Accesses, x: Access, y: Access) -> bool:
    """Whether they are measured writes to different columns. Each is read once, not once for each pair."""
    if not (x.extent is y.extent is Extent.MEASURED):
        return False
    x.comb, y.comb = x.comb or _comb_of(source, x), y.comb or _comb_of(source, y)
    stride = math.gcd(x.comb.stride, y.comb.stride)
    return bool(stride) and x.comb.width <= (y.start - x.start) % stride <= stride - y.comb.width


def overlap_of(source: Accesses, x: Access, y: Access, *, sampled: bool) -> Overlap:
    # An operator's launches share its tensors out among themselves in ways that it does not declare.
    if x.op.invocation and x.op.invocation == y.op.invocation and {x.extent, y.extent} != {Extent.MEASURED}:
        return Overlap.NONE
    if x.is_exact and y.is_exact:
        return _between_exact(source, x, y, sampled)
    if x.is_exact or y.is_exact:
        return _with_vague(source, *((x, y) if x.is_exact else (y, x)))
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
        found = _by_share(source, access, changed / (access.stop - access.start))
        return max(found, Overlap.POSSIBLE) if access.takes_all else found
    # Where only a part of a piece is the op's, the host may have written the rest.
    inside = [span for span in spans if access.start <= span[0] and span[1] <= access.stop]
    if any(all(_used(source, access, *block).all() for block in _sample([span])) for span in inside):
        return Overlap.SURE
    return Overlap.POSSIBLE if len(inside) > _PIECES * _MOST else Overlap.NONE


def changed_pieces(start: int, size: int, pieces: int) -> list[Span]:
    piece = -(-size // (8 * _PIECES)) * 8
    bits = (bit for bit in range(_PIECES) if pieces >> bit & 1)
    return [(start + bit * piece, start + min((bit + 1) * piece, size)) for bit in bits]


def _between_exact(source: Accesses, x: Access, y: Access, sampled: bool) -> Overlap:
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
    looked_at = _sample(spans) if sampled else _blocks(spans)
    meet = any((_used(source, x, *block) & _used(source, y, *block)).any() for block in looked_at)
    return Overlap.SURE if meet else Overlap.NONE


def _as_array(access: Access, lowest: int) -> Array:
    """With its offset from `lowest`, its shape and its strides. There is no memory behind it to read."""
    axes = (*access.axes, (1, access.unit if access.axes else access.stop - access.start))
    first = as_strided(_NOTHING, (access.start - lowest + 1,), (1,))[-1:]
    return as_strided(first, [count for _, count in axes], [stride for stride, _ in axes])


def _with_vague(source: Accesses, exact: Access, vague: Access) -> Overlap:
    size, arrays = vague.stop - vague.start, source.arrays
    start, stop = max(exact.start, vague.start), min(exact.stop, vague.stop)
    # A write to one field of a struct says nothing of the others. Words stand for the fields.
    share = _share_used(source, exact, start, stop, min(vague.unit, 4) if vague.has_fields else vague.unit)
    share *= (stop - start) / size
    found = _by_share(source, vague, share)
    if found is not Overlap.SURE and vague.takes_all and (_is_solid(exact) or not vague.has_fields):
        # The threads that were seen to write are too many for the elements that the other op spared.
        if _is_surely_used(source, vague) and _active_share(source, vague) + share > 1 + _HALO / 2:
            return Overlap.SURE
        if share > _HALO or (exact.extent is Extent.MEASURED and stop - start >= _MOST * size):
            return Overlap.POSSIBLE
    # A buffer may be longer than its data, which then lies at its start.
    is_at_start = start - vague.start <= size * (1 - _NEARLY_ALL) and share > _HALO
    if (
        found is Overlap.FAINT
        and is_at_start
        and not vague.has_fields
        and not arrays.may_pick_a_part(vague.op)
    ):
        return Overlap.POSSIBLE
    return found


def _by_share(source: Accesses, vague: Access, share: float) -> Overlap:
    """`share` is how much of its array the other op surely uses."""
    elements = (vague.stop - vague.start) // vague.unit
    spared, site = round(elements * (1 - share)), vague.op.site
    # A write leaves the odd element as it was. A launch with far more threads cannot be using only those.
    needs_more = spared <= 1 or 4 * spared < (math.prod(site.grid) - 1) * math.prod(site.block)
    if share >= _NEARLY_ALL and needs_more and _is_surely_used(source, vague):
        return Overlap.SURE
    return Overlap.POSSIBLE if share >= _MOST and (share == 1 or not vague.has_fields) else Overlap.FAINT


def _between_vague(source: Accesses, x: Access, y: Access) -> Overlap:
    arrays, both = source.arrays, (x, y)
    if x.start != y.start:
        return Overlap.POSSIBLE if x.takes_all or y.takes_all else Overlap.FAINT
    take_all = all(each.takes_all and each.extent is Extent.SOMEWHERE for each in both)
    if take_all and x.writes != y.writes and not any(e.has_fields or arrays.has_switch(e.op) for e in both):
        return Overlap.SURE
    are_slices = not take_all and all(arrays.may_pick_a_part(each.op) for each in both)
    return Overlap.FAINT if are_slices else Overlap.POSSIBLE


def _is_surely_used(source: Accesses, vague: Access) -> bool:
    return vague.extent is Extent.SOMEWHERE and (
        vague.writes or not source.arrays.may_pick_a_buffer(vague.op)
    )


def _active_share(source: Accesses, vague: Access) -> float:
    """The most elements that its launch changed in any output, for each element of its array."""
    written = (
        _share_used(source, each, each.start, each.stop, each.unit) * (each.stop - each.start) / each.unit
        for each in source.measured_writes(vague.op)
        if each.unit > 1  # Otherwise its type may be unknown.
    )
    most, elements = max(written, default=0), (vague.stop - vague.start) / vague.unit
    return most / elements if most <= elements else 0  # Where a thread writes several, any may be idle.


def _comb_of(source: Accesses, access: Access) -> Comb:
    """A write with no holes has a stride of 0. The search ends once the stride leaves no room for another."""
    stride = width = last_start = last_stop = 0
    for low, high in _blocks(source.changed_chunks(access, access.start, access.stop)):
        changed = source.changed(access, low, high)
        edges = np.flatnonzero(np.diff(changed, prepend=False, append=False)) + (low - access.start)
        if not len(edges):
            continue
        if edges[0] == last_stop:
            edges[0] = last_start
        last_start, last_stop = edges[-2:]
        stride = math.gcd(stride, int(np.gcd.reduce(edges[::2])))
        width = max(width, int((edges[1::2] - edges[::2]).max()))
        if 0 < stride <= width:
            break
    return Comb(stride, width)


def _share_used(source: Accesses, exact: Access, start: int, stop: int, unit: int) -> float:
    """Of the elements from `start` to `stop`."""
    if _is_solid(exact) or stop - start < unit:
        return 1
    used = np.concatenate([_used(source, exact, *block) for block in _sample([(start, stop)], unit)])
    return float(used[: len(used) // unit * unit].reshape(-1, unit).any(axis=1).mean())


def _is_solid(access: Access) -> bool:
    return access.extent is Extent.DECLARED and not access.axes


def _blocks(spans: list[Span], unit: int = 1) -> list[Span]:
    size = max(_BLOCK_BYTES // unit, 1) * unit
    return [(at, min(at + size, stop)) for start, stop in spans for at in range(start, stop, size)]


def _sample(spans: list[Span], unit: int = 1) -> list[Span]:
    every = _blocks(spans, unit)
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
