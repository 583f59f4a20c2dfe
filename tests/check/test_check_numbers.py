"""NaN and Inf: who made them, and when they are harmless."""

import ml_dtypes
import numpy as np
import pytest
from checking import Checker, pick, summary

MAP = "map(float*, float const*)"
VALUES = np.linspace(0.5, 9, 500, dtype=np.float32)


@pytest.fixture
def check(tmp_path):
    with np.errstate(all="ignore"):
        yield Checker(tmp_path)


def apply(run, source, changes=None, name=MAP, out=None, *scalars):
    """A launch that doubles its input, and then has `changes` planted."""
    out = out or run.allocate(len(source.values), source.dtype)
    with run.launch(name, out, source, *scalars):
        out.values[: len(source.values)] = source.values + source.values
        for index, value in (changes or {}).items():
            out.values[index] = value
    return out


@pytest.mark.parametrize(
    ("dtype", "spelling"),
    [
        (np.float32, "float"),
        (np.float64, "double"),
        (np.float16, "__half"),
        (ml_dtypes.bfloat16, "hip_bfloat16"),
        (ml_dtypes.float8_e4m3fnuz, "__hip_fp8_e4m3_fnuz"),
        *((dtype, None) for dtype in (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)),
    ],
)
def test_the_first_nan_is_named_and_its_heirs_are_not(check, dtype, spelling):
    name = f"map({spelling}*, {spelling} const*)" if spelling else "map"
    with check.recording() as run:
        data = apply(run, run.upload(VALUES.astype(dtype)), name=name)
        apply(run, apply(run, data, {7: np.nan, 90: np.nan}, name), name=name)
    found = check()
    assert summary(found) == [("failure", "nan", 2)]
    assert pick(found["first"], "kind operand dtype first_index count") == (
        "kernel",
        "arg0",
        np.dtype(dtype).name,
        7,
        2,
    )
    assert (found["verdict"], found["exit"], "guessed" in found["text"]) == ("failed", 1, not spelling)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf])
def test_an_untyped_output_with_no_finite_value_left(check, dtype, value):
    with check.recording() as run:
        apply(run, run.upload(VALUES.astype(dtype)), {...: value}, "map")
    assert pick(check()["first"], "dtype count") == (np.dtype(dtype).name, 500)


@pytest.mark.parametrize("name", ["mix", "mix(unsigned int*)"])
def test_integers_are_not_taken_for_nan(check, name):
    chance = np.random.default_rng(1)
    with check.recording() as run:
        out = run.allocate(200_000, np.uint32)
        for values in (2**32 - 1, 2**31 - 1, np.arange(200_000), *chance.integers(2**32, size=(5, 200_000))):
            with run.launch(name, out):
                out.values[:] = values
        with run.launch(name, out):
            out.values[:] = chance.integers(2**32, size=200_000)
            out.values[5] = 0x7FC00000
    assert (summary(check()), check()["exit"]) == ([], 0)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32])
@pytest.mark.parametrize("count", [1, 3, 40, 1000])
def test_half_of_an_untyped_value_is_not_taken_for_nan(check, dtype, count):
    high = 0x3F800000 if dtype is np.float32 else 0
    with check.recording() as run:
        out = run.upload(np.zeros(count, dtype))
        for low in (0x7C00, 0x7E00, 0x7F80, 0x7FC0):
            with run.launch("iota", out):
                out.cast(f"i{out.dtype.itemsize}").values[:] = high + low - np.arange(count)
    assert summary(check()) == []


def test_a_record_across_chunks(check):
    with check.recording() as run:
        out = run.upload(np.ones(90_000, np.float32))
        with run.launch("move(HIP_vector_type<float, 3u>*)", out):
            out.values[:] = 2
            out.values[3 * 25_000 + 1] = np.nan
    assert pick(check()["first"], "dtype first_index count") == ("float32x3", 25_000, 1)


