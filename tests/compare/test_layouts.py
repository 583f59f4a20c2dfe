"""The same work may be laid out in another way: in pieces, in a pool, with padding."""

import numpy as np
import pytest
from kernels import N, apply, double, samples, update

PARTICLE = np.dtype([("x", "f8"), ("charge", "f4"), ("kind", "u1"), ("id", "i8")], align=True)
PARAMETERS = np.dtype([("mode", "u1"), ("step", "f8")], align=True)


def with_garbage_padding(run, dtype, count, **fields):
    records = np.frombuffer(run.random.bytes(count * dtype.itemsize), np.uint8).copy()
    for name, values in fields.items():
        records.view(dtype)[name] = values
    return records


def particles(run, fault):
    records = with_garbage_padding(run, PARTICLE, N, x=samples(), charge=1, kind=2, id=np.arange(N))
    records.view(PARTICLE)["id"][9] += fault == "unused field"
    on_device = run.upload(records)
    parameters = run.allocate(PARAMETERS.itemsize, np.uint8, kind="symbol", name="parameters")
    for turn in range(1, 5):
        step = 0.02 if (fault, turn) == ("step", 3) else 0.01
        run.upload(with_garbage_padding(run, PARAMETERS, 1, mode=1, step=step), parameters)
        with run.launch("drift(Particle*)", on_device, symbols={"parameters": parameters}):
            on_device.bytes.view(PARTICLE)["x"] += step
            on_device.bytes.view(PARTICLE)["x"][5] += (fault, turn) == ("kernel", 3)
    run.download(on_device)


@pytest.mark.parametrize(
    ("fault", "blamed"),
    [(None, []), ("kernel", [("kernel", 3)]), ("step", [("input", 2)]), ("unused field", [("input", 0)])],
)
def test_padding_that_goes_to_the_device_and_back_is_no_result(compare, fault, blamed):
    outcome = compare(particles, None, fault)
    assert [(op["kind"], op["launch_b"]) for op in outcome["origins"]] == blamed
    assert outcome["verdict"] == ("diverged" if fault else "same")


@pytest.mark.parametrize(("pieces", "verdict"), [(4, "same"), (3, "diverged")])
def test_a_result_copied_back_in_pieces(compare, pieces, verdict):
    def program(run, split):
        x = run.upload(samples())
        update(run, "step", x)
        for piece in range(pieces if split else 1):
            run.download(x + piece * N // 4, N // 4 if split else N)

    assert compare(program)["verdict"] == verdict


@pytest.mark.parametrize(("halves", "verdict"), [(2, "same"), (1, "diverged")])
def test_a_launch_split_in_two(compare, halves, verdict):
    def program(run, split):
        x, out = run.upload(samples()), run.allocate(N)
        for half in range(halves if split else 1):
            update(
                run, "step", x + half * N // 2, count=N // 2 if split else N, grid=(2 if split else 4, 1, 1)
            )
        apply(run, "finish", out, x, double)
        run.download(out)

    assert compare(program)["verdict"] == verdict


def test_garbage_between_rows_does_not_make_a_fusion_the_origin(compare):
    def program(run, fused):
        image, out = run.allocate(8 * 40), run.allocate(N)
        rows = image.values.reshape(8, 40)[:, :32]
        with run.launch("fill(float*)", image):
            rows[:] = samples().reshape(8, 32)
        for name, factor in [("both", 4)] if fused else [("first", 2), ("second", 2)]:
            with run.launch(f"{name}(float*)", image):
                rows *= factor
        apply(run, "pack", out, image, lambda _: rows.ravel(), wrong=7 if fused else None)

    assert compare(program).blamed == [("kernel", "pack", 1)]


@pytest.mark.parametrize(
    ("fault", "blamed"),
    [(None, []), ("tile", [("kernel", "tiled", 2)]), ("skip", [("missing", "activate", 2)])],
)
def test_another_kernel_in_a_pool_that_recycles_other_blocks(compare, fault, blamed):
    def program(run, other):
        pool = run.allocate(8 * N)
        x = run.upload(samples(), pool + N)
        for layer, block in enumerate((2, 3, 4) if other else (2, 1, 2)):
            out, wrong = pool + block * N, fault if other and layer == 1 else None
            count = N - 32 * (wrong == "tile")
            with run.launch(f"{'tiled' if other else 'plain'}(Tensors)", (x, out)):
                out.values[:count] = x.values[:count] + 1
            if wrong != "skip":
                with np.errstate(all="ignore"):
                    update(run, "activate", out, count=N)
            x = out
        run.download(x, N)

    outcome = compare(program)
    assert (outcome.blamed, outcome["coverage"]["extra_a"], outcome["coverage"]["extra_b"]) == (blamed, 0, 0)


def test_another_kernel_with_a_workspace_and_other_arguments(compare):
    def program(run, other):
        x, workspace = run.upload(samples()), run.allocate(N)
        for step in range(1, 5):
            out, count = run.allocate(N), N - 4 * (other and step == 3)
            name, arguments = ("split", (x, workspace, out)) if other else ("plain", (out, x))
            with run.launch(name, *arguments), np.errstate(all="ignore"):
                if other:
                    workspace.values[:] = x.values
                out.values[:count] = 1.5 * x.values[:count]
            x = out
        run.download(x)

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["first_index"]) == ([("kernel", "split", 3)], N - 4)
    assert "A's arg0 is B's arg2" in outcome["first"]["context"]


