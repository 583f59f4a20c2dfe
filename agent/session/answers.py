"""Answers an agent's questions, and gathers from them what the run says about its process."""

import os
import re
import socket
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hiptrace.agent import procfs
from hiptrace.agent.device import digest_kernel
from hiptrace.agent.environment import gpu_variables, rank_of
from hiptrace.agent.frameworks.inductor import generated_frame
from hiptrace.agent.frameworks.pytorch import Adapter
from hiptrace.agent.proving import UnavailableError
from hiptrace.agent.session.blind_spots import BlindSpot, leads_to_structs_with_pointers
from hiptrace.agent.session.callstacks import CallStacks, python_frame
from hiptrace.model.declarations import declaration_at
from hiptrace.model.kernels import Kernel, Parameter, ParameterKind
from hiptrace.model.options import RecordOptions
from hiptrace.model.rows import Row, kernel_row, scope_row
from hiptrace.model.runs import HOST_DIGESTS, Capture, Device, ProcessInfo
from hiptrace.model.schema import Table
from hiptrace.model.scopes import Scope
from hiptrace.model.selectors import kernel_matches, module_matches
from hiptrace.model.signatures import signature_of
from hiptrace.model.sketch import format_number, format_of

if TYPE_CHECKING:
    from hiptrace.agent.code.catalog import Catalog, Variable

# Collectives wait for work that is queued only after their launch returns.
_COLLECTIVE = re.compile(r"\b(nccl|rccl|msccl)\w*Kernel")


def _words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}Q", *numbers)


def _counted(content: bytes) -> bytes:
    return _words(len(content)) + content


def _described(kernel: Kernel, digested: bool) -> Iterator[bytes]:
    """Each parameter as the agent's Parameter. On NVIDIA only the signature tells what it is."""
    signature = signature_of(kernel)
    for number, parameter in enumerate(kernel.parameters or ()):
        declared = signature[number] if signature else None
        output = declared is not None and declared.stars > 0 and not declared.const
        may_be_handle = declared is None or declared.text == "unsigned long long"
        pointer = parameter.kind is ParameterKind.POINTER
        to_structs = digested and declared is not None and leads_to_structs_with_pointers(parameter, declared)
        yield _words(parameter.offset, parameter.size, pointer, output, may_be_handle, to_structs)