@pytest.mark.parametrize("kind", ["device", "managed", "tensor"])
def test_garbage_in_fresh_memory_neither_is_a_nan_nor_excuses_one(check, kind):
    for changes, expected in [({}, []), ({3: np.nan}, [("failure", "nan", 1)])]:
        with check.recording() as run:
            out = run.allocate(50_000, kind=kind)
            assert np.isnan(out.values[500:]).any()
            apply(run, run.upload(VALUES), changes, out=out)
        assert summary(check()) == expected


def test_poison_in_the_output_is_no_input(check):
    with check.recording() as run:
        out = run.allocate(500)
        run.memset(out, 0xFF)
        apply(run, run.upload(VALUES), {3: np.nan}, out=out)
    assert summary(check()) == [("failure", "nan", 1)]


def test_nan_read_from_memory_that_nothing_wrote(check):
    with check.recording() as run:
        source = run.allocate(500)
        source.values[:] = np.nan
        run.upload(VALUES[:400], to=source)
        apply(run, source)
    assert summary(check()) == [("failure", "nan", 1)]
    assert "arg1 holds NaN or Inf in bytes that nothing has written" in check()["text"]


@pytest.mark.parametrize("route", ["upload", "old", "scalar", "bytes", "unselected"])
def test_nan_that_the_kernel_was_given_is_a_warning(check, route):
    values = VALUES.copy()
    values[3] = 1 if route == "scalar" else np.nan
    with check.recording(first_launch=2 if route == "unselected" else 1) as run:
        source = run.allocate(500, old=route == "old")
        if route == "old":
            source.values[:] = values
        elif route == "unselected":
            with run.launch("make(float*)", source):
                source.values[:] = values
        else:
            run.upload(values, to=source)
        name = f"map(float*, {'char' if route == 'bytes' else 'float'} const*, float)"
        apply(run, source, {3: np.nan}, name, None, np.nan if route == "scalar" else 1.0)
    assert (summary(check()), check()["exit"]) == ([("warning", "nan", run.launches)], 0)


def test_an_overflow_fails_and_so_does_the_nan_that_comes_of_it(check):
    with check.recording() as run:
        data = apply(run, apply(run, run.upload(VALUES), {4: np.inf}))
        apply(run, data, {4: np.nan})
    assert summary(check()) == [("failure", "inf", 1), ("failure", "nan", 3)]
    assert "made from the Inf in arg1" in check()["text"]


def test_masks_and_start_values_are_warnings(check):
    with check.recording() as run:
        apply(run, apply(run, run.upload(VALUES), {4: -np.inf}, "mask(float*, float const*)"))
        apply(run, run.upload(VALUES), {4: np.inf}, "fill(float*, float const*, float)", None, np.inf)
        distances = run.allocate(500)
        for _ in range(2):
            with run.launch("reset(float*, int)", distances, 500):
                distances.values[:] = np.inf
            run.upload(VALUES, to=distances)
    found = check()
    assert summary(found) == [("warning", "inf", launch) for launch in (1, 3, 4)]
    assert (found["verdict"], found["warnings"][2]["repeats"]) == ("passed", 1)


def test_a_pool_s_nan_belongs_to_the_nearest_pointer(check):
    with check.recording() as run:
        pool = run.upload(np.ones(300, np.float32))
        with run.launch("split(float*, float*)", pool, pool + 100):
            pool.values[105] = np.nan
    assert pick(check()["first"], "operand first_index") == ("arg1", 5)


def test_the_user_s_types_and_exclusions_count(check):
    with check.recording() as run:
        apply(run, run.upload(VALUES), {3: np.nan})
        with run.launch("clear(float*)", other := run.upload(VALUES)):
            other.values[:] = 0
    assert check(ignore=["map:arg0"])["verdict"] == check(dtype=["map:arg0=i32"])["verdict"] == "passed"
    assert "1/2 launches" in check(ignore=["map:arg0"])["text"]
    nothing = check(ignore=["map:arg0", "clear"])
    assert (nothing["verdict"], nothing["coverage"]["notes"]) == ("inconclusive", ["ignored launches: 2"])
    misspelt = check(ignore=["mop"])
    assert (misspelt["verdict"], misspelt["coverage"]["notes"]) == (
        "failed",
        ["--ignore mop matches nothing in this run"],
    )


