"""The file through which hip/planting.h takes its plan, and reports what each op wrote."""

from dataclasses import astuple, dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

Fault = IntEnum("Fault", "NONE SCALE ELEMENT TAIL SHIFT SCALAR LOST", start=0)
Role = IntEnum("Role", "STORE UPLOAD MEMSET DOWNLOAD", start=0)


def _struct(fields: str) -> np.dtype:
    return np.dtype([tuple(field.split(":")) for field in fields.split()], align=True)


_PLAN = _struct("fault:u4 op:u4 first:u4 last:u4 line:u4 position:u4 amount:f8 journal:u4 fired:u4")
_OP = _struct("name:S32 id:u4 counts:3u4 in_graph:u4 has_float_argument:u4 stream:u8 stores:u8 previous:f8")
_ENTRY = _struct("op:u4 occurrence:u4 line:u4 role:u4 address:u8 ulp:f8 before:f8 after:f8")
_HEADER = np.dtype([("plan", _PLAN), ("op_count", "u4"), ("entry_count", "u4"), ("ops", _OP, 32)])


@dataclass(frozen=True)
class Plan:
    fault: Fault = Fault.NONE
    op: int = 0
    first: int = 0
    last: int = 0
    line: int = 0
    position: int = 0
    amount: float = 0


class Site(NamedTuple):
    """One output of one call: what a line of a kernel stores, or what a copy or memset moves."""

    name: str
    occurrence: int
    line: int


@dataclass(frozen=True)
class Written:
    op: int
    role: Role
    in_graph: bool
    has_float_argument: bool
    ulp: float  # 0 for integers.
    stores: int  # Atomics make more than there are elements.
    offsets: np.ndarray
    before: np.ndarray
    after: np.ndarray


Journal = dict[Site, Written]  # In the order of their first stores.


def write_plan(path: Path, plan: Plan, *, journal: bool) -> None:
    path.write_bytes(np.array((*astuple(plan), journal, False), _PLAN).tobytes())


def has_fired(path: Path) -> bool:
    return bool(np.fromfile(path, _PLAN, 1)[0]["fired"])


def read_journal(path: Path) -> Journal:
    header = np.fromfile(path, _HEADER, 1)[0]
    entries = np.fromfile(path, _ENTRY, header["entry_count"], offset=_HEADER.itemsize)
    keys = entries["op"].astype("u8") << 48 | entries["occurrence"].astype("u8") << 16 | entries["line"]
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []
    return dict(_site(header["ops"], entries[group]) for group in sorted(groups, key=lambda group: group[0]))


def _site(ops: np.ndarray, stores: np.ndarray) -> tuple[Site, Written]:
    head, op = stores[0], ops[stores[0]["op"]]
    addresses, first = np.unique(stores["address"], return_index=True)
    _, last = np.unique(stores["address"][::-1], return_index=True)
    return Site(op["name"].decode(), int(head["occurrence"]), int(head["line"])), Written(
        op=int(head["op"]),
        role=Role(head["role"]),
        in_graph=bool(op["in_graph"]),
        has_float_argument=bool(op["has_float_argument"]),
        ulp=float(head["ulp"]),
        stores=len(stores),
        offsets=addresses - addresses[0],
        before=stores["before"][first],
        after=stores["after"][::-1][last],
    )
