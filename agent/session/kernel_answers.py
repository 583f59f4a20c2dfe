"""Answers an agent's questions about kernels and their code, and writes each kernel's row."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from hiptrace.agent.session.blind_spots import BlindSpot, leads_to_structs_with_pointers
from hiptrace.agent.session.kept_code import KeptCode
from hiptrace.agent.session.words import counted, words
from hiptrace.model.declarations import declaration_at
from hiptrace.model.gpu_libraries import is_collective, is_timers_delay
from hiptrace.model.kernels import Kernel, Parameter, ParameterKind
from hiptrace.model.options import RecordOptions
from hiptrace.model.rows import Row, kernel_row
from hiptrace.model.runs import Capture, ProcessInfo
from hiptrace.model.schema import Table
from hiptrace.model.selectors import kernel_matches
from hiptrace.model.signatures import signature_of
from hiptrace.model.sketch import format_number, format_of

if TYPE_CHECKING:
    from hiptrace.agent.code.catalog import Catalog, KernelCode
    from hiptrace.agent.code.regions import Region


def _described(kernel: Kernel, digested: bool) -> Iterator[bytes]:
    """Each parameter as the agent's Parameter. On NVIDIA only the signature tells what it is."""
    signature = signature_of(kernel)
    for number, parameter in enumerate(kernel.parameters or ()):
        declared = signature[number] if signature else None
        output = declared is not None and declared.stars > 0 and not declared.const
        may_be_handle = declared is None or declared.text == "unsigned long long"
        pointer = parameter.kind is ParameterKind.POINTER
        to_structs = digested and declared is not None and leads_to_structs_with_pointers(parameter, declared)
        yield words(parameter.offset, parameter.size, pointer, output, may_be_handle, to_structs)