def test_a_negative_overflow_fails_once_it_leads_to_nan(check):
    with check.recording() as run:
        apply(run, apply(run, run.upload(VALUES * 1e30), {4: -np.inf}), {4: np.nan})
    assert summary(check()) == [("failure", "inf", 1), ("failure", "nan", 2)]


def hashes(run, count=200_000):
    out = run.allocate(count, np.uint32)
    with run.launch("hash", out):
        out.values[:] = np.random.default_rng(1).integers(2**32, size=count)
    return out


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(1).normal(size=200_000).astype(np.float32),
        np.random.default_rng(1).normal(size=200_000),
        np.random.default_rng(1).normal(size=200_000).astype(np.float16),
        np.arange(-100_000, 100_000, dtype=np.int32),
        np.arange(200_000),
    ],
    ids=lambda values: values.dtype.name,
)
def test_ordinary_untyped_results_pass_with_a_note(check, values):
    with check.recording() as run:
        out = run.allocate(len(values), values.dtype)
        with run.launch("compute", out):
            out.values[:] = values
        run.download(out)
    found = check()
    assert (found["verdict"], summary(found)) == ("passed", [])
    assert "(arg0 of launch 1, compute); give the type with --dtype, or build with -g" in found["text"]


def test_untyped_results_that_may_hide_a_nan_are_missing_evidence(check):
    with check.recording() as run:
        run.download(hashes(run))
    assert check()["verdict"] == "inconclusive"
    assert "results of unknown type may hold NaN or Inf (op 3); give the type" in check()["text"]
    assert pick(check(dtype=["hash:arg0=u32"]), "verdict warnings") == ("passed", [])
    assert check(dtype=["hash:arg0=f16"])["verdict"] == "failed"


def test_untyped_data_with_more_such_bits_than_chance_gives_is_missing_evidence(check):
    with check.recording() as run:
        out = hashes(run, 4096)
        with run.launch("spoil", out):
            out.values[:] += 1
            out.cast(np.float16).values[::50] = np.nan
    assert check()["verdict"] == "inconclusive"
    assert "data of unknown type may hold NaN or Inf (arg0 of launch 2, spoil)" in check()["text"]


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_a_result_s_nan_from_outside_the_selection_is_not_passed(check, capture):
    with check.recording(capture=capture, first_launch=2) as run:
        run.download(apply(run, apply(run, run.upload(VALUES), {3: np.nan})))
    assert check()["verdict"] == "inconclusive"
    assert "a NaN that no checked op accounts for" in check()["text"]


def test_a_nan_that_was_written_as_an_integer_is_not_passed(check):
    with check.recording() as run:
        data = run.upload(VALUES)
        with run.launch("pack(unsigned int*)", data):
            data.values[3] = np.nan
        run.download(apply(run, data))
    assert check()["verdict"] == "inconclusive"


def test_digests_find_the_first_nan_and_inf(check):
    with check.recording(capture="digests") as run:
        data = apply(run, apply(run, run.upload(VALUES)), {4: np.inf}, out=run.upload(VALUES))
        apply(run, data, {4: np.nan}, out=run.upload(VALUES))
    assert summary(check()) == [("failure", "inf", 2), ("failure", "nan", 3)]
    assert pick(check()["first"], "operand dtype count first_index") == ("arg0", "float32", 1, None)


def test_digests_put_a_pool_s_nan_down_to_the_nearest_pointer(check):
    with check.recording(capture="digests") as run:
        pool = run.upload(np.ones(300, np.float32))
        with run.launch("split(float*, float*)", pool, pool + 100):
            pool.values[105] = np.nan
    assert check()["first"]["operand"] == "arg1"


