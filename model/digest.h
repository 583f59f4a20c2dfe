// The digest that names stored bytes. It is part of the file format (docs/format.md), and this
// header is compiled for the host, for AMD and for NVIDIA, so it includes nothing.
//
// Every step is a sum, so any number of threads may add their shares in any order.
#ifndef HIPTRACE_DIGEST_H
#define HIPTRACE_DIGEST_H

#ifndef DIGEST_INLINE
#define DIGEST_INLINE static inline __attribute__((always_inline))
#endif

#ifndef DIGEST_MULTIPLY
#define DIGEST_MULTIPLY(a, b) ((a) * (b))
#endif

#define CHUNK_BYTES 65536ULL

typedef unsigned long long Word;

typedef struct {
  Word low, high;
} Digest;

// The constants are the fractions of the cube roots of 2, 3, 5 and 7, made odd.
#define DIGEST_POSITION_STEP 0x428a2f98d728ae23ULL

// Both lanes are bijections of the word, so a change to a single word always shows.
DIGEST_INLINE Digest digest_word(Word word, Word position_key) {
  Word x = word ^ position_key;
  x = DIGEST_MULTIPLY(x ^ (x >> 29),
                      0x7137449123ef65cdULL);  // A shift of 32 would line up two floats' signs.
  x = DIGEST_MULTIPLY(x ^ (x >> 32), 0xb5c0fbcfec4d3b2fULL);
  x ^= x >> 32;
  Word y = DIGEST_MULTIPLY(x, 0xe9b5dba58189dbbdULL);
  Digest lanes = {x, y ^ (y >> 32)};
  return lanes;
}

DIGEST_INLINE Word digest_position_key(Word word_index) { return (word_index + 1) * DIGEST_POSITION_STEP; }

// Counted once in each chunk, so that trailing zeros matter.
DIGEST_INLINE Digest digest_length(Word size) { return digest_word(size, 0); }

// A chunk's share of its region's digest. A region of one chunk has that chunk's digest.
DIGEST_INLINE Digest digest_weigh(Digest chunk, Word chunk_index) {
  Digest weight = digest_word(chunk_index, 0);
  Digest share = {chunk.low * (weight.low | 1), chunk.high * (weight.high | 1)};
  return share;
}

DIGEST_INLINE Word chunk_count(Word size) { return (size + CHUNK_BYTES - 1) / CHUNK_BYTES; }

// Chunks are counted from a region's end, so that all pointers into one allocation share them.
DIGEST_INLINE Word chunk_start(Word size, Word chunk_index) {
  Word padded = (size + 15) & ~15ULL;
  Word start = padded - (chunk_count(size) - chunk_index) * CHUNK_BYTES;
  return chunk_index == 0 ? 0 : start < size ? start : size;
}

#endif
