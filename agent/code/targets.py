"""Which builds run on which GPU."""

import re

_TARGET = re.compile(r"(gfx[0-9a-z-]*[0-9a-z])((?::\w+[+-])*)-?$")
_GENERIC = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9(4[012]|50)",
    "gfx10-1-generic": "gfx101.",
    "gfx10-3-generic": "gfx103.",
    "gfx11-generic": "gfx11[05].",
    "gfx12-generic": "gfx120.",
    "gfx12-5-generic": "gfx125.",
}


def split_target(text: str) -> tuple[str, set[str]]:
    """`amdgcn-amd-amdhsa--gfx90a:xnack-` has the processor `gfx90a` and the feature `xnack-`."""
    match = _TARGET.search(text[-200:])
    return (match[1], set(match[2].split(":")[1:])) if match else ("", set())


def fit(target: str, architecture: str) -> int:
    """0 if code built for `target` cannot run on the device; otherwise higher for a closer match."""
    built, wanted = split_target(target)
    processor, present = split_target(architecture)
    opposites = {feature[:-1] + ("-" if feature.endswith("+") else "+") for feature in wanted}
    if not built or opposites & present:
        return 0
    if built == processor:
        return 100 + len(wanted)
    return 1 + len(wanted) if built in _GENERIC and re.fullmatch(_GENERIC[built], processor) else 0


def may_run(target: str, architecture: str) -> bool:
    """For code that HSA has loaded for some GPU. It is ruled out only if both names are understood."""
    built = split_target(target)[0]
    understood = built in _GENERIC if built.endswith("generic") else built
    return not (understood and split_target(architecture)[0]) or fit(target, architecture) > 0
