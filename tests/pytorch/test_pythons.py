"""Modules are read from the memory of each release of CPython."""

import shutil

import pytest
import rig


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14"])
def test_paths(any_runtime, tmp_path, version):
    # Only the library's name matters here.
    library = shutil.copy(any_runtime.build_c("calls/c10", "-shared", "-fPIC"), tmp_path / "libtorch_cpu.so")
    command = rig.python_of(version), rig.PROGRAMS / "pytorch/any_python.py", library, any_runtime.plugin
    recording = rig.trace(any_runtime, tmp_path, *command, env={"CXX": "none"})
    *forward, step = (op.site.scope for op in recording.launches[1:])
    paths = ["Model", "layers.0", "layers.0.mlp", "layers.1", "layers.1.mlp", "größe", "层", "head"]
    assert ([scope.module for scope in forward], step.phase) == (paths, "optimizer")


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_a_thread_that_outlives_the_interpreter(any_runtime, tmp_path, version):
    command = rig.python_of(version), rig.PROGRAMS / "pytorch/left_running.py", any_runtime.plugin
    spoiling = {"PYTHONMALLOC": "debug"}  # What is freed is overwritten.
    recording = rig.trace(any_runtime, tmp_path, *command, env=spoiling, options=["--capture", "calls"])
    assert len(recording.launches) > 2
