"""What fits a terminal, and how to get the rest."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
from contextlib import suppress

import numpy as np
import pytest
import rig
from synthetic import SyntheticRun

from hiptrace.model.ops import Frame
from hiptrace.model.runs import Ending, EndKind
from hiptrace.model.scopes import Scope
from hiptrace.report.wording.stacks import brief_stack_lines, call_site, source_text, stack_lines

KERNELS = [f"void stage{n}<{', '.join(f'ns::Policy{k}' for k in range(40))}>(float*)" for n in range(70)]
SITE = "/env/lib/python3.12/site-packages"


def on_terminal(folder, columns, rows, *words):
    """The lines that a command prints there. None may be too long, unless it is a command to copy."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    output = b""
    with subprocess.Popen(
        [rig.HIPTRACE, *words], stdout=theirs, cwd=folder, env=os.environ | {"TERM": "dumb"}
    ):
        os.close(theirs)
        with suppress(OSError):
            while part := os.read(ours, 65536):
                output += part
    os.close(ours)
    lines = output.decode().splitlines()
    assert [line for line in lines if len(line) > columns and "  hiptrace " not in line] == []
    return lines


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    with SyntheticRun(folder / "big.hiptrace") as run:
        run.info.command = [
            "/opt/a/long/path/to/python3",
            "/home/user/projects/model/train.py",
            "--steps",
            "3",
        ]
        run.process.notes += [f"note {n}: {'many words ' * 12}end" for n in range(30)]
        run.process.environment |= {f"HIP_V{n}": "x" * 200 for n in range(20)}
        arrays = [run.upload(np.full(4, n, np.float32)) for n in range(50)]
        for name in (*KERNELS, KERNELS[-1]):
            with run.launch(name, arrays[0]):
                pass
        with run.launch(f"wide({', '.join(['float*'] * 50)})", *arrays):
            arrays[47].values[:] = np.nan
    return folder


@pytest.mark.parametrize(("columns", "rows"), [(80, 24), (120, 50)])
def test_a_summary_fits_and_says_what_it_left_out(folder, columns, rows):
    lines = on_terminal(folder, columns, rows, "show", "big")
    assert rows - 8 < len(lines) < rows
    heading = next(place for place, line in enumerate(lines) if "KERNEL (top " in line)
    assert lines[heading].endswith(" of 71)")
    assert lines[heading + 1].split()[0] == "2"
    assert "  in full  hiptrace show big --all" in lines


def test_all_and_json_leave_nothing_out(folder):
    text = rig.run_hiptrace("show", "big", "--all", cwd=folder, status=0).stdout
    assert (text.count("stage"), text.count("many words end"), text.count("x" * 200)) == (70, 30, 20)
    assert "--all" not in text
    assert len(rig.run_hiptrace("show", "big", "--json", cwd=folder).json["kernels"]) == 71
    assert rig.run_hiptrace("show", "big", 72, "--all", cwd=folder).stdout.count("float32[4]") == 50


def test_a_launch_fits_and_keeps_its_output(folder):
    lines = on_terminal(folder, 80, 24, "show", "big", "72")
    assert len(lines) < 24
    shown = [line.split()[0] for line in lines if "float32[4]" in line]
    assert shown[-1] == "arg47"
    assert f"{50 - len(shown)} other arguments" in "\n".join(lines)
    assert "--all adds" in lines[-1]


def test_ranks_that_went_alike_share_a_line(tmp_path):
    (tmp_path / "job").mkdir()
    for rank in range(64):
        ending = Ending(EndKind.EXIT, int(rank == 41))
        with SyntheticRun(tmp_path / f"job/rank{rank}.hiptrace", rank=rank, world_size=64, ending=ending):
            pass
    text = "\n".join(on_terminal(tmp_path, 80, 24, "show", "job"))
    assert "0-40, 42-63: 0 launches, exited with status 0" in text
    assert " 41: 0 launches, exited with status 1" in text


def test_a_listing_and_a_verdict_keep_their_columns(folder):
    assert "python3 train.py" in on_terminal(folder, 80, 24, "ls")[1]
    verdict = on_terminal(folder, 80, 24, "check", "big")
    assert all(line.startswith("  ") for line in verdict[1:])
    assert " ".join(verdict).split() == rig.run_hiptrace("check", "big", cwd=folder).stdout.split()


@pytest.mark.parametrize(
    ("stack", "own"),
    [
        (
            [
                Frame(f"{SITE}/torch/lib/libtorch_hip.so", 16, "at::native::mul", None, None),
                Frame("/cache/__triton_launcher.cpython-312-x86_64-linux-gnu.so", 24, "launch", None, None),
                Frame("/usr/bin/python3.12", 32, "_PyEval_EvalFrameDefault", None, None),
                Frame(None, 0, "_call_impl", f"{SITE}/torch/nn/modules/module.py", 1790),
                Frame(None, 0, "step", "/src/train.py", 88),
                Frame(None, 0, "_run_code", "<frozen runpy>", 88),
            ],
            ["step at /src/train.py:88"],
        ),
        (
            [
                Frame("/opt/rocm-7.2.0/lib/librocblas.so.5", 16, "rocblas_sgemm", None, None),
                Frame("/src/app", 32, "__device_stub__flux(float*)", "app.hip", 25),
                Frame("/src/app", 48, "thrust::fill()", "/opt/rocm/include/thrust/fill.h", 7),
                Frame("/src/libsolver.so", 64, "solve()", None, None),
                Frame("/src/app", 80, "main", "app.hip", 61),
                Frame("/lib/x86_64-linux-gnu/libc.so.6", 96, "__libc_start_main", None, None),
                Frame("/src/app", 112, "_start", None, None),
            ],
            ["solve() at libsolver.so+0x40", "main at app.hip:61"],
        ),
    ],
)
def test_stacks_lead_with_the_users_own_frames(stack, own):
    assert brief_stack_lines(stack, 8) == [*own, f"and {len(stack) - len(own)} other frames"]
    lines = stack_lines(stack)
    assert (lines[: len(own)], len(lines)) == (own, len(own) + 1 + len(stack))


def test_a_source_path_is_shown_from_the_current_folder(tmp_path, monkeypatch):
    stack = [Frame(None, 0, "step", str(tmp_path / "src/train.py"), 88)]
    assert source_text(stack, Scope()) == call_site(stack) == f"{tmp_path}/src/train.py:88"
    monkeypatch.chdir(tmp_path)
    assert (source_text(stack, Scope()), stack_lines(stack)) == (
        "src/train.py:88",
        ["step at src/train.py:88"],
    )
    assert call_site(stack) == f"{tmp_path}/src/train.py:88"  # As JSON has it.
