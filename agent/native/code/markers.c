#include "code/markers.h"

#include <stdio.h>

enum { MAX_RANGES = 16, NAME_BYTES = 96 };

typedef struct {
  u64 id;
  char name[NAME_BYTES];
} Range;

static __thread char pushed[MAX_RANGES][NAME_BYTES];
static __thread size_t depth;
static Range started[MAX_RANGES];
static size_t started_count;

static void copy_name(char *place, const char *name) { snprintf(place, NAME_BYTES, "%s", name ? name : ""); }

void markers_push(const char *name) {
  if (depth < MAX_RANGES) copy_name(pushed[depth], name);
  depth++;
}

void markers_pop(void) { depth -= depth > 0; }

void markers_start(u64 id, const char *name) {
  if (started_count == MAX_RANGES) return;
  started[started_count].id = id;
  copy_name(started[started_count++].name, name);
}

void markers_stop(u64 id) {
  for (size_t i = started_count; i--;) {
    if (started[i].id != id) continue;
    memmove(&started[i], &started[i + 1], (--started_count - i) * sizeof(Range));
    break;
  }
}

static void add(Buffer *text, const char *name) {
  if (text->size) buffer_add_text(text, "/");
  buffer_add_text(text, name);
}

void markers_write(Buffer *text) {
  for (size_t i = 0; i < started_count; i++) add(text, started[i].name);
  for (size_t i = 0; i < least(depth, MAX_RANGES); i++) add(text, pushed[i]);
}
