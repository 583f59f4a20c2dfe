"""Code is found where the runtime loads it. kpack and SPIR-V are simulated by programs/hip10."""

import os
import shutil

import pytest
import rig
from rig.service import attached, final_value, needs_ptrace, tell

from hiptrace.model.ops import Gap

pytestmark = pytest.mark.toolchain

RELEASES = {"hip5": rig.HIP5, "hip6": rig.HIP6, "hip7": rig.HIP7, "hip10": rig.HIP10}
WAYS = [
    ("hip6", "by_hand"),
    ("hip7", "by_hand"),
    *(("hip10", way) for way in ("kpack", "kpack_asked", "spirv", "spirv_module", "library")),
]
ADDED, SUBTRACTED = list(range(3, 67)), list(range(-3, 61))


def command(runtime, way, when, *variants):
    units = (
        runtime.build_module("loading/unit", *(f"-D{name}" for name in each.split())) for each in variants
    )
    return runtime.build("loading/host"), way, when, *units


def sizes(op):
    return [parameter.size for parameter in op.site.kernel.parameters]


def attach_to(runtime, path, way, *variants, env=None):
    with rig.started(*command(runtime, way, "wait", *variants), env=runtime.env | (env or {})) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process, path, "--launches", len(variants)):
            tell(process, "launch")
            tell(process, "join")
        assert final_value(process) == 0
    return rig.Recording(path)


@pytest.mark.parametrize(("release", "way"), WAYS)
def test_kernels_of_one_name_get_their_own_code_and_variables(release, way, tmp_path):
    runtime = rig.usable(RELEASES[release])
    recording = rig.trace(runtime, tmp_path, *command(runtime, way, "now", "", "OTHER", "WRONG"))
    assert recording.gaps == []
    launches = recording.launches
    assert [sizes(op) for op in launches] == [[8, 4], [8, 8], [8, 4]]
    tables = [recording.after(op, "symbol table") for op in launches]
    assert tables == [ADDED, SUBTRACTED, [value + (value == 12) for value in ADDED]]
    assert len({op.site.kernel.code.hash for op in launches}) == 3
    assert len({op.site.kernel.image.digest for op in launches}) == 3


@pytest.mark.parametrize("capture", ["values", "digests"])
@pytest.mark.parametrize(("release", "way"), [("hip7", "by_hand"), ("hip10", "kpack")])
def test_a_wrong_write_to_a_variable_is_blamed(release, way, capture, tmp_path, hiptrace):
    runtime = rig.usable(RELEASES[release])
    options = {"options": ["--capture", capture], "env": runtime.digest_env}
    good, bad = (
        rig.record(runtime, tmp_path, *command(runtime, way, "now", "", "OTHER", last), **options)
        for last in ("", "WRONG")
    )
    assert hiptrace("diff", good, bad, "--json", status=1).json["first"]["launch_b"] == 3


def test_code_from_an_archive_is_kept_for_a_replay(tmp_path, hiptrace):
    runtime = rig.usable(rig.HIP10)
    run = rig.record(runtime, tmp_path, *command(runtime, "kpack", "now", "", "OTHER"))
    hiptrace("replay", run, 2, env=rig.HIP7.env, status=0)


def test_a_library_s_variable_that_the_runtime_cannot_give_is_a_gap(tmp_path):
    runtime = rig.usable(rig.HIP7)
    recording = rig.trace(runtime, tmp_path, *command(runtime, "library", "now", "", "OTHER"))
    assert [(sizes(op), op.gaps) for op in recording.launches] == [
        ([8, 4], Gap.UNREADABLE),
        ([8, 8], Gap.UNREADABLE),
    ]


@needs_ptrace
@pytest.mark.parametrize(
    ("release", "way"), [("hip5", "registered"), ("hip7", "by_hand"), ("hip10", "kpack")]
)
def test_an_attach_finds_the_code_but_not_variables_that_no_symbol_table_names(release, way, tmp_path):
    recording = attach_to(rig.usable(RELEASES[release]), tmp_path / "run", way, "")
    (op,) = recording.launches
    assert (recording.before(op), op.gaps) == (list(range(64)), Gap.UNREADABLE)
    assert op.site.kernel.code.hash
    assert op.site.kernel.image


@needs_ptrace
def test_an_attach_does_not_guess_between_layouts(tmp_path):
    recording = attach_to(rig.usable(rig.HIP7), tmp_path / "run", "by_hand", "", "OTHER")
    assert [op.gaps for op in recording.launches] == [Gap.UNDECODED] * 2


@needs_ptrace
def test_a_launch_with_a_layout_but_no_code_is_never_the_same(runtime, tmp_path, hiptrace):
    good, bad = (attach_to(runtime, tmp_path / f"run{each}", "erased_module", each) for each in ("", "WRONG"))
    (op,) = good.launches
    assert (sizes(op), good.before(op), op.gaps) == ([8, 4], list(range(64)), Gap.NO_CODE)
    assert hiptrace("diff", good.path, bad.path, "--json").json["verdict"] == "inconclusive"
    for arguments in (("diff", good.path, bad.path), ("show", good.path), ("show", good.path, 1)):
        assert "its code was not found" in " ".join(hiptrace(*arguments).stdout.split())


