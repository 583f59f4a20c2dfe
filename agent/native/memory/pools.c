#include "memory/pools.h"

#include "base/heap.h"

enum { MAX_ARRAYS = 1 << 16 };

typedef struct {
  u64 stop, start;  // Sorted by the first.
} Array;

static u64 watched_count;
static bool were_watched;

// Chunks are counted from the end, so virtual memory must grow by whole ones.
bool block_may_be_pool(const Block *block) {
  if (!block_is_private(block) || block->base.facts.size < LEAST_POOL_BYTES ||
      block->holds != HOLDS_NO_TENSORS)
    return false;
  MemoryKind kind = block->base.facts.kind;
  return kind == MEMORY_DEVICE || kind == MEMORY_POOLED ||
         (kind == MEMORY_VIRTUAL && block->base.facts.size % CHUNK_BYTES == 0);
}

// They never get less room, since another thread's op may be about to use them.
static void fit_cells(Pool *pool, size_t count) {
  if (count > pool->room) pool->cells = reallocate(pool->cells, (pool->room = count) * sizeof(Cell));
  if (count > pool->count) memset(pool->cells + pool->count, 0, (count - pool->count) * sizeof(Cell));
  pool->count = count;
  pool->measured = least(pool->measured, count);
  pool->mark = least(pool->mark, count);
  pool->always_watched = least(pool->always_watched, count);
}

Pool *pool_of(Block *block) {
  if (block->pool) return block->pool;
  block->pool = allocate_zeroed(sizeof(Pool));
  block->pool->written_unseen = block->base.older_than_recording;
  fit_cells(block->pool, chunk_count(block->base.facts.size));
  return block->pool;
}

void pool_note_resize(Block *block) {
  if (block->pool)
    fit_cells(block->pool, chunk_count(block->base.facts.size));
  else if (block_may_be_pool(block))
    pool_of(block)->written_unseen = true;
}

static bool is_watched(PoolState state) { return state == POOL_LIKELY || state == POOL_DIVIDED; }

void pool_set_state(Pool *pool, PoolState state) {
  STORE(watched_count, watched_count + is_watched(state) - is_watched(pool->state));
  if (is_watched(state)) STORE(were_watched, true);
  pool->state = state;
}

bool pool_is_watched(const Block *block) {
  return block && block->pool && is_watched(block->pool->state) && block_may_be_pool(block);
}

bool pools_any_watched(void) { return LOAD(watched_count); }

bool pools_were_watched(void) { return LOAD(were_watched); }

void pools_reset(void) { STORE(watched_count, 0); }

size_t cell_at(const Block *block, u64 address) {
  u64 shortfall = -((block->base.facts.size + 15) & ~15ULL) % CHUNK_BYTES;  // Of the first chunk.
  return (address - block->base.facts.address + shortfall) / CHUNK_BYTES;
}

size_t cell_after(const Block *block, u64 address, u64 size) {
  return cell_at(block, address + least(most(size, 1), end_of(&block->base) - address) - 1) + 1;
}

u64 cell_start(const Block *block, size_t cell) {
  return block->base.facts.address + chunk_start(block->base.facts.size, cell);
}

void pool_touch(Pool *pool, size_t first, size_t stop) {
  for (size_t i = first; i < stop; i++) pool->cells[i].touched = true;
  if (first < stop) pool->mark = most(pool->mark, stop);
}

void pool_note_array(Pool *pool, u64 address, u64 size) {
  if (COUNT(pool->arrays, Array) >= MAX_ARRAYS) pool->arrays.size = 0;
  const Array *old = ITEMS(pool->arrays, Array);
  size_t first = count_below(&pool->arrays, sizeof(Array), address + 1), stop = first, count = 0;
  while (stop < COUNT(pool->arrays, Array) && old[stop].start < address + size) stop++;
  Array fresh[3];
  if (first < stop && old[first].start < address) fresh[count++] = (Array){address, old[first].start};
  fresh[count++] = (Array){address + size, address};
  if (first < stop && old[stop - 1].stop > address + size)
    fresh[count++] = (Array){old[stop - 1].stop, address + size};
  buffer_splice(&pool->arrays, first * sizeof(Array), (stop - first) * sizeof(Array), fresh,
                count * sizeof(Array));
}

u64 pool_rest_of_array(const Pool *pool, u64 address) {
  size_t at = count_below(&pool->arrays, sizeof(Array), address + 1);
  const Array *array = at < COUNT(pool->arrays, Array) ? ITEMS(pool->arrays, Array) + at : NULL;
  return array && array->start <= address ? array->stop - address : 0;
}
