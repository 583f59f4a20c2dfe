"""The native library under AddressSanitizer with UBSan, and under ThreadSanitizer.

A report ends the program, and so fails the test. scripts/sanitize runs every workload at every level.
"""

import pytest
import rig
from rig.sanitizers import under_address_sanitizer, under_thread_sanitizer

GRAPHS = "captured by_hand updated node_changed child host_node forked tangle launch_during_capture"
GRAPHS += " narrow_tangle many_operands short_lived updated_before_launch"
MEMORY = "allocators variables outside_write bulky"
WORKLOADS = [
    "processes/crowd",
    *(f"calls/{name}" for name in ("hidden_pointers", "launch_paths", "memory_calls", "last_error")),
    *(f"calls/graphs {name}" for name in GRAPHS.split()),
    *(f"calls/memory_kinds {name}" for name in MEMORY.split()),
    *(f"calls/waits {name}" for name in ("host", "stream_value", "callback", "event", "neighbour")),
    *(f"sparing {words}" for words in ("long stray", "free", "free_async", "reset")),
    *(f"sparing_edges {name}" for name in ("after_reset", "freed_from_another_device", "used_at_exit")),
    "bursts",
    *(f"cases/{name}" for name in ("two_streams", "mutual_wait", "constant_functor", "stale_padding")),
    *(f"large_pool {words}" for words in ("layers unaligned", "stray bad read", "long_write")),
]
QUICK = [
    ("processes/crowd", "values"),
    ("cases/two_streams", "digests"),
    ("calls/hidden_pointers", "values"),
    ("calls/graphs tangle", "values"),
    ("calls/graphs updated_before_launch", "digests"),
]
STEERED = [
    *(f"steering {name}" for name in ("large", "graph", "pinned", "threads", "split")),
    *(f"steering_orders {name}" for name in ("pool", "read_only")),
]
under_each = pytest.mark.parametrize(
    "under", [under_address_sanitizer, under_thread_sanitizer], ids=["address", "thread"]
)


def pytest_generate_tests(metafunc):
    thorough = metafunc.config.option.thorough
    if "scenario" in metafunc.fixturenames:
        metafunc.parametrize("scenario", STEERED if thorough else ["steering pinned"])
    else:
        everything = [(workload, level) for workload in WORKLOADS for level in ("values", "digests", "calls")]
        metafunc.parametrize(("workload", "level"), everything if thorough else QUICK)


@under_each
def test_no_report(runtime, tmp_path, under, workload, level):
    program, *arguments = workload.split()
    if program == "calls/launch_paths":
        arguments = [runtime.build_module("calls/shift_module", *flags) for flags in ([], ["-DOTHER"])]
    launcher, env = under(runtime, tmp_path)
    if level == "digests":
        env = env | runtime.digest_env
    if "another_device" in workload:
        env = env | {"CPU_HSA_GPUS": "2"}
    options = ["--capture", level, "--wait", 1 if "wait" in workload else 30]
    command = [*launcher, runtime.build(program), *arguments]
    recording = rig.trace(runtime, tmp_path, *command, options=options, env=env)
    assert "Sanitizer" not in recording.stderr
    assert recording.run.launches > 0
    assert recording.run.complete


@under_each
def test_no_report_when_steered(runtime, tmp_path, under, scenario):
    name, word = scenario.split()
    options = ["--kernel", "twice"] if word == "read_only" else []
    good = rig.record(runtime, tmp_path, runtime.build(name), word, options=options)
    launcher, env = under(runtime, tmp_path)
    command = [*launcher, runtime.build(name, *["-DBACKWARDS"] * (name == "steering")), word, "other"]
    recording = rig.trace(runtime, tmp_path, *command, options=["--against", good, *options], env=env)
    assert "Sanitizer" not in recording.stderr
    assert any("replaced" in (op.detail or "") for op in recording.ops)
    assert recording.run.complete
