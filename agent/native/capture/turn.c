#include "capture/turn.h"

#include <time.h>

#include "base/clock.h"
#include "base/lock.h"
#include "wire/channel.h"

static const u64 TURN_POLL = 20 * MILLISECOND;  // How often a waiting thread looks at the holder.
static const u64 HOLDER_GRACE =
    2000 * MILLISECOND;  // On top of the deadline, for a holder that shows no progress.

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static __thread int turns_held;           // A batch or a graph begins several ops at once.
static u64 holder_in_call_since;          // When it entered the program's call. 0 if it is not in one.
static u64 holder_steps;                  // Rises while the holder is getting on.
static u64 stalled_at_step = UINT64_MAX;  // Until it moves on from here, nobody waits for it again.

void turn_note_step(void) {
  if (turns_held) STORE(holder_steps, LOAD(holder_steps) + 1);
}

// A holder that waits for a slow disk is not stalled. It has the lock meanwhile, so this blocks, and then
// finds that the ring's head has moved.
static u64 holder_progress(void) {
  global_lock();
  u64 progress = LOAD(holder_steps) + channel->head;
  global_unlock();
  return progress;
}

static bool take_turn_soon(void) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_sec += (until.tv_nsec + TURN_POLL) / (1000 * MILLISECOND);
  until.tv_nsec = (until.tv_nsec + TURN_POLL) % (1000 * MILLISECOND);
  return pthread_mutex_timedlock(&turn, &until) == 0;
}

// Our waits in the holder have deadlines. But the program's call, or a signal handler, can block it for good,
// perhaps until this very thread goes on. So give up on a holder that is too long in the call, or silent.
bool turn_take(void) {
  for (u64 progress = 0, silence = 0; !turns_held && pthread_mutex_trylock(&turn);) {
    u64 since = LOAD(holder_in_call_since), steps = LOAD(holder_steps);
    if ((since && now() - since > channel->wait_ns) || steps == LOAD(stalled_at_step)) return false;
    if (take_turn_soon()) break;
    u64 before = progress;
    progress = holder_progress();
    silence = progress == before ? silence + TURN_POLL : 0;
    if (silence > channel->wait_ns + HOLDER_GRACE) STORE(stalled_at_step, steps);
  }
  turns_held++;
  turn_note_step();
  return true;
}

void turn_end(Op *op) {
  if (op->has_turn) turn_note_step();
  if (op->has_turn && --turns_held == 0) pthread_mutex_unlock(&turn);
  op->has_turn = false;
}

void turn_note_program_call(bool running) {
  if (turns_held) STORE(holder_in_call_since, running ? now() : 0);
}

void turn_forget(void) {
  turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  turns_held = 0;
  holder_in_call_since = 0;
}
