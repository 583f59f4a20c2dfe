"""How a function's machine code shares global memory with kernels that run beside it.

It may change memory atomically, and it may poll: read what others write while it runs. Both are looked for in
all instructions at once. On AMD two common things look like polling and are not, a volatile local variable
and the loop that stands in for an atomic addition. Only code that may hold one is followed step by step.
In doubt, the answer is yes. The encodings were checked against llvm-objdump and nvdisasm.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
Flags = NDArray[np.bool_]


class Sharing(NamedTuple):
    atomics: bool | None = None
    polls: bool | None = None


def combined(functions: Iterable[Sharing]) -> Sharing:
    found = list(functions)
    return Sharing(any(each.atomics for each in found), any(each.polls for each in found))


def _among(values: NDArray[np.integer], members: Iterable[int]) -> Flags:
    """For values of up to 9 bits. Much quicker than np.isin on a short function."""
    table = np.zeros(512, bool)
    table[list(members)] = True
    return table.take(values)


# NVIDIA. These are the low 9 bits of opcodes; the next three only say what the operands are.
_ATOMS = (0x18A, 0x18B, 0x1A2, 0x1A3, 0x1A8, 0x1A9)  # ATOM and ATOMG: of integers, of floats, and CAS.
_REDUCTIONS = (0x18E, 0x1A6, 0x1B6)  # RED or REDG, of integers and of floats, and UTMAREDG.
_LOADS = (0x17E, 0x180, 0x181)  # LDG of 256 bits, LD and LDG.
_UBLKRED, _LDGMC, _NANOSLEEP, _CCTL = 0x1BB, 0x1A4, 0x15D, 0x18F
_INVALIDATE_ALL, _NO_REGISTER = 4, 255


def on_nvidia(code: bytes, architecture: int) -> Sharing:
    low, high = np.frombuffer(code, "<u8").reshape(-1, 2).T
    opcodes = low & 0x1FF
    atoms = _among(opcodes, _ATOMS)
    bulk = (opcodes == _UBLKRED) & (high >> 9 & 1 == 0)  # With that bit, into shared memory.
    # STRONG or MMIO, for the GPU or the system: a load that is volatile, atomic, or told to pass the cache.
    coherent = (10, 11, 14, 15) if architecture < 80 else (6, 7, 8, 10, 12)
    polls = (
        (atoms & (low >> 16 & 0xFF != _NO_REGISTER))
        | (_among(opcodes, _LOADS) & _among(high >> 13 & 15, coherent))
        | ((opcodes == _CCTL) & (high >> 23 & 15 == _INVALIDATE_ALL))  # What makes a fence acquire.
        | _among(opcodes, (_NANOSLEEP, _LDGMC))
    )
    return Sharing(bool((atoms | bulk | _among(opcodes, _REDUCTIONS)).any()), bool(polls.any()))


class _Opcodes(NamedTuple):
    """Of an AMD generation. Flat, global and buffer instructions number these alike."""

    loads: tuple[int, ...]
    atomics: tuple[int, ...]
    swaps: tuple[int, int]  # Compare and swap, of one word and of two.
    acquires: tuple[int, ...]  # They empty a cache that is not only the block's.


_GFX9 = _Opcodes((*range(16, 24), *range(32, 38)), (*range(64, 109),), (65, 97), (41, 62, 63))
_GFX10 = _Opcodes((*range(8, 16), *range(32, 38)), (*range(48, 97),), (49, 81), (114,))
_GFX11 = _Opcodes((*range(16, 24), *range(30, 36)), (*range(51, 87),), (52, 66), (44,))
_GFX12 = _GFX11._replace(atomics=(*range(51, 78), *range(80, 83), 85, 86, *range(89, 93)), acquires=(43, 79))
_GENERATIONS = {8: _GFX9, 9: _GFX9, 10: _GFX10, 11: _GFX11, 12: _GFX12}
_VECTORS = range(256, 512)  # Registers, as operands number them.
_APERTURES = range(235, 239)  # Operands that give the upper half of a flat address of LDS or the stack.
_LOOP_INSTRUCTIONS, _USE_WITHIN, _FOLLOWED_INSTRUCTIONS = 32, 256, 1 << 14


class _Step(NamedTuple):
    """What an instruction does to registers. It may write fewer."""

    writes: range
    reads: tuple[int, ...] = ()
    copies: bool = False  # From the first that it reads, and those after that.


def on_amd(words: Words, processor: str) -> Sharing:
    return _Function(words, processor).sharing()


class _Function:
    def __init__(self, words: Words, processor: str) -> None:
        self._processor = processor
        self._generation = next(each for each in _GENERATIONS if processor.startswith(f"gfx{each}"))
        padded = np.concatenate([words, np.zeros(2, np.uint32)])
        self._starts = _starts(self._lengths(words, padded[1:-1]))
        self._first, self._second, self._third = (padded[self._starts + n] for n in range(3))

    def sharing(self) -> Sharing:
        first, second, generation = self._first, self._second, self._generation
        known = _GENERATIONS[generation]
        if generation == 12:
            flat, outer, buffer = first >> 24 == 0xEC, first >> 24 == 0xEE, first >> 26 == 0x31
            opcodes, returns = first >> 14 & 0xFF, second >> 20 & 1 == 1
            coherent = second >> 18 & 3 >= 2  # The scope is the device or the system.
            acquires = outer & coherent
        else:
            segment = first >> (16 if generation == 11 else 14) & 3  # Scratch is 1.
            flat, outer = ((first >> 26 == 0x37) & (segment == each) for each in (0, 2))
            acquires = buffer = first >> 26 == 0x38
            opcodes = first >> 18 & 0x7F
            coherent = returns = np.where(buffer | (generation == 11), first >> 14, first >> 16) & 1 == 1
            if self._processor.startswith(("gfx94", "gfx95", "gfx9-4")):  # They have sc1 for this, not glc.
                coherent = np.where(buffer, first >> 15, first >> 25) & 1 == 1
                acquires = buffer & coherent
            elif generation <= 9:  # With slc too, a load is only non-temporal.
                coherent = returns & (first >> 17 & 1 == 0)
        memory = flat | outer | buffer
        atomics = memory & _among(opcodes, known.atomics)
        loads = memory & coherent & _among(opcodes, known.loads)
        swaps = atomics & returns & ~buffer & _among(opcodes, known.swaps)
        # Only hand-written kernels use scalar instructions for these, and only up to gfx10.
        scalar = (first >> 26 == (0x30 if generation <= 9 else 0x3D)) & (generation <= 10)
        scalar_atomics = scalar & (first >> 18 & 0xFF >= 64)
        certain = (
            (first >> 16 == (0xBF8E if generation <= 10 else 0xBF83))  # s_sleep
            | (acquires & _among(opcodes, known.acquires))
            | (atomics & returns & ~swaps)
            | (loads & ~flat)
            | ((scalar_atomics | (scalar & (first >> 18 & 0xFF < 16))) & (first >> 16 & 1 == 1))
        )
        polls = (
            certain.any()
            or not all(self._retries(int(at), opcodes[at] == known.swaps[1]) for at in np.flatnonzero(swaps))
            or not self._are_local(set(np.flatnonzero(loads).tolist()))
        )
        return Sharing(bool((atomics | scalar_atomics).any()), bool(polls))

    def _lengths(self, first: Words, second: Words) -> NDArray[np.intp]:
        """In words, of an instruction that began at each word."""
        generation, kind = self._generation, first >> 26
        extended = (249, 250, 255) if generation <= 9 else (233, 234, 249, 250, 255)  # SDWA, DPP, a literal.
        with_constant = {10: (32, 33, 44, 45, 55, 56), 11: (44, 45, 55, 56), 12: (35, 36, 44, 45, 55, 56)}
        source, opcodes = first & 0x1FF, first >> 25
        vector = 1 + (
            _among(source, extended) | _among(opcodes, with_constant.get(generation, (23, 24, 36, 37)))
        )

        form = first >> 23  # Below 0x160 SOP2, then SOPK, and from 0x17D on SOP1, SOPC and SOPP.
        two_sources = (form < 0x160) | (form == 0x17E)
        left = np.where(two_sources | (form == 0x17D), first & 0xFF, 0)
        right = np.where(two_sources, first >> 8 & 0xFF, 0)
        # s_setreg_imm32_b32, s_fmaak_f32 and s_fmamk_f32 always have a literal.
        always = {8: (0x174,), 9: (0x174,), 10: (0x175,)}.get(generation, (0x173, 0x145, 0x146))
        scalar = 1 + ((left == 255) | (right == 255) | _among(form, always))

        if generation <= 9:
            other = np.where(kind == 0x35, 1, 2)
        else:
            sources = second & 0x1FF, second >> 9 & 0x1FF, second >> 18 & 0x1FF
            longer = _among(sources[0], extended) | (sources[1] == 255) | (sources[2] == 255)
            other = 2 + (longer & ((kind == 0x35) | (first >> 24 == 0xCC)))  # VOP3 and VOP3P.
            if generation == 10:
                other = np.where(kind == 0x32, 1, other + (kind == 0x3C) * (first >> 1 & 3))
            else:
                constant = _among(first >> 22 & 15, (1, 2)) | _among(first >> 17 & 31, (1, 2))
                other += (kind == 0x32) & (constant | (source == 255) | (sources[0] == 255))  # VOPD.
                other -= first >> 24 == 0xCE
            if generation == 11:
                other += (kind == 0x3C) & (first & 1 == 1)
            if generation == 12:
                other += _among(kind, (0x31, 0x34, 0x39, 0x3B)) | (first >> 24 == 0xCF)
                vector = np.where((source == 254) | _among(opcodes, (35, 36)), 3, vector)  # Of 64 bits.
                scalar = np.where((left == 254) | (right == 254), 3, scalar)
        return np.where(kind < 0x20, vector, np.where(kind < 0x30, scalar, other)).astype(np.intp)

    def _retries(self, swap: int, wide: bool) -> bool:
        """Whether this only repeats with what it found until that is still there, and then drops it."""
        branch = 0xBF89 if self._generation <= 10 else 0xBFA6  # s_cbranch_execnz
        ends = np.flatnonzero(self._first[swap:][:_LOOP_INSTRUCTIONS] >> 16 == branch)
        if not ends.size:
            return False
        end = swap + int(ends[0])
        back = (int(self._first[end]) & 0xFFFF ^ 0x8000) - 0x8000
        start = int(np.searchsorted(self._starts, self._starts[end] + 1 + back))
        if not 0 <= swap - start <= _LOOP_INSTRUCTIONS:
            return False
        _, data, found = self._flat_registers(swap)
        expected = data + 1 + int(wide)
        loop = [step for at in range(start, end) for step in self._steps(at)]
        compared = any(not step.writes and set(step.reads) == {found, expected} for step in loop)
        kept = any(step.copies and (step.writes[0], step.reads[0]) == (expected, found) for step in loop)
        return compared and kept and not self._is_read({found, expected}, end + 1)

    def _is_read(self, registers: set[int], start: int) -> bool:
        for at in range(start, min(start + _USE_WITHIN, len(self._first))):
            for step in self._steps(at):
                if registers.intersection(step.reads):
                    return True
                if step.writes != _VECTORS:
                    registers = registers.difference(step.writes if step.copies else step.writes[:1])
            if not registers:
                return False
        returns = self._first[-1] >> 23 == 0x17D  # By s_setpc_b64, where a kernel has s_endpgm.
        return bool(returns) and _VECTORS[0] in registers

    def _are_local(self, loads: set[int]) -> bool:
        """Whether these flat loads all have an address that was copied from an aperture."""
        last, local = max(loads, default=-1), set(_APERTURES)
        if last > _FOLLOWED_INSTRUCTIONS:
            return False
        for at in range(last + 1):
            if at in loads and self._flat_registers(at)[0] + 1 not in local:
                return False
            for writes, reads, copies in self._steps(at):
                copied = {to for n, to in enumerate(writes) if reads[0] + n in local} if copies else set()
                local = {each for each in local if each not in writes} | copied
        return True

    def _flat_registers(self, at: int) -> tuple[int, int, int]:
        """The first that holds the address, the data and the result."""
        second = int(self._second[at])
        if self._generation == 12:
            return _vector(int(self._third[at])), _vector(second >> 23), _vector(second)
        return _vector(second), _vector(second >> 8), _vector(second >> 24)

    def _steps(self, at: int) -> list[_Step]:
        first, second, generation = int(self._first[at]), int(self._second[at]), self._generation
        kind, old = first >> 26, generation <= 9
        if kind < 0x20:
            return [_short_vector_step(first, old)]
        if kind < 0x30:
            return _scalar_steps(first, generation)
        if kind == (0x30 if old else 0x3D):  # A scalar load.
            size = first >> (13 if generation == 12 else 18) & 7
            return [_Step(_span(first >> 6 & 0x7F, 1 << size if size < 5 else 3))]
        if kind == (0x3B if generation == 12 else 0x37):
            address, data, result = self._flat_registers(at)
            opcode = first >> (14 if generation == 12 else 18) & 0x7F
            if opcode in _GENERATIONS[generation].loads:
                return [_Step(_span(result, 1 if opcode & 7 <= 4 else 4), (address,))]
            return [_Step(range(0) if 24 <= opcode < 30 else _VECTORS, (address, data))]  # A store, or not.
        sources = second & 0x1FF, second >> 9 & 0x1FF
        if kind == 0x32 and generation >= 11:  # VOPD: two at once, of which 8 is a move.
            x, y = _vector(second >> 24), _vector(second >> 16 & 0xFE | ~second >> 24 & 1)
            pair = (x, first, first >> 22 & 15), (y, second, first >> 17 & 31)
            return [
                _Step(_span(to, 1), (word & 0x1FF, _vector(word >> 9))[: 1 if op == 8 else 2], op == 8)
                for to, word, op in pair
            ]
        if kind == (0x34 if old else 0x35):  # VOP3, and on gfx9 VOP3P.
            if old and first >> 16 == 0xD3B3 and sources[0] == sources[1]:  # v_pk_mov_b32
                return [_Step(_span(_vector(first), 2), sources, True)]
            if first >> 16 & 0x3FF < 0x100:  # A comparison.
                return [_Step(range(0), sources)]
            return [_Step(_span(_vector(first), 2), (*sources, second >> 18 & 0x1FF))]
        return [_Step(_VECTORS, (_vector(second), _vector(second >> 8)))]  # As LDS and buffers have them.


def _short_vector_step(word: int, old: bool) -> _Step:
    form, source, to = word >> 25, word & 0x1FF, _vector(word >> 17)
    if form != 0x3F:  # VOP2, or a comparison.
        return _Step(_span(to, 0 if form == 0x3E else 2), (source, _vector(word >> 9)))
    if (opcode := word >> 9 & 0xFF) == 2:  # v_readfirstlane_b32
        return _Step(_span(to & 0x7F, 1), (source,))
    moves = opcode in (1, 0x38 if old else 0x1D)  # Of 32 bits and of 64.
    return _Step(_span(to, 1 if opcode == 1 else 2), (source,), moves)


def _scalar_steps(word: int, generation: int) -> list[_Step]:
    form, to, source, other = word >> 23, word >> 16 & 0x7F, word & 0xFF, word >> 8 & 0xFF
    shifted = generation == 10  # Its opcodes differ from those before and after.
    if form >= 0x17E:
        return []
    if form == 0x17D and (size := other - 3 * shifted + 1) in (1, 2):  # s_mov_b32 and s_mov_b64
        return [_Step(_span(to, size), (source,), True)]
    # Older compilers get an aperture by s_getreg_b32 of SH_MEM_BASES, and s_lshl_b32 by 16.
    if form == 0x171 + shifted and word & 0x3F == 15 and generation <= 10:
        return [_Step(_span(to, 1), (_APERTURES[0],), True)]
    if form == 0x11C + 2 * shifted and other == 128 + 16 and generation <= 10:
        return [_Step(_span(to, 1), (source,), True)]
    return [_Step(_span(to, 2 - to % 2))]


def _vector(field: int) -> int:
    return _VECTORS[field & 0xFF]


def _span(first: int, count: int) -> range:
    return range(first, first + count)


def _starts(lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    """Where instructions begin, since a literal can look like any. Each round doubles how many are known."""
    size = len(lengths)
    jumps = np.append(np.minimum(np.arange(size) + lengths, size), size)
    starts = np.zeros(1, np.intp)
    while starts[-1] < size:
        starts, jumps = np.concatenate([starts, jumps[starts]]), jumps[jumps]
    return starts[starts < size]
