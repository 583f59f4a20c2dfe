// Memory, time and containers. Nothing here locks.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/schema.h"
#include "digest_host.h"

typedef uint64_t u64;

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define MILLISECOND 1000000ULL

static inline u64 least(u64 a, u64 b) { return a < b ? a : b; }
static inline u64 most(u64 a, u64 b) { return a > b ? a : b; }
static inline bool same_digest(Digest a, Digest b) { return a.low == b.low && a.high == b.high; }

static inline u64 word_at(const void *place) {
  u64 word;
  memcpy(&word, place, sizeof word);
  return word;
}

static inline u64 hash_step(u64 hash, u64 word) { return digest_word(word, hash).low; }

// These never return NULL: out of memory, they give up the recording to free a reserve.
void *reallocate(void *old, size_t size);
void *allocate_zeroed(size_t size);
void *duplicate(const void *bytes, size_t size);
void keep_memory_reserve(void);

// Copies memory that may not be the host's after all. The kernel reads it, so that it cannot crash us.
bool read_safely(void *into, u64 address, size_t size);

// The thread takes none of the program's signals.
bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

u64 now(void);
void sleep_for(u64 nanoseconds);

// Paces a polling loop: yields at first, then sleeps ever longer. Returns the time since the first
// call, leaving out any stretch in which the process was suspended.
typedef struct {
  u64 last, waited;
} Pacer;
u64 pace(Pacer *pacer);

typedef struct {
  char *bytes;
  size_t size, capacity;
} Buffer;

void buffer_grow(Buffer *buffer, size_t extra);
void buffer_free(Buffer *buffer);
void buffer_splice(Buffer *buffer, size_t start, size_t removed, const void *added, size_t added_size);
void buffer_print(Buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline void *buffer_extend(Buffer *buffer, size_t size) {
  if (buffer->size + size > buffer->capacity || !buffer->bytes) buffer_grow(buffer, size);
  buffer->size += size;
  return buffer->bytes + buffer->size - size;
}

static inline void buffer_add(Buffer *buffer, const void *bytes, size_t size) {
  if (size) memcpy(buffer_extend(buffer, size), bytes, size);
}

static inline void buffer_add_text(Buffer *buffer, const char *text) {
  buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_number(Buffer *buffer, u64 number) {
  char digits[20], *first = digits + sizeof digits;
  do *--first = (char)('0' + number % 10);
  while (number /= 10);
  buffer_add(buffer, first, digits + sizeof digits - first);
}

// A buffer as an array of one type.
#define ITEMS(buffer, Type) ((Type *)(buffer).bytes)
#define COUNT(buffer, Type) ((buffer).size / sizeof(Type))
#define APPEND(buffer, Type) ((Type *)memset(buffer_extend(&(buffer), sizeof(Type)), 0, sizeof(Type)))

#define FOR_EACH(Type, item, buffer) \
  for (Type *item = ITEMS(buffer, Type); item && item < ITEMS(buffer, Type) + COUNT(buffer, Type); item++)

// How many items of a sorted array start with a word below `key`.
size_t count_below(const Buffer *items, size_t item_size, u64 key);

// From non-zero keys to non-zero values.
typedef struct {
  struct MapEntry {
    u64 key, value;
  } *entries;
  size_t capacity, used;
} Map;

u64 map_get(const Map *map, u64 key);
u64 map_put(Map *map, u64 key, u64 value);  // Returns the old value. A value of 0 removes the key.
void map_clear(Map *map, void (*release)(void *value));
