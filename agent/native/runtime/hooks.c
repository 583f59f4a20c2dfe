// The script adds one at a time, while any thread may read.
#include "runtime/hooks.h"

static const Hook *layouts;

void layout_add(Hook *layout) {
  layout->next_layout = layouts;
  STORE(layouts, layout);
}

const Hook *layout_named(const Runtime *runtime, const char *name) {
  for (const Hook *layout = LOAD(layouts); layout; layout = layout->next_layout)
    if (layout->runtime == runtime && !strcmp(layout->name, name)) return layout;
  return NULL;
}

void layout_decode(const Hook *layout, const void *structure, Fields *fields) {
  const u64 arguments[ARGUMENT_SLOTS] = {(u64)structure};
  signature_decode(&layout->signature, arguments, fields);
}
