#include "base/heap.h"

#include "base/clock.h"

static void *reserve;
static void (*on_exhaustion)(void);

void heap_on_exhaustion(void (*end_recording)(void)) { STORE(on_exhaustion, end_recording); }

void heap_keep_reserve(void) {
  if (!LOAD(reserve)) STORE(reserve, malloc(4 << 20));
}

void *reallocate(void *old, size_t size) {
  void *fresh;
  while (!(fresh = realloc(old, size ? size : 1))) {
    void (*end_recording)(void) = LOAD(on_exhaustion);
    if (end_recording) end_recording();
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

char *duplicate_text(const char *text) { return duplicate(text, strlen(text) + 1); }
