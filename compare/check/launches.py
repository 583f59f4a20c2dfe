"""A recorded launch as users' code sees it: typed arrays, read on demand."""

from functools import cached_property
from typing import Any

import numpy as np

from hiptrace.compare.facts.footprints import footprints
from hiptrace.compare.facts.library_calls import library_call
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.declarations import Scalar, Typed, TypeSource
from hiptrace.model.elements import BYTES, Array, element_type
from hiptrace.model.errors import HiptraceError
from hiptrace.model.layouts import Layout, layout_of, shape_text
from hiptrace.model.names import name_of
from hiptrace.model.ops import Gap, Op, Operand


class Argument:
    """A parameter of a launch, or other memory that the launch can reach.

    For a pointer, `before` and `after` run from the pointer to the end of its allocation or tensor.
    For a scalar or a struct, both are its value.
    """

    def __init__(self, source: TypedProcess, op: Op, held: Operand | Scalar) -> None:
        self._source, self._op, self._held = source, op, held
        self.path: str = held.path
        # Known where the kernel was built with debug information, or an operator names it.
        self.name: str | None = name_of(op, held)

    @property
    def is_pointer(self) -> bool:
        return isinstance(self._held, Operand)

    @property
    def before(self) -> Array:
        return self._read("before")

    @property
    def after(self) -> Array:
        return self._read("after")

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The tensor's, where a framework declares one."""
        return self._layout.shape if self._layout else None

    @property
    def shaped_before(self) -> Array:
        """`before` as the tensor sees it, through its shape and strides. Without a `shape`, it is flat."""
        return self._shaped(self.before)

    @property
    def shaped_after(self) -> Array:
        return self._shaped(self.after)

    @property
    def use(self) -> str | None:
        """`input`, `output`, `in place` or `scratch`. None for a scalar, or where nothing declares it."""
        if isinstance(self._held, Scalar):
            return None
        found = footprints(self._source.process, self._op)[self._op.operands.index(self._held)]
        return found.use.value if found.declarer else None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._typed.element.dtype

    @property
    def type_source(self) -> str:
        """`user`, `tensor`, `debug information`, `signature`, `kernel name`, `another op` or `guess`."""
        return self._typed.source.value

    def __array__(self, dtype: np.dtype[Any] | None = None, copy: bool | None = None) -> Array:
        return np.array(self.after, dtype) if copy else np.asarray(self.after, dtype)

    def __repr__(self) -> str:
        element = self._typed.element
        if isinstance(self._held, Scalar):
            return f"<{self.path}: {element} = {self.after}>"
        return f"<{self.path}: {element}{shape_text(self._layout, self._held.size // element.size)}>"

    @cached_property
    def _layout(self) -> Layout | None:
        return layout_of(self._held, self._typed.element) if isinstance(self._held, Operand) else None

    def _shaped(self, flat: Array) -> Array:
        return self._layout.view(flat) if self._layout else flat

    @cached_property
    def _typed(self) -> Typed:
        if isinstance(self._held, Operand):
            return self._source.types.type_of(self._op, self._held)
        return self._held.typed or Typed(element_type(_guess_scalar(self._held.content)), TypeSource.GUESS)

    def _read(self, moment: str) -> Array:
        """`moment` is "before" or "after"."""
        element = self._typed.element
        if isinstance(self._held, Scalar):
            values = element.view(self._held.content)
            return values[0, ...] if len(values) == 1 else values
        digest = getattr(self._held, moment)
        data = digest and self._source.process.file.read(digest, self._held.size)
        if data is None:
            reasons = ", ".join(Gap(self._op.gaps).reasons) or (
                "the launch failed" if self._op.status else ""
            )
            raise HiptraceError(
                f"the run has no values of {self.path} {moment} launch {self._op.launch}"
                + f" ({reasons})" * bool(reasons),
                "record that launch with --capture values",
            )
        return element.view(data)


class Launch:
    """One launch of a kernel."""

    def __init__(self, source: TypedProcess, op: Op) -> None:
        self._source, self._op = source, op
        self.name: str = op.name  # The kernel's, demangled.
        self.number: int = op.launch  # From 1 within its process, as on the command line.
        self.occurrence: int = op.occurrence  # From 1 among this kernel's launches.
        self.grid: tuple[int, int, int] = op.site.grid
        self.block: tuple[int, int, int] = op.site.block
        self.stream: int = op.site.stream
        self.rank: int | None = source.process.info.rank
        scope = op.site.scope
        self.operator: str | None = scope.operator  # The innermost, such as `aten::addmm`.
        self.module: str | None = scope.module
        self.phase: str | None = scope.phase and scope.phase.value  # forward, backward or optimizer

    @property
    def library_call(self) -> str | None:
        """The outermost call into a GPU library, such as `rocblas_sgemm`."""
        return library_call(self._source.process.stack(self._op.site.stack))

    @cached_property
    def args(self) -> list[Argument]:
        """One for each parameter, in order."""
        op, kernel = self._op, self._op.site.kernel
        if kernel is None or kernel.parameters is None or (op.args is None and kernel.parameters):
            raise HiptraceError(
                f"the arguments of launch {self.number} were not decoded", "`hiptrace show` says why"
            )
        scalars = {scalar.path: scalar for scalar in self._source.scalars(op)}
        pointers = {operand.held_at: operand for operand in op.operands if operand.parent is None}
        arguments = []
        for number, parameter in enumerate(kernel.parameters):
            path = f"arg{number}"
            pointer = pointers.get(parameter.offset) if parameter.size == 8 else None
            held = scalars.get(path) or pointer or Scalar(path, parameter.name, parameter.offset, b"", None)
            arguments.append(Argument(self._source, op, held))
        return arguments

    @cached_property
    def operands(self) -> dict[str, Argument]:
        """All the memory that it can reach, by path: `arg2`, `arg0+24`, `arg1[3]+8`, `symbol params`."""
        return {operand.path: Argument(self._source, self._op, operand) for operand in self._op.operands}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Launch) and (self._source, self.number) == (other._source, other.number)

    def __hash__(self) -> int:
        return hash((self._source, self.number))

    def __repr__(self) -> str:
        return f"<launch {self.number}: {self.name}>"


# For `trial`. These are functions so that they stay out of the public interface of Argument.
def typed_of(argument: Argument) -> Typed:
    return argument._typed


def operand_of(argument: Argument) -> Operand | None:
    return argument._held if isinstance(argument._held, Operand) else None


def _guess_scalar(content: bytes) -> np.dtype[Any]:
    """The type of an undeclared scalar. Bits that make an extreme float are more likely an integer."""
    size = len(content)
    if size in (4, 8) and 1e-20 < abs(np.frombuffer(content, f"f{size}")[0]) < 1e20:
        return np.dtype(f"f{size}")
    return np.dtype(f"i{size}") if size in (1, 2, 4, 8) else BYTES.dtype
