"""Whether a kernel has atomics and whether it can poll, read from both vendors' machine code."""

import struct

import numpy as np
import pytest
from code_objects import SOURCES
from test_own_code import built, kernel_in

from hiptrace.agent.code.sharing import on_amd, on_nvidia
from hiptrace.model.kernels import Code, Kernel
from hiptrace.model.rows import kernel_row, parse_kernel

AMD = ["gfx803", "gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
NVIDIA = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
KERNELS = {  # By whether they have atomics, and whether they poll.
    (False, False): "plain streaming literals slow in_shared",
    (True, False): "histogram wide_sum float_sum double_sum counts_in_callee",
    (True, True): "ticket lock lock_when_seen takes_turn awaits_sum awaits_callee",
    (False, True): "relaxed acquires volatile_flag slow_and_waiting fenced sleeps waits_in_callee",
}


@pytest.mark.toolchain
@pytest.mark.parametrize("target", AMD + NVIDIA)
def test_atomics_and_polling_are_told_from_what_looks_like_them(target):
    path = built(target, source=SOURCES / "sharing.h")
    expected = {name: facts for facts, names in KERNELS.items() for name in names.split()}
    expected["adds_zero"] = (target in NVIDIA, True)  # LLVM makes a load of it.
    if target in ("gfx803", "gfx1250"):  # They find the stack's address in ways that are not followed.
        expected["slow"] = (False, True)
    codes = {name: kernel_in(path, target, name).code for name in expected}
    assert {name: (code.atomics, code.polls) for name, code in codes.items()} == expected


def test_a_literal_is_not_an_instruction():
    move_literal, sleep = 0x7E0002FF, 0xBF8E0001
    for count in range(1, 40):  # Every other one is the literal of the one before.
        words = np.array([*[move_literal] * count, sleep], np.uint32)
        assert on_amd(words, "gfx906") == (False, count % 2 == 0)


def test_a_volatile_local_variable_as_older_compilers_reach_it():
    aperture = [0xB884780F, 0x8E049004]  # s_getreg_b32 s4, SH_MEM_BASES; s_lshl_b32 s4, s4, 16
    load = [0xDC510000, 0x04000000]  # flat_load_dword v4, v[0:1] glc
    for move, polls in ((0x7E020204, False), (0x7E020205, True)):  # To v1, from s4 and from s5.
        assert on_amd(np.array([*aperture, move, *load], np.uint32), "gfx906") == (False, polls)


@pytest.mark.parametrize(
    ("low", "high", "facts"),
    [
        pytest.param(0x73B6, 0x08000000, (True, False), id="UTMAREDG"),
        pytest.param(0x73BB, 0x08000407, (True, False), id="UBLKRED.G.S"),
        pytest.param(0x73BB, 0x08000606, (False, False), id="UBLKRED.S.S"),
        pytest.param(0xFF79A8, 0x0C1EE1C6, (True, False), id="ATOMG.EXCH to RZ"),
        pytest.param(0x0279A3, 0x081EF3C6, (True, True), id="ATOMG.ADD.F32 to R2"),
        pytest.param(0x7981, 0x0C1E9900, (False, False), id="LDG.CONSTANT"),
        pytest.param(0x798F, 0x00800100, (False, False), id="CCTL.PF2"),
    ],
)
def test_rarer_instructions_of_nvidia(low, high, facts):
    assert on_nvidia(struct.pack("<QQ", low, high), 90) == facts


@pytest.mark.parametrize("processor", AMD)
def test_any_words_get_an_answer(processor):
    random = np.random.default_rng(0)
    for size in range(100):
        assert None not in on_amd(random.integers(0, 1 << 32, size, np.uint32), processor)


@pytest.mark.parametrize("code", [Code(), Code(atomics=True, polls=False), Code(atomics=False, polls=True)])
def test_both_facts_are_stored(code):
    assert parse_kernel(kernel_row(1, 1, Kernel("k", "k", None, None, code=code))).code == code
