"""`hiptrace diff` as a user meets it: options, hiptrace.toml, JSON, JUnit."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from kernels import N, apply, double, samples, update

from hiptrace.cli import outcome as shown
from hiptrace.compare.config import load_rules
from hiptrace.compare.detail import mismatches
from hiptrace.compare.diff import diff_runs, each_op
from hiptrace.model.errors import HiptraceError
from hiptrace.store.reader import Run

RULES = """\
# Reductions add in another order.
[types.FP16]
rtol = 0.01

[[rule]]
kernel = "reduce*"
operand = "arg0"
dtype = "Float"
rtol = 1e-3
"""


def sloppy(run, bad):
    x, y, z = run.upload(samples()), run.allocate(N), run.allocate(N)
    half = run.allocate(N, np.float16)
    with run.launch("narrow(__half*, float const*)", half, x):
        half.values[:] = x.values * (1.005 if bad else 1)
    apply(run, "ns::reduce_rows", y, x, lambda v: v * np.float32(1.0001 if bad else 1))
    apply(run, "scale", z, y, double)
    run.download(z)


def faulty(run, bad, name="step"):
    x = run.upload(samples())
    for step in range(1, 5):
        with run.launch(f"{name}(float*)", x):
            x.values[:] += 1
            x.values[200] *= np.nan if bad and step == 2 else 1
    run.download(x)


@pytest.mark.parametrize(
    "content",
    [RULES.encode(), RULES.encode("utf-8-sig"), RULES.encode("utf-16"), RULES.replace("\n", "\r\n").encode()],
)
def test_rules_from_a_file(compare, tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    assert len(compare(sloppy)["origins"]) == 2
    (tmp_path / "hiptrace.toml").write_bytes(content)
    outcome = compare(sloppy)
    assert (outcome["verdict"], outcome["coverage"]["warnings"]) == ("same", [])
    assert "hiptrace.toml" in outcome["comparison"]
    assert len(compare(sloppy, exact=True)["origins"]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rtoll = 1", "unknown key 'rtoll'; did you mean 'rtol'"),
        ("[[rules]]\nignore = true", "did you mean 'rule'"),
        ("[rule]\nignore = true", r"each headed \[\[rule\]\]"),
        ("[[rule]]\ndtype = 'f17'", "rule 1: unknown type 'f17'"),
        ("[[rule]]\nkernel = 'gemm'", "says nothing to do"),
        ("[[rule]]\natol = -1", "rule 1: atol is -1"),
        ("[types.int]\natol = 1", "always compared exactly"),
        ("atol = '1e-3'", "must be a number"),
        ("atol = ", "not valid TOML"),
    ],
)
def test_mistakes_in_the_file(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(HiptraceError, match=message):
        load_rules(config=tmp_path / "rules.toml")


def test_ignoring_and_idle_rules(compare):
    def with_another_kernel(run, bad):
        faulty(run, bad)
        faulty(run, False, "other")

    assert compare(with_another_kernel, ignore=["step"])["verdict"] == "same"
    assert compare(with_another_kernel, ignore=["st*:arg0"])["verdict"] == "same"
    assert compare(faulty, first=200)["verdict"] == "same"
    assert compare(faulty, first=201)["verdict"] == "diverged"
    outcome = compare(faulty, ignore=["step:arg1"])
    assert outcome["verdict"] == "diverged"
    assert "--ignore step:arg1 matches nothing" in outcome["coverage"]["warnings"][0]


def test_an_unordered_list_may_grow_over_several_launches(compare):
    def program(run, dropped):
        items = run.allocate(N, np.int32)
        for batch in range(3):
            with run.launch("append(int*)", items):
                ids = run.random.permutation(50) + 50 * batch
                items.values[50 * batch : 50 * batch + 50] = np.where(ids == dropped, -1, ids)
        run.download(items, 150)

    outcome = compare(program, None, None)
    assert "the same values in another order" in outcome.text
    assert outcome["next"][0].endswith("--unordered")
    assert compare(program, None, None, unordered=True)["verdict"] == "same"
    outcome = compare(program, None, 77, unordered=True)
    assert outcome.blamed == [("kernel", "append", 2)]
    assert "1 value of A missing from B (77)" in outcome.text


def test_exit_codes_json_and_junit(hiptrace, make_run, tmp_path):
    a, good, bad = (make_run(faulty, variant) for variant in (False, False, True))
    calls = make_run(faulty, False, capture="calls")
    for other, status, problems in ((good, 0, ("0", "0")), (bad, 1, ("1", "0")), (calls, 3, ("0", "1"))):
        done = hiptrace("diff", a.stem, other, "--json", "--junit", "out.xml", status=status)
        document = json.loads(done.stdout, parse_constant=pytest.fail)
        assert document["verdict"] == {0: "same", 1: "diverged", 3: "inconclusive"}[status]
        suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
        assert (suite.get("failures"), suite.get("errors")) == problems
    assert "not JUnit XML" in hiptrace("diff", a, bad, "--junit", good, status=2).stderr
    assert "no run at" in hiptrace("diff", a, "absent", status=2).stderr
    assert "unknown type" in hiptrace("diff", a, bad, "--dtype", "step:arg0=f17", status=2).stderr


def test_all_lists_every_differing_op_and_names_stay_text(hiptrace, make_run, tmp_path):
    a, b = (make_run(faulty, bad, "[bold]\x1b[2J\x00k") for bad in (False, True))
    text = hiptrace("diff", a, b, "--all", "--junit", "out.xml", status=1).stdout
    assert [line.split()[0] for line in text.splitlines()[:4]] == ["origin", "victim", "victim", "victim"]
    assert r"[bold]\x1b[2J\x00k" in text
    assert "NaN in B" in ElementTree.parse(tmp_path / "out.xml").find(".//failure").text


def test_an_observer_sees_every_op_and_can_ask_for_indices(make_run):
    def program(run, bad):
        x = run.upload(samples())
        for step in range(1, 101):
            update(run, "step", x, wrong=5 if bad and step == 99 else None, count=N - (bad and step == 100))
            run.sync()

    with Run(make_run(program, False)) as a, Run(make_run(program, True)) as b:
        steps = []
        diff_runs(a, b, observe=steps.append)
        ops = [op for step in steps for op in each_op(a, b, step)]
        assert [op.status for op in ops] == ["same"] * 99 + ["origin", "victim"]
        found = mismatches(a, b, load_rules(), ops[-1], "arg0")
    assert [indices.tolist() for indices in found] == [[5], [5, 255], [255], []]


def test_only_a_long_diff_shows_progress(monkeypatch, capsys):
    times = iter([0, 1, 11, 12])
    monkeypatch.setattr(shown, "time", type("Clock", (), {"monotonic": lambda: next(times)}))
    with shown.progress_line() as progress:
        for done in (1, 2, 3):
            progress(done, 4)
    assert capsys.readouterr().err == "hiptrace: comparing, 50% after 11 s\n"
