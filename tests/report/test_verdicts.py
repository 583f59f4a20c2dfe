"""What each kind of verdict says, on the terminal and in the other reports."""

import re
import shlex
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
from diffing import diff_files
from synthetic import SyntheticRun
from tiny_model import write_attention, write_layers

import hiptrace as api
from hiptrace.compare.diff import diff_runs
from hiptrace.compare.values.allowance import Allowance
from hiptrace.model.tensors import Use
from hiptrace.report.text.explanation import explanation_lines
from hiptrace.report.text.verdict import verdict_lines
from hiptrace.report.wording.untyped import untyped_text
from hiptrace.store.reader import Run


def rows(text):
    """The first text under each label."""
    found = {}
    for line in text.splitlines()[1:]:
        label, _, rest = line[2:].partition("  ")
        found.setdefault(label, rest.strip())
    return found


@pytest.fixture
def layers(tmp_path):
    """layers(**options) writes a plain run and one with other rounding. `fault` applies to the latter."""

    def write(fault=1, **options):
        a = write_layers(tmp_path / f"a{fault}.hiptrace", **options)
        return a, write_layers(tmp_path / f"b{fault}.hiptrace", rebuilt=True, fault=fault, **options)

    return write


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_a_fault_under_noise_is_likely_and_its_inputs_do_not_agree(layers, capture):
    outcome = diff_files(*layers(1.07, capture=capture))
    said, first = rows(outcome.text), outcome["first"]
    assert outcome.text.startswith("DIVERGED at launch 9 of 12: layer")
    assert "evenly: B is A times 1.07" in said["output"]
    assert "off, which with rounding explains up to" in said["inputs"]
    assert said["sure"].startswith("likely: ")
    assert said["results"].endswith("% apart")
    assert (first["certainty"], first["launches"]) == ("likely", {"a": [9], "b": [9]})
    assert outcome["results"]["error"] == pytest.approx(0.065, rel=0.3)
    (output,) = (each for each in first["operands"] if each["differs_after"])
    assert (output["values"] or output["estimate"])["factor"] == pytest.approx(1.07, abs=0.001)


@pytest.mark.parametrize("capture", ["values", "digests"])
@pytest.mark.parametrize("download_after", [12, 2, None])
def test_rounding_only_prints_a_tolerance_that_passes(layers, hiptrace, capture, download_after):
    outcome = diff_files(*layers(capture=capture, download_after=download_after))
    said = rows(outcome.text)
    assert outcome.text.startswith("ROUNDING ONLY: no op is at fault")
    assert ("sketches" in outcome.text.splitlines()[0]) == (capture == "digests")
    assert said["began"].startswith("launch 1, layer")
    assert (said["results"] == "none reached the host") == (download_after is None)
    command, *closer = outcome["next"]
    assert [each.split()[1] for each in closer] == ["record"] * (1 + (capture == "digests")) + ["diff"]
    passed = hiptrace(*shlex.split(command)[1:], status=0).stdout
    assert rows(passed)["began"].startswith("launch 1, layer")
    assert float(shlex.split(command)[5]) < 1e-3


def test_the_next_command_keeps_the_users_options_but_not_their_limits(layers, hiptrace):
    options = ["--rtol", "1e-9", "--dtype", "layer:arg0=f32", "--first", "4000"]
    runs = layers()
    command, *_ = hiptrace("diff", *runs, *options, "--json", status=1).json["next"]
    with api.diff(*runs, rtol=1e-9, first=4000, dtype=["layer:arg0=f32"]) as diff:
        assert shlex.split(diff.to_dict()["next"][0])[4:] == shlex.split(command)[4:]
    words = shlex.split(command)
    assert words[4:7] == ["--first=4000", "--dtype=layer:arg0=f32", "--rtol"]
    hiptrace(*words[1:], status=0)


def test_no_tolerance_is_promised_after_an_integer_flipped(layers):
    outcome = diff_files(*layers(quantised=True))
    assert outcome.text.startswith("ROUNDING ONLY: no op is at fault, up to where an integer flipped")
    assert "cannot be judged" in outcome.text
    assert "in integers" in rows(outcome.text)["results"]
    assert outcome["next"][0].endswith("--explain 13")
    assert outcome["results"]["rtol"] is None


