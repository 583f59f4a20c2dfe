import itertools
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hiptrace.model.digest import CHUNK_BYTES, chunk_bounds, digest_of

MASK = 2**64 - 1


def mix(x):
    x = (x ^ x >> 29) * 0x7137449123EF65CD & MASK
    x = (x ^ x >> 32) * 0xB5C0FBCFEC4D3B2F & MASK
    x ^= x >> 32
    y = x * 0xE9B5DBA58189DBBD & MASK
    return x, y ^ y >> 32


def documented_digest(content):
    total = [0, 0]
    for number, (start, stop) in enumerate(itertools.pairwise(chunk_bounds(len(content)))):
        padded = content[start:stop] + bytes(-(stop - start) % 8)
        words = [word for (word,) in struct.iter_unpack("<Q", padded)]
        terms = [mix(word ^ (i + 1) * 0x428A2F98D728AE23 & MASK) for i, word in enumerate(words)]
        for lane in (0, 1):
            chunk = mix(stop - start)[lane] + sum(term[lane] for term in terms)
            total[lane] += chunk * (mix(number)[lane] | 1)
    return struct.pack("<QQ", total[0] & MASK, total[1] & MASK)


def assert_each_lane_differs(contents):
    digests = [digest_of(content) for content in contents]
    assert len({digest[:8] for digest in digests}) == len(digests) > 1
    assert len({digest[8:] for digest in digests}) == len(digests)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 300) | st.integers(CHUNK_BYTES - 20, CHUNK_BYTES + 20) | st.integers(0, 3 * CHUNK_BYTES)
)
def test_the_vectorised_digest_is_the_documented_one(size):
    content = np.random.default_rng(size).bytes(size)
    assert digest_of(content) == documented_digest(content)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_swapped_elements(dtype):
    values = np.arange(120).astype(dtype)

    def swapped(i, j):
        changed = values.copy()
        changed[[i, j]] = values[[j, i]]
        return changed.tobytes()

    assert_each_lane_differs(
        [values.tobytes(), *itertools.starmap(swapped, itertools.combinations(range(120), 2))]
    )


def test_swapped_chunks():
    chunks = [bytes([number]) * CHUNK_BYTES for number in range(5)]
    assert_each_lane_differs(b"".join(order) for order in itertools.permutations(chunks))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("start", [np.zeros, np.ones, np.random.default_rng(1).standard_normal])
def test_paired_sign_flips(dtype, start):
    values = start(150).astype(dtype)

    def flipped(pair):
        changed = values.copy()
        changed[list(pair)] *= -1
        return changed.tobytes()

    assert_each_lane_differs([values.tobytes(), *map(flipped, itertools.combinations(range(150), 2))])


def test_single_bits():
    assert_each_lane_differs([bytes(1001), *((1 << bit).to_bytes(1001) for bit in range(8008))])


def test_trailing_zeros():
    assert_each_lane_differs(bytes(size) for size in [*range(100), CHUNK_BYTES, 2 * CHUNK_BYTES])


def test_pointers_into_one_allocation_share_their_chunks():
    size = 5 * CHUNK_BYTES + 1001
    assert {offset + 4096 for offset in chunk_bounds(size - 4096)[1:]} <= set(chunk_bounds(size))
