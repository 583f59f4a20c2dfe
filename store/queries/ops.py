"""Counts and sequences of ops, without their operands."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql

from hiptrace.model.elements import Array
from hiptrace.model.ops import OpKind, Site
from hiptrace.model.scopes import Scope
from hiptrace.store.queries.terms import PAGE_ROWS, SITE_OF_OP, pages_by_key
from hiptrace.store.reader import Process
from hiptrace.store.schema import frames, ops, sites
from hiptrace.store.statements import FIRST, LAST, PROCESS, OrderedJoin, compiled, given

_OF_PROCESS = ops.c.process == PROCESS
_NEXT_NUMBER = compiled(sql.select(sql.func.min(ops.c.number)).where(_OF_PROCESS, ops.c.number >= FIRST))
_OUTLINE = compiled(
    sql.select(ops.c.number, ops.c.site, ops.c.launch, ops.c.gaps)
    .where(_OF_PROCESS, ops.c.number > LAST)
    .order_by(ops.c.number)
    .limit(PAGE_ROWS)
)
_MARKERS = compiled(
    sql.select(ops.c.number, ops.c.marker)
    .where(_OF_PROCESS, ops.c.number > LAST, ops.c.marker.is_not(None))
    .order_by(ops.c.number)
    .limit(PAGE_ROWS)
)
_LAUNCHES = compiled(
    sql.select(ops.c.number, ops.c.site)
    .select_from(OrderedJoin(ops, sites, SITE_OF_OP))
    .where(_OF_PROCESS, ops.c.number > LAST, sites.c.kind == OpKind.LAUNCH)
    .order_by(ops.c.number)
    .limit(PAGE_ROWS)
)
_SITES_IN_STREAM = sql.select(sites.c.id).where(
    sites.c.process == PROCESS,
    sites.c.thread == given("thread"),
    sites.c.stream == given("stream"),
    sites.c.kind.in_([kind for kind in OpKind if kind.moves_data]),
)
_WORK_IN_STREAM = compiled(
    sql.select(ops.c.number)
    .where(
        _OF_PROCESS, ops.c.number.between(FIRST, LAST), ops.c.status == 0, ops.c.site.in_(_SITES_IN_STREAM)
    )
    .order_by(ops.c.number)
    .limit(given("most"))
)


class LaunchRow(NamedTuple):
    number: int  # Of its op.
    site: int  # As `Process.site` takes it.


def next_number(process: Process, first: int) -> int | None:
    """The lowest number from `first` on that an op has. A slice or a cut-off run skips some."""
    number: int | None = process.file.fetch(_NEXT_NUMBER, {"process": process.id, "first": first})[0][0]
    return number


def outline_pages(process: Process) -> Iterator[Array]:
    """All ops in order, as rows of number, site, launch and gaps."""
    with process.file.checked():
        for rows in pages_by_key(process, _OUTLINE):
            yield np.array(rows, np.int64)


def marked_ops(process: Process) -> Iterator[tuple[int, str]]:
    """The number and the marker of each op that has one."""
    for rows in pages_by_key(process, _MARKERS):
        yield from ((number, marker) for number, marker in rows)


_NEXT_INVOCATION = compiled(
    sql.select(ops.c.invocation)
    .where(ops.c.process == PROCESS, ops.c.number.between(FIRST, LAST), ops.c.invocation.is_not(None))
    .order_by(ops.c.number)
    .limit(1)
)


def launch_rows(process: Process) -> Iterator[LaunchRow]:
    for rows in pages_by_key(process, _LAUNCHES):
        yield from map(LaunchRow._make, rows)


def work_in_stream(process: Process, thread: int, stream: int, first: int, last: int, most: int) -> list[int]:
    """The numbers of the first launches, copies and memsets that a thread queued in a stream with success."""
    values = {"thread": thread, "stream": stream, "first": first, "last": last, "most": most}
    return [number for (number,) in process.file.fetch(_WORK_IN_STREAM, {"process": process.id, **values})]


def numbers_at_sites(process: Process, wanted: set[int]) -> list[int]:
    pages = outline_pages(process) if wanted else ()
    return [number for page in pages for number in page[np.isin(page[:, 1], list(wanted)), 0].tolist()]


def marked_sites(process: Process) -> Iterator[tuple[Site, str]]:
    """Each site with each of the markers that its ops have, in the order of their first ops."""
    query = (
        sql.select(ops.c.site, ops.c.marker)
        .where(ops.c.process == process.id, ops.c.marker.is_not(None))
        .group_by(ops.c.site, ops.c.marker)
        .order_by(sql.func.min(ops.c.number))
    )
    return ((process.site(site), marker) for site, marker in process.file.select(query))


def has_frame(process: Process, prefix: str) -> bool:
    """Whether any call stack has a function whose name starts so."""
    query = sql.select(frames.c.id).where(
        frames.c.process == process.id, frames.c.function.startswith(prefix)
    )
    return any(process.file.select(query.limit(1)))


def unfailed_counts(process: Process, first: int, last: int) -> Iterator[tuple[Site, int]]:
    """How many of the ops numbered `first` to `last` each site has, leaving out calls that failed."""
    query = (
        sql.select(ops.c.site, sql.func.count())
        .where(ops.c.process == process.id, ops.c.number.between(first, last))
        .where(sql.func.ifnull(ops.c.status, 0) == 0)
        .group_by(ops.c.site)
    )
    return ((process.site(site), count) for site, count in process.file.select(query))


def unfailed_calls(process: Process, first: int, last: int) -> Iterator[tuple[Site, bool, int]]:
    """As `unfailed_counts`, but all the ops of an operator's call count once, for the site of the last.

    The flag says whether the count is of such calls.
    """
    calls = (
        sql.select(ops.c.site, ops.c.invocation.is_not(None).label("called"), sql.func.max(ops.c.number))
        .where(ops.c.process == process.id, ops.c.number.between(first, last))
        .where(sql.func.ifnull(ops.c.status, 0) == 0)
        .group_by(sql.func.ifnull(ops.c.invocation, ops.c.number))
        .subquery()
    )
    query = sql.select(calls.c.site, calls.c.called, sql.func.count()).group_by(calls.c.site, calls.c.called)
    return ((process.site(site), bool(called), count) for site, called, count in process.file.select(query))


def invocation_at(process: Process, number: int) -> int | None:
    """Of the first op from this number on that is part of an operator's call, if one comes soon."""
    rows = process.file.fetch(_NEXT_INVOCATION, {"process": process.id, "first": number, "last": number + 64})
    return int(rows[0][0]) if rows else None


