#include "base/lock.h"

enum { LOCK_TRIES = 500 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool holds_lock;

void global_lock(void) {
  // It is mostly held for microseconds, so spin first: going to sleep would cost more.
  int tries = 0;
  while (pthread_mutex_trylock(&lock) && ++tries < LOCK_TRIES) continue;
  if (tries == LOCK_TRIES) pthread_mutex_lock(&lock);
  holds_lock = true;
}

void global_unlock(void) {
  holds_lock = false;
  pthread_mutex_unlock(&lock);
}

bool global_lock_is_mine(void) { return holds_lock; }

u64 pace_unlocked(Pacer *pacer) {
  global_unlock();
  u64 waited = pace(pacer);
  global_lock();
  return waited;
}

int global_lock_outside_hook(void) {
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  global_lock();
  return cancel_state;
}

void global_unlock_outside_hook(int cancel_state) {
  global_unlock();
  pthread_setcancelstate(cancel_state, NULL);
}
