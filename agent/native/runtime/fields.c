#include "runtime/fields.h"

#include <stdio.h>

#include "base/buffer.h"

#define FIELD_ENTRY(name) {#name, offsetof(Fields, name)},
static const struct {
  const char *name;
  unsigned short offset;
} field_names[] = {FIELDS(FIELD_ENTRY)};

bool signature_parse(Signature *signature, const char *text) {
  Buffer sources = {0};
  char name[32];
  unsigned from, slot, offset, bytes;
  for (int used; sscanf(text, " %31[a-z_]:%u:%u:%u:%u%n", name, &from, &slot, &offset, &bytes, &used) == 5;
       text += used) {
    size_t i = 0;
    while (i < LENGTH(field_names) && strcmp(field_names[i].name, name)) i++;
    if (i == LENGTH(field_names) || slot >= ARGUMENT_SLOTS) break;
    *APPEND(sources, FieldSource) = (FieldSource){field_names[i].offset, slot, bytes, from, offset};
  }
  signature->sources = ITEMS(sources, FieldSource);
  signature->count = COUNT(sources, FieldSource);
  return !*text;
}
