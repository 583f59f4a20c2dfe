"""What the agent reads from an answer: 8-byte words, and strings that each follow a word with their size."""

import struct


def words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}Q", *numbers)


def counted(content: bytes) -> bytes:
    return words(len(content)) + content
