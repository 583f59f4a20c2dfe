"""The names that users know their operands by."""

import pytest

from hiptrace.model.declarations import declaration_at, declaration_of
from hiptrace.model.kernels import Access, Kernel, Parameter, ParameterKind, Variable
from hiptrace.model.names import name_of
from hiptrace.model.ops import Op, Operand, OpKind, Role, Site
from hiptrace.model.tensors import View

FLOAT = {"name": "float", "size": 4, "encoding": "float"}
FLOATS = {"pointer": FLOAT, "const": False}


def struct(name, size, **fields):
    members = [{"name": key, "offset": offset, "type": kind} for key, (offset, kind) in fields.items()]
    return {"name": name, "size": size, "fields": members}


BODY = struct("Body", 16, mass=(0, FLOAT), position=(8, FLOATS))
PARAMS = struct("Params", 32, out=(0, FLOATS), rows=(8, {"array": FLOATS, "count": 2}))
KERNEL = Kernel(
    "step",
    "step",
    None,
    (
        Parameter(0, 32, ParameterKind.VALUE, "params", debug_type=PARAMS),
        Parameter(32, 8, ParameterKind.POINTER, "bodies", Access.READ_ONLY, {"pointer": BODY}),
        Parameter(40, 8, ParameterKind.POINTER, "opaque", debug_type={"pointer": None}),
        Parameter(48, 8, ParameterKind.POINTER),
        Parameter(56, 8, ParameterKind.VALUE, "broken", debug_type={"array": 5}),
    ),
    variables=(
        Variable("_ZN3sim4tapsE", "sim::taps", {"array": {"array": FLOAT, "count": 5}, "count": 5}),
        Variable("sun", "sun", BODY),
    ),
)


def last_of(*steps, view=None):
    """An op whose operands each hold the pointer to the next, and its last operand."""
    operands = [
        Operand(at, path, Role.REACHED, 1, 0, 64, at - 1 if at else None, held_at, None, None, None, view)
        for at, (path, held_at) in enumerate(steps)
    ]
    site = Site(1, OpKind.LAUNCH, "hipLaunchKernel", KERNEL, 0, 0, 0, (1, 1, 1), (1, 1, 1), 0, None)
    return Op(1, site, 1, 1, 0, 0, 0, 0, b"", None, None, None, operands), operands[-1]


@pytest.mark.parametrize(
    ("steps", "name", "element"),
    [
        ([("arg0+0", 0)], "params.out", "float32"),
        ([("arg0+16", 16)], "params.rows[1]", "float32"),
        ([("arg0+24", 24)], "params+24", None),
        ([("arg1", 32)], "bodies", "Body"),
        ([("arg1", 32), ("arg1[7]", 56)], "bodies[3].position", "float32"),
        ([("arg2", 40), ("arg2[1]", 8)], "opaque[1]", None),
        ([("arg3", 48)], None, None),
        ([("arg4", 56)], "broken", None),
        ([("symbol _ZN3sim4tapsE", None)], "sim::taps", "float32"),
        ([("symbol sun", None), ("symbol sun+8", 8)], "sun.position", "float32"),
        ([("symbol unlisted", None)], "unlisted", None),
    ],
)
def test_names_and_types_follow_the_source(steps, name, element):
    op, operand = last_of(*steps)
    typed = declaration_of(op, operand).typed
    assert (name_of(op, operand), typed and typed.element.name) == (name, element)


def test_the_operator_names_what_the_source_does_not():
    view = View("mat2", None, None, None, None)
    assert name_of(*last_of(("arg3", 48), view=view)) == "mat2"
    assert name_of(*last_of(("arg1", 32), view=view)) == "bodies"


def test_access_holds_for_the_argument_and_not_for_what_lies_behind_it():
    tensor = View(None, None, "float32", None, None)
    assert declaration_of(*last_of(("arg1", 32), view=tensor)).access is Access.READ_ONLY
    assert declaration_of(*last_of(("arg1", 32), ("arg1[7]", 56))).access is None


def test_a_signature_that_the_layout_contradicts_declares_nothing():
    def declared(size):
        layout = (Parameter(0, 8, ParameterKind.VALUE), Parameter(8, size, ParameterKind.VALUE))
        return declaration_at(Kernel("k", "k(float*, at::Generator*)", None, layout), (0,)).typed

    assert (declared(8).element.name, declared(1)) == ("float32", None)
