"""Arranges an operand's elements in rows and columns. assets/grid.js places them in the same way."""

import math
import re
from typing import NamedTuple

import numpy as np

from hiptrace.model.elements import Array
from hiptrace.model.layouts import Layout
from hiptrace.model.ops import Op, Site

_MOST_TILES, _MOST_TILE_ROWS, _MOST_TILE_COLUMNS = 8192, 64, 256
_FEWEST_PERIODS = 3
_SHORTEST_PATTERN = 64  # Elements. Among fewer, wrong ones are often evenly spaced by chance.
_MOST_BANDS = 16  # Separate runs of wrong columns that a period may hold.
_MOST_ARGUMENT_BYTES = 256  # Among a library's hundreds of numbers, some divide any length.
_HEIGHT = re.compile(r"h|m|ny|.*(height|rows)", re.IGNORECASE)  # Names of an argument that counts rows.


class Grid(NamedTuple):
    """With a `layout`, the last of `axes` runs across and the others down. Without, memory does, in rows."""

    window: range  # The elements that it holds.
    width: int
    basis: str  # Where the width comes from, in words.
    layout: Layout | None = None

    @property
    def rows(self) -> range:
        if self.layout:
            return range(math.prod(self.layout.shape[axis] for axis in axes_of(self.layout)[:-1]))
        return range(self.window.start // self.width, (self.window.stop - 1) // self.width + 1)

    @property
    def tile(self) -> tuple[int, int]:
        """The rows and columns of which a page can afford only one element, where most of them differ."""
        most_columns = min(_MOST_TILES // min(len(self.rows), _MOST_TILE_ROWS), _MOST_TILE_COLUMNS)
        return math.ceil(len(self.rows) / _MOST_TILE_ROWS), math.ceil(self.width / most_columns)

    @property
    def tile_count(self) -> int:
        down, across = self.tile
        return (len(self.rows) // down + 2) * math.ceil(self.width / across) + 1

    def tiles_of(self, indices: Array) -> Array:
        """Elements that the tensor leaves out share the last tile."""
        down, across = self.tile
        rest, places = np.zeros_like(indices), indices
        if self.layout:
            rest, places = _in_c_order(self.layout, indices)
        rows, columns = np.divmod(places, self.width)
        tiles = (rows // down - self.rows.start // down) * math.ceil(self.width / across) + columns // across
        return np.where(rest == 0, tiles, self.tile_count - 1)


def axes_of(layout: Layout) -> list[int]:
    """Those along which a tensor has several elements. A broadcast axis repeats one."""
    return [axis for axis, (count, stride) in enumerate(zip(*layout, strict=True)) if count > 1 and stride]


def _in_c_order(layout: Layout, indices: Array) -> tuple[Array, Array]:
    """What is left of each index, which is 0 inside the tensor, and its place were the tensor contiguous."""
    axes, places = axes_of(layout), np.zeros_like(indices)
    for axis in sorted(axes, key=layout.strides.__getitem__, reverse=True):
        coordinates = np.minimum(indices // layout.strides[axis], layout.shape[axis] - 1)
        indices = indices - coordinates * layout.strides[axis]
        places += coordinates * math.prod(layout.shape[later] for later in axes if later > axis)
    return indices, places


def grid_of(window: range, count: int, layout: Layout | None, op: Op, wrong: Array) -> Grid:
    """For an operand of `count` elements. `wrong` has the indices of the first that are at fault."""
    if layout and len(axes := axes_of(layout)) > 1:
        whole = window.start == 0 and layout.span <= window.stop
        if whole and (len(wrong) == 0 or layout.holds(wrong).any()):
            return Grid(window, layout.shape[axes[-1]], "from the tensor's shape", layout)
        return Grid(window, sorted(layout.strides[axis] for axis in axes)[1], "from the tensor's strides")
    if period := _period(wrong, min(_SHORTEST_PATTERN, count // 2)):
        return Grid(window, period, "the stride at which the wrong elements repeat")
    if width := _argument_width(op, count):
        return Grid(window, width, "guessed from the launch's arguments")
    if width := _launch_width(op.site, count):
        return Grid(window, width, "guessed from the launch's grid")
    side = math.isqrt(count)
    return Grid(window, side if side * side == count else 1 << side.bit_length(), "a guess")


def _period(wrong: Array, shortest: int) -> int | None:
    """The row width at which most rows are wrong in the same columns, if there is one."""
    starts = wrong[np.diff(wrong, prepend=-2) > 1]
    extent = int(np.ptp(starts)) if len(starts) else 0
    if extent < shortest:
        return None
    for bands in range(1, min(len(starts) // _FEWEST_PERIODS, _MOST_BANDS) + 1):
        period = int(np.gcd.reduce(starts[bands:] - starts[:-bands]))
        if period >= 2 * bands and 2 * len(starts) * period > bands * extent:
            return period
    return None


def _argument_width(op: Op, count: int) -> int | None:
    """An integer argument that divides the length, if the grid fits it or another argument is the height."""
    args, kernel = op.args or b"", op.site.kernel
    if len(args) > _MOST_ARGUMENT_BYTES:
        return None
    numbers = np.frombuffer(args, "<i4", len(args) // 4).tolist()
    sides = {4 * at: side for at, side in enumerate(numbers) if 1 < side < count and count % side == 0}
    (columns, rows, _), (across, down, _) = op.site.grid, op.site.block
    names = {each.offset: each.name for each in (kernel and kernel.parameters) or ()}
    ranked = [
        (
            count // side in sides.values(),
            rows * down > 1 and math.ceil(side / max(across, 1)) == columns,
            not _HEIGHT.fullmatch(names.get(at) or ""),
            -at,
        )
        for at, side in sides.items()
    ]
    has_height, fits_grid, _, at = max(ranked, default=(False, False, False, 0))
    return sides[-at] if has_height or fits_grid else None


def _launch_width(site: Site, count: int) -> int | None:
    """Blocks overhang an array's edge, so its width may be any that needs as many of them."""
    (columns, rows, _), (across, down, _) = site.grid, site.block
    if rows * down <= 1 or not 1 < columns * across < count + across:
        return None
    widths = range(columns * across, (columns - 1) * across, -1)
    dividing = [width for width in widths if count % width == 0]
    fitting = [width for width in dividing if math.ceil(count / width / down) == rows]
    return (fitting or dividing or widths)[0]