def test_a_step_of_several_operators_goes_by_their_module(tmp_path):
    a, b = (write_attention(tmp_path / f"{fused}.hiptrace", fused=fused) for fused in (True, False))
    step = "A runs aten::scaled_dot_product_attention, B runs 4 other operators"
    assert rows(diff_files(a, b).text)["began"] == f"launch 4, model.attention: {step}"
    bad = write_attention(tmp_path / "bad.hiptrace", fused=False, fault=1.5)
    outcome = diff_files(a, bad)
    assert outcome.text.startswith(
        "DIVERGED at model.attention: a step of 4 launches that ends with launch 4"
    )
    assert rows(outcome.text)["step"] == step
    assert outcome["first"]["launches"] == {"a": [1], "b": [1, 2, 3, 4]}


def test_results_that_are_equal_or_of_unknown_distance(tmp_path):
    def write(name, value, **options):
        with SyntheticRun(tmp_path / f"{name}.hiptrace", **options) as run:
            x = run.upload(np.zeros(64, np.int32))
            with run.launch("fill(int*)", x):
                x.values[3] = value
            run.download(x)
        return run.path

    a = write("a", 1)
    assert rows(diff_files(a, write("b", 1)).text)["results"] == "identical"
    assert rows(diff_files(a, write("c", 1, capture="calls")).text)["results"] == "not captured"
    outcome = diff_files(a, write("d", 2, capture="digests"))
    assert rows(outcome.text)["results"] == "differ; size unknown"
    assert (outcome["results"]["differing"], outcome["results"]["error"]) == (1, None)


def test_digests_that_differ_are_never_no_divergence(tmp_path):
    for seed in (1, 2):
        with SyntheticRun(tmp_path / f"{seed}.hiptrace", seed=seed, capture="digests") as run:
            x = run.allocate(64, np.int32)
            with run.launch("fill(int*)", x):
                x.values[:8] = seed
            run.download(x, 8)
    outcome = diff_files(tmp_path / "1.hiptrace", tmp_path / "2.hiptrace")
    assert "no divergence" not in outcome.text
    assert "differ; size unknown" in rows(outcome.text)["results"]
    assert "--launches 1:" in outcome["next"][1]


def test_other_shapes_come_first(tmp_path):
    for count in (2, 4):
        with SyntheticRun(tmp_path / f"{count}.hiptrace") as run:
            out = run.allocate(8 * count, kind="tensor")
            with run.launch("fill", out.tensor((count, 8), use=Use.OUTPUT)):
                out.values[:] = np.arange(8 * count)
    outcome = diff_files(tmp_path / "2.hiptrace", tmp_path / "4.hiptrace")
    assert "[2, 8] in A, [4, 8] in B" in outcome.text.splitlines()[1]
    assert outcome["shapes"]["launch_b"] == 1


def test_a_suspect_is_not_named_as_the_origin(layers, hiptrace, tmp_path):
    # The least fault that is no longer taken for rounding.
    faults = (1 + 2e-5 * 1.3**step for step in range(20))
    runs = next(runs for runs in map(layers, faults) if "ROUNDING" not in diff_files(*runs).text)
    text = hiptrace("diff", *runs, "--junit", "out.xml", status=1).stdout
    assert text.startswith("DIVERGED, but no op can be named for sure; the first suspect is launch 9")
    assert "but noise can do that too" in text
    assert rows(text)["next"].startswith("hiptrace record --against ")
    commands = [shlex.split(line)[1:] for line in text.splitlines()[-3:]]
    assert hiptrace(*commands[0], status=1).stdout.startswith("SUSPECT: launch 9")
    for command in commands[1:]:
        hiptrace(*command, status=0)
    assert {each.name for each in tmp_path.glob("*.npz")} == {"launch9a.npz", "launch9b.npz"}
    (failure,) = ElementTree.parse(tmp_path / "out.xml").findall(".//failure")
    assert failure.get("message") == text.splitlines()[0]
    with api.diff(*runs) as diff:
        assert (diff.origins, diff.suspects) == ([], [diff.first])
        assert (diff.first.certainty, diff.first.reason) == ("suspect", "beyond")


def test_explain_gives_the_evidence_for_any_launch(layers, hiptrace):
    runs = layers(1.07)
    text = hiptrace("diff", *runs, "--explain", 9, status=1).stdout
    assert text.startswith("ORIGIN: launch 9: layer")
    assert {"rule", "inputs", "output", "allowed", "gain"} <= rows(text).keys()
    assert "comparable launches" in text
    for launch, status in ((5, "growth"), (10, "victim")):
        found = hiptrace("diff", *runs, "--explain", launch, "--json", status=1).json["explained"]
        assert (found["status"], found["launch_b"], found["inputs_equal"]) == (status, launch, False)
        assert 0 < found["allowance"]["inherited"] < found["allowance"]["whole"]
    assert hiptrace("diff", runs[0], runs[0], "--explain", 3, status=0).stdout.startswith("SAME: launch 3")


