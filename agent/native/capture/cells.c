#include "capture/cells.h"

#include "base/heap.h"
#include "base/lock.h"
#include "capture/contents.h"
#include "capture/fetch.h"
#include "capture/sightings.h"
#include "capture/sweeps.h"
#include "capture/turn.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "memory/blocks.h"
#include "runtime/guard.h"
#include "wire/channel.h"
#include "wire/session.h"

// A sweep is due once it costs each launch since the last one no more than 8 MiB.
enum { SWEPT_CELLS_PER_LAUNCH = 128 };

static int by_first(const void *left, const void *right) {
  const Cells *a = left, *b = right;
  return (a->first > b->first) - (a->first < b->first);
}

// The parts of the ranges that were last measured in another epoch, in order. Returns how many cells they
// have.
static size_t find_stale(const Pool *pool, Buffer *ranges, u64 epoch, Buffer *stale) {
  size_t next = 0, count = 0;
  qsort(ranges->bytes, COUNT(*ranges, Cells), sizeof(Cells), by_first);
  FOR_EACH (Cells, range, *ranges)
    for (next = most(next, range->first); next < range->stop; next++) {
      if (pool->cells[next].epoch == epoch) continue;
      Cells *last = count++ ? &ITEMS(*stale, Cells)[COUNT(*stale, Cells) - 1] : NULL;
      if (last && last->stop == next)
        last->stop++;
      else
        *APPEND(*stale, Cells) = (Cells){next, next + 1};
    }
  return count;
}

static Digest digest_of_cells(const Pool *pool, size_t first, size_t count, const Change *as_they_were) {
  Digest *chunks = allocate_zeroed(count * sizeof *chunks);
  for (size_t i = 0; i < count; i++)
    chunks[i] = as_they_were ? as_they_were[i].before : pool->cells[first + i].digest;
  Digest digest = hiptrace_digest_join(chunks, count);
  free(chunks);
  return digest;
}

static void report(Block *block, const Change *changes, size_t count, u64 since, u64 until) {
  Pool *pool = block->pool;
  for (size_t at = 0, length; at < count; at += length) {
    size_t first = changes[at].cell;
    for (length = 1; at + length < count && changes[at + length].cell == first + length;) length++;
    Digest expected = digest_of_cells(pool, first, length, changes + at);
    Digest found = digest_of_cells(pool, first, length, NULL);
    u64 start = cell_start(block, first);
    SweptPart part = {allocation_id(&block->base), start - block->base.facts.address,
                      cell_start(block, first + length) - start, since, until};
    sweeps_send(&part, &expected, &found);
    pool->always_watched = most(pool->always_watched, first + length);
  }
  // Or the next op to reach those cells would report a write from outside as well.
  if (count) memset(block->base.sightings, 0, sizeof block->base.sightings);
}

void cells_report(const Op *op, Block *block, const Change *changes, size_t count) {
  report(block, changes, count, op->number - 1, op->number);
}

// A change that no launch on trust can have made came from outside, or from an op that was not captured. The
// run shows those in the usual ways.
static void take_in(const Op *op, Moment moment, Block *block, const Buffer *stale, const Digest *found,
                    Buffer *changes) {
  Pool *pool = block->pool;
  Buffer surprises = {0};
  u64 since = UINT64_MAX;
  FOR_EACH (Cells, range, *stale)
    for (size_t i = range->first; i < range->stop; i++, found++) {
      Cell *cell = &pool->cells[i];
      if (cell->epoch && !same_digest(cell->digest, *found)) {
        pool_touch(pool, i, i + 1);
        if (moment == AFTER && cell->epoch + 1 == op->epoch) {
          if (changes) *APPEND(*changes, Change) = (Change){i, cell->digest};
        } else if (cell->op < pool->last_trusted) {
          *APPEND(surprises, Change) = (Change){i, cell->digest};
          since = least(since, cell->op);
        }
      }
      *cell = (Cell){*found, op->number - (moment == BEFORE), op->epoch - (moment == BEFORE), cell->touched};
    }
  report(block, ITEMS(surprises, Change), COUNT(surprises, Change), since, pool->last_trusted);
  buffer_free(&surprises);
}

// Without the ops that wrote it, all counts as touched but for an end that repeats one chunk.
static void guess_what_is_touched(Pool *pool) {
  size_t stop = pool->count;
  while (stop && same_digest(pool->cells[stop - 1].digest, pool->cells[pool->count - 1].digest)) stop--;
  pool_touch(pool, 0, stop + 1 == pool->count ? pool->count : stop);
}

