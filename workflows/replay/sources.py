"""A launch where it stands in its run."""

import shlex
from dataclasses import dataclass
from functools import cached_property

from hiptrace.model.errors import DamagedRunError
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Gap, Op, Operand, detail_of
from hiptrace.model.paths import short_name
from hiptrace.store.reader import Process


@dataclass(frozen=True, eq=False)
class Source:
    process: Process
    op: Op

    def __str__(self) -> str:
        return f"launch {self.op.launch} of {self.run}"

    @property
    def run(self) -> str:
        return short_name(self.process.file.path)

    @property
    def kernel(self) -> Kernel:
        assert self.op.site.kernel is not None
        return self.op.site.kernel

    @property
    def architecture(self) -> str:
        return self.process.info.device(self.op.site.device).architecture

    @property
    def recording_command(self) -> str:
        """The one that records this launch with its values and its code."""
        launch, command = self.op.launch, shlex.join(self.process.file.info.command)
        return f"`hiptrace record --launches {launch}:{launch} -- {command}`"

    @property
    def crashed(self) -> bool:
        return bool(self.op.gaps & Gap.IN_FLIGHT) or "fault" in detail_of(self.op)

    @cached_property
    def image(self) -> bytes | None:
        """The code that the run keeps for the kernel."""
        file, image = self.process.file, self.kernel.image
        with file.checked():
            return image and file.read(bytes.fromhex(image.digest), image.size)

    @cached_property
    def tables(self) -> set[int]:
        """The positions of the operands that hold pointers to others."""
        return {each.parent for each in self.op.operands if each.parent is not None}

    def address(self, operand: Operand) -> int:
        if operand.allocation is None:
            raise DamagedRunError(self.process.file.path, f"an operand of op {self.op.number} has no memory")
        return self.process.allocation(operand.allocation).address + operand.offset


def variable_of(operand: Operand) -> str | None:
    """Its symbol, if the kernel uses it by name."""
    return operand.path.removeprefix("symbol ") if operand.held_at is None else None
