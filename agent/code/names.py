"""C++ names as people write them."""

import pycxxfilt

from hiptrace.agent.code.limits import MAX_NAME_BYTES


def demangle(symbol: str) -> str:
    """The symbol itself if it is not a mangled name."""
    if not symbol.startswith("_Z") or len(symbol) > MAX_NAME_BYTES:
        return symbol
    try:
        name: str | None = pycxxfilt.itanium_demangle(symbol)
    except ValueError:
        return symbol
    return name if name and len(name) <= 16 * MAX_NAME_BYTES else symbol