@pytest.mark.parametrize(("lost", "verdict"), [(False, "same"), (True, "diverged")])
def test_an_unordered_list_that_shrinks(compare, lost, verdict):
    def program(run, other):
        items = run.upload(np.zeros(N, np.int32))
        for length in (100, 60):
            with run.launch("collect(int*)", items):
                items.values[:length] = 1 + run.random.permutation(length)
                items.values[3] += 500 * (other and lost and length == 60)

    assert compare(program, unordered=True)["verdict"] == verdict


def test_the_last_part_of_a_float4_has_a_scale_of_its_own(compare):
    def program(run, bad):
        bodies = run.upload(samples().reshape(-1, 4) * np.float32([1e3, 1e3, 1e3, 1e-6]))
        with run.launch("accrete(float4*)", bodies):
            bodies.values[:] *= np.tile(np.float32([2, 2, 2, 3 if bad else 2]), N // 4)

    assert compare(program).blamed == [("kernel", "accrete", 1)]


@pytest.mark.parametrize("ghosts", [0, 1])
def test_an_origin_with_unseen_cells_before_its_pointer_says_so(compare, ghosts):
    def program(run, bad):
        update(run, "step", run.upload(samples()) + ghosts, wrong=3 if bad else None)

    assert ("a negative index" in compare(program).text) == bool(ghosts)


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("int", np.int32)])
def test_work_on_fresh_memory_counts_only_if_it_is_used(compare, name, dtype, used):
    def program(run, _):
        total, x = run.allocate(N, dtype), run.upload(np.arange(N, dtype=dtype))
        for _ in range(2):
            with run.launch(f"accumulate({name}*, {name} const*)", total, x), np.errstate(all="ignore"):
                total.values[:] += x.values + 1
        run.download(total if used else x)

    outcome = compare(program)
    assert [name for _, name, _ in outcome.blamed] == ["accumulate"] * used
    assert ("that nothing had written" in outcome.text) == used


def test_an_item_that_equals_what_it_replaced_still_belongs_to_an_unordered_list(compare):
    def program(run, other):
        items, order = run.allocate(N, np.int32), np.roll(np.arange(N), other)
        items.values[9] = order[9]
        with run.launch("collect(int*)", items):
            items.values[:] = order

    assert compare(program, unordered=True)["verdict"] == "same"


def test_one_faults_result_behind_an_input_may_be_its_halo(compare):
    def program(run, bad):
        x = run.upload(samples(count=N + 2))
        for name, out in (("add_up", x + N), ("largest", x + N + 1)):
            apply(run, name, out, x, lambda values: [values.sum() + bad], count=N)

    assert compare(program).blamed == [("kernel", "add_up", 1)]


def test_a_difference_in_a_later_piece_is_not_lost(compare):
    def program(run, split):
        x = run.upload(samples())
        update(run, "other" if split else "step", x, wrong=N - 1 if split else None)
        for piece in range(1 + split):
            run.download(x + piece * N // 2, N // 2 if split else N)

    assert compare(program)["verdict"] == "diverged"


@pytest.mark.parametrize(
    ("fields", "verdict"), [("{a:u8,b:f64}", "inconclusive"), ("{a:f64,b:f64}", "diverged")]
)
def test_digests_of_uploaded_records_may_differ_only_in_padding(compare, fields, verdict):
    def program(run, _):
        records = run.upload(with_garbage_padding(run, PARAMETERS, N, mode=1, step=0.5))
        with run.launch("look(void*)", records):
            pass
        run.download(records)

    assert compare(program, record={"capture": "digests"}, dtype=[f"*:*={fields}"])["verdict"] == verdict
