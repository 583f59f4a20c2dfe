"""C++ names as people write them."""

import re

import pycxxfilt

from hiptrace.agent.code.limits import MAX_NAME_BYTES

# What compilers add to keep the static variables of two files apart. It depends on the files' paths.
_FILE_TAG = re.compile(r"^__nv_static_\d+_\w*_(?=_Z)|\.(?:static|intern)\.\w+$")
_FILE_NAMESPACE = re.compile(r"_INTERNAL_\w+::|\(anonymous namespace\)::")


def demangle(symbol: str) -> str:
    """The symbol itself if it is not a mangled name."""
    if not symbol.startswith("_Z") or len(symbol) > MAX_NAME_BYTES:
        return symbol
    try:
        name: str | None = pycxxfilt.itanium_demangle(symbol)
    except ValueError:
        return symbol
    return name if name and len(name) <= 16 * MAX_NAME_BYTES else symbol


def variable_name(symbol: str) -> str:
    """As the source has it."""
    return _FILE_NAMESPACE.sub("", demangle(without_file_tag(symbol)))


def without_file_tag(symbol: str) -> str:
    return _FILE_TAG.sub("", symbol)
