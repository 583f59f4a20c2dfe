#include "ops/pooled.h"

#include "base/lock.h"
#include "capture/bounds.h"
#include "capture/cells.h"
#include "capture/extents.h"
#include "capture/turn.h"
#include "ops/held.h"
#include "wire/channel.h"

// A launch that may write more than one in this many bytes of a block is large.
enum { LARGE_SHARE = 16 };
// Under digests, a block that seemed one array is a pool after so many small launches in a row into its
// middle. A stencil has fewer, for its halos, and must not be waited for.
enum { TELLING_LAUNCHES = 8 };

static bool registered_exit;

static PoolState state_after(const Op *op, const Operand *operand) {
  const Block *block = operand->block;
  Pool *pool = block->pool;
  if (pool->state == POOL_DIVIDED) return POOL_DIVIDED;
  u64 large = block->base.facts.size / LARGE_SHARE;
  if (operand->view || extent_at_most(op, operand) > large) {
    pool->small_launches = 0;
    // One array is stored whole, which a seed must not bring about. What the launch writes will tell.
    bool may_be_seed = !operand->view && extent_without_integers(op, operand) <= large;
    return may_be_seed && channel->capture == CAPTURE_VALUES && pool->state != POOL_WHOLE ? POOL_LIKELY
                                                                                          : POOL_WHOLE;
  }
  if (operand->address == block->base.facts.address)
    return pool->state == POOL_WHOLE ? POOL_WHOLE : POOL_LIKELY;
  if (pool->state != POOL_WHOLE || channel->capture == CAPTURE_VALUES) return POOL_DIVIDED;
  pool->small_launches += pool->last_small != channel->launches;
  pool->last_small = channel->launches;
  return pool->small_launches < TELLING_LAUNCHES ? POOL_WHOLE : POOL_DIVIDED;
}

static bool can_be_watched(const Op *op) {
  return channel->capture != CAPTURE_CALLS && !op->gathered && !(op->kernel && op->kernel->never_wait);
}

bool pooled_is_swept(const Op *op, const Block *block) {
  return pool_is_watched(block) && can_be_watched(op) && block->base.facts.device == op->device;
}

bool pooled_admit(Op *op, bool can_queue) {
  if (!can_be_watched(op)) return false;
  bool watched = false, begins = false;
  FOR_EACH (Operand, operand, op->operands) {
    if (!op->kernel || !block_may_be_pool(operand->block)) continue;
    Pool *pool = pool_of(operand->block);
    bool was_watched = pool_is_watched(operand->block);
    pool_set_state(pool, state_after(op, operand));
    begins |= !was_watched && pool_is_watched(operand->block);
  }
  FOR_EACH (Operand, operand, op->operands) watched |= pool_is_watched(operand->block);
  // Registered after the runtime's own handlers, so that it runs before they tear the device down.
  if (watched && !registered_exit) registered_exit = atexit(cells_settle_all) == 0;
  if (!watched || !can_queue) return false;
  global_unlock();
  if (begins) held_drain();  // Other streams may still be filling it.
  op->has_turn = op->waits_for_pool = turn_take();
  global_lock();
  return op->has_turn;
}

static bool may_write(const Op *op, const Operand *operand) {
  if (operand->role != ROLE_SUBJECT) return operand->role != ROLE_SOURCE;
  return op->kind == OP_CALL && op->paths.bytes[operand->path] == 'r';  // MPI's "receive".
}

// A pool that was measured before its first launch shows later what has been touched, and what is garbage.
void pooled_before_call(const Op *op) {
  if (!pools_were_watched()) return;
  global_lock();
  FOR_EACH (Operand, operand, op->operands) {
    Block *block = operand->block;
    const Pool *pool = block ? block->pool : NULL;
    if (!pool || operand->watch || !may_write(op, operand)) continue;
    bool is_first = op->kernel && pool_is_watched(block) && !pool->measured && !pool->written_unseen;
    if (pool->last_trusted)
      cells_sweep_aside(block, pool->runtime, pool->context);
    else if (is_first && !op->gathered && block->base.facts.device == op->device)
      cells_sweep_aside(block, op->runtime, op->context);
  }
  global_unlock();
}

void pooled_after_call(const Op *op) {
  FOR_EACH (Operand, operand, op->operands) {
    Block *block = operand->block;
    if (channel->capture == CAPTURE_CALLS || !block_may_be_pool(block) || !may_write(op, operand)) continue;
    Pool *pool = pool_of(block);
    if (pool->last_trusted) held_start_sender();  // It makes the last sweep if the program ends by `_exit`.
    size_t first = cell_at(block, operand->address),
           stop = cell_after(block, operand->address, operand->size);
    if (op->kind != OP_LAUNCH && !op->status) {
      pool_touch(pool, first, stop);
      pool_note_array(pool, operand->address, operand->size);
    }
    if (bounds_were_verified(operand) || op->status || (op->kind != OP_LAUNCH && !pool->measured)) continue;
    pool->written_unseen = true;
    // Ops outside the selection are waited for before the next sweep. Any other may write at any time.
    if (!(op->gaps & GAP_UNSELECTED) && pool_is_watched(block))
      pool->always_watched = most(pool->always_watched, op->kind == OP_LAUNCH ? pool->count : stop);
  }
}
