"""Sets of bytes, as sorted lists of half-open ranges."""

from collections.abc import Iterable, Iterator

Span = tuple[int, int]


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, stop in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(stop, result[-1][1]))
        elif start < stop:
            result.append((start, stop))
    return result


def common(xs: list[Span], ys: list[Span]) -> list[Span]:
    result, i, j = [], 0, 0
    while i < len(xs) and j < len(ys):
        start, stop = max(xs[i][0], ys[j][0]), min(xs[i][1], ys[j][1])
        if start < stop:
            result.append((start, stop))
        i, j = (i + 1, j) if xs[i][1] < ys[j][1] else (i, j + 1)
    return result


def without(xs: list[Span], ys: list[Span]) -> list[Span]:
    if not xs or not ys:
        return xs
    starts, stops = [xs[0][0], *(stop for _, stop in ys)], [*(start for start, _ in ys), xs[-1][1]]
    return common(xs, [span for span in zip(starts, stops, strict=True) if span[0] < span[1]])


def blocks(spans: list[Span], unit: int, most: int, limit: int) -> Iterator[Span]:
    """Covers the spans with whole units below `limit`, in pieces of at most about `most` bytes."""
    step, limit, done = max(most // unit, 1) * unit, limit - limit % unit, 0
    for start, stop in spans:
        first, last = max(start - start % unit, done), min(stop + -stop % unit, limit)
        for at in range(first, last, step):
            yield at, min(at + step, last)
        done = max(done, last)
