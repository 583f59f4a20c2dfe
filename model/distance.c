#include "distance.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { TILE = 512, LANES = 16 };   // Elements. All that is kept of a tile stays in the nearest cache.
enum { BYTE_COUNTED = 128 };       // So many flags can be added up in a byte.
enum { LINE = 64, AHEAD = 4096 };  // Bytes: of a cache line, and how far ahead they are asked for.

typedef struct {
  const char *a, *b;
  unsigned char *beyond;
  size_t first, count;  // The count is a multiple of LANES.
} Tile;

// Each is kept in several parts, so that the order of the additions is the same on any processor.
typedef struct {
  double apart[LANES], total[LANES], unmasked[LANES], along[LANES];
} Sums;

DIGEST_INLINE Word load(FloatFormat format, const char *elements, size_t index) {
  uint64_t wide;
  uint32_t word;
  uint16_t half;
  switch (float_bytes(format)) {
    case 8: return memcpy(&wide, elements + 8 * index, 8), wide;
    case 4: return memcpy(&word, elements + 4 * index, 4), word;
    case 2: return memcpy(&half, elements + 2 * index, 2), half;
    default: return (unsigned char)elements[index];
  }
}

DIGEST_INLINE void raise_to(double *largest, double value) {
  if (value > *largest) *largest = value;
}

#define Real float
#define Bits int32_t
#define Steps uint32_t
#define REAL_MAX FLT_MAX
#define NAMED(name) name##_in_float
#include "distance_tile.h"

#define Real double
#define Bits int64_t
#define Steps uint64_t
#define REAL_MAX DBL_MAX
#define NAMED(name) name##_in_double
#include "distance_tile.h"

DIGEST_INLINE void measure(const DistanceLimit *limit, Tile tile, Sums *sums, Distance *distance) {
  switch (limit->format) {  // So that each format gets a loop of its own.
#define CASE(FORMAT) \
  case FORMAT: return measure_in_float(FORMAT, limit, tile, sums, distance)
    case FLOAT_64:
      return measure_in_double(FLOAT_64, limit, tile, sums, distance);
      CASE(FLOAT_32);
      CASE(FLOAT_16);
      CASE(FLOAT_BF16);
      CASE(FLOAT_E4M3FN);
      CASE(FLOAT_E4M3FNUZ);
      CASE(FLOAT_E5M2);
      CASE(FLOAT_E5M2FNUZ);
  }
}

#ifdef __x86_64__
__attribute__((target("avx512f,avx512dq,avx512vl,avx512bw"))) static void measure_avx512(
    const DistanceLimit *limit, Tile tile, Sums *sums, Distance *distance) {
  measure(limit, tile, sums, distance);
}

__attribute__((target("avx2"))) static void measure_avx2(const DistanceLimit *limit, Tile tile, Sums *sums,
                                                         Distance *distance) {
  measure(limit, tile, sums, distance);
}
#endif

static void measure_vectorised(const DistanceLimit *limit, Tile tile, Sums *sums, Distance *distance) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
    return measure_avx512(limit, tile, sums, distance);
  if (__builtin_cpu_supports("avx2")) return measure_avx2(limit, tile, sums, distance);
#endif
  measure(limit, tile, sums, distance);
}

void hiptrace_distance(const DistanceLimit *limit, const char *a, const char *b, size_t count,
                       unsigned char *beyond, Distance *distance) {
  size_t width = float_bytes(limit->format), rest = count % LANES, whole = count - rest;
  Sums sums = {0};
  *distance = (Distance){0};
  for (size_t at = 0; at < whole; at += TILE) {
    Tile tile = {a + at * width, b + at * width, beyond + at, at, whole - at < TILE ? whole - at : TILE};
    measure_vectorised(limit, tile, &sums, distance);
  }
  if (rest) {  // Filled up with zeros, which change nothing.
    char x[LANES * sizeof(double)] = {0}, y[LANES * sizeof(double)] = {0};
    unsigned char flags[LANES] = {0};
    memcpy(x, a + whole * width, rest * width);
    memcpy(y, b + whole * width, rest * width);
    measure_vectorised(limit, (Tile){x, y, flags, whole, LANES}, &sums, distance);
    memcpy(beyond + whole, flags, rest);
  }
  for (size_t lane = 0; lane < LANES; lane++) {
    distance->apart += sums.apart[lane];
    distance->total += sums.total[lane];
    distance->unmasked += sums.unmasked[lane];
    distance->along += sums.along[lane];
  }
}

