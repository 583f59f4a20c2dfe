"""A kernel's own code, in words."""

from hiptrace.model.kernels import Code, Kernel
from hiptrace.report.wording.layout import counted, size_text


def code_text(code: Code) -> str:
    """`3f9c0a1be27d5c48, by clang 19.1.7; 24 registers, 18 scalar registers, no spills`."""
    needs = [
        code.registers is not None and counted(code.registers, "register"),
        code.scalar_registers and counted(code.scalar_registers, "scalar register"),
        code.shared_bytes and f"{size_text(code.shared_bytes)} static shared",
        code.stack_bytes and f"{size_text(code.stack_bytes)} of stack",
        code.spills is not None and (counted(code.spills, "spill") if code.spills else "no spills"),
    ]
    build = ", ".join(filter(None, [code.hash, code.compiler and f"by {code.compiler}"]))
    return "; ".join(filter(None, [build, ", ".join(need for need in needs if isinstance(need, str))]))


def definition_of(kernel: Kernel | None) -> str | None:
    return f"{kernel.source.file}:{kernel.source.line}" if kernel and kernel.source else None
