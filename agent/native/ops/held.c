#include "ops/held.h"

#include <sched.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/system.h"
#include "capture/slots.h"
#include "ops/sending.h"
#include "wire/channel.h"

enum { MAX_HELD_OPS = 32768 };
enum { IDLE_ROUNDS = 1000 };  // Of a millisecond each. The thread then ends, until it is needed again.

static Op *first_held, *last_held;
static u64 held_count;
static bool has_thread, registered_exit;
static bool stalled;  // A wait has run out. Nobody waits again until an op has finished.

static void finish_first(void) {
  Op *op = first_held;
  slots_read(op);
  first_held = op->next;
  op_finish(op);
  STORE(held_count, held_count - 1);
  STORE(stalled, false);
}

// It only reads pinned memory and never calls the runtime, so the program cannot notice it there.
static void *send_in_background(void *unused) {
  for (int idle = 0;;) {
    global_lock();
    bool finished = first_held && slots_have_landed(first_held);
    if (finished) finish_first();
    idle = first_held || finished ? 0 : idle + 1;
    if (idle == IDLE_ROUNDS) break;
    global_unlock();
    if (finished)
      sched_yield();  // Lets a launching thread take the lock.
    else
      sleep_for(MILLISECOND);
  }
  has_thread = false;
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

bool held_add(Op *op) {
  bool has_slots = false;
  FOR_EACH (Operand, operand, op->operands) has_slots |= operand->slot[BEFORE] || operand->slot[AFTER];
  // An op without digests is held behind the others, so that rows stay in order, unless there is no room.
  if (!has_slots && (!first_held || held_count >= MAX_HELD_OPS)) return false;
  *(first_held ? &last_held->next : &first_held) = op;
  last_held = op;
  STORE(held_count, held_count + 1);
  pthread_t thread;
  if (!has_thread && (has_thread = start_thread(&thread, send_in_background, NULL))) pthread_detach(thread);
  // Registered after the runtime's own handlers, so that it runs before they tear the device down.
  if (!registered_exit) registered_exit = atexit(held_drain) == 0;
  return true;
}

void held_send_landed(void) {
  while (first_held && slots_have_landed(first_held)) finish_first();
}

void held_drain(void) {
  Pacer pacer = {0};
  for (u64 left, before = 0; (left = LOAD(held_count)) && !LOAD(stalled); before = left) {
    if (left < before) pacer.waited = 0;  // The deadline is for each op.
    if (pace(&pacer) > channel->wait_ns) STORE(stalled, true);
  }
}

void held_flush(void) {
  held_drain();
  global_lock();
  while (first_held) finish_first();
  slots_end_sharing();
  global_unlock();
}

void held_forget(void) {
  first_held = NULL;
  held_count = 0;
  has_thread = stalled = false;
  slots_forget();
}
