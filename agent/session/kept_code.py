"""Stores the code of each kernel whose values are recorded, so that its launches can be replayed."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from hiptrace.model.digest import chunk_bounds, digest_of, join_digests
from hiptrace.model.kernels import MAX_IMAGE_BYTES, Image
from hiptrace.model.rows import Row
from hiptrace.model.schema import Table

if TYPE_CHECKING:
    from hiptrace.agent.code.regions import Region

_BATCH_ROWS = 64  # 4 MiB of chunks.


class KeptCode:
    def __init__(self, max_size: int | None) -> None:
        self._room = math.inf if max_size is None else max_size // 2  # The rest is for values.
        self._images: dict[tuple[Region, str | None], Image] = {}
        self._digests: set[bytes] = set()
        self._unsent: deque[Iterator[tuple[Table, Row]]] = deque()

    def keep(self, loaded: "Region", code_hash: str | None, platform: str, architecture: str) -> Image | None:
        """`loaded` is a code object, or what NVIDIA's driver was given. None if it cannot be kept."""
        from hiptrace.agent.code import fatbins

        key = (loaded, code_hash)  # Another library may come to lie at the same address.
        with suppress(OSError, ValueError):
            if key not in self._images:
                image = fatbins.reduced(loaded, architecture) if platform == "cuda" else loaded
                if image.size > min(MAX_IMAGE_BYTES, self._room):
                    return None
                self._images[key] = self._queue(image)
            return self._images[key]
        return None

    def forget_places(self) -> None:
        """Once a module is unloaded, other code may come to lie where it was."""
        self._images.clear()

    def next_batch(self) -> list[tuple[Table, Row]]:
        """Empty once all has been given out."""
        while self._unsent:
            if rows := list(islice(self._unsent[0], _BATCH_ROWS)):
                return rows
            self._unsent.popleft()
        return []

    def _queue(self, image: "Region") -> Image:
        copy = image.spooled(image.blocks())  # The program goes on before this is sent, and may unload it.
        digests = [digest_of(chunk) for chunk in _chunks(copy)]
        digest = join_digests(b"".join(digests))
        if digest not in self._digests:
            self._digests.add(digest)
            self._room -= copy.size
            self._unsent.append(_rows(copy, digests, digest))
        return Image(digest.hex(), copy.size)


def _chunks(image: "Region") -> Iterator[bytes]:
    return (image.read(start, stop - start) for start, stop in pairwise(chunk_bounds(image.size)))


def _rows(image: "Region", digests: list[bytes], digest: bytes) -> Iterator[tuple[Table, Row]]:
    """The list comes last, so that a run that is cut off has the whole image or none."""
    yield from ((Table.CHUNKS, row) for row in zip(digests, _chunks(image), strict=True))
    if len(digests) > 1:
        yield Table.CHUNK_LISTS, (digest, b"".join(digests))
