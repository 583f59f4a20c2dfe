"""Builds the C libraries. They are plain shared objects: none of them links against Python."""

from glob import glob

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

FLAGS = ["-std=gnu11", "-O3", "-Wall", "-Wextra", "-fvisibility=hidden", "-D_GNU_SOURCE"]
INCLUDES = ["-Imodel", "-Iagent/native"]
GATE = sorted(glob("agent/native/gate/*.c"))
MODEL = ["model/digest.c", "model/sketch.c"]
AGENT = [*sorted(set(glob("agent/native/*/*.c")) - set(GATE)), *MODEL]
# Naming the headers also puts them into the source distribution.
HEADERS = sorted(glob("model/*.h") + glob("agent/native/*/*.h") + glob("agent/*/*.h"))


def library(name: str, sources: list[str], *link_flags: str, flags: tuple[str, ...] = ()) -> Extension:
    compile_flags = [*FLAGS, *INCLUDES, *flags]
    return Extension(
        name, sources, depends=HEADERS, extra_compile_args=compile_flags, extra_link_args=list(link_flags)
    )


class PlainLibraries(build_ext):
    def get_ext_filename(self, name: str) -> str:
        return f"{name.replace('.', '/')}.so"


class WheelForEveryPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    cmdclass={"build_ext": PlainLibraries, "bdist_wheel": WheelForEveryPython},
    ext_modules=[
        library("hiptrace.model._digest", MODEL),
        # A fused multiply-add would make a verdict depend on the processor that reaches it.
        library("hiptrace.model._distance", ["model/distance.c"], flags=("-ffp-contract=off",)),
        library("hiptrace.collector._rows", ["collector/rows.c"]),
        library("hiptrace.agent._gate", GATE, "-Wl,-z,initfirst", "-ldl", "-pthread"),
        # libgcc is static so that the agent loads no library of the system's ahead of the program's own.
        library(
            "hiptrace.agent._native", AGENT, "-static-libgcc", "-Wl,-z,nodelete,-z,now", "-ldl", "-pthread"
        ),
    ],
)
