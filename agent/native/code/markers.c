#include "code/markers.h"

#include <stdio.h>

#include "actions/actions.h"
#include "base/lock.h"
#include "runtime/hooks.h"

enum { MAX_RANGES = 16, NAME_BYTES = 96 };

typedef struct {
  u64 id;
  char name[NAME_BYTES];
} Range;

// Pushed ranges belong to a thread, and started ones to the process.
static __thread char pushed[MAX_RANGES][NAME_BYTES];
static __thread size_t depth;
static Range started[MAX_RANGES];
static size_t started_count;

static void copy_name(char *place, const Call *call) {
  snprintf(place, NAME_BYTES, "%s", call->field.name ? (const char *)call->field.name : "");
}

u64 on_push_range(Call *call) {
  if (depth < MAX_RANGES) copy_name(pushed[depth], call);
  depth++;
  return call_real(call);
}

u64 on_pop_range(Call *call) {
  depth -= depth > 0;
  return call_real(call);
}

u64 on_start_range(Call *call) {
  u64 id = call_real(call);
  global_lock();
  if (started_count < MAX_RANGES) {
    started[started_count].id = id;
    copy_name(started[started_count++].name, call);
  }
  global_unlock();
  return id;
}

u64 on_stop_range(Call *call) {
  global_lock();
  for (size_t i = started_count; i--;) {
    if (started[i].id != call->field.value) continue;
    memmove(&started[i], &started[i + 1], (--started_count - i) * sizeof(Range));
    break;
  }
  global_unlock();
  return call_real(call);
}

static void add(Buffer *text, const char *name) {
  if (text->size) buffer_add_text(text, "/");
  buffer_add_text(text, name);
}

void markers_write(Buffer *text) {
  for (size_t i = 0; i < started_count; i++) add(text, started[i].name);
  for (size_t i = 0; i < least(depth, MAX_RANGES); i++) add(text, pushed[i]);
}