// Fresh memory is mostly zeros. Once that chunk is stored, so is what an op finds wherever it first writes.
static void store_what_repeats(Op *op, Block *block) {
  const Pool *pool = block->pool;
  Operand whole = {.block = block, .address = block->base.facts.address};
  for (size_t i = 1; i + 1 < pool->count && !op->lost_chunks; i++) {
    Digest digest = pool->cells[i].digest;
    if (!same_digest(digest, pool->cells[i + 1].digest) || !contents_wanted(op, digest)) continue;
    Fetch fetch = {.op = op};
    u64 address = cell_start(block, i);
    global_unlock();
    fetch_chunk(&fetch, &whole, address, CHUNK_BYTES, &digest, true);
    fetch_finish(&fetch);
    global_lock();
  }
}

static void note_sweep(Pool *pool, size_t count) {
  if (pool->written_unseen && !pool->measured) guess_what_is_touched(pool);
  // No diff knows where such ops left differences, so operands must run over all that they may have.
  if (pool->written_unseen) pool_touch(pool, 0, pool->mark);
  if (pool->last_trusted) STORE(channel->unverified, channel->unverified - 1);
  pool->last_trusted = pool->trusted_count = 0;
  pool->written_unseen = false;
  pool->measured = least(count, pool->count);
}

bool cells_trust(const Op *op, Pool *pool) {
  if (!pool->last_trusted) STORE(channel->unverified, channel->unverified + 1);
  pool->last_trusted = op->number;
  return ++pool->trusted_count * SWEPT_CELLS_PER_LAUNCH >= pool->count;
}

bool cells_measure(Op *op, Moment moment, Block *block, Buffer *ranges, Buffer *stretches, Buffer *changes) {
  Pool *pool = block->pool;
  Buffer stale = {0};
  bool is_first = !pool->measured;
  size_t swept = 0;
  FOR_EACH (Cells, range, *ranges)
    if (range->stop - range->first == pool->count) swept = pool->count;
  size_t count = find_stale(pool, ranges, op->epoch - (moment == BEFORE), &stale);
  Digest *found = allocate_zeroed((count + 1) * sizeof *found), *next = found;
  FOR_EACH (Cells, range, stale) {
    u64 start = cell_start(block, range->first);
    *APPEND(*stretches, Stretch) = (Stretch){block, start, cell_start(block, range->stop) - start, next};
    next += range->stop - range->first;
  }
  global_unlock();
  bool done = waiting_until_idle(op) && !LOAD(block->off_limits) &&
              (workspace_can_digest(op) ? measure_on_device : measure_on_host)(op, stretches);
  global_lock();
  if ((done &= op->generation == session_generation)) {
    take_in(op, moment, block, &stale, found, changes);
    if (swept) note_sweep(pool, swept);
    pool->runtime = op->runtime;
    pool->context = op->context;
    if (is_first) store_what_repeats(op, block);
  }
  free(found);
  buffer_free(&stale);
  buffer_free(ranges);
  buffer_free(stretches);
  return done;
}

// Every op on a pool was waited for, so the agent's own stream will do. The pool may be about to go, so
// nothing that reads it is left queued there.
static void sweep_aside(void *argument) {
  Block *block = argument;
  global_lock();
  Op op = {.kind = OP_SYNC,
           .runtime = block->pool->runtime,
           .context = block->pool->context,
           .device = block->base.facts.device,
           .generation = session_generation,
           .number = session_op_count + 1,
           .waits_for_pool = true};
  global_unlock();
  if (!workspace_stream_is_moving(&op)) return;
  op.stream = workspace_stream(&op);
  global_lock();
  sightings_begin(&op);
  Buffer ranges = {0};
  *APPEND(ranges, Cells) = (Cells){0, block->pool->count};
  cells_measure(&op, BEFORE, block, &ranges, &(Buffer){0}, NULL);
  global_unlock();
  if (op.gaps & GAP_NOT_WAITED) waiting_for_stream(op.runtime, op.stream, UINT64_MAX);
  buffer_free(&op.detail);
}

void cells_sweep_aside(Block *block, Runtime *runtime, u64 context) {
  if (waiting_anything_stuck() || !context) return;
  Op holder = {0};
  block->pool->runtime = runtime;
  block->pool->context = context;
  allocation_retain(&block->base);
  global_unlock();
  if ((holder.has_turn = turn_take()))
    runtime_run_aside(runtime, context, block->base.facts.device, sweep_aside, block);
  turn_end(&holder);
  global_lock();
  allocation_release(&block->base);
}

void cells_settle_within(u64 address, u64 size) {
  if (!pools_were_watched()) return;
  global_lock();
  Block *block;
  for (u64 end = address + size; address < end && (block = blocks_first_in(address, end - address));) {
    if (!channel || channel->state != STATE_RECORDING || channel_session_is_new()) break;
    address = end_of(&block->base);
    const Pool *pool = block->pool;
    if (pool && pool->last_trusted && !block->buried) cells_sweep_aside(block, pool->runtime, pool->context);
  }
  global_unlock();
}

void cells_settle_all(void) { cells_settle_within(0, UINT64_MAX); }
