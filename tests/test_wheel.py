"""The wheel, installed by `uv tool install` with no compiler, apart from the programs that it records.

Both hiptrace and the programs run on glibc 2.28. hiptrace has another Python than the one that built it.
"""

import os
import sys
import zipfile
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

import pytest
import rig
from elftools.elf.elffile import ELFFile
from rig.old_glibc import COMPILERS, OLD_GLIBC
from rig.pythons import python_with_shared_library
from rig.service import final_value, needs_ptrace, service, tell

from hiptrace.agent.inject.loader import Loader
from hiptrace.agent.inject.symbols import LIBC, find_symbol

pytestmark = pytest.mark.toolchain


@pytest.fixture(scope="module")
def old():
    return rig.usable(OLD_GLIBC)


@pytest.fixture(scope="module")
def wheel(old, tmp_path_factory):
    if not (rig.ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    built = rig.run(rig.ROOT / "scripts/build-wheel", tmp_path_factory.mktemp("dist"), status=0, timeout=280)
    return Path(built.stdout.strip())


@pytest.fixture(scope="module")
def tools(old, wheel, tmp_path_factory):
    """A folder that holds only the command."""
    home = tmp_path_factory.mktemp("home")
    python = python_with_shared_library("3.14", old.compiled)
    offline = "--no-index", "--find-links", rig.BUILD / "wheels", "--no-build"
    command = Path(sys.executable).with_name("uv"), "tool", "install", "--python", python, *offline, wheel
    rig.run(*command, env={"HOME": home, "PATH": home}, cwd=home, status=0)
    return home / ".local/bin"


@pytest.fixture
def env(old, tools):
    return {name: old.env[name] for name in ("LD_PRELOAD", "CPU_HSA_GARBAGE")} | {
        "PATH": str(tools),
        "HOME": str(tools.parents[1]),
    }


@pytest.fixture
def installed(env, tmp_path):
    def run(*arguments, status=0, **variables):
        return rig.run("hiptrace", *arguments, env=env | variables, cwd=tmp_path, status=status)

    return run


def test_it_is_for_every_python_and_its_libraries_search_no_folder(wheel):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(wheel) as archive:
        libraries = {name: archive.read(name) for name in archive.namelist() if name.endswith(".so")}
    assert sorted(map(os.path.basename, libraries)) == [
        "_digest.so",
        "_distance.so",
        "_gate.so",
        "_native.so",
        "_rows.so",
    ]
    for content in libraries.values():
        tags = ELFFile(BytesIO(content)).get_section_by_name(".dynamic").iter_tags()
        assert not {tag["d_tag"] for tag in tags} & {"DT_RPATH", "DT_RUNPATH"}


def test_it_runs_the_demo(old, installed, tmp_path):
    solver = rig.ROOT / "examples/solver.hip"
    installed("record", "-o", "good", "--", old.build(solver, "-g"))
    installed("record", "-o", "bad", "--", old.build(solver, "-g", "-DPLANT_BUG"))
    report = installed("diff", "good", "bad", "--html", "report.html", status=1).stdout
    assert report.startswith("DIVERGED at launch 215 of 900: flux(")
    assert "solver.hip:61" in report
    assert "flux" in (tmp_path / "report.html").read_text()
    installed("replay", "bad", 215, "--inputs", "good", status=1)
    installed("replay", "good", 215)


@pytest.mark.parametrize("arrival", ["linked", "dlopen"])
def test_a_launch_from_a_library_constructor(old, installed, tmp_path, arrival):
    linked, loaded = ([old.plugin], []) if arrival == "linked" else ([], [old.plugin])
    host = old.build_c("processes/plugin_host", "-Wl,--no-as-needed", *linked)
    assert installed("record", "-o", "run", "--", host, *loaded).stdout == "11\n"
    recording = rig.Recording(tmp_path / "run.hiptrace")
    assert [recording.after(op)[0] for op in recording.launches] == [1, 11]


def test_children_start_as_they_would_alone(old, installed, tmp_path):
    (tmp_path / "no_program").write_text("exit 5\n")
    (tmp_path / "no_program").chmod(0o755)
    script = f"""
import ctypes, os
print("libc-2.28.so" in open("/proc/self/maps").read())
try:
    os.posix_spawn("./no_program", ["no_program"], {{}})
except OSError as error:
    print(error.strerror, flush=True)
if not os.fork():
    words = (ctypes.c_char_p * 3)(b"host", b"{old.plugin}")
    preload = (ctypes.c_char_p * 2)(b"LD_PRELOAD={old.env["LD_PRELOAD"]}")
    ctypes.CDLL(None).execveat(0, b"{old.build_c("processes/plugin_host")}", words, preload, 0)
os.wait()
"""
    python = python_with_shared_library("3.10", old.compiled)
    assert (
        installed("record", "-o", "run", "--", python, "-c", script).stdout == "True\nExec format error\n11\n"
    )
    assert rig.Recording(tmp_path / "run.hiptrace").run.launches == 2


@needs_ptrace
def test_it_attaches(old, env, tmp_path):

    with service(old) as process:
        assert Loader(process.pid).load_lock()
        assert find_symbol(process.pid, LIBC, "fork")
        with rig.started(
            "hiptrace", "attach", process.pid, "-o", "run", "--launches", 2, env=env, cwd=tmp_path
        ) as tracer:
            assert "attached" in tracer.stderr.readline().lower()
            tell(process, "step 2 0")
            assert tracer.wait(60) == 0
        assert final_value(process) == 2
    recording = rig.Recording(tmp_path / "run.hiptrace")
    assert [recording.after(op)[0] for op in recording.launches] == [1, 2]


def test_the_programs_packages_are_the_programs_alone(old, installed, env, tmp_path):
    (theirs := tmp_path / "packages").mkdir()
    for name in ("frida", "numpy", "sqlalchemy", "typer", "zmq"):
        (theirs / f"{name}.py").write_text("import sys; assert sys.version_info < (3, 11)")
    script = f"import ctypes, numpy, os; ctypes.CDLL('{old.plugin}'); print(*sorted(os.environ.items()))"
    command = python_with_shared_library("3.10", old.compiled), "-c", script
    variables = {"PYTHONPATH": str(theirs), "VIRTUAL_ENV": str(theirs)}
    seen = installed("record", "-o", "run", "--", *command, **variables).stdout
    for name, value in (env | variables).items():
        assert name == "LD_PRELOAD" or repr((name, value)) in seen
    assert rig.Recording(tmp_path / "run.hiptrace").run.launches == 1
    assert "Frida got into a child process" in installed("doctor", status=None, **variables).stdout


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed; run scripts/setup")
@pytest.mark.parametrize("compiler", [None, COMPILERS["c++"]], ids=["no compiler", "compiler"])
def test_pytorch_of_another_environment(old, installed, tmp_path, compiler):
    command = sys.executable, rig.PROGRAMS / "pytorch/one_operator.py", old.plugin
    done = installed("record", "-o", "run", "--", *command, **({"CXX": compiler} if compiler else {}))
    scope = rig.Recording(tmp_path / "run.hiptrace").launches[-1].site.scope
    assert (done.stdout, scope.module, scope.operators) == (
        "11\n",
        "Model",
        ("own::step",) if compiler else (),
    )
    warning = "operators and backward pass are not named: there is no C++ compiler; install g++"
    assert (warning in done.stderr) == (not compiler)
