"""Builds tests/programs/hip7, a stand-in for libamdhip64.so.7 on top of HIP 6."""

import re
from functools import cached_property

from .cache import compiled
from .paths import PROGRAMS
from .runtimes import HIP6, Runtime

RETURNS_NO_ERROR = re.compile(
    r"__hip|hip(GetError|KernelNameRef|ApiName|GetCmdName|GetStreamDeviceId|CreateChannel)"
)


class StandIn(Runtime):
    @cached_property
    def library(self):
        exports = [
            f"RETURNS_{'OTHER' if RETURNS_NO_ERROR.match(name) else 'ERROR'}({name})" for name in self.exports
        ]
        # Under its own name, the runtime underneath would be hooked as well. Its queues must still be HIP's.
        copy = ["sh", "-c", 'cp "$0" "$2"', self.installed]
        underlying = compiled("libunderlying_amdhip64.so", copy)
        command = [
            *("cc", "-O1", "-shared", "-fPIC", "-D_GNU_SOURCE", *sorted(PROGRAMS.glob("hip7/*.c"))),
            f'-DUNDERLYING_PATH="{underlying}"',
            f"-DEXPORTS={' '.join(exports)}",
            f"-Wl,-soname,libamdhip64.so.7,-Bsymbolic,--disable-new-dtags,-rpath,{self.installed.parent}",
            *("-Wl,--no-as-needed", str(self.installed.with_name("libamd_comgr.so.2"))),  # Else not found.
        ]
        return compiled("libamdhip64.so.7", command)


HIP7 = StandIn("7.2.0", HIP6.installed)