class Answers:
    """Each `on_` method answers the question of that topic, as words that the native agent reads in order."""

    def __init__(
        self, pid: int, process: int, options: RecordOptions, send: Callable[[Table, Row], None]
    ) -> None:
        self.info = ProcessInfo(pid, procfs.command_of(pid), socket.gethostname())
        self.problems: list[str] = []
        self.selected_any = False
        self.modules: dict[str | None, bool] = {}  # Each that ran, and whether it was selected.
        self._process, self._options, self._send = process, options, send
        self._stacks = CallStacks(pid, process, send)
        self._pytorch = Adapter(pid, self.note)
        self._scope_ids = {Scope(): 0}
        self._kernel_ids: dict[object, int] = {}
        self._kernels: dict[int, Kernel] = {}  # By id.
        self._name_indexes: dict[str, int] = {}
        self._runtime_path = ""
        self._environment: dict[str, str] = {}

    def answer(self, topic: str, *arguments: Any) -> bytes:
        return getattr(self, f"on_{topic}")(*arguments) or b""

    def finish(self) -> None:
        self._stacks.finish()

    def forget(self) -> None:
        """Frees the parsed code and the stacks, once the process has ended. `info` and `problems` stay."""
        self._stacks.stop()
        self._pytorch, self._scope_ids = Adapter(self.info.pid, self.note), {}
        self._kernel_ids, self._kernels, self._name_indexes, self._environment = {}, {}, {}, {}
        self.__dict__.pop("_catalog", None)

    def note(self, text: str) -> None:
        if text not in self.info.notes:
            self.info.notes.append(text)

    def on_problem(self, lines: str) -> None:
        self.problems += lines.splitlines()

    def on_blind_spot(self, position: int, symbol: str | None) -> None:
        from hiptrace.agent.code.names import demangle

        self.note(list(BlindSpot)[position].note(demangle(symbol) if symbol else ""))

    def on_runtime(self, platform: str, path: str, version: int, environment: bytes) -> None:
        self._runtime_path = os.path.join(f"/proc/{self.info.pid}/cwd", path)
        self._environment = procfs.parse_environment(environment)
        rank = rank_of(self._environment)
        self.info.platform, self.info.rank = platform, rank.rank if rank else None
        self.info.environment = gpu_variables(self._environment)
        if platform == "cuda":
            self.info.runtime_version = f"{version // 1000}.{version % 1000 // 10}"
        else:
            self.info.runtime_version = f"{version // 10**7}.{version // 10**5 % 100}.{version % 10**5}"

    def on_device(self, ordinal: int, name: str, architecture: str, wave_size: int) -> None:
        self.info.devices = sorted({*self.info.devices, Device(ordinal, name, architecture, wave_size)})

    def on_module_file(self, module: int, path: str) -> None:
        self._catalog.add_module_file(module, path)

    def on_module_image(self, module: int, address: int) -> None:
        self._catalog.add_module_image(module, address, nvidia=self.info.platform == "cuda")

    def on_module_unloaded(self, module: int) -> None:
        self._catalog.drop_module(module)

    def on_stack(self, native: list[Any], python: list[Any], borrowed: int) -> bytes:
        return _words(self._stacks.add(native, python, borrowed))

    def on_pytorch(self, library: str, python: int, has_getters: bool, observed: bool) -> bytes:
        self._pytorch.meet(library, python, has_getters)
        return b"" if observed else _counted(self._pytorch.observer(library, self._environment))

    def on_unobserved(self, reason: str) -> None:
        self._pytorch.lose_operators(f"their observer could not be loaded: {reason}")

    def on_module_path(self, modules: list[int], era: int) -> bytes:
        return _words(self._pytorch.number_of_path(modules, era))

    def on_parameters(self, path: int) -> bytes:
        return b"".join(_words(*pair) for pair in self._pytorch.parameters(path).items())

    def on_scope(self, operators: list[str], path: int, phase: int, python: list[Any]) -> bytes:
        generated = generated_frame(python_frame(*frame) for frame in python)
        scope = self._pytorch.scope(operators, path, phase, generated)
        if scope not in self._scope_ids:
            self._scope_ids[scope] = len(self._scope_ids)
            self._send(Table.SCOPES, scope_row(self._process, self._scope_ids[scope], scope))
        patterns = self._options.modules
        selected = not patterns or any(module_matches(pattern, scope.module) for pattern in patterns)
        self.modules[scope.module] = selected
        return _words(self._scope_ids[scope], selected, generated is not None)

    def on_kernel(
        self,
        symbol: str | None,
        device: int,
        module: int,
        wrapper: int,
        handle: int,
        layout: list[int] | None,
    ) -> bytes:
        kernel, used, spots = self._find(
            symbol, self._device(device).architecture, module, wrapper, handle, layout
        )
        # Missing an optional variable leaves no gap. On NVIDIA the agent makes a note of it instead.
        optional = [self.info.platform == "cuda" or v.constant or v.name.startswith("__") for v in used]
        variables = [(v.name, v.host_address, flag) for v, flag in zip(used, optional, strict=True)]
        patterns = self._options.kernels
        selected = not patterns or any(kernel_matches(pattern, kernel) for pattern in patterns)
        self.selected_any |= selected
        name_index = self._name_indexes.setdefault(kernel.name, len(self._name_indexes))
        return b"".join(
            [
                _words(self._kernel_id(kernel), name_index, selected, bool(_COLLECTIVE.search(kernel.name))),
                _words(sum(1 << list(BlindSpot).index(spot) for spot in spots)),
                _words(kernel.parameters is not None, len(kernel.parameters or ())),
                *_described(kernel, selected and self._options.capture is Capture.DIGESTS),
                _words(len(variables)),
                *(_counted(os.fsencode(name)) + _words(*rest) for name, *rest in variables),
            ]
        )

    def on_floats(self, kernel_id: int, *routes: list[int | str]) -> bytes:
        """For each route, the FloatFormat that the kernel declares at its end, and IS_CONST."""
        kernel, words = self._kernels.get(kernel_id), []
        for declared in (declaration_at(kernel, tuple(route)) for route in routes if kernel):
            name = declared.typed and format_of(declared.typed.element)
            words.append((format_number(name) if name else 0) | declared.const << 8)
        return _words(*words)

    def on_digest_kernel(self, ordinal: int) -> bytes:
        target = digest_kernel.Target(
            self.info.platform,
            self.info.runtime_version,
            os.path.realpath(self._runtime_path),
            self._device(ordinal),
        )
        try:
            return _counted(digest_kernel.obtain(target, self._environment))
        except UnavailableError as error:
            self.on_host_digests(str(error))
            return b""

    def on_host_digests(self, reason: str) -> None:
        if self._options.capture is Capture.DIGESTS:
            self.note(f"{HOST_DIGESTS}: {reason}")

    @cached_property
    def _catalog(self) -> "Catalog":
        from hiptrace.agent.code.catalog import Catalog

        return Catalog(self.info.pid)

    def _find(
        self,
        symbol: str | None,
        architecture: str,
        module: int,
        wrapper: int,
        handle: int,
        layout: list[int] | None,
    ) -> tuple[Kernel, list["Variable"], list[BlindSpot]]:
        """A kernel, its variables and its blind spots. `layout` is the runtime's view of its parameters."""
        from hiptrace.agent.code.names import demangle

        pairs = None if layout is None else zip(layout[::2], layout[1::2], strict=True)
        parameters = None if pairs is None else tuple(Parameter(*pair, ParameterKind.VALUE) for pair in pairs)
        if symbol and self.info.platform == "hip":
            kernel, used, _ = self._catalog.find(
                symbol, architecture, module=module, wrapper=wrapper, handle=handle
            )
            return replace(kernel, parameters=parameters) if kernel.parameters is None else kernel, used, []
        kernel = Kernel(symbol or "", demangle(symbol) if symbol else "(unknown kernel)", None, parameters)
        if not symbol or self._options.capture is Capture.CALLS:
            return kernel, [], []
        found = self._catalog.find_on_nvidia(kernel, architecture, module, wrapper)
        if found is None:
            return kernel, [], [BlindSpot.VARIABLES]
        return found.kernel, found.variables, [BlindSpot.NESTED_LAUNCH] * found.launches_kernels

    def _device(self, ordinal: int) -> Device:
        return next((d for d in self.info.devices if d.ordinal == ordinal), Device(ordinal, "", "", 0))

    def _kernel_id(self, kernel: Kernel) -> int:
        identity = kernel_row(self._process, 0, kernel)
        if identity not in self._kernel_ids:
            self._kernel_ids[identity] = len(self._kernel_ids) + 1
            self._kernels[len(self._kernel_ids)] = kernel
            self._send(Table.KERNELS, kernel_row(self._process, self._kernel_ids[identity], kernel))
        return self._kernel_ids[identity]
