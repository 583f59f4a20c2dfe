#include "ops/queued.h"

#include <sched.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/system.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "memory/pointers.h"
#include "ops/sending.h"
#include "wire/channel.h"

enum { MAX_HELD_OPS = 32768, IDLE_ROUNDS = 1000 };

static Op *first_held, *last_held;
static u64 held_count;
static bool collecting, registered_exit, stalled;

// The digests that the latest op queued last. The next op in that stream need not repeat them.
static struct {
  Workspace *workspace;
  u64 stream, epoch;
  pthread_t thread;
  Buffer regions;
} latest;

static void release_slot(Workspace *workspace, unsigned slot) {
  if (--workspace->slot_users[slot] == 0) *APPEND(workspace->free_slots, unsigned) = slot;
}

static bool has_landed(const Workspace *workspace, unsigned slot) {
  return LOAD(workspace->results[slot].low) && LOAD(workspace->results[slot].high);
}

static bool is_ready(const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    for (Moment moment = BEFORE; moment <= AFTER; moment++)
      if (operand->slot[moment] && !has_landed(op->workspace, operand->slot[moment])) return false;
  return true;
}

static void finish_first(void) {
  Op *op = first_held;
  FOR_EACH (Operand, operand, op->operands)
    for (Moment moment = BEFORE; moment <= AFTER; moment++) {
      unsigned slot = operand->slot[moment];
      if (slot && has_landed(op->workspace, slot)) {
        operand->digest[moment] = op->workspace->results[slot];
        operand->known[moment] = true;
        release_slot(op->workspace, slot);
      } else if (slot) {
        op->gaps |= GAP_NOT_WAITED;  // The slot stays taken, since the device may yet write it.
      }
    }
  first_held = op->next;
  op_finish(op);
  STORE(held_count, held_count - 1);
  STORE(stalled, false);
}

// It only reads pinned memory, so it calls nothing in the runtime.
static void *collect(void *unused) {
  for (int idle = 0;;) {
    global_lock();
    bool finished = first_held && is_ready(first_held);
    if (finished) finish_first();
    idle = first_held || finished ? 0 : idle + 1;
    if (idle == IDLE_ROUNDS) break;
    global_unlock();
    if (finished)
      sched_yield();  // Lets a launching thread take the lock.
    else
      sleep_for(MILLISECOND);
  }
  collecting = false;
  global_unlock();
  return unused;
}

static bool has_room(const Op *op, size_t slots) {
  return held_count < MAX_HELD_OPS && COUNT(op->workspace->free_slots, unsigned) >= slots;
}

// The device's own queue is shorter than ours, so this waits only behind a kernel that is stuck.
static bool wait_for_room(const Op *op, size_t slots) {
  for (Pacer pacer = {0}; !has_room(op, slots) && !stalled;)
    if (pace_unlocked(&pacer) > channel->wait_ns) STORE(stalled, true);
  return has_room(op, slots);
}

static unsigned slot_among(const Buffer *regions, u64 address, u64 size) {
  FOR_EACH (JobRegion, region, *regions)
    if (region->address == address && region->size == size) return region->slot;
  return 0;
}

static void keep_as_latest(const Op *op, const Buffer *regions) {
  FOR_EACH (JobRegion, region, latest.regions) release_slot(latest.workspace, region->slot);
  latest.regions.size = 0;
  buffer_add(&latest.regions, regions->bytes, regions->size);
  latest.workspace = op->workspace;
  latest.stream = op->stream;
  latest.epoch = op->epoch;
  latest.thread = pthread_self();
  FOR_EACH (JobRegion, region, latest.regions) op->workspace->slot_users[region->slot]++;
}

static void assign_slots(Op *op, Moment moment, Buffer *regions) {
  Workspace *workspace = op->workspace;
  bool follows_latest = moment == BEFORE && latest.workspace == workspace && latest.stream == op->stream &&
                        latest.epoch + 1 == op->epoch && pthread_equal(latest.thread, pthread_self());
  FOR_EACH (Operand, operand, op->operands) {
    if (!operand->wanted[moment] || operand->read_by_host) continue;
    if (!workspace_can_read(op, operand)) {
      op->gaps |= GAP_UNREADABLE;
      continue;
    }
    u64 address = device_address_of(operand);
    unsigned slot = slot_among(regions, address, operand->size);
    if (!slot && follows_latest && block_is_private(operand->block))
      slot = slot_among(&latest.regions, address, operand->size);
    if (!slot) {
      workspace->free_slots.size -= sizeof slot;
      slot = ITEMS(workspace->free_slots, unsigned)[COUNT(workspace->free_slots, unsigned)];
      workspace->results[slot] = (Digest){0, 0};
      *APPEND(*regions, JobRegion) = (JobRegion){address, operand->size, 0, slot};
    }
    workspace->slot_users[operand->slot[moment] = slot]++;
  }
}

