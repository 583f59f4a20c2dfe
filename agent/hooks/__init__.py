"""Every hooked function, as data: one hook table for each library, and one line for each form of a call.

A line names the functions, the native action that handles them, and what each argument means; `lines`
explains the notation. The tables are compiled here and handed to the native agent, which has no code for any
particular function's signature. docs/architecture.md shows how to add a line.
"""

from typing import Any

from hiptrace.agent.hooks import cuda, hip, mpi, pytorch
from hiptrace.agent.hooks.lines import Line, compile_line

ROCTX = [
    Line("roctxRangePushA", "push_range", "name"),
    Line("roctxRangePop", "pop_range"),
    Line("roctxRangeStartA", "start_range", "name"),
    Line("roctxRangeStop", "stop_range", "value"),
]
HSA = [
    Line("hsa_queue_create", "create_queue"),
    Line("hsa_executable_freeze", "freeze_executable", "handle"),
    Line("hsa_system_get_major_extension_table hsa_executable_get_{info,symbol_by_name}", "service"),
    Line("hsa_amd_pointer_info hsa_amd_async_function", "service"),
]

# The start of a library's file name, its platform if it is a runtime, and its lines.
_LIBRARIES = [
    ("libamdhip64", "hip", hip.LINES),
    ("libcuda.so", "cuda", cuda.LINES),
    ("libhsa-runtime64", None, HSA),
    ("libmpi", None, mpi.LINES),
    ("libroctx64", None, ROCTX),
    ("librocprofiler-sdk-roctx", None, ROCTX),
    ("libc10.so", None, pytorch.ALLOCATOR),
    ("libc10_cuda.so", None, pytorch.START),
    ("libc10_hip.so", None, pytorch.START),
    ("libtorch_cpu.so", None, pytorch.TENSORS),
]
RUNTIME_PREFIXES = tuple(prefix for prefix, platform, _ in _LIBRARIES if platform)


def compiled_tables() -> list[dict[str, Any]]:
    """As agent/inject/script.js takes them."""
    return [
        {"prefix": prefix, "platform": platform, "lines": [compile_line(line) for line in lines]}
        for prefix, platform, lines in _LIBRARIES
    ]
