"""Chunks on their way from a message into the file."""

import os
import struct

import pytest

from hiptrace.agent import wire
from hiptrace.agent.session import channel
from hiptrace.collector.rows import BadMessageError, unpack_rows
from hiptrace.model.digest import CHUNK_BYTES, digest_of
from hiptrace.model.schema import Table
from hiptrace.store import schema
from hiptrace.store.compression import ChunkEncoder


def as_the_agent_packs(data):
    return (
        struct.pack(">BBIBI16sBI", Table.CHUNKS, 0xDD, 2, 0xC6, 16, digest_of(data), 0xC6, len(data)) + data
    )


def test_a_message_reads_the_same_wherever_its_frames_are_cut():
    contents = [b"first", as_the_agent_packs(b"data that looks like a row"), b"", b"last"]
    listed = (bytes(16), bytes(32))
    *leading, last = map(as_the_agent_packs, contents)
    stream = b"".join([*leading, wire.pack_rows([(Table.CHUNK_LISTS, listed)]), last])
    chunks = [value for data in contents for value in (digest_of(data), data)]
    expected = {Table.CHUNKS: chunks, Table.CHUNK_LISTS: listed}
    for cut in range(len(stream) + 1):
        assert unpack_rows([stream[:cut], stream[cut:]], 0) == expected


def test_chunks_are_not_copied():
    frame = bytearray(as_the_agent_packs(b"data"))
    _, data = unpack_rows([b"", frame], 0)[Table.CHUNKS]
    assert data.obj is frame


@pytest.mark.parametrize(
    "frame",
    [as_the_agent_packs(b"data")[:-1], as_the_agent_packs(bytes(CHUNK_BYTES + 1))],
    ids=["cut", "long"],
)
def test_a_bad_chunk_is_refused(frame):
    with pytest.raises(BadMessageError):
        unpack_rows([frame], 0)


@pytest.mark.parametrize(("size", "end"), [(CHUNK_BYTES, 2 << 20), (256, 1 << 20)])
def test_only_a_backlog_of_whole_chunks_goes_two_batches_at_a_time(size, end):
    with open(os.memfd_create("channel"), "r+b", buffering=0) as memory:
        memory.truncate(channel.CHANNEL_BYTES)
        memory.write(channel.Header(layout=channel.LAYOUT, batch_ends=(0, 1 << 20, 2 << 20, 3 << 20)))
        memory.seek(channel.HEADER_BYTES + channel.MAILBOX_BYTES)
        memory.write(as_the_agent_packs(bytes(size)))
        ours = channel.Channel(os.getpid(), memory.fileno())
        assert [ours.batch_end(0, head << 20) for head in (0, 1, 3)] == [None, 1 << 20, end]
        ours.close()


def test_compression_soon_resumes_after_a_long_stretch_of_noise():
    encoder = ChunkEncoder()
    assert {encoder.row(b"", os.urandom(CHUNK_BYTES))[1] for _ in range(200)} == {schema.RAW}
    encodings = [encoder.row(b"", bytes(CHUNK_BYTES))[1] for _ in range(32)]
    assert encodings[16:] == [schema.ZSTD] * 16
