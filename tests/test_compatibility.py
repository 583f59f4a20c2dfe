"""What was released keeps working: stored runs, Python names, flags, JSON keys and exit codes.

fixtures/public.json may only grow. To add to it, run this file as a script.
The stored runs are never recorded again.
"""

import inspect
import json
import typing

import pytest
import rig
import typer

import hiptrace
from hiptrace.cli.main import app

FIXTURES = rig.ROOT / "tests/fixtures"
PINNED = FIXTURES / "public.json"
GOOD, BAD, DIGESTS = (FIXTURES / f"format1_{name}.hiptrace" for name in ("good", "bad", "digests"))
FAILING = rig.ROOT / "tests/check/failing_reference.py"
DOCUMENTS = {
    "diff": (["diff", GOOD, BAD], 1),
    "check": (["check", GOOD, "--reference", FAILING], 1),
    "show": (["show", GOOD], 0),
    "show launch": (["show", GOOD, 1], 0),
    "show ops": (["show", GOOD, "--ops"], 0),
    "ls": (["ls", FIXTURES], 0),
}


def parameters(name, function):
    """A positional one is pinned with its place."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            (keywords,) = typing.get_args(parameter.annotation)
            yield from (f"{name}(*: {keyword})" for keyword in keywords.__annotations__)
        else:
            yield f"{name}({'*' if parameter.kind is parameter.KEYWORD_ONLY else place}: {parameter.name})"


def attributes():
    """Those that only an instance has."""
    with hiptrace.open(GOOD) as run, hiptrace.diff(GOOD, BAD) as diff:
        for value in (
            run,
            run.launches[0],
            run.launches[0].args[0],
            diff,
            diff.first,
            diff.first.args["arg0"],
        ):
            yield from (f"hiptrace.{type(value).__name__}.{name}" for name in vars(value) if name[0] != "_")


def python_names():
    yield from attributes()
    for module in (hiptrace, hiptrace.testing, hiptrace.references):
        for name in module.__all__:
            value = getattr(module, name)
            yield (full_name := f"{module.__name__}.{name}")
            if inspect.isfunction(value):
                yield from parameters(full_name, value)
            elif inspect.isclass(value) and not issubclass(value, Exception):
                members = {*vars(value), *inspect.get_annotations(value)}
                yield from (f"{full_name}.{member}" for member in members if not member.startswith("_"))


def flags():
    for verb, command in typer.main.get_command(app).commands.items():
        yield verb
        shown = [option for option in command.params if not option.hidden]  # A hidden one is only refused.
        yield from (f"{verb} {flag}" for option in shown for flag in option.opts if flag.startswith("-"))


def key_paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if key.islower():  # Not an environment variable.
                yield f"{path}.{key}"
                yield from key_paths(item, f"{path}.{key}")


def json_keys():
    for name, (command, status) in DOCUMENTS.items():
        yield from key_paths(rig.run_hiptrace(*command, "--json", status=status).json, name)


SURFACES = {"python": python_names, "flags": flags, "json": json_keys}


@pytest.mark.parametrize("surface", SURFACES)
def test_the_public_surface_is_as_pinned(surface):
    pinned, present = set(json.loads(PINNED.read_text())[surface]), set(SURFACES[surface]())
    assert pinned - present == set(), "this breaks programs that were written against a release"
    assert present - pinned == set(), "if this is meant to be public for good, pin it"


def test_a_run_of_format_1_opens_whole():
    with hiptrace.open(GOOD) as run:
        assert [launch.args[0].after.size for launch in run.launches] == [2048, 8, 2048] * 3
        assert run.launches[-1].args[0].after.sum() == pytest.approx(2048)


@pytest.mark.parametrize(("other", "status"), [(GOOD, 0), (DIGESTS, 0), (BAD, 1), (PINNED, 2)])
def test_runs_of_format_1_diff_with_the_same_exit_codes(other, status):
    rig.run_hiptrace("diff", GOOD, other, status=status)


def test_the_origin_in_runs_of_format_1():
    first = rig.run_hiptrace("diff", GOOD, BAD, "--json").json["first"]
    assert (first["launch_b"], first["operand"], first["dtype"], first["count"]) == (2, "arg0", "float32", 8)


def test_a_run_without_evidence_exits_3():
    rig.run_hiptrace("check", DIGESTS, status=3)


if __name__ == "__main__":
    document = {name: sorted(set(surface())) for name, surface in SURFACES.items()}
    PINNED.write_text(json.dumps(document, indent=0) + "\n")
