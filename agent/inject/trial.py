"""A script that traces a throwaway child, and prints 0 or the errno.

It is a process of its own because a seccomp filter may kill whoever calls ptrace. To start quickly, it runs
without site-packages, and so imports nothing of hiptrace's.
"""

import ctypes
import os
import resource

_PTRACE_SEIZE = 0x4206

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    reading, writing = os.pipe()
    if child := os.fork():
        failed = ctypes.CDLL(None, use_errno=True).ptrace(_PTRACE_SEIZE, child, None, None)
        os.write(1, b"%d" % (ctypes.get_errno() if failed else 0))
        os.close(writing)
        os.wait()
    else:
        os.close(writing)
        os.read(reading, 1)
    os._exit(0)
