// A run of bytes that grows, also used as an array. All zeros is an empty one. Growing may move it.
#pragma once

#include "base/base.h"

typedef struct {
  char *bytes;
  size_t size, capacity;
} Buffer;

void buffer_grow(Buffer *buffer, size_t extra);
void buffer_free(Buffer *buffer);
// Replaces `removed` bytes at `start` with `added`.
void buffer_splice(Buffer *buffer, size_t start, size_t removed, const void *added, size_t added_size);
// The text is cut at 511 bytes.
void buffer_print(Buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Returns the new bytes, which are not cleared.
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

// How many items of a sorted array start with a word below `key`. Each pointer of a launch takes several such
// searches, so no branch depends on the keys: half of those would be mispredicted.
static inline size_t count_below(const Buffer *items, size_t item_size, u64 key) {
  size_t low = 0, count = items->size / item_size;
  for (; count > 1; count -= count / 2)
    low += count / 2 & -(size_t)(word_at(items->bytes + (low + count / 2) * item_size) < key);
  return low + (count && word_at(items->bytes + low * item_size) < key);
}
