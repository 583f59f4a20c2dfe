"""Finds the constant operands in NVIDIA's machine code, as in `LDC R2, c[0x4][0x18]`.

NVIDIA does not publish the encoding. This one was checked against nvdisasm on PyTorch's kernels.
An instruction has 16 bytes, and all that matters here is in the first 8.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ARCHITECTURES = range(70, 122)
CONSTANT_BANK, SLOT_BANK = 3, 4  # They hold __constant__ variables, and the addresses of all others.
# Bits 9 to 11 of an opcode say what its operands are. In other forms the same bits hold an immediate value.
_CONSTANT_FORMS = (3, 5)
_BARRIERS = (0x71D, 0xB1D)  # They have those forms, with a barrier's number in place of the bank.
_LDC, _LDCU, _ULDC_INDEXED = 0xB82, 0x7AC, 0xABB
_MOVES = (0x802, 0x424)  # Of an immediate value: MOV and IMAD.MOV.
_NO_REGISTER = 255
_MOVE_WITHIN = 256  # Instructions before the load that uses it.


class Read(NamedTuple):
    bank: int
    start: int  # Of the slot or the variable.
    offset: int  # From there.


def without_places(
    code: bytes, slots: Collection[int], constants: Collection[int]
) -> tuple[bytes, list[Read]]:
    """The code with its offsets into those two banks blanked, and what it reads there, in order."""
    instructions = np.frombuffer(code, "<u8").reshape(-1, 2).copy()
    words, reads = instructions[:, 0], []
    banks, opcodes = words >> 54 & 31, words & 0xFFF
    constant = np.isin(opcodes >> 9, _CONSTANT_FORMS) & ~np.isin(opcodes, _BARRIERS)
    for at in np.flatnonzero(constant & np.isin(banks, (CONSTANT_BANK, SLOT_BANK))).tolist():
        word, bank, opcode = int(words[at]), int(banks[at]), int(opcodes[at])
        shift, register = 37 if opcode == _LDCU else 38, word >> 24 & 0xFF
        offset = word >> shift & 0xFFFF
        if opcode == _ULDC_INDEXED or (opcode in (_LDC, _LDCU) and register != _NO_REGISTER):
            # A call, as to vprintf, has its slot in a register. An index into an array is left as it is.
            move = _move_to(register, words, at) if bank == SLOT_BANK and opcode == _LDC else None
            if move is not None and (slot := int(words[move]) >> 32) in slots:
                words[move] &= np.uint64(0xFFFFFFFF)
                reads.append(Read(bank, slot, offset))
            if bank == SLOT_BANK or offset not in constants:
                continue
        starts = [each for each in (slots if bank == SLOT_BANK else constants) if each <= offset]
        if starts:
            words[at] = word & ~(0xFFFF << shift)
            reads.append(Read(bank, max(starts), offset - max(starts)))
    return instructions.tobytes(), reads


def _move_to(register: int, words: NDArray[np.uint64], before: int) -> int | None:
    first = max(before - _MOVE_WITHIN, 0)
    earlier = words[first:before]
    moves = np.flatnonzero(np.isin(earlier & 0xFFF, _MOVES) & (earlier >> 16 & 0xFF == register))
    return first + int(moves[-1]) if moves.size else None
