"""A throwaway process that tries an attach's system calls under the seccomp filters that it inherits.

For each call it prints the name, and then the errno, unless the call kills it.
"""

import ctypes
import struct

from hiptrace.agent.inject.system_calls import DISPENSABLE, ESSENTIAL

_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 4, 22, 38, 2
_MARK = 0x68697074  # As a sixth argument, it tells a trial from the interpreter's own calls.
# Makes a trial fail with ENOSYS, without running. Another filter's verdict to kill or fail takes precedence.
_DISARM = (
    (0x20, 0, 0, 56),  # Load the sixth argument.
    (0x15, 0, 1, _MARK),  # If it is the mark,
    (0x06, 0, 0, 0x7FF00000),  # return SECCOMP_RET_TRACE,
    (0x06, 0, 0, 0x7FFF0000),  # or else SECCOMP_RET_ALLOW.
)


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def prctl(*arguments: int) -> int:
        return int(libc.prctl(*map(ctypes.c_ulong, (*arguments, 0, 0, 0)[:5])))

    steps = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in _DISARM))
    program = (ctypes.c_ulong * 2)(len(_DISARM), ctypes.addressof(steps))
    prctl(_PR_SET_DUMPABLE, 0)  # No core file.
    if prctl(_PR_SET_NO_NEW_PRIVS, 1) or prctl(_PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(program)):
        return
    for call in (*ESSENTIAL, *DISPENSABLE):
        if call.number is not None:
            print(call.name, end=" ", flush=True)
            libc.syscall(*map(ctypes.c_ulong, (call.number, *call.all_arguments[:5], _MARK)))
            print(ctypes.get_errno(), flush=True)


if __name__ == "__main__":
    main()
