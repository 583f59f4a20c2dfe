"""Shared by the tests of replay on HIP and on CUDA."""

import os
from unittest.mock import patch

import rig

PROGRAM = "replay/launches"


def quickly(*arguments, status, env=None):
    """Runs hiptrace in a fork, which spares its imports. Only a replay's child needs `env`."""
    with patch.dict(os.environ, env or {}), patch.object(rig.commands, "fork_commands", True):
        return rig.run_hiptrace(*arguments, status=status)


def replay(runtime, run, launch, *options, status=0):
    """The JSON of `hiptrace replay`. `run` is a path."""
    return quickly("replay", run, launch, "--json", *options, env=runtime.env, status=status).json


def reproduce(runtime, folder, *variables, succeeds):
    """The output of `make run`, which must build without a warning."""
    made = rig.run(
        "make", "-s", "-C", folder, "run", *variables, env=runtime.env, status=0 if succeeds else 2
    )
    assert "warning" not in made.stderr
    return made.stdout + made.stderr


def uses(document):
    """For each operand: whether it is read, and how many elements are written."""
    return {each["operand"]: (each["read"], each["written"]) for each in document["operands"]}


def assert_repeats_itself(runtime, recording, folder, launches=None):
    """Each launch gives its output bit for bit, in a replay and as a reproducer."""
    assert recording.launches
    for launch in launches or range(1, len(recording.launches) + 1):
        document = replay(runtime, recording.path, launch)
        assert document["identical"], document
        assert not document["warnings"], document
        place = folder / f"reproducer{launch}"
        quickly("export", recording.path, launch, "--reproducer", place, status=0)
        assert "bit for bit" in reproduce(runtime, place, "CFLAGS=-Wall", succeeds=True), document["name"]
