"""The programs with planted faults, in tests/programs/cases."""

from .paths import PROGRAMS


def case(runtime, name, variant="good", *arguments):
    """The command that runs a case, with all that it needs built. `variant` is "good" or "bad"."""
    program = f"cases/{name}"
    if (PROGRAMS / f"{program}.c").exists():
        command = [runtime.build_c(program), variant, runtime.library]
    else:
        command = [runtime.build(program), variant]
    module = PROGRAMS / f"cases/modules/{name}_module.hip"
    if module.exists():
        command.append(runtime.build_module(module))
    return [*command, *arguments]
