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
// The 12 of 3.12. 0 if there is no Python, and -1 if its frames cannot be read.
int interpreter_release(void);

// A frame whose function has a first argument. The frame keeps that object alive.
typedef struct {
  const char *code, *self;
} PythonMethod;

const void *interpreter_newest_frame(void);
// Innermost first, from the frames that are newer than `oldest`.
size_t interpreter_methods(PythonMethod *methods, size_t capacity, const void *oldest);
bool interpreter_is_named(const PythonMethod *method, const char *name);
bool interpreter_takes_self(const PythonMethod *method);  // Otherwise it is a plain function.
bool interpreter_is_a(const char *object, const char *class_name);
u64 interpreter_fingerprint(const char *object);  // Tells it from most others that have had its address.
