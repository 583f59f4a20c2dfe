"""Stored sketches, and those that are made from stored values."""

import math
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sketched import sketch_of, stored_sketch
from synthetic import SyntheticRun

from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.compare.rules import Rules
from hiptrace.model.elements import dtype_named, float_info
from hiptrace.model.errors import DamagedRunError
from hiptrace.model.selectors import LaunchRange
from hiptrace.model.sketch import FORMATS, sketch_row
from hiptrace.store.reader import Run, verify
from hiptrace.store.slices import write_slice

VALUES = np.linspace(-1, 2, 40_000, dtype=np.float32)


def record(path, capture="digests"):
    with SyntheticRun(path, capture=capture) as run:
        whole, head, counts = run.allocate(len(VALUES)), run.allocate(len(VALUES)), run.allocate(4, np.int32)
        with run.launch("fill(float*, char*, int*)", whole, head.tensor([10, 10]), counts):
            whole.values[:] = head.values[:] = VALUES
        run.download(whole)
    return path


def sketches_after_the_launch(path):
    with Run(path) as run:
        verify(run)
        process, op = TypedProcess(run.processes[0], Rules()), run.processes[0].launch(1)
        return [process.sketch(op, operand, operand.after) for operand in op.operands]


@pytest.mark.parametrize("capture", ["digests", "values"])
def test_an_operand_has_the_sketch_of_its_floats(tmp_path, capture):
    found = sketches_after_the_launch(record(tmp_path / "a.hiptrace", capture))
    assert found == [*map(stored_sketch if capture == "digests" else sketch_of, (VALUES, VALUES[:100])), None]


def test_a_slice_keeps_them(tmp_path):
    with Run(record(tmp_path / "a.hiptrace")) as run:
        write_slice(run, run.processes, LaunchRange(1, 1), tmp_path / "slice.hiptrace")
    assert sketches_after_the_launch(tmp_path / "slice.hiptrace")[0] == stored_sketch(VALUES)


@pytest.mark.parametrize(
    ("change", "sealed"),
    [
        ("nans = 1", True),
        ("measures = zeroblob(528)", True),
        ("nans = -1", False),
        ("measures = x'00'", False),
    ],
)
def test_a_changed_sketch_is_damage(tmp_path, change, sealed):
    with closing(sqlite3.connect(record(tmp_path / "a.hiptrace"))) as file:
        file.executescript(f"UPDATE sketches SET {change};" + "DELETE FROM seals" * (not sealed))
    with pytest.raises(DamagedRunError):
        sketches_after_the_launch(tmp_path / "a.hiptrace")


@pytest.mark.parametrize("name", FORMATS)
def test_storing_rounds_the_sums_no_more_than_the_sketch_says(name):
    dtype, random = dtype_named(name), np.random.default_rng(0)
    smallest, largest = (float(getattr(float_info(dtype), end)) for end in ("smallest_subnormal", "max"))
    for scale in (0, 4 * smallest, 1, min(largest, 1e300) / 8):
        for shape in (random.normal(size=3000), np.arange(3000) == 7, random.normal(size=64)):
            values = (shape * scale).astype(dtype)
            exact, kept = sketch_of(values), stored_sketch(values)
            assert math.dist(exact.sums, kept.sums) <= exact.rounding / 2 * (len(values) > 64)
            assert (exact.floats, exact[2:]) == (kept.floats, kept[2:])
            assert sketch_row(b"", kept) == sketch_row(b"", exact)
