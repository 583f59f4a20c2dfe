"""Debug information that lies outside the binary."""

import shutil

import pytest
import rig
from code_objects import BARE, SCALE, SOURCES, build, find, needs
from test_symbolizer import call_in, place_of

from hiptrace.agent.code.symbols import Symbolizer

CALLER = SOURCES / "caller.cpp"
FOUND, UNKNOWN = ("ns::work(int)", *place_of("report(n)", CALLER)), (None, None, None)


def strip(binary, debug_file, *flags, tool="objcopy"):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    rig.run(tool, "--only-keep-debug", binary, debug_file, status=0)
    rig.run(tool, *(flags or ["--strip-all"]), f"--add-gnu-debuglink={debug_file}", binary, status=0)


def caller(folder, *flags):
    needs("g++", "objcopy")
    (folder / "bin").mkdir(exist_ok=True)
    rig.run("g++", "-g", "-pie", *flags, CALLER, "-o", folder / "bin/caller", status=0)
    return folder / "bin/caller"


@pytest.mark.parametrize("place", ["bin", "bin/.debug", "usr/lib/debug/bin"])
def test_a_linked_file_gives_names_and_lines(tmp_path, place):
    program = caller(tmp_path, "-Wl,--build-id=none")
    strip(program, tmp_path / place / "caller.debug")
    assert Symbolizer(str(tmp_path)).resolve("/bin/caller", call_in(program)) == FOUND


@pytest.mark.parametrize("build_id", ["none", "sha1"])
def test_a_file_from_another_build_is_passed_over(tmp_path, build_id):
    program = caller(tmp_path, f"-Wl,--build-id={build_id}")
    strip(program, tmp_path / "bin/caller.debug")
    (tmp_path / "other").mkdir()
    shutil.copy(
        caller(tmp_path / "other", "-O1", f"-Wl,--build-id={build_id}"), tmp_path / "bin/caller.debug"
    )
    assert Symbolizer().resolve(str(program), call_in(program)) == UNKNOWN


def test_a_file_is_found_by_the_build_s_id(tmp_path):
    program = caller(tmp_path, "-Wl,--build-id=0xabcdef01")
    strip(program, tmp_path / "usr/lib/debug/.build-id/ab/cdef01.debug")
    assert Symbolizer(str(tmp_path)).resolve("/bin/caller", call_in(program)) == FOUND


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
@pytest.mark.toolchain
def test_split_dwarf_gives_inlined_calls(tmp_path, compiler):
    needs(compiler)
    source = tmp_path / "inlined.cpp"
    source.write_text(
        CALLER.read_text().replace("((noinline)) int work", "((always_inline)) inline int work")
    )
    rig.run(compiler, "-O2", "-g", "-gsplit-dwarf", "-fPIE", "-c", source, cwd=tmp_path, status=0)
    rig.run(compiler, "-pie", "inlined.o", "-o", "inlined", cwd=tmp_path, status=0)
    program, place = tmp_path / "inlined", place_of("report(n)", source)
    assert Symbolizer().resolve(str(program), call_in(program)) == ("ns::work(int)", *place)
    (tmp_path / "inlined.dwo").unlink()
    assert Symbolizer().resolve(str(program), call_in(program)) == ("main", *place)


@pytest.mark.toolchain
def test_a_code_object_s_linked_file(tmp_path):
    needs("llvm-objcopy")
    module, whole = tmp_path / "module.co", find(build(BARE, "-g"), SCALE).kernel
    shutil.copy(build(BARE, "-g"), module)
    strip(module, tmp_path / "module.debug", "--strip-debug", tool="llvm-objcopy")
    kernel = find(module, SCALE).kernel
    assert (kernel.parameters, kernel.source, kernel.code) == (whole.parameters, whole.source, whole.code)
    (tmp_path / "module.debug").unlink()
    assert find(module, SCALE).kernel.parameters[0].name is None


@pytest.mark.toolchain
def test_a_code_object_s_split_dwarf(tmp_path):
    needs("clang-22")
    flags = ["-xhip", "--cuda-device-only", "-nogpuinc", "-nogpulib", "-O2", "--offload-arch=gfx90a"]
    rig.run(
        "clang-22",
        *flags,
        "-g",
        "-gsplit-dwarf",
        SOURCES / "kernels.hip",
        "-o",
        "k.co",
        cwd=tmp_path,
        status=0,
    )
    assert list(tmp_path.glob("*.dwo"))
    split, whole = (find(path, "_Z5callsPfi").kernel for path in (tmp_path / "k.co", build("-g")))
    assert (split.parameters, split.variables, split.source) == (
        whole.parameters,
        whole.variables,
        whole.source,
    )
