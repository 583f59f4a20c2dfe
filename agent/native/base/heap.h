// The agent's own heap memory. Running out of it must not crash the program, so these never return NULL.
// They end the recording, free a reserve that lets the current call finish, and try until they succeed.
#pragma once

#include "base/base.h"

void *reallocate(void *old, size_t size);
void *allocate_zeroed(size_t size);
void *duplicate(const void *bytes, size_t size);
char *duplicate_text(const char *text);

void heap_keep_reserve(void);
// `end_recording` is called after each failure, with or without any lock, and must not allocate.
void heap_on_exhaustion(void (*end_recording)(void));