static void withdraw_slot(Op *op, Moment moment, unsigned slot) {
  FOR_EACH (Operand, operand, op->operands) {
    if (operand->slot[moment] != slot) continue;
    release_slot(op->workspace, slot);
    operand->slot[moment] = 0;
    op->gaps |= GAP_UNREADABLE;
  }
}

void queued_digests(Op *op, Moment moment) {
  if (op->gaps & GAP_NOT_WAITED) return;
  Buffer regions = {0};
  global_lock();
  if (wait_for_room(op, COUNT(op->operands, Operand)))
    assign_slots(op, moment, &regions);
  else
    op->gaps |= GAP_NOT_WAITED;
  global_unlock();
  size_t count = COUNT(regions, JobRegion),
         queued = workspace_digest(op, ITEMS(regions, JobRegion), count, false);
  if (queued < count || (moment == AFTER && count)) {
    global_lock();
    for (size_t i = queued; i < count; i++) withdraw_slot(op, moment, ITEMS(regions, JobRegion)[i].slot);
    if (queued == count) keep_as_latest(op, &regions);
    global_unlock();
  }
  buffer_free(&regions);
}

void queued_note_pointers(Op *op, size_t operand_index) {
  const Operand *operand = &ITEMS(op->operands, Operand)[operand_index], *dst = ITEMS(op->operands, Operand);
  Block *block = operand->block;
  if (!block || !operand->wanted[BEFORE] || operand->role == ROLE_DESTINATION) return;
  if (block_is_on_host(block))
    pointers_note(op->runtime, block, operand->address, host_address_of(operand),
                  least(operand->size, CHUNK_BYTES));
  if (op->kind == OP_COPY && dst->block && dst->size == operand->size)
    pointers_copy(dst->block, dst->address, block, operand->address, operand->size);
}

// Once the program has seen the op end, it may write the operands from anywhere.
void queued_after_call(Op *op) {
  queued_digests(op, AFTER);
  if (op->stop_event) RUN(op->runtime, EVENT_RECORD, op->stop_event, op->stream);
  bool host_involved = false, digest_queued = false;
  FOR_EACH (Operand, operand, op->operands) {
    host_involved |= !operand->block || operand->block->base.facts.host_address;
    digest_queued |= operand->slot[AFTER] != 0;
  }
  // The call itself has just waited for this stream.
  if (op->blocking && host_involved && digest_queued)
    waiting_for_stream(op->runtime, op->stream, channel->wait_ns);
}

bool queued_hold(Op *op) {
  bool has_slots = false;
  FOR_EACH (Operand, operand, op->operands) has_slots |= operand->slot[BEFORE] || operand->slot[AFTER];
  if (!has_slots && (!first_held || held_count >= MAX_HELD_OPS)) return false;
  *(first_held ? &last_held->next : &first_held) = op;
  last_held = op;
  STORE(held_count, held_count + 1);
  pthread_t thread;
  if (!collecting && (collecting = start_thread(&thread, collect, NULL))) pthread_detach(thread);
  // Registered after the runtime's own handlers, so that it runs before they tear the device down.
  if (!registered_exit) registered_exit = atexit(queued_drain) == 0;
  return true;
}

void queued_send_landed(void) {
  while (first_held && is_ready(first_held)) finish_first();
}

void queued_drain(void) {
  Pacer pacer = {0};
  for (u64 left, before = 0; (left = LOAD(held_count)) && !LOAD(stalled); before = left) {
    if (left < before) pacer.waited = 0;
    if (pace(&pacer) > channel->wait_ns) STORE(stalled, true);
  }
}

void queued_flush(void) {
  queued_drain();
  global_lock();
  while (first_held) finish_first();
  latest.epoch = 0;
  global_unlock();
}

void queued_forget(void) {
  first_held = NULL;
  held_count = 0;
  collecting = stalled = false;
  latest.regions.size = 0;
}
