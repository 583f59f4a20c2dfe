"""What --module selects."""

import pytest

from hiptrace.model.selectors import module_matches, no_module_matched


@pytest.mark.parametrize(
    ("pattern", "module", "matches"),
    [
        ("model.layers.2", "model.layers.2", True),
        ("model.layers.2", "model.layers.2.mlp.up_proj", True),
        ("model.layers.2", "model.layers.20", False),
        ("model.layers.2", "model.layers", False),
        ("model.layers.[23]", "model.layers.3.mlp", True),
        ("*.mlp", "model.layers.2.mlp", True),
        ("*.mlp", "model.layers.2.mlp.up_proj", True),
        ("*.mlp", "model.layers.2.mlp_norm", False),
        ("mlp", "model.layers.2.mlp", False),
        ("heads.[a]", "heads.[a].out", True),
        ("*", "model", True),
        ("*", None, False),
    ],
)
def test_a_glob_takes_a_module_and_all_inside_it(pattern, module, matches):
    assert module_matches(pattern, module) is matches


def test_a_glob_that_matches_nothing_is_told_what_there_is():
    modules = [None, *(f"model.layers.{layer}{part}" for layer in range(30) for part in (".mlp", "")), "head"]
    assert no_module_matched(["mlp"], modules) == (
        "no module matched mlp; the modules include head, model.layers.0, model.layers.0.mlp"
    )
    assert no_module_matched(["mlp"], [None]).endswith("no op was made inside a PyTorch module")
