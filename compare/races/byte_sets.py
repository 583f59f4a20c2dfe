"""A set of addresses, with a bit for each byte of the pages that hold any."""

from collections.abc import Iterable, Iterator

import numpy as np

from hiptrace.model.elements import Array
from hiptrace.model.spans import Span, common, merged

_PAGE = 1 << 16


class ByteSet:
    def __init__(self) -> None:
        self._pages: dict[int, Array] = {}

    @property
    def size(self) -> int:
        """The memory that it takes."""
        return len(self._pages) * _PAGE // 8

    @staticmethod
    def blocks(spans: Iterable[Span]) -> Iterator[Span]:
        """Cuts these where pages end."""
        for start, stop in spans:
            for page in range(start // _PAGE * _PAGE, stop, _PAGE):
                yield max(start, page), min(stop, page + _PAGE)

    def add(self, start: int, members: Array) -> None:
        """`members` has a flag for each byte from `start`, within one page."""
        page, at = divmod(start, _PAGE)
        if page not in self._pages:
            self._pages[page] = np.zeros(_PAGE // 8, np.uint8)
        bits = np.packbits(np.concatenate([np.zeros(at % 8, bool), members]))
        self._pages[page][at // 8 : at // 8 + len(bits)] |= bits

    def members(self, start: int, stop: int) -> Array:
        found = np.zeros(stop - start, bool)
        for low, high in self.blocks([(start, stop)]):
            page, at = divmod(low, _PAGE)
            if page in self._pages:
                bits = np.unpackbits(self._pages[page][at // 8 : (at + high - low + 7) // 8])
                found[low - start : high - start] = bits[at % 8 :][: high - low]
        return found

    def spans(self, start: int, stop: int) -> list[Span]:
        """The parts of this range outside which it has no member."""
        return common([(start, stop)], merged((page * _PAGE, (page + 1) * _PAGE) for page in self._pages))
