#include <string.h>

#include "digest_host.h"

DIGEST_INLINE Digest sum_words(const char *bytes, size_t count) {
  Word low = 0, high = 0, key = 0;
  for (size_t i = 0; i < count; i++) {
    Word word;
    memcpy(&word, bytes + 8 * i, 8);
    key += DIGEST_POSITION_STEP;
    Digest lanes = digest_word(word, key);
    low += lanes.low;
    high += lanes.high;
  }
  return (Digest){low, high};
}

#ifdef __x86_64__
// `sum_vectorised` picks one. With target_clones the loader would, before a sanitizer's runtime is ready.
__attribute__((target("avx512f,avx512dq,avx512vl"))) static Digest sum_avx512(const char *bytes,
                                                                              size_t count) {
  return sum_words(bytes, count);
}

__attribute__((target("avx2"))) static Digest sum_avx2(const char *bytes, size_t count) {
  return sum_words(bytes, count);
}
#endif

static Digest sum_vectorised(const char *bytes, size_t count) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq")) return sum_avx512(bytes, count);
  if (__builtin_cpu_supports("avx2")) return sum_avx2(bytes, count);
#endif
  return sum_words(bytes, count);
}

static Digest add(Digest a, Digest b) { return (Digest){a.low + b.low, a.high + b.high}; }

Digest hiptrace_digest_chunk(const void *bytes, size_t size) {
  Digest sum = add(sum_vectorised(bytes, size / 8), digest_length(size));
  if (size % 8) {
    Word last = 0;
    memcpy(&last, (const char *)bytes + size - size % 8, size % 8);
    sum = add(sum, digest_word(last, digest_position_key(size / 8)));
  }
  return sum;
}

Digest hiptrace_digest_join(const Digest *chunks, size_t count) {
  Digest sum = {0, 0};
  for (size_t i = 0; i < count; i++) sum = add(sum, digest_weigh(chunks[i], i));
  return sum;
}

Digest hiptrace_digest_region(const void *bytes, size_t size) {
  Digest sum = {0, 0};
  for (size_t i = 0; i < chunk_count(size); i++) {
    size_t start = chunk_start(size, i), stop = chunk_start(size, i + 1);
    sum = add(sum, digest_weigh(hiptrace_digest_chunk((const char *)bytes + start, stop - start), i));
  }
  return sum;
}
