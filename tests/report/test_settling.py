"""An unsure verdict offers the experiment that settles it, and no other verdict does."""

import shlex

import numpy as np
import pytest
import rig
from diffing import diff_files
from synthetic import SyntheticRun
from tiny_model import write_attention, write_layers

from hiptrace.compare.config import load_rules
from hiptrace.model.runs import Steering
from hiptrace.store.reader import Run
from hiptrace.workflows.hunt.confirm import Confirmer
from hiptrace.workflows.hunt.reruns import Comparer, Outcome, Program


def experiments(outcome):
    return [each for each in outcome["next"] if "--against" in each or "--confirm" in each]


@pytest.fixture
def noisy(tmp_path):
    """A fault under rounding, which free runs can only call likely. `of_b` are options for B alone."""

    def write(of_b=(), **options):
        a = write_layers(tmp_path / "a.hiptrace", **options)
        return a, write_layers(tmp_path / "b.hiptrace", rebuilt=True, fault=1.1, **options, **dict(of_b))

    return write


def test_with_values_it_records_against_a_under_a_free_name_with_the_users_types(noisy, hiptrace, tmp_path):
    noisy()
    (tmp_path / "b-against.hiptrace").touch()
    found = hiptrace("diff", "a", "b", "--dtype", "layer:arg0=f32", "--rtol", "1e-6", "--json", status=1).json
    assert found["first"]["certainty"] == "likely"
    assert found["next"][0] == "hiptrace record --against a --dtype=layer:arg0=f32 -o b-against-2 -- ./app"


def test_with_digests_it_hunts_and_still_offers_the_window(noisy, hiptrace):
    noisy(capture="digests")
    first, *rest = hiptrace("diff", "a", "b", "--rtol", "1e-6", "--json", status=1).json["next"]
    hunt = ["hiptrace", "hunt", "--confirm", "--good", "./app", "--bad", "./app", "--rtol=1e-06"]
    assert shlex.split(first) == hunt
    assert [each.split()[1] for each in rest] == ["record", "record", "diff"]


@pytest.mark.parametrize("of_b", [{"attached": True}, {"steering": Steering("other", [1.0], [])}])
def test_it_is_not_offered_for_an_attached_or_a_steered_run(noisy, of_b):
    outcome = diff_files(*noisy(of_b))
    assert (outcome["first"]["certainty"], experiments(outcome)) == ("likely", [])


def test_it_is_offered_last_for_rounding_and_not_for_a_confirmed_origin(tmp_path):
    plain = write_layers(tmp_path / "plain.hiptrace")
    sure = diff_files(plain, write_layers(tmp_path / "faulty.hiptrace", fault=1.1))
    rounded = diff_files(plain, write_layers(tmp_path / "rebuilt.hiptrace", rebuilt=True))
    assert (sure["first"]["certainty"], bool(rounded["growth"])) == ("confirmed", True)
    assert (experiments(sure), experiments(rounded)) == ([], [rounded["next"][-2]])
    assert rounded["next"][-1].endswith("plain b-against")


def test_a_hunt_repairs_an_operator_by_its_module(tmp_path):
    runs = [write_attention(tmp_path / f"{n}.hiptrace", fused=False, fault=n) for n in (1, 1.5)]
    comparer, programs, repairs = Comparer(load_rules()), [Program("app", ["./app"], run) for run in runs], []
    with Run(runs[0]) as a, Run(runs[1]) as b:
        found = Outcome(comparer.diff(a, b, lambda _: None), tuple(runs))

    def record_against(_program, _values, globs):
        repairs.append(list(globs))
        return runs[1]

    Confirmer(*programs, comparer, 1 << 30, pytest.fail, record_against).confirm(found)
    assert repairs == [[], ["model.attention"]]


@pytest.mark.parametrize("kind", ["job", "port"])
def test_no_hunt_is_offered_that_could_not_start_both_programs(noisy, kind):
    a, b = noisy(capture="digests", **({"rank": 0, "world_size": 1} if kind == "job" else {}))
    if kind == "port":
        rig.edit(
            a, "UPDATE processes SET info = json_set(info, '$.platform', 'cuda', '$.environment.CUDA_X', '1')"
        )
    else:
        rig.edit(b, "UPDATE processes SET info = json_set(info, '$.host', 'node7')")
    outcome = diff_files(a, b)
    assert [each.split()[1] for each in outcome["next"]] == ["record", "record", "diff"]
    assert outcome["next"][0].endswith("# behind your launcher, as before") == (kind == "job")
    assert ("host node7" if kind == "job" else "1 variable only in A") in outcome.text


@pytest.mark.parametrize("in_a", [False, True])
def test_a_nan_that_only_b_holds_offers_check(tmp_path, in_a):
    for name, has_nan, factor in (("a", in_a, 2), ("b", True, 3)):
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run:
            x = run.upload(np.ones(16, np.float32))
            with run.launch("divide(float*)", x):
                x.values[:] *= factor
                x.values[3] = np.nan if has_nan else 0
            run.download(x)
    outcome = diff_files(tmp_path / "a.hiptrace", tmp_path / "b.hiptrace")
    checked = [shlex.split(each)[2] for each in outcome["next"] if each.startswith("hiptrace check")]
    assert checked == [str(tmp_path / "b")] * (not in_a)
