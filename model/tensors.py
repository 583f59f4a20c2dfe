"""What a framework declares about an operand. The strings here are part of the file format."""

from enum import StrEnum
from typing import NamedTuple


class Use(StrEnum):
    """What an op does with an operand."""

    INPUT = "input"
    OUTPUT = "output"  # What it held before does not matter.
    IN_PLACE = "in place"
    SCRATCH = "scratch"  # It means nothing once the operator has returned.


class View(NamedTuple):
    """How a framework sees the memory at an operand's start. Each part is None where it is not known."""

    name: str | None  # Of the operator's argument, such as `mat2`.
    use: Use | None  # By the operator. A tensor that it made is an output, unless its allocation is scratch.
    type: str | None  # As `parse_type` takes it.
    shape: tuple[int, ...] | None  # None where the pointer leads into the middle of a tensor.
    strides: tuple[int, ...] | None  # In elements.

    @property
    def span(self) -> int | None:
        """How many elements lie from its first to its last, with the gaps that its strides leave."""
        if self.shape is None or self.strides is None:
            return None
        steps = sum((count - 1) * stride for count, stride in zip(self.shape, self.strides, strict=True))
        return 0 if 0 in self.shape else steps + 1
