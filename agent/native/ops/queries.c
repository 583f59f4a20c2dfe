#include "ops/queries.h"

#include "base/map.h"
#include "wire/session.h"

enum { MAX_REMEMBERED = 1 << 16 };

static u64 work = 1;
static Map answered;  // What `work` was when each last succeeded.

void queries_note_work(void) { work++; }

bool queries_note_success(const Call *call, int device) {
  // The null and per-thread handles mean other streams on another device or thread.
  u64 key = hash_step(hash_step(call->field.event ?: call->field.stream, device), pthread_self());
  if (answered.used > MAX_REMEMBERED) map_clear(&answered, NULL);
  return map_put(&answered, hash_step(key, session_generation) | 1, work) != work;
}
