// The Python frames of the calling thread, where the program runs in CPython.
#pragma once

#include "base/buffer.h"

typedef struct {
  const char *code, *file;
  int64_t offset;
} PythonFrame;

void interpreter_find(void);  // Takes the loader's lock, so not with the global one.
size_t interpreter_frames(PythonFrame *frames, size_t capacity);
void interpreter_pack(Buffer *out, const PythonFrame *frames, size_t count);
