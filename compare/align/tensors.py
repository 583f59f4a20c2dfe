"""Pairs the tensors of two calls of an operator, and tells how their elements correspond."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import NamedTuple

from hiptrace.compare.align.places import Places, place_of
from hiptrace.compare.align.regions import Tensor
from hiptrace.model.layouts import Layout, layout_of
from hiptrace.model.ops import Operand
from hiptrace.store.snapshots import Snapshot

REARRANGED_BYTES = 256 << 20  # A tensor in another layout is held in memory.


class Fit(Enum):
    """How the elements of two operands correspond."""

    BYTES = auto()  # By their place in memory.
    STRIDES = auto()  # By their index. The shapes are equal.
    ROWS = auto()  # By their index. One has more of them along its first axis, as a larger batch does.
    RAGGED = auto()  # By their index, which may not mean the same: another axis differs.
    NONE = auto()  # Not at all, as when the types differ.

    @property
    def reshaped(self) -> bool:
        return self in (Fit.ROWS, Fit.RAGGED)


class TensorMatch(NamedTuple):
    a: Tensor
    b: Tensor
    sure: bool  # False if only their order tells them from others of the same kind.


def fit_of(a: Operand, b: Operand) -> Fit:
    if (
        not (a.view and b.view)
        or a.view[2:] == b.view[2:]
        or not ((x := layout_of(a)) and (y := layout_of(b)))
    ):
        return Fit.BYTES
    if a.view.type != b.view.type:
        return Fit.NONE
    if x.shape == y.shape:
        return Fit.BYTES if _steps(x) == _steps(y) else Fit.STRIDES
    if math.prod(x.shape) == math.prod(y.shape):
        return Fit.BYTES if x.is_contiguous and y.is_contiguous else Fit.NONE
    if len(x.shape) != len(y.shape):
        return Fit.NONE
    return Fit.ROWS if x.shape[1:] == y.shape[1:] else Fit.RAGGED


def rearranged(a: Snapshot, ours: Layout, b: Snapshot, theirs: Layout, element_size: int) -> bytes:
    """B's tensor, laid out as A's is. What only A has, and the gaps between its elements, come from A."""
    content = a.read(0, a.size).copy()
    shared = tuple(slice(min(counts)) for counts in zip(ours.shape, theirs.shape, strict=True))
    target, source = (
        layout.view(raw[: layout.span * element_size].view(f"V{element_size}"))
        for layout, raw in ((ours, content), (theirs, b.read(0, b.size)))
    )
    target[shared] = source[shared]
    return content.tobytes()


def match_tensors(
    ours: list[Tensor], theirs: list[Tensor], places: Places, *, alike: bool
) -> list[TensorMatch]:
    """By the best evidence first: earlier pairings, equal content, name, then size and order.

    If the calls are `alike`, a name means the same in both, and outranks a pairing that may be out of date.
    """
    matches: list[TensorMatch] = []
    left = [ours, theirs]

    def match(key: Callable[[int, Operand], Hashable], *, in_order: bool = False) -> None:
        groups = defaultdict[Hashable, tuple[list[Tensor], list[Tensor]]](lambda: ([], []))
        for run in (0, 1):
            for tensor in left[run]:
                if (found := key(run, tensor.operand)) is not None:
                    groups[tensor.written, found][run].append(tensor)
        taken: set[int] = set()
        for xs, ys in groups.values():
            if len(xs) == len(ys) and (in_order or len(xs) == 1):
                matches.extend(TensorMatch(x, y, len(xs) == 1) for x, y in zip(xs, ys, strict=True))
                taken.update(map(id, (*xs, *ys)))
        left[:] = ([tensor for tensor in side if id(tensor) not in taken] for side in left)

    def partner(run: int, operand: Operand) -> Hashable:
        place = place_of(operand)
        return place if run else place and places.in_b.get(place)

    if alike:
        match(_name_and_size)
    match(partner)
    for key in (_content, _name_and_size, _name):
        if all(left):
            match(key)
    for key in (_name_and_size, _size, _type):
        if all(left):
            match(key, in_order=True)
    return matches


def _content(_: int, operand: Operand) -> Hashable:
    return operand.after


def _name(_: int, operand: Operand) -> Hashable:
    return (operand.view.name, operand.view.type) if operand.view and operand.view.name else None


def _size(run: int, operand: Operand) -> Hashable:
    shape = operand.view and operand.view.shape
    return _type(run, operand), operand.size if shape is None else math.prod(shape)


def _name_and_size(run: int, operand: Operand) -> Hashable:
    return _name(run, operand), _size(run, operand)


def _type(_: int, operand: Operand) -> Hashable:
    return operand.view.type if operand.view else ""


def _steps(layout: Layout) -> list[int]:
    """Its strides, but for those of axes that are never stepped along."""
    return [stride for count, stride in zip(*layout, strict=True) if count > 1]
