// What every file of the agent uses.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/schema.h"
#include "sketch_host.h"

typedef uint64_t u64;

#define LENGTH(array) (sizeof(array) / sizeof *(array))
// For a variable that another thread, or the recorder, uses without the lock.
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define MILLISECOND 1000000ULL  // All times are in nanoseconds.

static inline u64 least(u64 a, u64 b) { return a < b ? a : b; }
static inline u64 most(u64 a, u64 b) { return a > b ? a : b; }
static inline bool same_digest(Digest a, Digest b) { return a.low == b.low && a.high == b.high; }

// `place` need not be aligned.
static inline u64 word_at(const void *place) {
  u64 word;
  memcpy(&word, place, sizeof word);
  return word;
}

// Callers add `| 1` to make a key for a Map, which cannot be 0.
static inline u64 hash_step(u64 hash, u64 word) { return digest_word(word, digest_position_key(hash)).low; }
static inline u64 hash_text(u64 hash, const char *text) {
  return hash_step(hash, hiptrace_digest_chunk(text, strlen(text)).high);
}
