"""Indices in a tensor's own terms, against NumPy's views."""

import numpy as np
import pytest

from hiptrace.model.elements import parse_type
from hiptrace.model.layouts import index_text, layout_of
from hiptrace.model.ops import Operand, Role
from hiptrace.model.tensors import View

BASE = np.arange(120, dtype=np.int32).reshape(4, 5, 6)
VIEWS = {
    "contiguous": BASE,
    "transposed": BASE.transpose(2, 0, 1),
    "gapped": BASE[::2, :3, ::4],
    "with an axis of one": BASE[:, :1].transpose(1, 0, 2),
    "broadcast": np.broadcast_to(BASE[0, :, None], (5, 7, 6)),
    "overlapping": np.lib.stride_tricks.sliding_window_view(BASE.ravel(), 8)[::3],
    "scalar": BASE[0, 0, 0, ...],
    "empty": BASE[:, :0],
}


def operand_of(values, size=BASE.nbytes):
    view = View(None, None, "int32", values.shape, tuple(stride // 4 for stride in values.strides))
    return Operand(0, "arg0", Role.REACHED, 1, 0, size, None, 0, None, None, None, view)


@pytest.mark.parametrize("values", VIEWS.values(), ids=VIEWS)
def test_each_element_has_its_coordinates_and_no_other_has_any(values):
    layout = layout_of(operand_of(values))
    for index in range(BASE.size + 2):
        coordinates = layout.coordinates(index)
        assert (values[coordinates] == index) if index in values else coordinates is None
    assert layout.has_gaps == (len(np.unique(values)) < layout.span)


def test_how_an_index_reads():
    layout = layout_of(operand_of(VIEWS["gapped"]))
    assert [index_text(layout, 70), index_text(layout, 1), index_text(None, 1)] == [
        "[1, 1, 1]",
        "flat [1]",
        "[1]",
    ]


def test_a_shape_does_not_hold_for_another_width_or_for_part_of_the_tensor():
    assert layout_of(operand_of(BASE), parse_type("f32")).shape == BASE.shape
    assert layout_of(operand_of(BASE), parse_type("f16")) is None
    assert layout_of(operand_of(BASE, size=400)) is None
