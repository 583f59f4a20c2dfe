"""What a process may have done unseen. Each becomes a note of the process, which a verdict repeats.

A note is for inputs that are not recorded, or for a mere possibility. Where an op's writes are likely to be
missing, the op gets a gap instead, which prevents `same`.
"""

from enum import Enum

from hiptrace.model.kernels import DebugType, Parameter
from hiptrace.model.selectors import bare_name
from hiptrace.model.signatures import CType


class BlindSpot(Enum):
    """The native agent knows each by its position. `{}` stands for the first kernel that showed it."""

    BEFORE_POINTER = (
        "{} was given a pointer into the middle of an allocation; memory before it is not seen,"
        " which is harmless unless a kernel reaches back, as with u[-1]"
    )
    FREED_TENSOR = "pointers to freed tensors in structs or tables were taken for leftovers, and not followed"
    HOST_MEMORY = "the GPU can use ordinary host memory, and pointers to it in arguments were not followed"
    TEXTURE = "textures are followed only over linear memory, and only where a launch's arguments name them"
    SURFACE = "the program made surfaces, and what kernels write through them is not seen"
    MULTICAST = "the program made multicast addresses, which are not followed"
    STRUCTS = "digests miss pointers in the structs that {} takes, unless the host uploaded them"
    VARIABLES = "some device variables were not found, so they are not seen, as in the code of {}"
    NESTED_LAUNCH = "{} launches kernels itself, and their work counts as its own"
    UNFILLED = "--fill did not reach the tensors that PyTorch's allocator handed out again"
    AMONG_DOUBLES = "an unaligned address among floats was taken for a coincidence, and not followed"

    def note(self, kernel_name: str = "") -> str:
        return self.value.format(bare_name(kernel_name)[:60] or "a kernel")


def leads_to_structs_with_pointers(parameter: Parameter, declared: CType) -> bool:
    """Whether it points to structs that may hold pointers. Only debug information rules that out."""
    if declared.stars != 1 or not declared.is_struct:
        return False
    return _holds_pointer(parameter.debug_type.get("pointer")) if parameter.debug_type else True


def _holds_pointer(node: DebugType | None) -> bool:
    if not node or "pointer" in node:
        return True
    if "array" in node:
        return _holds_pointer(node["array"])
    return any(_holds_pointer(field["type"]) for field in node.get("fields", ()))
