"""The contents of the steered program's operands. Only chunks that neither A nor a cache has are fetched."""

from collections import OrderedDict
from collections.abc import Generator, Iterator

from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES, chunk_bounds, digest_of
from hiptrace.model.ops import Op, Operand
from hiptrace.model.steering import MAX_ORDER_BYTES, ChunkLists, Read
from hiptrace.model.tensors import Use
from hiptrace.store.file import Chunk, RunFile
from hiptrace.store.snapshots import Snapshot, Snapshots

_KEPT_BYTES = 512 << 20  # Between ops. All that one op needs is held until it has run.
# What no tensor bounds may be a pool of any size, of which the op uses only the start.
_UNBOUNDED_BYTES = 256 << 20
_REMEMBERED = 1 << 16


class UnfetchedError(Exception):
    """Some bytes of B's are not to be had."""


class Memory:
    def __init__(self, file: RunFile, recorded: Snapshots) -> None:
        self._file, self._recorded = file, recorded
        self._chunks: OrderedDict[bytes, bytes] = OrderedDict()
        self._held = 0
        self._lists: OrderedDict[bytes, bytes] = OrderedDict()  # By the region's digest.
        self._in_a: set[bytes] = set()

    def get(self, digest: bytes | None, size: int) -> Snapshot | None:
        if digest is None:
            return None
        if size <= CHUNK_BYTES and digest in self._chunks:
            return Snapshot(self, digest, size, self._chunks[digest], b"")
        if digest in self._lists:
            return Snapshot(self, digest, size, b"", self._lists[digest])
        return self._recorded.get(digest, size)

    def chunk(self, chunk: Chunk) -> bytes:
        if chunk.digest in self._chunks:
            return self._chunks[chunk.digest]
        if not self._is_in_a(chunk):
            raise UnfetchedError
        return self._recorded.chunk(chunk)

    def fetch(self, op: Op, chunk_lists: ChunkLists, *, after: bool) -> Generator[Read, bytes | None, None]:
        while not after and self._held > _KEPT_BYTES:
            self._held -= len(self._chunks.popitem(last=False)[1])
        for operand, listed in zip(op.operands, chunk_lists, strict=True):
            digest = operand.after if after else operand.before
            scratch = operand.view is not None and operand.view.use is Use.SCRATCH
            if not digest or operand.allocation is None or scratch or (after and digest == operand.before):
                continue
            if listed:
                self._lists[digest] = listed
            if digest in self._lists:
                self._lists.move_to_end(digest)
            for run in _adjacent(self._lacking(operand, digest, after=after)):
                content = yield Read(operand.position, run[0].start, run[-1].stop - run[0].start)
                for chunk in run if content else ():
                    assert content is not None
                    self._keep(content[chunk.start - run[0].start : chunk.stop - run[0].start])
        while len(self._lists) > _REMEMBERED // 16:
            self._lists.popitem(last=False)

    def _lacking(self, operand: Operand, digest: bytes, *, after: bool) -> Iterator[Chunk]:
        listed = digest if operand.size <= CHUNK_BYTES else self._lists.get(digest, b"")
        earlier = self._lists.get(operand.before or b"", b"") if after else b""
        bounds, wanted = chunk_bounds(operand.size), set()
        for index in range(len(listed) // DIGEST_BYTES):
            place = slice(index * DIGEST_BYTES, (index + 1) * DIGEST_BYTES)
            chunk = Chunk(bounds[index], bounds[index + 1], listed[place])
            if chunk.start > _UNBOUNDED_BYTES and not (after or operand.view):
                return
            if chunk.digest in self._chunks:
                self._chunks.move_to_end(chunk.digest)
            elif not (chunk.digest in wanted or chunk.digest == earlier[place] or self._is_in_a(chunk)):
                wanted.add(chunk.digest)
                yield chunk

    def _keep(self, content: bytes) -> None:
        """Under the digest that it has now, which is another if the host has written to it meanwhile."""
        digest = digest_of(content)
        self._held += len(content) * (digest not in self._chunks)
        self._chunks[digest] = content

    def _is_in_a(self, chunk: Chunk) -> bool:
        if chunk.digest not in self._in_a:
            if self._file.chunks(chunk.digest, chunk.stop - chunk.start) is None:
                return False
            if len(self._in_a) > 16 * _REMEMBERED:
                self._in_a.clear()
            self._in_a.add(chunk.digest)
        return True


def _adjacent(chunks: Iterator[Chunk]) -> list[list[Chunk]]:
    """In runs that one order can read."""
    runs: list[list[Chunk]] = []
    for chunk in chunks:
        if runs and runs[-1][-1].stop == chunk.start and chunk.stop - runs[-1][0].start <= MAX_ORDER_BYTES:
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    return runs
