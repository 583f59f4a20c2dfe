"""Checks the observer against PyTorch's library, in a process of its own since a mismatch can crash.

Its arguments are the paths of libtorch_cpu.so and of the observer.
"""

import ctypes
import os
import re
import resource
import sys

# What trial.cpp must report, once each, and nothing after it is switched off.
# Releases differ in the operators that these call in turn.
_CHANGED = r":6@16/48 2\*4 4\*1"  # Rows 1 and 2 of a 3 by 4 float32 tensor.
_EXPECTED = re.compile(
    rf"made 0<aten::mul_ self!{_CHANGED} other:6@0/16 4\*1 .*result{_CHANGED} > \| "
    r".*made 0<aten::sum .* 2<autograd\S* \S* 1<SumBackward0 runs (?!.*neg_).*"
)


def main(library: str, observer: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.CDLL(library)
    trial = ctypes.CDLL(observer).hiptrace_trial
    trial.restype = ctypes.c_char_p
    if not _EXPECTED.fullmatch(trial().decode()):
        sys.exit("it reported other calls than were made")
    os._exit(0)  # The library need not be unloaded.


if __name__ == "__main__":
    main(*sys.argv[1:])