def test_digests_pass_and_say_what_they_cannot_check(check):
    with check.recording(capture="digests") as run:
        run.download(apply(run, run.upload(VALUES)))
    assert check()["verdict"] == "passed"
    assert "cannot check references" in check()["text"]
    assert check(code="@hiptrace.reference('map')\ndef f(launch): pass")["verdict"] == "inconclusive"


@pytest.mark.parametrize(("downloaded", "verdict"), [(500, "passed"), (None, "inconclusive")])
def test_digests_do_not_take_garbage_for_a_nan(check, downloaded, verdict):
    with check.recording(capture="digests") as run:
        roomy = apply(run, run.upload(VALUES), out=run.allocate(50_000))
        with run.launch("sum(float*, float const*)", total := run.allocate(1), roomy):
            total.values[:] = 1
        run.download(roomy, downloaded)
    assert (check()["verdict"], summary(check())) == (verdict, [])
    assert "NaN in arg0 of launch 1 is taken for garbage" in check()["text"]


@pytest.mark.parametrize(("name", "sketches"), [("untyped", True), (MAP, False)])
def test_digests_without_a_sketch_are_missing_evidence(check, name, sketches):
    with check.recording(capture="digests", sketches=sketches) as run:
        apply(run, apply(run, run.upload(VALUES)), name=name)
    assert check()["verdict"] == "inconclusive"


def test_digests_name_the_kernels_that_write_a_struct_of_mixed_types(check):
    types = [
        {"name": name, "size": 4, "encoding": kind} for name, kind in [("float",) * 2, ("int", "signed")]
    ]
    fields = [{"name": name, "offset": 4 * at, "type": types[at]} for at, name in enumerate(["x", "cell"])]
    debug = {0: {"pointer": {"name": "Body", "size": 8, "fields": fields}}}
    with check.recording(capture="digests") as run:
        bodies = run.upload(VALUES)
        for name in ("push", "damp", "push"):
            with run.launch(f"{name}(Body*)", bodies, debug=debug):
                bodies.values[::2] += 1
    found = check()
    assert (found["verdict"], "cannot show a NaN in Body" in found["text"]) == ("inconclusive", True)
    assert "--capture values --kernel push --kernel damp\n" in found["text"]
    assert " -g" not in found["text"]


def test_digests_do_not_pass_what_a_table_of_pointers_hides(check):
    with check.recording(capture="digests") as run:
        data, table = apply(run, run.upload(VALUES)), run.allocate(1, np.uint64)
        with run.launch("link(float**)", table):
            table.values[0] = data.address
        with run.launch("spoil(float**)", table):
            data.values[0] = np.nan
    assert check()["verdict"] == "inconclusive"
    assert "1 op: given a table of pointers" in check()["text"]


def test_digests_say_when_another_stream_may_have_written_the_nan(check):
    with check.recording(capture="digests") as run:
        pool = run.upload(VALUES)
        for stream, value in [(1, np.nan), (2, 1)]:
            with run.launch("set(float*)", pool, stream=stream):
                pool.values[stream] = value
    assert "another stream may have written it" in check()["first"]["notes"][0]


def test_integers_in_a_pool_do_not_excuse_a_nan(check):
    with check.recording() as run:
        pool = run.upload(np.zeros(1500, np.float32))
        run.upload(np.full(500, -1, np.int32), to=(pool + 1000).cast(np.int32))
        with run.launch(MAP, pool + 500, pool):
            pool.values[507] = np.nan
    assert summary(check()) == [("failure", "nan", 1)]
    assert "reaches integers or poison" in check()["first"]["notes"][0]


