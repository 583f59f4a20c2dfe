"""Data in which a NaN could have gone unseen, for want of a type or a sketch.

Without a type, values are searched for the bit patterns of NaN and Inf in every usual float. Mostly there
are none, or only as many as chance puts into integers, and a note is enough. Evidence is missing if there are
more, or if any reach the host. Digests without a sketch show nothing at all.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from hiptrace.compare.check.census import Census
from hiptrace.compare.check.regions import Region
from hiptrace.model.ops import Op
from hiptrace.model.selectors import bare_name
from hiptrace.model.sketch import format_of

# Some 16 of the 65,536 halves are such patterns, so random data has one in 4,096. This is 16 times as many.
_BEYOND_CHANCE = 256
_NAMED_KERNELS = 8  # More make too long a command.


@dataclass
class _Ops:
    first: str = ""
    count: int = 0
    last: Op | None = None

    def add(self, op: Op, region: Region | None = None) -> None:
        if not self.count:
            name = bare_name(op.name)
            self.first = (
                f"{region.operand.path} of launch {op.launch}, {name}" if region else f"op {op.number}"
            )
        self.count += op is not self.last
        self.last = op

    def __str__(self) -> str:
        return self.first + (f", and {self.count - 1:,} more" if self.count > 1 else "")


class Unchecked:
    def __init__(self) -> None:
        self._untyped, self._suspicious, self._results = _Ops(), _Ops(), _Ops()
        self._unsketched, self._unsketched_floats, self._unexplained = _Ops(), _Ops(), _Ops()
        self._perhaps_own, self._mixed = _Ops(), _Ops()
        self._mixed_type = ""  # The first struct that has floats and no sketch.
        self._mixed_writers: dict[str, None] = {}  # The kernels that wrote any such struct.

    def add_write(self, op: Op, region: Region, census: Census | None) -> None:
        if census is None:
            if region.operand.before != region.operand.after or region.layout:
                self._add_unsketched(op, region)
        elif census.suspicious * _BEYOND_CHANCE > census.examined:
            self._suspicious.add(op, region)
        elif region.declaration.typed is None:
            self._untyped.add(op, region)

    def _add_unsketched(self, op: Op, region: Region) -> None:
        if (typed := region.declaration.typed) is None:
            self._unsketched.add(op, region)
        elif format_of(typed.element):
            self._unsketched_floats.add(op, region)
        else:
            self._mixed.add(op, region)
            self._mixed_type = self._mixed_type or typed.element.name
            self._mixed_writers[op.name] = None

    def add_result(self, op: Op) -> None:
        """A copy to the host of untyped data with such patterns."""
        self._results.add(op)

    def add_unexplained(self, op: Op) -> None:
        """A launch wrote NaN, and its input's sketch has one that may lie outside what it read."""
        self._unexplained.add(op)

    def add_perhaps_own(self, op: Op, given: Census) -> None:
        """A launch wrote NaN or Inf, and those that it can reach may have been no input."""
        if given.from_values:
            self._perhaps_own.add(op, given.region)
        else:
            self.add_unexplained(op)

    def is_gap(self, op: Op) -> bool:
        """Whether the op that was added last is among `gaps`."""
        lacking = (self._suspicious, self._unsketched, self._unsketched_floats, self._unexplained)
        return any(each.last is op for each in (*lacking, self._perhaps_own, self._mixed))

    def gaps(self) -> Iterator[str]:
        fix = "give the type with --dtype, or build with -g"
        if self._suspicious.count:
            yield f"data of unknown type may hold NaN or Inf ({self._suspicious}); {fix}"
        if self._results.count:
            yield f"results of unknown type may hold NaN or Inf ({self._results}); {fix}"
        if self._unsketched.count:
            yield (
                f"written data has no sketch, as its type is not known ({self._unsketched});"
                " record with --capture values, or build with -g if you have not"
            )
        if self._mixed.count:
            kernels = dict.fromkeys(map(bare_name, self._mixed_writers))
            only = "".join(f" --kernel {shlex.quote(each)}" for each in kernels)
            yield (
                f"digests cannot show a NaN in {self._mixed_type}, which is not all floats of one type"
                f" ({self._mixed}); to check those launches, record with --capture values"
                + only
                * (len(kernels) <= _NAMED_KERNELS)
            )
        if self._unsketched_floats.count:
            yield f"written floats have no sketch ({self._unsketched_floats}); record with --capture values"
        if self._unexplained.count:
            yield (
                f"digests cannot tell whether a NaN was made or passed on ({self._unexplained});"
                " record with --capture values"
            )
        if self._perhaps_own.count:
            yield (
                "a launch either made its NaN or Inf, or read one that lay in its output or further on in"
                f" a pool ({self._perhaps_own}); to tell, keep other NaN and Inf out of that allocation"
            )

    def notes(self) -> Iterator[str]:
        if self._untyped.count:
            yield (
                f"data of unknown type was only searched for the usual bits of NaN and Inf ({self._untyped});"
                " give the type with --dtype, or build with -g"
            )
