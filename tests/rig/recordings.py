"""Records programs, and reads back what was captured."""

import sqlite3
from contextlib import closing
from functools import cached_property

import numpy as np

from hiptrace.model.ops import Gap, OpKind
from hiptrace.store.consistency import check_consistency
from hiptrace.store.engine import connect
from hiptrace.store.reader import Run, verify
from hiptrace.store.seal import write_seal

from .commands import run_hiptrace


class Recording:
    """A run and the output of the command that made it. Most of it is about one process."""

    passes_host_pointers = False  # Format 1 gave each a gap, and its checks expect one.

    def __init__(self, path, stdout="", stderr=""):
        self.path, self.stdout, self.stderr = path, stdout, stderr

    @cached_property
    def run(self):
        run = Run(self.path)
        for file in run.files:
            file.check_rows()
            # What format 1 is judged by must hold for all else that a recorder writes.
            if run.complete and not self.passes_host_pointers:
                assert check_consistency(file._connection, file.info) == []
        verify(run)
        return run

    @cached_property
    def process(self):
        """The only process that has ops."""
        (process,) = [process for process in self.run.processes if process.last_op]
        return process

    @property
    def processes(self):
        """A Recording for each process that launched anything."""
        views = []
        for process in filter(lambda process: process.launches, self.run.processes):
            views.append(view := Recording(self.path))
            view.run, view.process = self.run, process
        return views

    @cached_property
    def ops(self):
        return list(self.process.ops())

    @property
    def launches(self):
        return self.of_kind(OpKind.LAUNCH)

    @property
    def gaps(self):
        """What is missing, in words that make a failed assertion readable."""
        return [(op.number, op.name, gap.reasons) for op in self.ops if (gap := Gap(op.gaps))]

    def of_kind(self, kind):
        return [op for op in self.ops if op.site.kind is kind]

    def operand(self, op, path):
        operands = {operand.path: operand for operand in op.operands}
        assert path in operands, f"{op.name} has no {path}, only {list(operands)}"
        return operands[path]

    def allocation(self, op, path):
        return self.process.allocation(self.operand(op, path).allocation)

    def read(self, digest, size, dtype="int32"):
        """A region's elements as a list, or None if they were not kept."""
        data = digest and self.process.file.read(digest, size)
        return None if data is None else np.frombuffer(data, dtype).tolist()

    def before(self, op, path="arg0", dtype="int32"):
        operand = self.operand(op, path)
        return self.read(operand.before, operand.size, dtype)

    def after(self, op, path="arg0", dtype="int32"):
        operand = self.operand(op, path)
        return self.read(operand.after, operand.size, dtype)

    @property
    def first_outputs(self):
        """The first element that each launch left in its first argument."""
        return [self.after(op)[0] for op in self.launches]

    def changed(self, op):
        """The paths of the operands that an op changed."""
        return [operand.path for operand in op.operands if operand.before != operand.after]


def trace(runtime, folder, *command, options=(), env=None, status=0, input=""):
    """Records a command into a new file in `folder`. `env` adds variables."""
    path = folder / f"run{len(list(folder.glob('*.hiptrace')))}.hiptrace"
    arguments = ["record", "-o", path, *options, "--", *command]
    result = run_hiptrace(*arguments, env=runtime.env | (env or {}), cwd=folder, status=status, input=input)
    return Recording(path, result.stdout, result.stderr)


def record(*arguments, **options):
    """Like `trace`, but gives only the path."""
    return trace(*arguments, **options).path


def edit(path, statement, *parameters):
    """Changes a run and seals it again, as if it had been recorded that way."""
    rows = execute(path, statement, *parameters)
    execute(path, "DELETE FROM seals")
    with connect(path, "mode=rw") as connection:
        write_seal(connection)
    return rows


def execute(path, statement, *parameters):
    """Runs SQL on a run's file, as a user or an accident might, and gives the rows."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()
