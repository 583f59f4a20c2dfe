"""Where a tensor's elements lie in an operand, and how to write an array and an index for people."""

import math
from typing import NamedTuple

import numpy as np

from hiptrace.model.elements import Array, ElementType, dtype_named
from hiptrace.model.ops import Operand
from hiptrace.model.tensors import View


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements.

    @property
    def span(self) -> int:
        """How many elements lie from its first to its last."""
        return View(None, None, None, *self).span or 0

    @property
    def is_contiguous(self) -> bool:
        """Whether its elements lie in C's order, with no gaps."""
        dense = (math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return all(n <= 1 or ours == step for n, ours, step in zip(*self, dense, strict=True))

    @property
    def has_gaps(self) -> bool:
        return self.span > math.prod(n for n, stride in zip(self.shape, self.strides, strict=True) if stride)

    def view(self, flat: Array) -> Array:
        """The tensor, in the memory of a contiguous array that starts with it. Lanes stay the last axis."""
        steps = [stride * flat.strides[0] * (count > 1) for count, stride in zip(*self, strict=True)]
        shape, strides = (*self.shape, *flat.shape[1:]), (*steps, *flat.strides[1:])
        return np.ndarray(shape, flat.dtype, flat.view(np.uint8), 0, strides)

    def coordinates(self, index: int) -> tuple[int, ...] | None:
        """Of the element `index` from the pointer. None if the tensor leaves it out.

        An element that it holds many times, as a broadcast does, gets one of its places.
        """
        found = [0] * len(self.shape)
        for axis in sorted(range(len(found)), key=self.strides.__getitem__, reverse=True):
            if self.strides[axis]:
                found[axis] = min(index // self.strides[axis], self.shape[axis] - 1)
                index -= found[axis] * self.strides[axis]
        return tuple(found) if index == 0 and self.span else None

    def holds(self, indices: Array) -> Array:
        """Which of these have `coordinates`."""
        for stride, count in sorted(zip(self.strides, self.shape, strict=True), reverse=True):
            if stride:
                indices = indices - stride * (indices // stride).clip(max=count - 1)
        inside: Array = indices == 0
        return inside


def layout_of(operand: Operand, element: ElementType | None = None) -> Layout | None:
    """None unless the operand holds a whole tensor, whose elements are as wide as `element`."""
    view = operand.view
    if view is None or view.shape is None or view.strides is None or view.span is None:
        return None
    dtype = dtype_named(view.type) if view.type else None
    if dtype is None or (element and element.size != dtype.itemsize):
        return None
    return Layout(view.shape, view.strides) if view.span * dtype.itemsize <= operand.size else None


def shape_text(layout: Layout | None, elements: int) -> str:
    """`[8, 96, 512]`, or without a layout the count of elements."""
    return str(list(layout.shape) if layout else [elements])


def index_text(layout: Layout | None, index: int) -> str:
    """`[3, 17, 402]`. An element that lies outside a tensor is `flat [4097]`."""
    if layout is None:
        return f"[{index}]"
    coordinates = layout.coordinates(index)
    return f"flat [{index}]" if coordinates is None else str(list(coordinates or [0]))
