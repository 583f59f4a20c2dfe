"""Builds runs without a GPU: NumPy functions stand in for kernels.

    with SyntheticRun(tmp_path / "a.hiptrace", seed=1) as run:
        x = run.upload(np.arange(8, dtype=np.float32))
        y = run.allocate(8, np.float32)
        with run.launch("scale(float*, float const*, float)", y, x, np.float32(2)):
            y.values[:] = 2 * x.values
        run.download(y)

The seed picks the addresses and the garbage in fresh memory.
"""

import contextlib
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hiptrace.agent.hooks import cuda, hip
from hiptrace.agent.hooks.lines import compile_line
from hiptrace.model.declarations import declaration_of
from hiptrace.model.digest import chunk_bounds, digest_of, join_digests
from hiptrace.model.kernels import Code, Kernel, Parameter, ParameterKind
from hiptrace.model.ops import Edge, Gap, MemoryKind, Op, Operand, OpKind, Role, Site
from hiptrace.model.rows import kernel_row, process_row, run_row, scope_row
from hiptrace.model.runs import Capture, Device, Ending, EndKind, ProcessInfo, RunInfo
from hiptrace.model.schema import Table
from hiptrace.model.sketch import floats_in, format_of, sketch_of_blocks, sketch_row
from hiptrace.model.tensors import View
from hiptrace.store.writer import RunWriter

EXITED = Ending(EndKind.EXIT, 0)
# Each hooked call's edge, as the agent sets it.
EDGES = {
    name: list(Edge)[int(found[1]) - 1] if found else Edge.BLOCKING
    for line in map(compile_line, (*hip.LINES, *cuda.LINES))
    if (found := re.search(r"edge:\d:0:(\d+)", line["sources"])) or "blocking" in line["sources"]
    for name in line["names"]
}


def add_content(writer, content):
    """Stores a region in chunks, as the agent sends it, and returns its digest."""
    pieces = [content[start:stop] for start, stop in pairwise(chunk_bounds(len(content)))]
    rows = [(digest_of(piece), piece) for piece in pieces]
    writer.add(Table.CHUNKS, rows)
    listed = b"".join(digest for digest, _ in rows)
    if len(rows) > 1:
        writer.add(Table.CHUNK_LISTS, [(join_digests(listed), listed)])
    return join_digests(listed)


@dataclass
class Pointer:
    """`values` is the live memory, from the pointer on. `pointer + 3` moves on by three elements."""

    allocation: int
    base: int
    memory: np.ndarray
    dtype: np.dtype
    offset: int = 0
    view: View | None = None

    @property
    def address(self):
        return self.base + self.offset

    @property
    def bytes(self):
        return self.memory[self.offset :]

    @property
    def values(self):
        return self.bytes[: len(self.bytes) - len(self.bytes) % self.dtype.itemsize].view(self.dtype)

    def __add__(self, elements):
        offset = self.offset + elements * self.dtype.itemsize
        return Pointer(self.allocation, self.base, self.memory, self.dtype, offset)

    def cast(self, dtype):
        return Pointer(self.allocation, self.base, self.memory, np.dtype(dtype), self.offset)

    def tensor(self, shape=None, *, strides=None, use=None, name=None):
        """The same pointer, as a framework declares it. By default it is flat and contiguous."""
        shape = (len(self.values),) if shape is None else tuple(shape)
        strides = strides or tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
        return replace(self, view=View(name, use, self.dtype.name, shape, strides))