@pytest.mark.parametrize(
    ("hosts", "counts", "verdict"),
    [
        (1200, (500,), "inconclusive"),  # Its depth may be compiled in.
        (300, (500,), "passed"),  # In its input.
        (1200, (1500,), "passed"),  # It takes the whole pool.
        (1200, (500, 3), "inconclusive"),  # It may take three rows.
        (1200, (), "inconclusive"),  # Nothing says how much its few threads take.
    ],
)
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_the_host_s_nan_in_a_pool_excuses_only_a_launch_that_took_it(check, special, hosts, counts, verdict):
    values = np.ones(1500, np.float32)
    values[hosts] = special
    with check.recording() as run:
        pool, out = run.upload(values), run.allocate(500)
        with run.launch(f"map(float*, float const*{', int' * len(counts)})", out, pool, *counts):
            out.values[:] = 1
            out.values[7] = special
        with run.launch("other(float const*)", pool + 500):
            pass
    found = check()
    assert found["verdict"] == verdict
    assert ("further on in a pool (arg1 of launch 1" in found["text"]) == (verdict == "inconclusive")


@pytest.mark.parametrize("counts", [(), (100,), (10, 10, 10)])
def test_a_mean_over_planes_with_a_missing_value_does_not_fail(check, counts):
    planes = np.ones((10, 100), np.float32)
    planes[9, 7] = np.nan
    with check.recording() as run:
        field, out = run.allocate(planes.size), run.allocate(100)
        for level, plane in enumerate(planes):
            run.upload(plane, field + 100 * level)
        name = f"mean(float*, float const*{', int' * len(counts)})"
        with run.launch(name, out, field, *counts, block=(128, 1, 1)):
            out.values[:] = planes.mean(axis=0)
    assert check()["verdict"] == "inconclusive"


@pytest.mark.parametrize(("hosts", "verdict"), [(slice(8, None), "inconclusive"), (slice(1), "passed")])
def test_the_host_s_nan_in_an_output_is_no_excuse_unless_the_launch_may_have_moved_it(check, hosts, verdict):
    values = VALUES.copy()
    values[hosts] = np.nan
    with check.recording() as run:
        apply(run, run.upload(VALUES), {3: np.nan}, out=run.upload(values))
    assert check()["verdict"] == verdict


@pytest.mark.parametrize("spare", [0, 4096])
def test_digests_look_past_the_garbage_that_a_nan_replaced(check, spare):
    with check.recording(capture="digests") as run:
        first = apply(run, run.upload(np.ones(4096, np.float32)), {7: np.nan}, out=run.allocate(4096 + spare))
        out = run.upload(np.zeros(4096, np.float32))
        with run.launch(MAP, out, first):
            out.values[:] = first.values[:4096]
    found = check()
    if spare:  # With garbage left over, it could be either launch.
        assert "or from launch 1, which would then be the origin" in found["first"]["notes"][0]
    else:
        assert summary(found) == [("failure", "nan", 1)]


def test_digests_of_integers_alone_pass(check):
    with check.recording(capture="digests") as run:
        run.download(apply(run, run.upload(np.arange(-99, 99, dtype=np.int32)), name="map(int*, int const*)"))
    assert (check()["verdict"], summary(check())) == ("passed", [])


@pytest.mark.parametrize("name", ["pad(float*, float const*)", "pad"])
def test_an_ignored_launch_is_not_taken_for_the_host(check, name):
    with check.recording() as run:
        run.download(apply(run, apply(run, run.upload(VALUES)), {7: np.nan}, name))
    found = check(ignore=["pad"])
    assert found["verdict"] == "passed"
    assert found["warnings"][0]["message"].endswith("which an ignored launch wrote")


@pytest.mark.parametrize("spoilt", [False, True])
def test_the_mantissas_in_untyped_structs_are_no_halves(check, spoilt):
    bodies = np.zeros(65536, [("x", "f4"), ("y", "f4"), ("id", "i4"), ("kind", "i4")])
    bodies["x"], bodies["y"] = np.random.default_rng(0).uniform(1, 3, (2, len(bodies)))
    bodies["id"] = np.arange(len(bodies)) % 1000
    bodies["y"][7] = np.nan if spoilt else 1
    with check.recording() as run:
        out = run.upload(np.zeros(4 * len(bodies), np.int32))
        with run.launch("move(Body*)", out):
            out.values[:] = bodies.view(np.int32)
        run.download(out)
    assert (check()["verdict"] == "passed") != spoilt
