"""The digest kernel: how it is built, and what it changes about a recording."""

import re
import shutil
import sys

import pytest
import rig
from diffing import diff_files
from rig.cache import compiled

from hiptrace.agent.code.objects import CodeObject
from hiptrace.agent.code.regions import Region
from hiptrace.agent.device import digest_kernel
from hiptrace.model.ops import OpKind

DIGESTS = ["--capture", "digests"]
COMPILE = (
    "import sys; from hiptrace.agent.device.proof import *;"
    " sys.stdout.write(compile_source(*sys.argv[1:], source_text()).hex())"
)
PROVE_IMPATIENTLY = (
    "import sys; from hiptrace.agent.device import proof; proof._LANDING_SECONDS = 0.2;"
    " proof.prove(proof.Gpu('hip', sys.argv[1], 0, open(sys.argv[2], 'rb').read()))"
)


def digests(recording):
    return [[(o.path, o.before, o.after) for o in op.operands] for op in recording.launches]


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])
@pytest.mark.parametrize("release", [rig.HIP6, rig.HIP7], ids=str)
@pytest.mark.toolchain
def test_hiprtc_compiles_it(release, architecture):
    command = sys.executable, "-c", COMPILE, rig.usable(release).library, architecture
    built = rig.run(*command, env=release.env, status=0).stdout
    code = CodeObject(Region.spooled([bytes.fromhex(built)]))
    assert architecture.encode() in bytes.fromhex(built)
    assert [code.layout(f"hiptrace_digest_{size}")[0].size for size in ("few", "many")] == [296, 4072]


@pytest.mark.parametrize(
    "file", ["agent/device/digest", "workflows/doctor/healthy", "workflows/doctor/faulty"]
)
@pytest.mark.toolchain
def test_the_committed_ptx_is_that_of_the_source(file):
    if rig.run("sh", "-c", "command -v clang-19").returncode:
        pytest.skip("clang-19 is missing")
    built = rig.run(rig.ROOT / "scripts/build-ptx", f"{file}.ptx", status=0).stdout
    assert built == (rig.ROOT / f"{file}.ptx").read_text()


# For each GPU: a store of one word at system scope, and a release there. Only gfx942's stores name a scope.
AT_SYSTEM_SCOPE = {
    "gfx90a": (r"global_store_dwordx2 .*", r"buffer_wbl2"),
    "gfx942": (r"global_store_dwordx2 .* sc0 sc1", r"buffer_wbl2 sc0 sc1"),
    "gfx1100": (r"global_store_b64 .*", r"s_waitcnt vmcnt\(0\).*|s_waitcnt_vscnt null, 0x0"),
}


@pytest.mark.parametrize("architecture", AT_SYSTEM_SCOPE)
@pytest.mark.parametrize("clang", ["clang-19", "clang-22"])
@pytest.mark.toolchain
def test_results_are_stored_at_system_scope(clang, architecture):
    if not shutil.which(clang):
        pytest.skip(f"{clang} is missing")
    options = ["--cuda-device-only", "-nogpuinc", "-nogpulib", f"--offload-arch={architecture}", "-O3", "-S"]
    source = rig.ROOT / "agent/device/digest.hip"
    built = compiled("digest.s", [clang, "-x", "hip", *options, f"-I{rig.ROOT / 'model'}", source])
    store, release = AT_SYSTEM_SCOPE[architecture]
    kinds = (
        rf"(?P<store>{store})|(?P<plain>(global|flat)_store.*)|(?P<release>{release})|(?P<reset>.*_swap.*)"
    )
    _, few, many, stored, _fetch = built.read_text().split("; @hiptrace_")
    for kernel in (few, many, stored):
        order = " ".join(found.lastgroup for found in re.finditer(rf"^\t(?:{kinds})$", kernel, re.MULTILINE))
        assert "plain" not in order
        assert "reset store" not in order  # The running sums are released first.
        assert "store release" in order


def test_the_ptx_stores_at_system_scope():
    text = (rig.ROOT / "agent/device/digest.ptx").read_text()
    assert [word in text for word in ("st.volatile.global", "st.global")] == [True, False]


@pytest.mark.parametrize(("architecture", "early"), [("sm_89", False), ("sm_90", True), ("sm_120", True)])
def test_only_gpus_that_can_start_a_kernel_early_get_ptx_that_does(architecture, early):
    text = digest_kernel.ptx_for(architecture).decode()
    assert (".target sm_90" in text, "\tgriddepcontrol.launch_dependents;" in text) == (early, early)


