#include "base/lock.h"

// It is mostly held for microseconds. Waking a thread that has gone to sleep takes up to this long in a VM.
enum { SPIN_NANOSECONDS = 100000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool holds_lock;
static bool is_taken;  // For spinning on, which unlike trying does not slow the holder.

static void lock_when_free(void) {
  for (u64 start = now(); now() - start < SPIN_NANOSECONDS;)
    if (!LOAD(is_taken) && !pthread_mutex_trylock(&lock)) return;
  pthread_mutex_lock(&lock);
}

void global_lock(void) {
  if (pthread_mutex_trylock(&lock)) lock_when_free();
  STORE(is_taken, true);
  holds_lock = true;
}

void global_unlock(void) {
  holds_lock = false;
  STORE(is_taken, false);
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