def test_explain_asks_for_a_launch_that_exists_and_for_one_process(hiptrace, tmp_path):
    for name, fault in (("a", 1), ("b", 1.5)):
        (tmp_path / name).mkdir()
        for rank in (0, 1):
            write_layers(tmp_path / name / f"rank{rank}.hiptrace", fault=fault if rank else 1, rank=rank)
    for words, error in (
        (["--explain", 13], "no launch 13; the last is 12"),
        (["--explain", 0], "no launch 0"),
        (["--explain", 9], "pass --process with one of 0, 1"),
        (["--explain", 9, "--process", 2], "no process 2"),
        (["--process", 1], "add --explain"),
    ):
        assert error in hiptrace("diff", "a", "b", *words, status=2).stderr
    for rank, status in enumerate(("SAME", "ORIGIN")):
        text = hiptrace("diff", "a", "b", "--explain", 9, "--process", rank, status=1).stdout
        assert text.startswith(f"{status}: launch 9 on rank {rank}")


def write_scaling(path, *, bad, spoil, extra=False):
    """After a kernel that rounds otherwise if `bad`, one whose element 5 is then `spoil` times too large."""
    random = np.random.default_rng(0)
    with SyntheticRun(path) as run:
        x, out = (
            run.upload(random.uniform(1, 2, 4096).astype(np.float32)),
            run.upload(np.zeros(4096, np.float32)),
        )
        with run.launch("noisy(float*)", x, code_hash="ab"[bad]):
            x.values[:] *= random.normal(0.9, 1e-7 * bad, 4096)
        if extra and bad:
            unused = run.allocate(8)
            with run.launch("warm(float*)", unused):
                unused.values[:] = 1
        with run.launch("scale(float*, float const*, int)", out, x, 128 - 16 * bad, block=(64 << bad, 1, 1)):
            out.values[:] = 2 * x.values
            out.values[5] *= spoil if bad else 1
        run.download(out)
    return path


def test_each_figure_says_what_it_measures(tmp_path, hiptrace):
    runs = [
        write_scaling(tmp_path / f"{bad}.hiptrace", bad=bad, spoil=2, extra=True) for bad in (False, True)
    ]
    said = rows(diff_files(*runs).text)
    assert said["context"] == "arg2 128 in A, 112 in B; block 64 in A, 128 in B"
    assert said["covered"].startswith("2/3 launches (1 set aside), ")
    ratio, limit = re.search(r"worst element, its error is (\S+) times the (\S+) that", said["sure"]).groups()
    assert float(ratio.replace(",", "")) * float(limit) == pytest.approx(0.5, rel=0.05)
    explained = hiptrace("diff", *runs, "--explain", 3, status=1).stdout
    assert f"{limit} in one element; its worst element is {ratio} times that" in explained


def test_a_largest_error_of_nan_and_a_rounding_of_zero_are_put_into_words(layers):
    a, b = layers()
    with Run(a) as x, Run(b) as y:
        result = diff_runs(x, y)
    result.growth.largest_error = float("inf")
    assert rows("\n".join(verdict_lines(result)))["grew"].endswith("; some elements differ in NaN or Inf")
    op = result.growth.began
    op.allowance = Allowance(whole=0.375, worst=3, inherited=0.125, rounding=0, gain=0, excess=0)
    assert any(line.endswith("from 3 times its inputs' 12%") for line in explanation_lines(result, op))


@pytest.mark.parametrize(
    ("content", "pointers", "text"),
    [
        (struct.pack("<i", 128), [], "128"),
        (struct.pack("<q", -3), [], "-3"),
        (struct.pack("<f", 0.1), [], "0.1"),
        (struct.pack("<d", 1e-5), [], "1e-05"),
        (bytes(8), [], "0"),
        (struct.pack("<I", 0xF1F2F3F4), [], "0xf1f2f3f4"),
        (struct.pack("<Qiif", 1 << 44, 70, 0, 0.5), [0], "(pointer) 70 0 0.5"),
        (struct.pack("<iQi", 7, 1 << 44, 9), [4], "7 (pointer) 9"),
    ],
)
def test_an_untyped_argument_is_read_as_numbers(content, pointers, text):
    assert untyped_text(content, pointers) == text
