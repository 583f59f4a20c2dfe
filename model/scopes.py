"""Where in a framework's program an op belongs. The strings here are part of the file format."""

from enum import StrEnum
from typing import NamedTuple

COPY_OPERATOR = "aten::copy_"  # It moves or casts values, and computes none.


class Phase(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"
    OPTIMIZER = "optimizer"


class Scope(NamedTuple):
    # The open operators, outermost first: `aten::linear`, `aten::addmm`. A backward pass starts with its
    # node, such as `MmBackward0`. A kernel that torch.compile fused has one entry: `aten::add+aten::mul`.
    operators: tuple[str, ...] = ()
    # As `named_modules` gives it, such as `model.layers.2.mlp`. An outermost module has its class's name.
    module: str | None = None
    phase: Phase | None = None

    @property
    def operator(self) -> str | None:
        """The one that made the call."""
        return self.operators[-1] if self.operators else None
