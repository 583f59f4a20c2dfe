#include "code/markers.h"

#include <stdio.h>

enum { MAX_RANGES = 16 };

typedef struct {
  u64 key;  // A pushed range's domain, or a started one's id.
  char name[MARKER_BYTES];
} Range;

static __thread Range pushed[MAX_RANGES];
static __thread size_t depth;  // It also counts those for which there was no room.
static Range started[MAX_RANGES];
static size_t started_count;

static void open_range(Range *range, u64 key, const char *name) {
  range->key = key;
  snprintf(range->name, MARKER_BYTES, "%s", name ? name : "");
}

static void close_last(Range *ranges, size_t *count, u64 key) {
  for (size_t i = *count; i--;) {
    if (ranges[i].key != key) continue;
    memmove(&ranges[i], &ranges[i + 1], (--*count - i) * sizeof(Range));
    break;
  }
}

void markers_push(u64 domain, const char *name) {
  if (depth < MAX_RANGES) open_range(&pushed[depth], domain, name);
  depth++;
}

void markers_pop(u64 domain) {
  if (depth > MAX_RANGES)
    depth--;
  else
    close_last(pushed, &depth, domain);
}

void markers_start(u64 id, const char *name) {
  if (started_count < MAX_RANGES) open_range(&started[started_count++], id, name);
}

void markers_stop(u64 id) { close_last(started, &started_count, id); }

static void add(Buffer *text, const char *name) {
  if (text->size) buffer_add_text(text, "/");
  buffer_add_text(text, name);
}

void markers_write(Buffer *text) {
  for (size_t i = 0; i < started_count; i++) add(text, started[i].name);
  for (size_t i = 0; i < least(depth, MAX_RANGES); i++) add(text, pushed[i].name);
}
