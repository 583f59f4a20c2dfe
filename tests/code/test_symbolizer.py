"""From a return address to the line of the launch."""

import random

import pytest
import rig
from code_objects import SOURCES, launcher, needs
from rig.cache import compiled

from hiptrace.agent.code.symbols import Symbolizer

SOURCE = SOURCES / "launcher.hip"


def place_of(text, source):
    return str(source), next(n for n, line in enumerate(source.read_text().splitlines(), 1) if text in line)


def call_in(program):
    return int(rig.run(program, input="\n", status=0).stdout.split()[-1], 16)


@pytest.mark.parametrize("flag", ["-g", "-gdwarf-4"])
@pytest.mark.toolchain
def test_an_inlined_stub_gives_the_line_of_the_launch(flag):
    program = launcher("-O2", flag)
    assert Symbolizer().resolve(str(program), call_in(program)) == ("step(int)", *place_of("<<<", SOURCE))


@pytest.mark.toolchain
def test_without_debug_information_there_is_only_a_name():
    program = launcher("-O2")
    assert Symbolizer().resolve(str(program), call_in(program)) == ("main", None, None)
    assert Symbolizer().resolve(str(program), 1 << 40) == (None, None, None)


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-gdwarf-4", "-gz"]], ids=" ".join)
def test_gcc_s_debug_information(flags):
    needs("g++")
    program = compiled("caller", ["g++", "-g", "-pie", *flags, SOURCES / "caller.cpp"])
    assert Symbolizer().resolve(str(program), call_in(program)) == (
        "ns::work(int)",
        *place_of("report(n)", SOURCES / "caller.cpp"),
    )


@pytest.mark.toolchain
def test_corrupt_or_missing_binaries_never_raise(tmp_path):
    program = launcher("-O2", "-g")
    address, original, answers = call_in(program), program.read_bytes(), set()
    for seed in range(12):
        chance, data = random.Random(seed), bytearray(original)
        for _ in range(2**seed):
            data[chance.randrange(len(data))] = chance.randrange(256)
        (tmp_path / "binary").write_bytes(data)
        answers.add(Symbolizer().resolve(str(tmp_path / "binary"), address))
    assert len(answers) > 1
    assert Symbolizer().resolve(str(tmp_path / "absent"), address) == (None, None, None)
