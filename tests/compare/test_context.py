"""What is said of structs whose layout is unknown."""

import numpy as np
import pytest
from kernels import N, samples, update


@pytest.mark.parametrize(
    ("a", "b", "shown"),
    [
        ((np.float64(0.01),), (np.float64(0.02),), ["arg1+24 0.01 in A, 0.02 in B"]),
        ((0.01, 0), (0.2, 0), ["arg1+24 0.01 in A, 0.2 in B"]),
        ((1.0, 0x7FA0), (0.5, 0x7FF2), ["arg1+24 1 in A, 0.5 in B"]),
        ((0.5, 1.0), (0.25, 1.0), ["arg1+24 0.5 in A, 0.25 in B"]),
        ((1, 2, 3, 4), (5, 6, 7, 8), [f"arg1+{20 + 4 * n} {n} in A, {n + 4} in B" for n in (1, 2, 3)]),
    ],
)
def test_numbers_are_shown_and_not_addresses_or_garbage(compare, a, b, shown):
    def program(run, bad):
        x = run.upload(samples())
        junk = (
            (0x24541D20, 0x7F12_3456_7000, 0xF1F2F3F4F5F6F7F9) if bad else (0x320FF590, 0x7F98_7654_3000, 1)
        )
        with run.launch("apply(float*, Functor)", x, (*map(np.uint64, junk), *(b if bad else a))):
            x.values[:] += 1 + bad

    doubt = " (or padding)" * isinstance(a[0], int)
    assert compare(program)["first"]["context"] == [text + doubt for text in shown]


def test_padding_and_stray_pointers_make_no_note(compare):
    def program(run, other):
        x, unused = run.upload(samples()), run.upload(np.zeros(N, np.float32))
        with run.launch("apply(float*, Functor)", x, (unused + 3 * other, 5 + other)):
            x.values[:] += 1

    outcome = compare(program)
    assert (outcome["verdict"], outcome["coverage"]["notes"]) == ("same", [])


def test_a_known_field_before_padding_is_not_taken_for_half_an_address(compare):
    alpha = {"name": "alpha", "offset": 0, "type": {"name": "float", "size": 4, "encoding": "float"}}
    closure = {"name": "Closure", "size": 8, "fields": [alpha]}

    def program(run, bad):
        x = run.upload(samples())
        with run.launch("apply(float*, Closure)", x, (2.0 + bad, 0x7FA0 + bad), debug={1: closure}):
            x.values[:] += 1 + bad

    assert compare(program)["first"]["context"] == ["arg1.alpha 2 in A, 3 in B"]


def test_a_verdict_says_that_it_covers_only_an_attach(compare):
    outcome = compare(lambda run, _: update(run, "step", run.upload(samples())), record={"attached": True})
    assert "A and B: only the time of an attach" in outcome["coverage"]["notes"][0]


def test_a_flag_that_is_stored_over_the_same_old_address_is_shown(compare):
    def program(run, bad):
        x = run.upload(samples())
        with run.launch("apply(float*, Functor)", x, (np.uint64(0x7F00_3456_7010 + (bad << 32)), 0, 0)):
            x.values[:] += 1 + bad

    assert compare(program)["first"]["context"] == ["arg1+4 32512 in A, 32513 in B (or padding)"]
