"""A hunt settles by replay what two free runs leave in doubt."""

import pytest
import rig


@pytest.fixture
def hunt(runtime, hiptrace):
    def hunted(word):
        good, bad = (f"{runtime.build('replay/suspects', f'-DBAD={n}')} {word}" for n in (0, 1))
        return hiptrace("hunt", "--good", good, "--bad", bad, "--json", env=runtime.env, status=1).json

    return hunted


def blamed(document):
    return [(op["launch_b"], op["certainty"]) for op in (*document["origins"], *document["suspects"])]


def test_a_kernel_that_only_magnifies_rounding_is_cleared(hunt, hiptrace):
    found = hunt("")
    assert blamed(hiptrace("diff", *found["hunt"]["runs"], "--json").json) == [(2, "likely")]
    assert (blamed(found), found["growth"]["began"]["launch_b"], found["coverage"]["gaps"]) == ([], 1, [])
    assert found["coverage"]["notes"][0].startswith("replay cleared launch 2")


def test_a_kernel_that_makes_nan_of_rounding_is_not_cleared(hunt):
    found = hunt("fragile")
    assert (blamed(found), found["growth"]) == ([(2, "likely")], None)
    assert "fragile" in found["first"]["notes"][0]


def test_a_fault_under_noise_is_confirmed(hunt):
    found = hunt("wrong_fraction")
    assert (blamed(found), found["first"]["reason"]) == ([(2, "confirmed")], "replayed")


def test_a_fault_that_the_cleared_kernel_hid_is_found(hunt):
    found = hunt("wrong_shift")
    assert blamed(found) == [(3, "confirmed")]
    assert "the kernel's code differs" in found["first"]["context"]


def test_a_scalar_that_the_host_made_of_noise_confirms_nothing(hunt):
    found = hunt("steered")
    assert "confirmed" not in dict(blamed(found)).values()
    assert "the host had other data" in found["coverage"]["notes"][0]


def test_a_wrong_scalar_is_confirmed_and_the_next_commands_show_it(runtime, hiptrace, tmp_path):
    source = rig.ROOT / "tests/trials/programs/noisy_layers.hip"
    good, bad = (runtime.build(source, f"-DBAD={n}") for n in (0, 1))
    text = hiptrace("hunt", "--good", good, "--bad", f"{bad} 1.015", env=runtime.env, status=1).stdout
    assert text.startswith("DIVERGED at launch 25 ")
    assert "confirmed by replay" in text
    replay, export = (line.split()[1:] for line in text.splitlines()[-2:])
    assert "1.5% off" in hiptrace(*replay, env=runtime.env, status=1).stdout
    hiptrace(*export, status=0)
    assert (tmp_path / "launch25/main.c").exists()
