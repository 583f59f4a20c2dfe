"""A kernel's own code, as a graph: the kernel, and each function and table that it leads to.

Where a piece lies is the linker's choice, and changes with everything else in the file. So a piece's content
has its addresses blanked, and lists instead what they pointed at. The hash of the graph numbers the pieces in
the order in which they are met.
"""

import hashlib
import re
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
_SOURCE_PATH = re.compile(rb"[^\0\n%]*\.(?:hip|cuh?|[ch](?:c|h|pp|xx)?|inl|inc|py)\0*")


class Piece(NamedTuple, Generic[Key]):
    digest: bytes
    targets: list[tuple[Key, int]]  # Each piece that it refers to, and the offset there.


def digest_of(blocks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.digest()


def without_path(constant: bytes) -> bytes:
    """An assert brings `__FILE__`, which changes with the folder of the build and computes nothing."""
    return b"" if len(constant) <= 4096 and _SOURCE_PATH.fullmatch(constant) else constant


def pieces_from(start: Key, piece_of: Callable[[Key], Piece[Key]]) -> dict[Key, Piece[Key]]:
    order, pieces = [start], {start: piece_of(start)}
    for key in order:
        for target, _ in pieces[key].targets:
            if target not in pieces:
                pieces[target] = piece_of(target)
                order.append(target)
    return pieces


def hash_of(pieces: Mapping[Key, Piece[Key]], settings: bytes) -> str:
    """`settings` is what decides how the code runs, and lies outside it."""
    numbers = {key: number for number, key in enumerate(pieces)}
    parts = [settings]
    for piece in pieces.values():
        parts += [piece.digest, *(struct.pack("<qq", numbers[key], offset) for key, offset in piece.targets)]
    return digest_of(parts).hex()[:16]
