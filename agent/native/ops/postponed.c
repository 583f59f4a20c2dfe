#include "ops/postponed.h"

#include "base/lock.h"
#include "capture/slots.h"
#include "capture/workspace.h"
#include "runtime/guard.h"
#include "wire/channel.h"

enum { CALM_OPS = 8 };                // In one stream. Between several, little could be joined.
enum { PATIENCE = 2 * MILLISECOND };  // Of the sender.

static enum { NOTHING, WAITING, BEING_QUEUED } state;
static Op *owner;  // It is held until they land. NULL once it has been given up on.
static Op queuer;  // Its runtime, workspace and stream, which may outlast it.
static Buffer regions;
static unsigned calm;
static bool closed;

static bool is_same_queue(const Op *op) {
  return op->workspace == queuer.workspace && op->stream == queuer.stream;
}

// Otherwise the host may see the launch's writes, or the memory may go, with no call that flushes.
static bool stays_on_device(const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    if (!block_is_private(operand->block) || !block_goes_seen(operand->block)) return false;
  return true;
}

bool postponed_offer(Op *op) {
  if (state != NOTHING) return false;
  calm = is_same_queue(op) ? least(calm + 1, CALM_OPS) : 0;
  queuer.runtime = op->runtime;
  queuer.workspace = op->workspace;
  queuer.stream = op->stream;
  if (calm < CALM_OPS || LOAD(closed) || channel->thorough || !op->is_plain_launch || !op->regions.size ||
      op->stream == STREAM_PER_THREAD || !stays_on_device(op))
    return false;
  owner = op;
  queuer.start = now();
  regions.size = 0;
  buffer_add(&regions, op->regions.bytes, op->regions.size);
  STORE(state, WAITING);
  return true;
}

// Needs the lock, and lets go of it meanwhile. Returns how many of the next op's regions were queued too.
static size_t queue(Op *next) {
  size_t own = COUNT(regions, JobRegion);
  if (next) buffer_add(&regions, next->regions.bytes, next->regions.size);
  STORE(state, BEING_QUEUED);
  global_unlock();
  size_t queued = workspace_digest(&queuer, ITEMS(regions, JobRegion), COUNT(regions, JobRegion), false);
  global_lock();
  if (queued < own) slots_end_sharing();
  for (size_t i = queued; i < own; i++) {
    if (owner) slots_withdraw(owner, AFTER, ITEMS(regions, JobRegion)[i].slot);
    if (next) slots_withdraw(next, BEFORE, ITEMS(regions, JobRegion)[i].slot);
  }
  STORE(state, NOTHING);
  return queued - least(queued, own);
}

// Needs the lock. Only the sender may change its context, and a program that needs it to would be slow.
static void flush(void) {
  for (Pacer pacer = {0}; state != NOTHING && owner;) {
    if (state == WAITING && workspace_is_current(queuer.workspace)) {
      queue(NULL);
      continue;
    }
    if (state == WAITING) STORE(closed, true);
    if (pace_unlocked(&pacer) <= channel->wait_ns || state == NOTHING || !owner) continue;
    // A full queue may wait for a kernel that waits for this very call.
    owner->gaps |= GAP_NOT_WAITED;
    owner = NULL;
    STORE(closed, true);
  }
}

void postponed_flush(void) {
  if (LOAD(state) == NOTHING) return;
  global_lock();
  flush();
  global_unlock();
}

size_t postponed_queue_with(Op *op) {
  size_t count = COUNT(op->regions, JobRegion);
  if (LOAD(state) != NOTHING) {
    global_lock();
    bool joins = state == WAITING && is_same_queue(op) && !op->gathered;
    size_t queued = joins ? queue(op) : 0;
    if (!joins) flush();
    global_unlock();
    if (joins) return queued;
  }
  return workspace_digest(op, ITEMS(op->regions, JobRegion), count, false);
}

void postponed_flush_if_due(void) {
  if (state != WAITING || now() - queuer.start < PATIENCE) return;
  workspace_make_current(queuer.workspace);
  queue(NULL);
  guard_leave();
}

void postponed_forget(void) {
  owner = NULL;
  calm = 0;
  if (state == WAITING) STORE(state, NOTHING);
}

void postponed_close(void) { STORE(closed, true); }
