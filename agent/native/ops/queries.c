#include "ops/queries.h"

#include "wire/session.h"

// Each thread has its own, since the null and per-thread handles mean other streams to other threads.
static __thread struct {
  u64 key, work;
} answered[64];
static u64 work = 1;

void queries_note_work(void) { work++; }

bool queries_tell_news(const Call *call, int device) {
  u64 key = hash_step(hash_step(call->field.event ?: call->field.stream, device), session_generation);
  size_t place = key % LENGTH(answered);
  if (answered[place].key == key && answered[place].work == work) return false;
  answered[place].key = key;
  answered[place].work = work;
  return true;
}
