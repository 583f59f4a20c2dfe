"""What a kernel's name says about its types."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hiptrace.model.elements import ElementType, dtype_named, element_type, is_float, vector_of
from hiptrace.model.kernels import Kernel

_QUALIFIERS = re.compile(r"\b(?:const|volatile|restrict|__restrict(?:__)?|AS\d+|struct)\b")
_VECTOR = re.compile(r"HIP_vector_type<([^<>,]+), ?(\d)[uU]?>|([^<>,]+) (?:__)?vector[\[(](\d{1,2})[\])]")
_COMPLEX = re.compile(r"[\w:]*complex(?:_num)?<(float|double)>|(float|double) _?[Cc]omplex")
_MAX_NAME = 65536

# Library kernels have no signature, but spell their types in their names.
_TENSILE = re.compile(r"Cijk_\w+?_(?:([SDHBCZ])B|([HBS])[HBS]([HS]))_")
_NVJET = re.compile(r"nvjet_(?:sm\d+_)?([hstd])[hsd]([hstd])_")
_BLAS = re.compile(r"(?:^|_)([sdh])gem[mv]")
_IN_NAME = re.compile(r"bf16|(?<!b)fp?16|fp?32|fp?64|e4m3|e5m2")
_LETTERS = {"s": "f32", "d": "f64", "h": "f16", "b": "bf16", "t": "bf16", "c": "c64", "z": "c128"}


class CType(NamedTuple):
    """One parameter of a signature."""

    text: str
    element: ElementType | None  # Under all the stars. None for void and for structs.
    stars: int
    const: bool  # Whether what it points to is const.

    @property
    def is_struct(self) -> bool:
        return self.element is None and not re.match(r"void\b", self.text)


@lru_cache(maxsize=4096)
def parameter_types(name: str) -> tuple[CType, ...] | None:
    """The parameters in a demangled name. None if it has no signature."""
    name = name.removesuffix(" [clone .kd]").removesuffix(" (.kd)").rstrip()
    if not name.endswith(")") or len(name) > _MAX_NAME:
        return None
    depth, stop, texts = 0, len(name) - 1, []
    for at in range(len(name) - 1, -1, -1):
        character = name[at]
        depth += (character in ")>]}") - (character in "(<[{")
        if depth == 0 or (depth == 1 and character == ","):
            texts.append(name[at + 1 : stop].strip())
            stop = at
        if depth == 0:
            return tuple(_parse(text) for text in reversed(texts) if text not in ("", "void"))
    return None


@lru_cache(maxsize=4096)
def signature_of(kernel: Kernel) -> tuple[CType, ...] | None:
    """The types of a kernel's parameters, if its name and its layout agree on them.

    Where lambdas lie in templates, the demangler can put an outer template's argument for the kernel's.
    """
    declared, parameters = parameter_types(kernel.name), kernel.parameters or ()
    if not declared or len(declared) != len(parameters):
        return None
    pointers = (
        p for p, each in zip(parameters, declared, strict=True) if each.stars and "AS3" not in each.text
    )
    return declared if all(pointer.size == 8 for pointer in pointers) else None


def _parse(text: str) -> CType:
    text = re.sub(r" ?\(\*\) ?(?:\[\d+\])+$", "*", text)  # A pointer to rows points to their elements.
    closed = max(text.rfind(">"), text.rfind(")"), text.rfind("]")) + 1
    tail = text[closed:]
    stars = tail.count("*") + tail.count("&")
    const = stars > 0 and "const" in re.split(r"[*&]", tail)[-2].split()
    dtype = _dtype_of(_QUALIFIERS.sub("", text[:closed] + re.sub(r"[*&]", "", tail)).strip())
    return CType(text, None if dtype is None else element_type(dtype), stars, const)


def _dtype_of(text: str) -> np.dtype[Any] | None:
    if vector := _VECTOR.fullmatch(text):
        scalar = dtype_named(vector[1] or vector[3])
        lanes = int(vector[2] or vector[4])
        return None if scalar is None or lanes == 0 else vector_of(scalar, lanes)
    if parts := _COMPLEX.fullmatch(text):
        return np.dtype(np.complex64 if "float" in parts.groups() else np.complex128)
    return None if "<" in text or "(" in text else dtype_named(text)


@lru_cache(maxsize=4096)
def floats_mentioned(text: str) -> tuple[ElementType, ...]:
    """The floating-point types among template arguments, or spelled in a library kernel's name."""
    text = text[:_MAX_NAME]
    if "<" in text or "(" in text:
        words = re.findall(r"(?<![\w:])[A-Za-z_][\w:]*(?![\w:<(])", text)
    else:
        coded = _TENSILE.match(text) or _NVJET.match(text) or _BLAS.search(text)
        words = [_LETTERS[letter.lower()] for letter in coded.groups() if letter] if coded else []
        words += _IN_NAME.findall(text)
    scalars = [dtype.base for dtype in map(dtype_named, dict.fromkeys(words)) if dtype is not None]
    scalars = [np.dtype(f"f{scalar.itemsize // 2}") if scalar.kind == "c" else scalar for scalar in scalars]
    return tuple(element_type(scalar) for scalar in dict.fromkeys(scalars) if is_float(scalar))
