#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/heap.h"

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

void buffer_print(Buffer *buffer, const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  int size = vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (size > 0) buffer_add(buffer, text, least(size, sizeof text - 1));
}
