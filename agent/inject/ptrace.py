"""The few ptrace requests that hiptrace makes itself."""

import ctypes
from enum import IntEnum

_libc = ctypes.CDLL(None, use_errno=True)


class Request(IntEnum):
    DETACH = 17
    SEIZE = 0x4206
    INTERRUPT = 0x4207


def ptrace(request: Request, thread: int, data: int = 0) -> int:
    """Returns 0, or the errno."""
    return ctypes.get_errno() if _libc.ptrace(int(request), thread, None, ctypes.c_void_p(data)) else 0
