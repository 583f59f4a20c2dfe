#include "base/map.h"

#include "base/heap.h"

static struct MapEntry *place_of(const Map *map, u64 key) {
  size_t index = hash_step(0, key);
  while (map->entries[index &= map->capacity - 1].key && map->entries[index].key != key) index++;
  return &map->entries[index];
}

// Removed keys keep their place until the next rebuild.
static void rebuild(Map *map) {
  size_t live = 0, capacity = 16;
  for (size_t i = 0; i < map->capacity; i++) live += map->entries[i].value != 0;
  while (capacity < 4 * live) capacity *= 2;
  Map fresh = {allocate_zeroed(capacity * sizeof *map->entries), capacity, live};
  for (size_t i = 0; i < map->capacity; i++)
    if (map->entries[i].value) *place_of(&fresh, map->entries[i].key) = map->entries[i];
  free(map->entries);
  *map = fresh;
}

u64 map_get(const Map *map, u64 key) { return map->capacity ? place_of(map, key)->value : 0; }

u64 map_put(Map *map, u64 key, u64 value) {
  if (!key || (!value && !map_get(map, key))) return 0;
  if (2 * map->used >= map->capacity) rebuild(map);
  struct MapEntry *entry = place_of(map, key);
  u64 old = entry->value;
  map->used += !entry->key;
  *entry = (struct MapEntry){key, value};
  return old;
}

void map_clear(Map *map, void (*release)(void *value)) {
  for (size_t i = 0; release && i < map->capacity; i++)
    if (map->entries[i].value) release((void *)map->entries[i].value);
  free(map->entries);
  *map = (Map){0};
}
