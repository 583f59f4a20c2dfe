"""Layouts, types and variables, from the output of real compilers."""

import pytest
from code_objects import BARE, SCALE, SCALE_LAYOUT, build, compress, find, layout

from hiptrace.agent.code.names import demangle

FLOAT = {"name": "float", "size": 4, "encoding": "float"}


@pytest.mark.parametrize("form", [[BARE], [], ["--offload-compress"]], ids=["bare", "plain", "compressed"])
@pytest.mark.parametrize("version", [4, 5, 6])
@pytest.mark.parametrize("compiler", ["clang-19", "clang-22"])
@pytest.mark.toolchain
def test_explicit_parameters_in_every_form(compiler, version, form):
    code = find(build(f"-mcode-object-version={version}", *form, compiler=compiler), SCALE)
    assert layout(code) == SCALE_LAYOUT
    assert code.kernel.name == "scale(float*, float const*, float, int)"
    assert [p.access for p in code.kernel.parameters] == ["write_only", "read_only", None, None]


@pytest.mark.parametrize("method", ["zstd", "zlib"])
@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.toolchain
def test_compression_does_not_change_the_hash(tmp_path, version, method):
    (tmp_path / "packed").write_bytes(compress(build().read_bytes(), version, method))
    packed = find(tmp_path / "packed", SCALE)
    assert layout(packed) == SCALE_LAYOUT
    assert packed.kernel.code_hash == find(build(), SCALE).kernel.code_hash
    assert packed.kernel.code_hash != find(build("-DWIDE"), SCALE).kernel.code_hash


@pytest.mark.toolchain
def test_the_entry_that_fits_the_device_is_chosen():
    targets = ("gfx90a:xnack+", "gfx90a:xnack-", "gfx906", "gfx9-generic", "gfx11-generic")
    bundle = build("-mcode-object-version=6", compiler="clang-22", targets=targets)

    def chosen(architecture):
        return find(bundle, SCALE, architecture).kernel.code_hash

    fitting = ["gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack-", "gfx906:xnack-", "gfx900", "gfx1100"]
    assert len({chosen(architecture) for architecture in fitting} - {None}) == 5
    assert chosen("gfx900") == chosen("gfx90c")
    assert chosen("gfx1100") == chosen("gfx1151")
    assert layout(find(bundle, SCALE, "gfx942")) is None


@pytest.mark.parametrize(
    ("compiler", "target", "flag"),
    [
        ("hipcc", "gfx906", "-O2"),
        ("hipcc", "gfx906", "-O0"),
        ("clang-19", "gfx90a", "-O2"),
        ("clang-19", "gfx1030", "-fvisibility=default"),
        ("clang-22", "gfx1100", "-O2"),
        ("clang-22", "gfx1201", "-O2"),
        ("clang-22", "gfx1250", "-O2"),
    ],
)
@pytest.mark.toolchain
def test_variables_are_those_that_the_kernel_reaches(compiler, target, flag):
    path = build(flag, compiler=compiler, targets=[target])

    def used(symbol):
        return {variable.name: variable.size for variable in find(path, symbol, target).variables}

    assert used(SCALE) == {}
    assert used("_Z12no_argumentsv") == {"counter": 4, "factors": 64}
    assert used("_Z5callsPfi") == {"table": 256}
    assert used("_Z15through_pointerPf") == {"to_hidden": 8, "hidden": 16}
    assert used("_Z10calls_backPf") == {"callback": 8, "table": 256}
    assert used("_Z9one_basedPfi") == {"untouched": 32}


@pytest.mark.toolchain
def test_constant_means_read_only():
    variables = find(build(compiler="clang-22"), "_Z12no_argumentsv").variables
    assert {variable.name: variable.constant for variable in variables} == {"counter": False, "factors": True}


@pytest.mark.toolchain
def test_all_variables_count_where_the_code_cannot_be_read(tmp_path):
    (tmp_path / "future").write_bytes(build(BARE).read_bytes().replace(b"gfx90a", b"gfx77a"))
    names = {variable.name for variable in find(tmp_path / "future", SCALE).variables}
    assert names == {"counter", "table", "untouched", "hidden", "to_hidden", "factors", "callback"}


@pytest.mark.parametrize(
    ("compiler", "flag"), [("hipcc", "-g"), ("clang-19", "-gdwarf-4"), ("clang-22", "-gdwarf-5")]
)
@pytest.mark.toolchain
def test_types_come_from_debug_information(compiler, flag):
    path = build(flag, compiler=compiler)
    pad, body, bodies, derived = find(path, "_Z6bodiesc4BodyPKS_P7Derived").kernel.parameters
    assert [p.name for p in (pad, body, bodies, derived)] == ["pad", "body", "list", "derived"]
    fields = {field["name"]: (field["offset"], field["type"]) for field in body.debug_type["fields"]}
    assert fields["weights"] == (8, {"pointer": FLOAT, "const": True})
    assert (fields["cells"][1]["count"], fields["cells"][1]["array"]["count"]) == (2, 3)
    assert fields["next"][1]["pointer"] == {"name": "Body", "size": 48, "fields": []}
    assert bodies.debug_type == {"pointer": body.debug_type, "const": True}
    inherited = derived.debug_type["pointer"]["fields"]
    assert [(field["name"], field["offset"]) for field in inherited] == [
        ("tag", 0),
        ("alive", 1),
        ("level", 2),
    ]
    assert find(path, "_ZN2ns4fillIdEEvPT_S1_").kernel.parameters[1].debug_type["name"] == "double"


def test_demangling():
    assert demangle("_Z4halfPDF16_PDF16b") == "half(_Float16*, std::bfloat16_t*)"
    for unchanged in ("plain", "_Zbroken", "_Z1a\0", "_Z1a" + "P" * 100_000 + "i"):
        assert demangle(unchanged) == unchanged


@pytest.mark.toolchain
def test_access_is_believed_only_of_compiled_code(tmp_path):
    (tmp_path / "by_hand").write_bytes(build(BARE).read_bytes().replace(b"clang version", b"by assembler."))
    kernel = find(tmp_path / "by_hand", SCALE).kernel
    assert (kernel.code.compiler, {p.access for p in kernel.parameters}) == (None, {None})
