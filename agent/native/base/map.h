// A hash map of words. All zeros is an empty one.
#pragma once

#include "base/base.h"

// From non-zero keys to non-zero values.
typedef struct {
  struct MapEntry {
    u64 key, value;
  } *entries;
  size_t capacity, used;
} Map;

u64 map_get(const Map *map, u64 key);
u64 map_put(Map *map, u64 key, u64 value);  // Returns the old value. A value of 0 removes the key.
void map_clear(Map *map, void (*release)(void *value));  // `release` may be NULL.