def test_a_prebuilt_kernel_is_proved_again_after_an_upgrade(runtime, tmp_path, monkeypatch):
    """It was built from the old source, so it may not be what the new agent expects."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    target = digest_kernel.Target("hip", "", str(runtime.library), (0, "", "gfx906", 64))
    for source in ("old", "old", "new"):
        monkeypatch.setattr(digest_kernel, "source_text", lambda text=source: text)
        digest_kernel.obtain(target, runtime.env | runtime.digest_env)
    assert len(list(tmp_path.glob("hiptrace/*.entry"))) == 2


def test_the_proof_polls_and_fails_if_nothing_lands(runtime):
    kernel = runtime.build_module("calls/silent_digests")
    command = sys.executable, "-c", PROVE_IMPATIENTLY, runtime.library, kernel
    assert "do not reach pinned memory" in rig.run(*command, env=runtime.env, status=1).stderr


@pytest.mark.parametrize(("isa", "wave_size"), [("gfx906", 64), ("gfx1030", 32)])
@pytest.mark.every_runtime
def test_the_device_makes_the_hosts_digests_and_never_waits(runtime, trace, isa, wave_size):
    target = f"--offload-arch={isa}"
    kernel = runtime.build_module(rig.ROOT / "agent/device/digest.hip", f"-I{rig.ROOT / 'model'}", target)
    env = {"CPU_HSA_ISA": isa, "CPU_HSA_GARBAGE": "0"}
    program = runtime.build("warp_sum", target)
    on_device = trace(program, options=DIGESTS, env=env | {"HIPTRACE_DIGEST_KERNEL": str(kernel)})
    info = on_device.process.info
    assert (info.waited, info.notes, info.devices[0].wave_size, on_device.gaps) == (False, [], wave_size, [])
    assert digests(on_device) == digests(trace(program, env=env))
    assert on_device.after(on_device.launches[0]) is None


def test_a_kernel_that_cannot_run_leaves_the_work_to_the_host_and_the_run_says_so(runtime, tmp_path):
    recording = rig.trace(runtime, tmp_path, runtime.build("warp_sum"), options=DIGESTS)
    assert (recording.process.info.waited, recording.gaps) == (True, [])
    assert "made on the host" in recording.process.info.notes[0]
    assert all(operand.after for op in recording.launches for operand in op.operands)


def test_digests_are_queued_inside_graphs(runtime, tmp_path):
    env = runtime.digest_env
    command = runtime.build("calls/graphs"), "captured"
    queued = rig.trace(runtime, tmp_path, *command, options=DIGESTS, env=env)
    assert (queued.process.info.waited, len(queued.launches)) == (False, 4)
    assert digests(queued) == digests(rig.trace(runtime, tmp_path, *command))


def test_values_of_a_large_operand_come_through_the_devices_digests(runtime, tmp_path):
    env = runtime.digest_env | {"CPU_HSA_GARBAGE": "0"}
    command = runtime.build("calls/sparse_writes")
    recording = rig.trace(runtime, tmp_path, command, env=env)
    assert recording.gaps == []
    for count, op in enumerate(recording.launches, 1):
        values = recording.after(op)
        assert {i: v for i, v in enumerate(values) if v} == {100_000 * n: n + 1 for n in range(count)}
    assert recording.after(recording.of_kind(OpKind.COPY)[-1], "dst") == values
    # Only the chunk that each launch changed was copied, beside the few that the memset made.
    assert 3 * 65536 <= int(recording.stdout) < 10 * 65536


@pytest.mark.parametrize("level", ["values", "digests"])
def test_our_own_buffers_never_become_operands(runtime, tmp_path, level):
    env = runtime.digest_env
    program = runtime.build("calls/stack_leftovers")
    recording = rig.trace(runtime, tmp_path, program, options=["--capture", level], env=env)
    assert len(recording.launches) == 10
    assert [size for (size,) in rig.execute(recording.path, "SELECT size FROM allocations")] == [256]


def test_streams_that_share_a_buffer_do_not_diverge_by_their_timing(runtime, tmp_path, hiptrace):
    env = runtime.digest_env
    program = runtime.build("calls/overlap")
    a, b = (rig.trace(runtime, tmp_path, program, options=DIGESTS, env=env) for _ in "ab")
    assert sum("non_blocking" in (op.detail or "") for op in a.ops) == 4
    hiptrace("diff", a.path, b.path, status=0)
    commands = "--good", program, "--bad", f"{program} bad"
    first = hiptrace("hunt", "--json", *commands, env=runtime.env | env, status=1).json["first"]
    assert (first["launch_b"], first["operand"]) == (15, "arg0")


def test_addresses_that_a_library_uploads_are_no_other_input(runtime, tmp_path):
    program = runtime.build("calls/idle_tables")
    a, b, bad = (
        rig.record(runtime, tmp_path, program, variant, options=DIGESTS, env=runtime.digest_env)
        for variant in ("good", "moved", "bad")
    )
    assert diff_files(a, b)["verdict"] == "same"
    assert diff_files(b, bad).blamed == [("kernel", "void add<int>", 1)]


def test_what_the_program_waited_for_survives_its_abort(runtime, tmp_path):
    command = rig.case(runtime, "constant_functor", "bad")
    env = runtime.digest_env
    recording = rig.trace(runtime, tmp_path, *command, options=DIGESTS, env=env, status=-6)
    assert (len(recording.launches), recording.gaps) == (7, [])


class TestAcrossVendors:
    """The fixtures are warp_sum.hip, good and bad, built by nvcc and recorded on an H100."""

    @pytest.fixture
    def diff(self, runtime, tmp_path, hiptrace):
        def against_hip(fixture, variant, status):
            ours = rig.record(runtime, tmp_path, runtime.build("warp_sum"), variant)
            theirs = rig.ROOT / "tests/fixtures" / fixture
            return hiptrace("diff", theirs, ours, "--json", status=status).json

        return against_hip

    def test_one_source_is_the_same_within_tolerance(self, diff):
        assert diff("h100_warp_sum", "good", 0)["verdict"] == "same"

    def test_a_warp_size_bug_is_named(self, diff):
        first = diff("h100_warp_sum_bad", "bad", 1)["first"]
        assert (first["name"].partition("(")[0], first["launch_b"], first["operand"]) == (
            "block_sums",
            2,
            "arg0",
        )
