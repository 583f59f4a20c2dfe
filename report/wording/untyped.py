"""An argument of unknown type, as the numbers that it most likely holds. `context` reads it alike."""

import struct
from collections.abc import Collection

from hiptrace.compare.values.words import HALF_WORD, Word, differing_words

_WORD = 2 * HALF_WORD


def untyped_text(content: bytes, pointers_at: Collection[int]) -> str:
    """`(pointer) 70 45 0.5`. What reads as no usual number is given in hexadecimal."""
    texts, at = list[str](), 0
    while at < len(content):
        is_whole = at in pointers_at or (at % _WORD == 0 and at + HALF_WORD not in pointers_at)
        piece = content[at : at + (_WORD if is_whole else HALF_WORD)]
        texts += ["(pointer)"] if at in pointers_at else _numbers(piece, alone=piece == content)
        at += len(piece)
    return " ".join(texts)


def _numbers(piece: bytes, *, alone: bool) -> list[str]:
    words = {word.offset: word for word in differing_words(bytes(len(piece)), piece)}
    if len(piece) == _WORD and 0 in words and words[0].b == struct.unpack("<d", piece)[0]:
        return [_text(words[0])]
    texts = [_text(words[at]) if at in words else "0" for at in range(0, len(piece), HALF_WORD)]
    whole = str(int.from_bytes(piece, "little", signed=True))
    return [whole] if alone and whole == texts[0] else texts


def _text(word: Word) -> str:
    return str(word.b) if word.plausible else f"{word.b:#x}"
