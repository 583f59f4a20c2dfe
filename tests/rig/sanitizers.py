"""Builds the agent's native library under a sanitizer, and gets it into a recorded program."""

import json
import re
import subprocess

from hiptrace.agent.hooks import compiled_tables

from .cache import compiled
from .paths import PROGRAMS, ROOT

# The runtimes, and LLVM inside them, leak and install signal stacks of their own.
OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:use_sigaltstack=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0"
    ":new_delete_type_mismatch=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": f"halt_on_error=1:report_thread_leaks=0:suppressions={PROGRAMS / 'uninstrumented.supp'}",
}


def preloading(runtime, libraries):
    """A launcher that sets LD_PRELOAD. In `libraries`, $LD_PRELOAD stands for the recorder's."""
    # A sanitizer wraps dlopen, which then no longer searches the runtime's own folder.
    variables = f'LD_PRELOAD="{libraries}" LD_LIBRARY_PATH="{runtime.library.parent}"'
    return ["sh", "-c", f'{variables} exec "$@"', "-"]


def native_library(sanitizers):
    sources = [path for path in sorted(ROOT.glob("agent/native/*/*.c")) if path.parent.name != "gate"]
    model = [ROOT / "model" / name for name in ("digest.c", "sketch.c")]
    command = [
        *("cc", "-std=gnu11", "-O1", "-g", "-fno-omit-frame-pointer", "-fvisibility=hidden", "-D_GNU_SOURCE"),
        *(f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"),
        *(f"-I{ROOT / folder}" for folder in ("model", "agent/native")),
        *("-shared", "-fPIC", "-Wl,-z,nodelete,-z,now", *sources, *model),
    ]
    return compiled("_native.so", command)


def sanitizer_runtime(name):
    return subprocess.check_output(["cc", f"-print-file-name=lib{name}.so"], text=True).strip()


def under_address_sanitizer(runtime, folder):
    """A launcher and variables for `rig.trace`. The recorder gets a package with one file changed."""
    agent = folder / "hiptrace/agent"
    agent.mkdir(parents=True)
    for path in ROOT.glob("hiptrace/*"):
        if path.name != agent.name:
            (agent.parent / path.name).symlink_to(path)
    library = native_library("address,undefined")
    for name, path in ({path.name: path for path in ROOT.glob("agent/*")} | {library.name: library}).items():
        (agent / name).symlink_to(path)
    preload = f"{sanitizer_runtime('asan')}:$LD_PRELOAD"
    return preloading(runtime, preload), OPTIONS | {"PYTHONPATH": str(folder)}


def under_thread_sanitizer(runtime, folder):
    """A launcher and variables for `rig.trace`. direct_hooks.c takes the place of the gate and of Frida."""
    library = native_library("thread")
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f'-DRUNTIME_PATH="{runtime.library}"', library]
    hooks = runtime.build_c("direct_hooks", *flags, f"-DLINES={' '.join(_hook_lines(runtime))}")
    preload = f"{sanitizer_runtime('tsan')}:{hooks}:{runtime.env['LD_PRELOAD']}"
    without_gate = ["sh", "-c", 'GATE_ADDRESS=$HIPTRACE_GATE HIPTRACE_GATE= exec "$@"', "-"]
    return [*without_gate, *preloading(runtime, preload)], OPTIONS


def _hook_lines(runtime):
    exports, taken = runtime.exports, set()
    (table,) = [table for table in compiled_tables() if table["platform"] == "hip"]
    for line in table["lines"]:
        needs = line["needs"]
        if needs and (needs.lstrip("!") in exports) == needs.startswith("!"):
            continue
        fields = ", ".join(json.dumps(line[key]) for key in ("action", "sources", "item"))
        for name in filter(re.compile(line["pattern"]).search, exports) if line["pattern"] else line["names"]:
            if line["action"] == "layout":
                yield f"LAYOUT({name}, {fields})"
            elif name in exports and name not in taken:
                taken.add(name)
                yield f"HOOK({name}, {fields})"