class KernelAnswers:
    def __init__(
        self,
        info: ProcessInfo,
        process: int,
        options: RecordOptions,
        send: Callable[[Table, Row], None],
        note_read: Callable[[int], None],
    ) -> None:
        """`note_read` tells the agent up to which ticket the kernels are read."""
        self._info, self._process, self._options, self._send = info, process, options, send
        self.selected_any = False
        self._kernel_ids: dict[object, int] = {}
        self._kernels: dict[int, Kernel] = {}  # By id.
        self._name_indexes: dict[str, int] = {}
        self.code = KeptCode(options.max_size)
        self._images: dict[int, tuple[Region, int]] = {}  # By kernel id, with the module. Not yet kept.
        self._reader, self._note_read = ThreadPoolExecutor(1), note_read
        self._readings: dict[int, Future[KernelCode]] = {}  # By ticket.
        self._last_ticket = 0

    def forget(self) -> None:
        self._kernel_ids, self._kernels, self._name_indexes = {}, {}, {}
        self.code, self._images = KeptCode(0), {}
        self._reader.shutdown(wait=False, cancel_futures=True)
        self._readings = {}
        self.__dict__.pop("_catalog", None)

    def on_module_file(self, module: int, path: str) -> None:
        self._catalog.add_module_file(module, path)

    def on_module_image(self, module: int, address: int) -> None:
        self._catalog.add_module_image(module, address, nvidia=self._info.platform == "cuda")

    def on_module_unloaded(self, module: int) -> None:
        self._catalog.drop_module(module)
        self._images = {key: place for key, place in self._images.items() if place[1] != module}
        self.code.forget_places()

    def on_read_kernel(
        self,
        symbol: str,
        device: int,
        module: int,
        registration: int,
        bundle: int,
        handle: int,
        holders: list[list[int]],
    ) -> bytes:
        """Starts to read a HIP kernel's code, which can take seconds. Gives a ticket for `on_kernel`."""
        from hiptrace.agent.code.loaded import Clues, Load

        clues = Clues(module, registration, bundle, handle, tuple(Load(*each) for each in holders))
        self._last_ticket = ticket = self._last_ticket + 1
        architecture = self._info.device(device).architecture
        self._readings[ticket] = self._reader.submit(self._catalog.find, symbol, architecture, clues)
        self._reader.submit(self._note_read, ticket)
        return words(ticket)

    def on_kernel(
        self,
        symbol: str | None,
        device: int,
        module: int,
        address: int,
        ticket: int,
        layout: list[int] | None,
    ) -> bytes:
        found, spots = self._find(
            symbol, self._info.device(device).architecture, module, address, ticket, layout
        )
        kernel, used, image = found.kernel, found.variables, found.image
        # Missing an optional variable leaves no gap. On NVIDIA the agent makes a note of it instead.
        optional = [self._info.platform == "cuda" or v.constant or v.name.startswith("__") for v in used]
        variables = [(v.name, v.host_address, flag) for v, flag in zip(used, optional, strict=True)]
        patterns = self._options.kernels
        selected = not patterns or any(kernel_matches(pattern, kernel) for pattern in patterns)
        self.selected_any |= selected
        kernel_id = self._kernel_id(kernel, image)
        if image and selected and not self._kernels[kernel_id].image:
            self._images[kernel_id] = image, module
        name_index = self._name_indexes.setdefault(kernel.name, len(self._name_indexes))
        return b"".join(
            [
                # Collectives wait for work that is queued only after their launch returns.
                words(kernel_id, name_index, selected, is_collective(kernel.name)),
                words(is_timers_delay(kernel.name)),
                words(sum(1 << list(BlindSpot).index(spot) for spot in spots), found.lacks_code),
                words(kernel.parameters is not None, len(kernel.parameters or ())),
                *_described(kernel, selected and self._options.capture is not Capture.CALLS),
                words(len(variables)),
                *(counted(os.fsencode(name)) + words(*rest) for name, *rest in variables),
            ]
        )

    def on_keep_code(self, kernel_id: int, device: int) -> None:
        """The kernel's row is written again, with its image."""
        if place := self._images.pop(kernel_id, None):
            kernel, architecture = self._kernels[kernel_id], self._info.device(device).architecture
            image = self.code.keep(place[0], kernel.code_hash, self._info.platform, architecture)
            self._kernels[kernel_id] = kernel = replace(kernel, image=image)
            self._send(Table.KERNELS, kernel_row(self._process, kernel_id, kernel))

    def on_floats(self, kernel_id: int, *routes: list[int | str]) -> bytes:
        """For each route, the FloatFormat that the kernel declares at its end, and IS_CONST."""
        kernel, answers = self._kernels.get(kernel_id), []
        for declared in (declaration_at(kernel, tuple(route)) for route in routes if kernel):
            name = declared.typed and format_of(declared.typed.element)
            answers.append((format_number(name) if name else 0) | declared.const << 8)
        return words(*answers)

    @cached_property
    def _catalog(self) -> "Catalog":
        from hiptrace.agent.code.catalog import Catalog

        return Catalog(self._info.pid)

    def _find(
        self,
        symbol: str | None,
        architecture: str,
        module: int,
        address: int,
        ticket: int,
        layout: list[int] | None,
    ) -> tuple["KernelCode", list[BlindSpot]]:
        """`layout` is the runtime's view of the kernel's parameters. Only `values` gets an image."""
        from hiptrace.agent.code.catalog import KernelCode
        from hiptrace.agent.code.names import demangle

        pairs = None if layout is None else zip(layout[::2], layout[1::2], strict=True)
        parameters = None if pairs is None else tuple(Parameter(*pair, ParameterKind.VALUE) for pair in pairs)
        has_values = self._options.capture is Capture.VALUES
        if ticket:
            read = self._readings.pop(ticket).result()
            if read.kernel.parameters is None:
                read = read._replace(kernel=replace(read.kernel, parameters=parameters))
            return read._replace(image=read.image if has_values else None), []
        kernel = Kernel(symbol or "", demangle(symbol) if symbol else "(unknown kernel)", None, parameters)
        if not symbol or self._options.capture is Capture.CALLS:
            return KernelCode(kernel, []), []
        image = self._catalog.image_on_nvidia(module, address) if has_values else None
        found = self._catalog.find_on_nvidia(kernel, architecture, module, address)
        if found is None:
            return KernelCode(kernel, [], image=image), [BlindSpot.VARIABLES]
        return found._replace(image=image), [BlindSpot.NESTED_LAUNCH] * found.launches_kernels

    def _kernel_id(self, kernel: Kernel, image: "Region | None") -> int:
        row = kernel_row(self._process, 0, kernel)
        identity = row, None if kernel.code_key else image  # Two kernels in PTX may differ in nothing else.
        if identity not in self._kernel_ids:
            self._kernel_ids[identity] = len(self._kernel_ids) + 1
            self._kernels[len(self._kernel_ids)] = kernel
            self._send(Table.KERNELS, kernel_row(self._process, self._kernel_ids[identity], kernel))
        return self._kernel_ids[identity]
