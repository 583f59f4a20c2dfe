"""Sketches of whole arrays, which the product makes only block by block."""

from hiptrace.model.sketch import parse_sketch, sketch_of_blocks, sketch_row


def sketch_of(values):
    return sketch_of_blocks(values.dtype.name, [values.tobytes()])


def stored_sketch(values):
    """With the rounding that a run's file gives it."""
    return parse_sketch(*sketch_row(b"", sketch_of(values))[1:])