class SyntheticRun:
    """Other keywords are fields of RunInfo. `process` is the ProcessInfo being written.

    Under `capture="digests"`, operands that are known to hold floats get sketches, unless `sketches` is off.
    """

    def __init__(self, path, *, seed=0, capture="values", ending=EXITED, rank=None, sketches=True, **info):
        self.path = path
        self.info = RunInfo(["./app"], capture=Capture(capture), ending=ending, rank=rank, **info)
        self.random = np.random.default_rng(seed)
        self._writer = RunWriter(path)
        self._rows = defaultdict(list)
        self._address = 0x7F0000000000 + int(self.random.integers(1 << 16)) * (1 << 20)
        self._process_id = 0
        self._sketches = sketches and self.info.capture is Capture.DIGESTS
        self._contents = {}  # By digest, until the op that has them is written.
        self.new_process(rank)

    def new_process(self, rank=None):
        """Later ops belong to another process."""
        if self._process_id:
            self._rows[Table.PROCESSES].append(process_row(self._process_id, self.process))
        self._process_id += 1
        self.process = ProcessInfo(1000 + self._process_id, ["./app"], rank=rank, ending=self.info.ending)
        self.process.devices = [Device(0, "Synthetic GPU", "gfx90a", 64)]
        self.process.waited = self.info.capture is Capture.VALUES
        self.ops = self.launches = self._allocations = 0
        self._kernels, self._sites, self._occurrences, self._live = {}, {}, Counter(), {}
        self._declared, self._formats = {}, {}  # Kernels by id, and how one last used each allocation.
        self._scopes, self._views, self._scope, self._invocation = {}, {}, None, None
        self._stacks = {}

    @contextlib.contextmanager
    def within(self, scope):
        """The body's ops have this Scope. If it has operators, they are one call of the outermost."""
        if scope not in self._scopes:
            self._scopes[scope] = len(self._scopes) + 1
            self._rows[Table.SCOPES].append(scope_row(self._process_id, self._scopes[scope], scope))
        outer = self._scope, self._invocation
        self._scope = self._scopes[scope]
        self._invocation = self._invocation or (self.ops + 1 if scope.operators else None)
        yield
        self._scope, self._invocation = outer

    def allocate(
        self, count, dtype=np.float32, *, kind="device", name=None, reuse=None, old=False, scratch=False
    ):
        """Fresh garbage, or the address and bytes of the freed block `reuse`. `old` predates the run."""
        kind, size = MemoryKind(kind), count * np.dtype(dtype).itemsize
        if reuse:
            address, memory = reuse.base, reuse.memory[:size].copy()
        else:
            address, memory = self._address, np.frombuffer(self.random.bytes(size), np.uint8).copy()
            self._address += -(-size // 4096) * 4096 + 4096
        self._allocations += 1
        pointer = Pointer(self._allocations, address, memory, np.dtype(dtype))
        self._live[address] = pointer
        row = (self._process_id, pointer.allocation, address, size, kind, 0, name, None if old else self.ops)
        self._rows[Table.ALLOCATIONS].append((*row, scratch or None))
        if not old and kind not in (MemoryKind.TENSOR, MemoryKind.SYMBOL):
            birth = self._keep(memory) if kind.host_visible and self.info.capture is Capture.VALUES else None
            subject = self._operand("memory", Role.SUBJECT, pointer, size, after=birth)
            self.op(OpKind.ALLOCATE, "hipMalloc", [subject], detail={"size": size})
        return pointer

    def free(self, pointer):
        del self._live[pointer.base]
        self.op(OpKind.FREE, "hipFree", [self._operand("memory", Role.SUBJECT, pointer, len(pointer.memory))])

    def upload(self, values, to=None, **options):
        values = np.ascontiguousarray(values)
        to = to or self.allocate(values.size, values.dtype)
        self.copy(to, values.reshape(-1).view(np.uint8), **options)
        return to

    def download(self, pointer, count=None, **options):
        host = np.empty_like(pointer.values[:count])
        self.copy(host.view(np.uint8), pointer, host.nbytes, **options)
        return host

    def copy(self, dst, src, size=None, *, spoil=None, call="hipMemcpy", **options):
        """Each side is a Pointer or host bytes. `spoil(bytes)` makes the copy go wrong."""
        target, source = (side.bytes if isinstance(side, Pointer) else side for side in (dst, src))
        size = len(source) if size is None else size
        before = self._keep(source[:size])
        target[:size] = source[:size]
        if spoil:
            spoil(target[:size])
        operands = [
            self._operand("dst", Role.DESTINATION, dst, size, after=self._keep(target[:size])),
            self._operand("src", Role.SOURCE, src, size, before=before),
        ]
        self.op(OpKind.COPY, call, operands, detail={"size": size}, **options)

    def memset(self, pointer, value=0, size=None, **options):
        target = pointer.bytes[:size]
        target[:] = value
        dst = self._operand("dst", Role.DESTINATION, pointer, len(target), after=self._keep(target))
        detail = {"size": len(target), "value": value, "element": 1}
        self.op(OpKind.MEMSET, "hipMemset", [dst], detail=detail, **options)

    def sync(self, **options):
        self.op(OpKind.SYNC, "hipDeviceSynchronize", **options)

    @contextlib.contextmanager
    def launch(self, name, *arguments, symbols=(), follow=False, code_hash=None, debug=None, **options):
        """The body does the kernel's work.

        An argument is a Pointer, a NumPy scalar, an int (32 bits), a float (32 bits) or a tuple of those
        (a struct). `symbols` maps names to Pointers, and `debug` argument numbers to debug types. `follow`
        looks for pointers in the operands too. `access` maps argument numbers to an Access, and `names` lists
        the parameters' names. `code` is a Code. Other keywords are those of `op`.
        """
        access, names = options.pop("access", {}), dict(enumerate(options.pop("names", ())))
        args, parameters, reached = bytearray(), [], []
        for number, argument in enumerate(arguments):
            data, pointers = _pack(argument)
            args += bytes(-len(args) % min(8, len(data) & -len(data)))
            kind = ParameterKind.POINTER if isinstance(argument, Pointer) else ParameterKind.VALUE
            described = (names.get(number), access.get(number), (debug or {}).get(number))
            parameters.append(Parameter(len(args), len(data), kind, *described))
            for at, pointer in pointers:
                path = f"arg{number}+{at}" if isinstance(argument, tuple) else f"arg{number}"
                reached.append((path, pointer, None, len(args) + at))
            args += data
        reached += [(f"symbol {symbol}", pointer, None, None) for symbol, pointer in dict(symbols).items()]
        for parent, (path, holder, _, _) in enumerate(list(reached) if follow else []):
            for word, address in enumerate(holder.cast(np.uint64).values.tolist()):
                if pointer := self._pointer_to(address):
                    reached.append((f"{path}[{word}]", pointer, parent, 8 * word))
        self.launches += 1
        self._occurrences[name] += 1
        befores = [self._keep(pointer.bytes) for _, pointer, _, _ in reached]
        yield
        operands = [
            self._operand(path, Role.REACHED, to, len(to.bytes), parent, at, before, self._keep(to.bytes))
            for (path, to, parent, at), before in zip(reached, befores, strict=True)
        ]
        key = (name, code_hash, code := options.pop("code", Code()))
        if key not in self._kernels:
            self._kernels[key] = len(self._kernels) + 1
            kernel = Kernel(name.partition("(")[0], name, code_hash, tuple(parameters), code=code)
            self._declared[self._kernels[key]] = kernel
            self._rows[Table.KERNELS].append(kernel_row(self._process_id, self._kernels[key], kernel))
        launch = {"kernel": self._kernels[key], "occurrence": self._occurrences[name], "args": bytes(args)}
        self.op(OpKind.LAUNCH, options.pop("call", "hipLaunchKernel"), operands, **launch, **options)

    def op(self, kind, call, operands=(), *, kernel=None, occurrence=0, args=None, detail=None, **options):
        """Options: stream, device, thread, edge, grid, block, shared, status, gaps, marker, and stack."""
        shape = (*options.get("grid", (1, 1, 1)), *options.get("block", (64, 1, 1)), options.get("shared", 0))
        site = (
            kind,
            call,
            kernel,
            options.get("stream", 0),
            options.get("device", 0),
            options.get("thread", 0),
        )
        site += (*(shape if kernel else (0,) * 7), self._stack_id(options.get("stack")), self._scope)
        site += (options.get("edge", EDGES.get(call)),)
        if site not in self._sites:
            self._sites[site] = len(self._sites) + 1
            self._rows[Table.SITES].append((self._process_id, self._sites[site], *site))
        self.ops += 1
        gaps, status = Gap(options.get("gaps", 0)), options.get("status", 0)
        if operands and operands[0][1] != Role.SUBJECT and not self._selected(kind):
            gaps |= Gap.UNSELECTED
        first_row = len(self._rows[Table.OPERANDS])
        for position, (*operand, view) in enumerate(operands):
            if status or gaps & (Gap.UNSELECTED | Gap.UNDECODED) or self.info.capture is Capture.CALLS:
                operand = (*operand[:-3], None, None, None)
            elif gaps & (Gap.IN_FLIGHT | Gap.NOT_WAITED):
                operand = (*operand[:-2], None, None)
            self._rows[Table.OPERANDS].append((self._process_id, self.ops, position, *operand, view))
        if self._sketches:
            self._add_sketches(kernel, self._rows[Table.OPERANDS][first_row:])
            self._contents.clear()
        row = (self._process_id, self.ops, self._sites[site], self.launches, occurrence, status, int(gaps))
        row += (
            self.ops * 1000,
            500,
            args,
            detail and json.dumps(detail),
            options.get("marker"),
            self._invocation,
        )
        self._rows[Table.OPS].append(row)
        if self.ops % 4096 == 0:
            self._flush()

    def close(self):
        self._rows[Table.PROCESSES].append(process_row(self._process_id, self.process))
        self._rows[Table.RUN].append(run_row(self.info))
        self._flush()
        self._writer.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _selected(self, kind):
        launch = self.launches + (kind is not OpKind.LAUNCH)
        return self.info.first_launch <= launch <= (self.info.last_launch or launch)

    def _keep(self, content):
        if self.info.capture is Capture.VALUES:
            return add_content(self._writer, content.tobytes())
        digest = digest_of(content.tobytes())
        if self._sketches:
            self._contents[digest] = content.tobytes()
        return digest

    def _add_sketches(self, kernel, rows):
        """As the agent does: a copy or a memset has the type with which a kernel last used its memory."""
        views = {number: view for view, number in self._views.items()}
        operands = [Operand(*row[2:-1], views.get(row[-1])) for row in rows]
        site = Site(0, None, "", self._declared.get(kernel), 0, 0, 0, None, None, 0, None)
        op = Op._make([None] * len(Op._fields))._replace(site=site, operands=operands)
        borrowed = next(filter(None, (self._formats.get(each.allocation) for each in operands)), None)
        for operand in operands:
            typed = declaration_of(op, operand).typed
            name = (
                format_of(typed.element)
                if typed
                else self._formats.get(operand.allocation)
                if kernel
                else borrowed
            )
            if kernel and typed:
                self._formats[operand.allocation] = name
            for digest in {operand.before, operand.after} & self._contents.keys() if name else ():
                content = self._contents[digest][: floats_in(operand, name).size]
                self._rows[Table.SKETCHES].append(sketch_row(digest, sketch_of_blocks(name, [content])))

    def _operand(self, path, role, pointer, size, parent=None, held_at=None, before=None, after=None):
        place = (pointer.allocation, pointer.offset) if isinstance(pointer, Pointer) else (None, 0)
        return (path, int(role), *place, size, parent, held_at, before, after, None, self._view_id(pointer))

    def _stack_id(self, frames):
        if frames and (frames := tuple(frames)) not in self._stacks:
            self._stacks[frames] = stack = len(self._stacks) + 1
            rows = [(self._process_id, 100 * stack + place, *frame) for place, frame in enumerate(frames)]
            self._rows[Table.FRAMES] += rows
            self._rows[Table.STACKS].append((self._process_id, stack, str([row[1] for row in rows])))
        return self._stacks[frames] if frames else None

    def _view_id(self, pointer):
        view = pointer.view if isinstance(pointer, Pointer) else None
        if view and view not in self._views:
            self._views[view] = len(self._views) + 1
            layout = (None if part is None else json.dumps(part) for part in (view.shape, view.strides))
            self._rows[Table.VIEWS].append((self._process_id, self._views[view], *view[:3], *layout))
        return self._views.get(view)

    def _pointer_to(self, address):
        for base, pointer in self._live.items():
            if base <= address < base + len(pointer.memory):
                return pointer.cast(np.uint8) + (address - base)
        return None

    def _flush(self):
        for table, rows in self._rows.items():
            self._writer.add(table, rows)
        self._rows.clear()


def _pack(argument):
    """An argument's bytes, and the offset of each pointer in them."""
    if isinstance(argument, Pointer):
        return argument.address.to_bytes(8, "little"), [(0, argument)]
    if not isinstance(argument, tuple):
        plain = {int: np.int32, float: np.float32, bool: np.bool_}.get(type(argument), np.asarray)
        return plain(argument).tobytes(), []
    packed, pointers = b"", []
    for member in argument:
        data, inner = _pack(member)
        packed += bytes(-len(packed) % min(8, len(data) & -len(data)))
        pointers += [(len(packed) + at, pointer) for at, pointer in inner]
        packed += data
    return packed + bytes(-len(packed) % 8 if pointers else 0), pointers