def test_a_bundle_that_was_overwritten_is_not_taken_for_the_loaded_code(tmp_path):
    runtime = rig.usable(rig.HIP7)
    *program, unit, other = command(runtime, "overwritten", "now", "", "SUBTRACT")
    shutil.copy(other, tmp_path / "unit.other")
    (op,) = rig.trace(runtime, tmp_path, *program, shutil.copy(unit, tmp_path / "unit")).launches
    assert (sizes(op), op.gaps, op.site.kernel.image) == ([8, 4], Gap.NO_CODE, None)


@needs_ptrace
def test_a_program_goes_on_after_its_code_did_not_fit_on_the_gpu(tmp_path):
    runtime = rig.usable(rig.HIP6)  # HIP 7.2 does not try the load again, and crashes even without us.
    untouched = {"CPU_HSA_GARBAGE": "0"}  # Or all 16 GiB would be written.
    (op,) = attach_to(runtime, tmp_path / "run", "out_of_memory", "LARGE", env=untouched).launches
    assert sizes(op) == [8, 4]


def two_kinds(runtime):
    return runtime.build("loading/two_kinds", "--offload-arch=gfx906", "--offload-arch=gfx908")


@pytest.mark.every_runtime
def test_each_kind_of_gpu_gets_its_own_code_and_variables(runtime, trace):
    recording = trace(two_kinds(runtime), env={"CPU_HSA_GPUS": "3", "CPU_HSA_OTHER_ISA": "gfx908"})
    first, second, third, last = (op.site.kernel.code_hash for op in recording.launches)
    assert first == last != second == third
    assert None not in (first, second)
    plain, extra = ["arg0"], ["arg0", "symbol extra"]
    assert [recording.changed(op) for op in recording.launches] == [plain, extra, extra, plain]
    assert recording.gaps == []


@pytest.mark.parametrize("release", ["hip5", "hip6"])
def test_a_launch_in_another_gpu_s_stream_does_not_get_this_gpu_s_variable(release, tmp_path):
    runtime = rig.usable(RELEASES[release])
    env = {"CPU_HSA_GPUS": "2", "CPU_HSA_ISA": "gfx908"}
    (op,) = rig.trace(runtime, tmp_path, two_kinds(runtime), "foreign_stream", env=env).launches
    assert ([operand.path for operand in op.operands], op.gaps) == (["arg0"], Gap.UNREADABLE)


def unloading(runtime):
    return runtime.build("loading/unloading"), runtime.build_library("loading/with_variables")


def assert_only_live_memory_is_read(recording, runtime):
    _, before, after = recording.launches
    kept = {"arg0+16", "symbol own"}
    leaked = {"arg0+8"} if runtime.major == 5 else set()  # It never frees a __managed__ variable.
    assert {operand.path for operand in before.operands} == kept | {"arg0+0", "arg0+8"}
    assert {operand.path for operand in after.operands} == kept | leaked
    assert len({recording.operand(op, "symbol own").allocation for op in (before, after)}) == 1


@pytest.mark.every_runtime
def test_variables_go_with_their_library(runtime, trace):
    recording = trace(*unloading(runtime))
    assert_only_live_memory_is_read(recording, runtime)
    assert recording.gaps == []


@needs_ptrace
@pytest.mark.every_runtime
def test_variables_go_with_a_library_that_is_older_than_the_attach(runtime, tmp_path):
    with rig.started(*unloading(runtime), env=runtime.env) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process, tmp_path / "run"):
            tell(process, "", answer="2")
        assert process.wait() == 0
    assert_only_live_memory_is_read(rig.Recording(tmp_path / "run"), runtime)


@pytest.mark.parametrize("step", ["launch", "instantiate", "set_node", "update"])
def test_other_threads_go_on_while_a_large_object_is_read(step, runtime, tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path)}
    first = rig.trace(runtime, tmp_path, *command(runtime, "registered", "now", "LARGE"), env=cache)
    (entry,) = (path for path in tmp_path.glob("hiptrace/*") if b'"table"' in path.read_bytes())
    findings = entry.read_bytes()
    entry.unlink()
    os.mkfifo(entry)  # The recorder now reads for as long as this test likes.
    second = rig.Recording(tmp_path / "second")
    record = rig.HIPTRACE, "record", "-o", second.path, "--"
    program = command(runtime, "registered", "wait", "LARGE")
    with rig.started(*record, *program, env=runtime.env | cache) as process:
        assert process.stdout.readline() == "ready\n"
        tell(process, step)
        with entry.open("wb") as pipe:
            for _ in range(3):
                tell(process, "add")
            pipe.write(findings)
        tell(process, "join")
        assert process.communicate(timeout=60)[0].split() == ["3"]
    assert second.gaps == []
    assert vars(second.launches[-1].site.kernel) == vars(first.launches[0].site.kernel)