def scopes_of(process: Process) -> list[Scope]:
    used = sql.select(sql.func.min(sites.c.id)).where(sites.c.process == process.id).group_by(sites.c.scope)
    return [process.site(site).scope for (site,) in process.file.select(used)]


def has_working_launch(process: Process) -> bool:
    query = sql.select(ops.c.number).select_from(OrderedJoin(ops, sites, SITE_OF_OP))
    query = query.where(ops.c.process == process.id, ops.c.status == 0, sites.c.kind == OpKind.LAUNCH)
    return bool(process.launches and process.file.select(query.limit(1)))


def failed_numbers(process: Process) -> tuple[int, int, int]:
    """How many ops failed, and the numbers of the first and the last. There must be one."""
    query = sql.select(sql.func.count(), sql.func.min(ops.c.number), sql.func.max(ops.c.number))
    count, first, last = process.file.select(query.where(ops.c.process == process.id, ops.c.status != 0))[0]
    return count, first, last


def count_failed_calls(process: Process) -> int:
    """Leaves out the tries of each search for code that ended well."""
    failed = sql.select(sql.func.count()).where(ops.c.process == process.id, ops.c.status != 0)
    count = int(process.file.select(failed)[0][0])
    calls = sql.select(sites.c.id).where(sites.c.process == process.id, sites.c.kind == OpKind.CALL)
    tries = sql.select(sql.func.total(sql.func.json_extract(ops.c.detail, "$.tries"))).where(
        ops.c.process == process.id, ops.c.site.in_(calls), sql.func.json_valid(ops.c.detail)
    )
    return count and max(count - int(process.file.select(tries)[0][0]), 0)


def pitched_allocation_ops(process: Process) -> list[int]:
    """The calls, such as hipMallocPitch and hipMalloc3D, in which the runtime chose a pitch."""
    named = sites.c.call.bool_op("GLOB")
    pitched = sql.select(sites.c.id).where(
        sites.c.process == process.id, sites.c.kind == OpKind.ALLOCATE, named("*Pitch*") | named("*3D")
    )
    if not process.file.select(pitched):  # Spares most runs a scan of their ops.
        return []
    query = sql.select(ops.c.number).where(ops.c.process == process.id, ops.c.site.in_(pitched))
    return [number for (number,) in process.file.select(query)]
