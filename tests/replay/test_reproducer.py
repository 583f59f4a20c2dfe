"""`hiptrace export --reproducer`."""

import shutil

import pytest
import rig
from replaying import PROGRAM, quickly, replay, reproduce

from hiptrace.model.ops import Gap


@pytest.fixture
def export(runs, hiptrace, tmp_path):
    """Exports the faulty `gather` with the good run's inputs, to tmp_path/bug."""

    def exported(*options, status=0):
        arguments = [runs("pointers", faulty=True), 3, "--inputs", runs("pointers"), "--reproducer", "bug"]
        return hiptrace("export", *arguments, *options, status=status)

    return exported


def test_it_fails_and_passes_with_the_fixed_kernel(runtime, export, tmp_path):
    export()
    moved = shutil.move(tmp_path / "bug", tmp_path / "else where")
    assert "256 values differ" in reproduce(runtime, moved, succeeds=False)
    for fixed in (runtime.build(PROGRAM, "-g"), runtime.build_module(PROGRAM)):
        assert "bit for bit" in reproduce(runtime, moved, f"CODE={fixed}", succeeds=True)
    assert "INCONCLUSIVE" in reproduce(runtime, moved, "CODE=/bin/ls", succeeds=False)
    readme = (moved / "README.md").read_text()
    assert "DIVERGED at launch 1" in readme
    assert readme.count("cpu-hsa (gfx906") == 2
    assert sum(path.stat().st_size for path in moved.glob("*.bin")) == 5 * 1024 + 24


def test_with_nothing_to_compare_it_does_not_pass(runtime, runs, tmp_path):
    run = runs("memory", "--fill", "zero")
    assert "no operand" in replay(runtime, run, 9, status=3)["obstacle"]
    quickly("export", run, 9, "--reproducer", tmp_path / "bug", status=0)
    assert "INCONCLUSIVE" in reproduce(runtime, tmp_path / "bug", succeeds=False)


def test_a_recording_that_may_lack_inputs_convicts_nothing(runtime, runs, tmp_path):
    partial = shutil.copy(runs("failures"), tmp_path / "partial.hiptrace")
    rig.edit(partial, "UPDATE ops SET gaps = ?", int(Gap.POINTER_LIMIT))
    faulty = runtime.build(PROGRAM, "-g", "-DFAULTY=1")
    for launch in (1, 3):  # One gives another output, and one faults.
        replay(runtime, partial, launch, "--code", faulty, status=3)
        quickly("export", partial, launch, "--reproducer", tmp_path / "bug", "--force", status=0)
        assert "INCONCLUSIVE" in reproduce(runtime, tmp_path / "bug", f"CODE={faulty}", succeeds=False)


def test_a_fault_fails_it(runtime, runs, hiptrace, tmp_path):
    hiptrace("export", runs("failures", faulty=True), 3, "--reproducer", "bug", status=0)
    assert "the kernel faulted" in reproduce(runtime, tmp_path / "bug", succeeds=False)


def test_it_keeps_what_a_folder_holds(export, tmp_path):
    (tmp_path / "bug").mkdir()
    (tmp_path / "bug/main.c").write_text("mine")
    assert "is no reproducer" in export("--force", status=2).stderr
    (tmp_path / "bug/main.c").rename(tmp_path / "notes")
    export()
    (tmp_path / "notes").rename(tmp_path / "bug/notes")
    assert "pass --force" in export(status=2).stderr
    export("--force")
    assert (tmp_path / "bug/notes").read_text() == "mine"
    assert not list(tmp_path.rglob(".hiptrace-*"))


def test_text_from_a_run_stays_text(runtime, runs, hiptrace, tmp_path):
    odd = shutil.copy(runs("pointers"), tmp_path / "odd.hiptrace")
    text = 'a"b */ ??/\\\n#error code\n$(error make) `x` \x1b[2J é\\'
    rig.edit(
        odd, "UPDATE kernels SET name = ?, parameters = json_set(parameters, '$[0].name', ?)", text, text
    )
    rig.edit(odd, "UPDATE run SET info = json_set(info, '$.command[0]', ?)", text)
    hiptrace("export", odd, 1, "--reproducer", "bug", status=0)
    assert "bit for bit" in reproduce(runtime, tmp_path / "bug", "CFLAGS=-Wall -trigraphs", succeeds=True)
    lines = (tmp_path / "bug/README.md").read_text().splitlines()
    assert [line[:4] for line in lines if "#error" in line] == ["    "] * 2
    assert not any("\x1b" in line for line in lines)
    printed = reproduce(
        runtime,
        tmp_path / "bug",
        f"CODE={runtime.build(PROGRAM, '-g', '-DFAULTY=1')}",
        succeeds=False,
    )
    assert "#error" in printed
    assert "\x1b" not in printed


@pytest.fixture(scope="module")
def nudged(runtime, tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("nudged"), runtime.build("replay/nudge")
    return [rig.record(runtime, folder, program, *words) for words in ([], ["nudged"])]


@pytest.mark.parametrize(
    ("launch", "options", "passes"),
    [
        (1, [], True),
        (1, ["--exact"], False),
        (1, ["--ulp", 3], True),
        (1, ["--ulp", 2], False),
        (2, [], True),  # Near zero, the array's scale forgives it.
        (2, ["--rtol", 1e-6], False),
        (3, [], False),
        (3, ["--first", 7], True),
        (3, ["--dtype", "nudge:arg0=bf16", "--atol", 1e30], False),
        (4, [], False),
        (4, ["--unordered"], True),
        (5, ["--atol", 0], True),
        (6, ["--atol", 1e30], True),
        (7, ["--atol", 0.1], True),
    ],
)
def test_it_judges_as_replay_does(runtime, nudged, tmp_path, launch, options, passes):
    options = ["--inputs", nudged[0], *options]
    replay(runtime, nudged[1], launch, *options, status=int(not passes))
    quickly("export", nudged[1], launch, *options, "--reproducer", tmp_path / "bug", status=0)
    reproduce(runtime, tmp_path / "bug", "CFLAGS=-O0", succeeds=passes)


def test_it_names_the_part_of_an_element(runtime, nudged, tmp_path):
    options = ["--inputs", nudged[0], "--dtype", "nudge:arg0={id:int32,at:float32x3}"]
    quickly("export", nudged[1], 3, *options, "--reproducer", tmp_path / "bug", status=0)
    assert "[1].at.z is " in reproduce(runtime, tmp_path / "bug", "CFLAGS=-O0", succeeds=False)


def test_a_replay_says_when_rounding_may_be_all(runtime, nudged):
    slight, gross = (
        replay(runtime, nudged[1], launch, "--inputs", nudged[0], "--ulp", 1, status=1) for launch in (1, 3)
    )
    assert ["rounding" in "".join(each["notes"]) for each in (slight, gross)] == [True, False]


def test_bad_usage(runs, hiptrace):
    for options, message in [
        (["--reproducer", "bug"], "holds one launch"),
        ([1, "--reproducer", "bug", "-o", "x.npz"], "more than one export"),
        ([1, "--inputs", runs("pointers")], "--inputs applies only to a reproducer"),
        (["--op", 1, "--reproducer", "bug"], "is no launch"),
        ([1, "--reproducer", "absent/bug"], "its folder does not exist"),
    ]:
        assert message in hiptrace("export", runs("pointers"), *options, status=2).stderr
