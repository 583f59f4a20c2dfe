"""Reads an operand's values a block at a time, and sums them up."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hiptrace.model.elements import Array, ElementType, is_float
from hiptrace.model.sketch import Sketch
from hiptrace.report.json.values import Json, json_number, plain
from hiptrace.store.file import RunFile

_BLOCK_BYTES = 1 << 22
_FIRST_VALUES = 6


def blocks(file: RunFile, digest: bytes | None, size: int, element: ElementType) -> Iterator[Array] | None:
    """The bytes of whole elements, one element to a row. None where the values were not kept."""
    chunks = file.chunks(digest, size) if digest else None
    if chunks is None:
        return None

    def read() -> Iterator[Array]:
        buffered = bytearray()
        for chunk in chunks:
            buffered += file.read_chunk(chunk)
            if len(buffered) >= _BLOCK_BYTES or chunk.stop == size:
                whole = len(buffered) - len(buffered) % element.size
                yield np.frombuffer(buffered[:whole], np.uint8).reshape(-1, element.size)
                del buffered[:whole]

    return read()


def statistics(
    file: RunFile, digest: bytes | None, size: int, element: ElementType, count: int
) -> list[Json]:
    """For each field of the first `count` elements. NaN and Inf stay out of the extremes and the mean."""
    content = blocks(file, digest, size, element)
    if content is None or not count:
        return []
    tallies = [_Tally() for _ in element.fields]
    for rows in content:
        for field, tally in zip(element.fields, tallies, strict=True):
            tally.add(field.values_in(rows[:count]).ravel())
        if (count := count - len(rows)) <= 0:
            break
    return [{"field": f.name, **tally.result()} for f, tally in zip(element.fields, tallies, strict=True)]


def sketch_figures(sketch: Sketch) -> Json:
    """What stands in for the statistics where the values were not kept."""
    finite = sketch.floats.elements - sketch.nans - sketch.infinities
    return {
        "values": sketch.floats.elements,
        "largest": json_number(sketch.largest) if finite else None,
        "rms": json_number(sketch.norm / math.sqrt(finite)) if finite else None,
        "nan": sketch.nans,
        "inf": sketch.infinities,
    }


def count_changed(file: RunFile, before: bytes, after: bytes, size: int, element: ElementType) -> int | None:
    if before == after:
        return 0
    old, new = (blocks(file, digest, size, element) for digest in (before, after))
    if old is None or new is None:
        return None
    return sum(int(np.count_nonzero((x != y).any(axis=1))) for x, y in zip(old, new, strict=True))


class _Tally:
    def __init__(self) -> None:
        self._first: list[Any] = []
        self._extremes: list[Any] = []
        self._count, self._mean = 0, 0.0
        self._special = {"nan": 0, "inf": 0, "zeros": 0}

    def add(self, values: Array) -> None:
        with np.errstate(all="ignore"):
            self._first = self._first or plain(values[:_FIRST_VALUES])
            if is_float(values.dtype):
                values = values if values.itemsize >= 4 else values.astype(np.float32)
                self._special["nan"] += int(np.count_nonzero(np.isnan(values)))
                self._special["inf"] += int(np.count_nonzero(np.isinf(values)))
                values = values[np.isfinite(values)]
            if len(values):
                self._special["zeros"] += len(values) - int(np.count_nonzero(values))
                self._extremes += [values.min(), values.max()]
                share = len(values) / (self._count + len(values))
                # Dividing first keeps a sum of large doubles finite.
                mean = float(np.divide(values, len(values), dtype=np.float64).sum())
                self._mean = self._mean * (1 - share) + mean * share
                self._count += len(values)

    def result(self) -> Json:
        found = {"min": None, "max": None, "mean": None}
        if self._count:
            low, high = min(self._extremes), max(self._extremes)
            found = {"min": plain(low), "max": plain(high), "mean": plain(np.float64(self._mean))}
        return {**found, **self._special, "first": self._first}