void hiptrace_distances(const DistanceLimit *limits, const char *a, const char *b, size_t rows, size_t count,
                        unsigned char *beyond, Distance *distances) {
  for (size_t row = 0; row < rows; row++) {
    size_t start = row * count * float_bytes(limits[row].format);
    hiptrace_distance(&limits[row], a + start, b + start, count, beyond + row * count, &distances[row]);
  }
}

DIGEST_INLINE unsigned char differs(const char *x, const char *y, size_t index, size_t size) {
  switch (size) {  // Compilers make no vector code of memcmp.
    case 1: return x[index] != y[index];
    case 2: return (uint16_t)load(FLOAT_16, x, index) != (uint16_t)load(FLOAT_16, y, index);
    case 4: return (uint32_t)load(FLOAT_32, x, index) != (uint32_t)load(FLOAT_32, y, index);
    case 8: return load(FLOAT_64, x, index) != load(FLOAT_64, y, index);
    default: return memcmp(x + index * size, y + index * size, size) != 0;
  }
}

DIGEST_INLINE void note_changes(Versions in, size_t count, size_t size, unsigned char *restrict written,
                                unsigned char *restrict hit, Changes *changes) {
  for (size_t first = 0; first < count; first += BYTE_COUNTED) {
    size_t stop = count - first < BYTE_COUNTED ? count : first + BYTE_COUNTED;
    // Old content that was kept lies in no cache, and the processor itself reads ahead only within a page.
    for (size_t at = first * size + AHEAD; at < stop * size + AHEAD && at < count * size; at += LINE)
      __builtin_prefetch(in.old_a + at), __builtin_prefetch(in.old_b + at);
    unsigned char either = 0, only_a = 0, only_b = 0;
    for (size_t i = first; i < stop; i++) {
      unsigned char in_a = differs(in.old_a, in.a, i, size), in_b = differs(in.old_b, in.b, i, size);
      unsigned char is_written = written[i] | in_a | in_b;
      unsigned char is_hit = is_written & differs(in.a, in.compared_b, i, size);
      written[i] = is_written, hit[i] = is_hit;
      either += is_written, only_a += is_hit & ~in_b, only_b += is_hit & ~in_a;
    }
    changes->written += either, changes->only_a += only_a, changes->only_b += only_b;
  }
}

DIGEST_INLINE void changes_by_size(Versions in, size_t count, size_t size, unsigned char *written,
                                   unsigned char *hit, Changes *changes) {
  switch (size) {
    case 1: return note_changes(in, count, 1, written, hit, changes);
    case 2: return note_changes(in, count, 2, written, hit, changes);
    case 4: return note_changes(in, count, 4, written, hit, changes);
    case 8: return note_changes(in, count, 8, written, hit, changes);
    default: return note_changes(in, count, size, written, hit, changes);
  }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void changes_avx2(Versions in, size_t count, size_t size,
                                                         unsigned char *written, unsigned char *hit,
                                                         Changes *changes) {
  changes_by_size(in, count, size, written, hit, changes);
}
#endif

void hiptrace_changes(const Versions *versions, size_t count, size_t size, unsigned char *written,
                      unsigned char *hit, Changes *changes) {
  *changes = (Changes){0};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return changes_avx2(*versions, count, size, written, hit, changes);
#endif
  changes_by_size(*versions, count, size, written, hit, changes);
}

DIGEST_INLINE int are_all_set(const unsigned char *flags) {
  Word words[LANES / sizeof(Word)], all = ~0ULL;
  memcpy(words, flags, LANES);
  for (size_t i = 0; i < LANES / sizeof(Word); i++) all &= words[i];
  return all == 0x0101010101010101;
}

DIGEST_INLINE size_t pick(const char *elements, const unsigned char *chosen, size_t count, size_t size,
                          char *picked) {
  size_t kept = 0;
  for (size_t at = 0; at < count;) {
    size_t stop = count - at < LANES ? count : at + LANES;
    if (stop - at == LANES && are_all_set(chosen + at)) {
      memcpy(picked + kept * size, elements + at * size, LANES * size);
      kept += LANES, at = stop;
    }
    for (; at < stop; at++) {  // The next overwrites one that is not chosen. A branch would be mispredicted.
      memcpy(picked + kept * size, elements + at * size, size);
      kept += chosen[at] != 0;
    }
  }
  return kept;
}

size_t hiptrace_pick(const char *elements, const unsigned char *chosen, size_t count, size_t size,
                     char *picked) {
  switch (size) {  // So that the usual sizes are copied without a call.
    case 1: return pick(elements, chosen, count, 1, picked);
    case 2: return pick(elements, chosen, count, 2, picked);
    case 4: return pick(elements, chosen, count, 4, picked);
    case 8: return pick(elements, chosen, count, 8, picked);
    default: return pick(elements, chosen, count, size, picked);
  }
}
