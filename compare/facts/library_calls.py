"""The outermost call into a GPU library on an op's call stack, such as `rocblas_sgemm`."""

from collections.abc import Sequence

from hiptrace.model.gpu_libraries import is_gpu_library, public_call
from hiptrace.model.ops import Frame


def library_call(stack: Sequence[Frame]) -> str | None:
    """`stack` is innermost first. None unless it shows the very function that the program called.

    Libraries call each other, as hipBLAS calls rocBLAS, so a name further in would be another job's.
    """
    native = [frame for frame in stack if frame.binary is not None]
    inside = [place for place, frame in enumerate(native) if is_gpu_library(frame.binary)]
    if not inside:  # It may be linked statically, and then only the names tell.
        inside = [place for place, frame in enumerate(native) if public_call(frame.function)]
    if not inside or inside[-1] == len(native) - 1:  # The stack was cut off before it left the library.
        return None
    return native[inside[-1] + 1].callee or public_call(native[inside[-1]].function)
