#include "ops/held.h"

#include <sched.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/system.h"
#include "capture/cells.h"
#include "capture/slots.h"
#include "capture/sweeping.h"
#include "capture/trust.h"
#include "ops/postponed.h"
#include "ops/sending.h"
#include "runtime/guard.h"
#include "wire/channel.h"

enum { MAX_HELD_OPS = 32768 };
enum { IDLE_ROUNDS = 1000 };  // Of a millisecond each. The thread then ends, until it is needed again.
enum { IDLE_PAUSE = 10 * MILLISECOND };  // Between its rounds after those, while sweeps are owed.

static Op *first_held, *last_held;
static u64 held_count;
static bool has_thread, registered_exit, sweeps_wanted;
static bool past_exit;  // The runtime's own exit handlers come next, after which it must not be called.
static bool stalled;    // A wait has run out. Nobody waits again until an op has finished.

static void finish_first(void) {
  Op *op = first_held;
  slots_read(op);
  first_held = op->next;
  op_finish(op);
  STORE(held_count, held_count - 1);
  STORE(stalled, false);
}

// Mostly it only reads pinned memory. The last sweeps are made here because the program may end in a signal
// handler, where no call to the runtime is safe.
static void *send_in_background(void *unused) {
  inside_agent = true;
  for (int idle = 0;;) {
    global_lock();
    bool finished = first_held && slots_have_landed(first_held);
    if (finished) finish_first();
    if (!finished) postponed_flush_if_due();
    if (!first_held && LOAD(sweeps_wanted)) {
      sweeping_do_all();
      global_unlock();
      cells_settle_all();
      global_lock();
      STORE(sweeps_wanted, false);
    }
    idle = first_held || finished ? 0 : least(idle + 1, IDLE_ROUNDS);
    if (idle == IDLE_ROUNDS && !trust_owed_by(0, UINT64_MAX) && !(channel && channel->unverified)) break;
    global_unlock();
    if (finished)
      sched_yield();  // Lets a launching thread take the lock.
    else
      sleep_for(idle < IDLE_ROUNDS ? MILLISECOND : IDLE_PAUSE);
  }
  STORE(has_thread, false);
  global_unlock();
  return unused;
}

static bool has_room(const Op *op, bool for_sketches) {
  return held_count < MAX_HELD_OPS && slots_suffice(op, for_sketches);
}

// Waits until earlier ops have run. Behind a kernel that is stuck, the op goes on without sketches. So it
// does if the slots are taken by its own graph, which has yet to be launched.
bool held_wait_for_room(const Op *op) {
  for (Pacer pacer = {0}; !has_room(op, true) && !stalled && (first_held || !op->gathered);)
    if (pace_unlocked(&pacer) > channel->wait_ns) STORE(stalled, true);
  return has_room(op, false);
}

static void drain_at_exit(void) {
  postponed_close();
  trust_close();
  held_drain();
  STORE(past_exit, true);
}

void held_start_sender(void) {
  pthread_t thread;
  if (!has_thread && (has_thread = start_thread(&thread, send_in_background, NULL))) pthread_detach(thread);
}

bool held_add(Op *op) {
  // An op without digests is held behind the others, so that rows stay in order, unless there is no room.
  if (!slots_are_held_by(op) && (!first_held || held_count >= MAX_HELD_OPS)) return false;
  *(first_held ? &last_held->next : &first_held) = op;
  last_held = op;
  STORE(held_count, held_count + 1);
  held_start_sender();
  // Registered after the runtime's own handlers, so that it runs before they tear the device down.
  if (!registered_exit) registered_exit = atexit(drain_at_exit) == 0;
  return true;
}

void held_send_landed(void) {
  while (first_held && slots_have_landed(first_held)) finish_first();
}

void held_drain(void) {
  if (global_lock_is_mine()) return;  // A signal has interrupted us, and the sender can do nothing.
  Pacer pacer = {0};
  for (u64 left, before = 0; (left = LOAD(held_count)) && !LOAD(stalled); before = left) {
    if (left < before) pacer.waited = 0;  // The deadline is for each op.
    if (pace(&pacer) > channel->wait_ns) STORE(stalled, true);
  }
  if (LOAD(stalled) || LOAD(past_exit) || !LOAD(has_thread) || !LOAD(channel) || !LOAD(channel->unverified))
    return;
  STORE(sweeps_wanted, true);
  for (pacer = (Pacer){0}; LOAD(sweeps_wanted) && LOAD(has_thread) && pace(&pacer) <= channel->wait_ns;)
    continue;
  STORE(sweeps_wanted, false);
}

void held_flush(void) {
  held_drain();
  global_lock();
  postponed_forget();
  while (first_held) finish_first();
  slots_end_sharing();
  trust_drop(NULL, 0, UINT64_MAX);
  global_unlock();
}

void held_forget(void) {
  first_held = NULL;
  held_count = 0;
  has_thread = stalled = sweeps_wanted = false;
  postponed_forget();
  slots_forget();
  trust_reset();
}
