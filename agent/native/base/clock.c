#include "base/clock.h"

#include <sched.h>
#include <time.h>

u64 now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

void sleep_for(u64 nanoseconds) { nanosleep(&(struct timespec){.tv_nsec = (long)nanoseconds}, NULL); }

u64 pace(Pacer *pacer) {
  u64 time = now();
  // A longer round means that the process was suspended, as by a debugger. That must not use up a deadline.
  if (pacer->last) pacer->waited += least(time - pacer->last, 100 * MILLISECOND);
  pacer->last = time;
  if (pacer->waited < MILLISECOND / 2)
    sched_yield();
  else
    sleep_for(least(pacer->waited / 16, MILLISECOND));  // So a wait overshoots by a sixteenth at most.
  return pacer->waited;
}
