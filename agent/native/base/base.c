#include "base/base.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "wire/channel.h"

static void *reserve;

void keep_memory_reserve(void) {
  if (!LOAD(reserve)) STORE(reserve, malloc(4 << 20));
}

void *reallocate(void *old, size_t size) {
  void *fresh;
  while (!(fresh = realloc(old, size ? size : 1))) {
    channel_abandon("the process is out of memory");
    free(__atomic_exchange_n(&reserve, NULL, __ATOMIC_ACQ_REL));
    sleep_for(MILLISECOND);
  }
  return fresh;
}

void *allocate_zeroed(size_t size) { return memset(reallocate(NULL, size), 0, size); }

void *duplicate(const void *bytes, size_t size) {
  void *copy = reallocate(NULL, size);
  return size ? memcpy(copy, bytes, size) : copy;
}

bool read_safely(void *into, u64 address, size_t size) {
  struct iovec local = {into, size}, remote = {(void *)address, size};
  ssize_t read = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
  if (read < 0 && (errno == EPERM || errno == ENOSYS)) return memcpy(into, (const void *)address, size);
  return read == (ssize_t)size;
}

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  bool started = pthread_create(thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  return started;
}

u64 now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

void sleep_for(u64 nanoseconds) { nanosleep(&(struct timespec){.tv_nsec = (long)nanoseconds}, NULL); }

u64 pace(Pacer *pacer) {
  u64 time = now();
  if (pacer->last) pacer->waited += least(time - pacer->last, 100 * MILLISECOND);
  pacer->last = time;
  if (pacer->waited < MILLISECOND / 2)
    sched_yield();
  else
    sleep_for(least(pacer->waited / 16, MILLISECOND));
  return pacer->waited;
}

void buffer_grow(Buffer *buffer, size_t extra) {
  buffer->capacity = most(256, most(2 * buffer->capacity, buffer->size + extra));
  buffer->bytes = reallocate(buffer->bytes, buffer->capacity);
}

void buffer_free(Buffer *buffer) {
  free(buffer->bytes);
  *buffer = (Buffer){0};
}

void buffer_splice(Buffer *buffer, size_t start, size_t removed, const void *added, size_t added_size) {
  size_t rest = buffer->size - start - removed;
  if (!removed && !added_size) return;
  buffer_extend(buffer, added_size);
  if (added_size != removed)
    memmove(buffer->bytes + start + added_size, buffer->bytes + start + removed, rest);
  if (added_size) memcpy(buffer->bytes + start, added, added_size);
  buffer->size -= removed;
}

size_t count_below(const Buffer *items, size_t item_size, u64 key) {
  size_t low = 0, high = items->size / item_size;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (word_at(items->bytes + middle * item_size) < key)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

void buffer_print(Buffer *buffer, const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  int size = vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (size > 0) buffer_add(buffer, text, least(size, sizeof text - 1));
}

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
