// An op *watches* the cells near its pointers: they are measured before it and after it. A *survey* watches
// all cells, and so shows how far a kernel writes. Other launches take the cells that they do not watch on
// trust, until a sweep measures those.
//
// With values, an operand runs on over all that is touched above it, since the kernel may read any of that
// and a replay needs it. Those chunks are stored already, and their digests are the cells'. Digests can be
// compared only if they cover the same array and nothing else. So there an output ends with the last byte
// that was written, and an input with the array that some op left at its pointer.
#include "capture/bounds.h"

#include "base/heap.h"
#include "base/lock.h"
#include "capture/cells.h"
#include "capture/contents.h"
#include "capture/extents.h"
#include "capture/shadows.h"
#include "capture/sightings.h"
#include "wire/channel.h"

// Beyond each pointer. A launch that rewrites what was there teaches nothing, so a margin is always needed.
// Only a fast device has a very large pool.
enum { LEAST_WATCHED_BYTES = 1 << 20, WATCHED_SHARE = 512 };
// So much untouched memory is stored for a kernel of which nothing is known, or between the places that it
// wrote.
enum { UNTOUCHED_BYTES = 4 << 20 };
enum { ARRAY_BYTES = 256 << 20 };  // Or so much, to look closely at a block that may yet be one array.
// The size under digests of an operand where nothing has written an array. More would pass for a number.
enum { UNWRITTEN_BYTES = 1 };

#define FOR_EACH_IN(operand, op, pool_block)  \
  FOR_EACH (Operand, operand, (op)->operands) \
    if (operand->block == (pool_block))

static bool keeps_values(void) { return channel->capture == CAPTURE_VALUES; }

// Otherwise its chunks are cut elsewhere than the cells.
static bool is_aligned(const Operand *operand) {
  return (operand->address - operand->block->base.facts.address) % 16 == 0;
}

static bool changed(const Digest *both) { return !same_digest(both[BEFORE], both[AFTER]); }

static void measure_first_cell(const Operand *operand, Moment moment, Buffer *stretches) {
  Block *block = operand->block;
  Watch *watch = operand->watch;
  u64 start = cell_start(block, watch->cells.first), stop = cell_start(block, watch->cells.first + 1);
  if (start < operand->address)
    *APPEND(*stretches, Stretch) = (Stretch){block, start, operand->address - start, &watch->lead[moment]};
  *APPEND(*stretches, Stretch) =
      (Stretch){block, operand->address, stop - operand->address, &watch->head[moment]};
}

// Needs the lock, and lets go of it meanwhile.
static bool measure(Op *op, Moment moment, Block *block, bool all, Buffer *changes) {
  Buffer ranges = {0}, stretches = {0};
  if (op->kind == OP_LAUNCH)
    *APPEND(ranges, Cells) = (Cells){0, all ? block->pool->count : block->pool->always_watched};
  FOR_EACH_IN(operand, op, block) {
    if (moment == BEFORE || operand->role != ROLE_SOURCE) *APPEND(ranges, Cells) = operand->watch->cells;
    if (op->kind == OP_LAUNCH) measure_first_cell(operand, moment, &stretches);
  }
  bool measured = !ranges.size || cells_measure(op, moment, block, &ranges, &stretches, changes);
  if (!measured && !(op->gaps & GAP_NOT_WAITED)) op->gaps |= GAP_UNREADABLE;
  return measured;
}

// The operand in the same pool whose pointer is the nearest above, or with `address` 0 the lowest.
static const Operand *next_above(const Op *op, const Block *block, u64 address) {
  const Operand *next = NULL;
  FOR_EACH_IN(operand, op, block) {
    if (operand->address > address && (!next || operand->address < next->address)) next = operand;
  }
  return next;
}

// It must not run on over an output, or it would seem to be written too.
static u64 expected_size(const Op *op, const Operand *operand) {
  u64 size = extent_of_same_launch(op, operand) ?: pool_rest_of_array(operand->block->pool, operand->address);
  const Operand *next = next_above(op, operand->block, operand->address);
  return least(size ?: UNWRITTEN_BYTES,
               (next ? next->address : end_of(&operand->block->base)) - operand->address);
}

// One more cell than it should need tells whether a launch went on.
static Cells cells_to_watch(const Op *op, const Operand *operand) {
  const Block *block = operand->block;
  u64 size = operand->size;
  if (op->kind == OP_LAUNCH) {
    size = most(extent_at_most(op, operand), expected_size(op, operand));
    size = most(size, most(LEAST_WATCHED_BYTES, block->base.facts.size / WATCHED_SHARE)) + CHUNK_BYTES;
  }
  return (Cells){cell_at(block, operand->address), cell_after(block, operand->address, size)};
}

static bool are_stored(const Pool *pool, size_t first, size_t stop) {
  while (first < stop && contents_has_chunk(pool->cells[first].digest)) first++;
  return first >= stop;
}

// What the launch may write must be stored first. Beyond that, it stops at garbage, which would have to be.
// An integer may be a seed as well as a length, so garbage that only it suggests goes into a shadow. Returns
// the size of that, or 0.
static u64 cut_for_values(const Op *op, Operand *operand) {
  Block *block = operand->block;
  Pool *pool = block->pool;
  u64 margin = channel->thorough && pool->state == POOL_LIKELY ? ARRAY_BYTES : UNTOUCHED_BYTES;
  u64 suggested = extent_at_most(op, operand);
  u64 size = most(extent_without_integers(op, operand), extents_are_unknown(op) ? margin : 0);
  size = most(size, least(suggested, UNTOUCHED_BYTES));
  size_t first = operand->watch->cells.first, stop = cell_after(block, operand->address, size);
  size_t far = cell_after(block, operand->address, most(size, suggested));
  for (size_t i = first; i < stop; i++)
    if (!contents_has_chunk(pool->cells[i].digest)) pool_touch(pool, i, i + 1);
  if (is_aligned(operand))
    stop = first + 1;
  else if (are_stored(pool, stop, far))
    stop = far;  // It cannot grow from the cells afterwards.
  size_t limit = pool->state == POOL_LIKELY ? pool->count : pool->mark;  // One array may end in zeros.
  while (stop < limit && (pool->cells[stop].touched || contents_has_chunk(pool->cells[stop].digest))) stop++;
  operand->size = cell_start(block, stop) - operand->address;
  if (are_stored(pool, stop, far)) return 0;
  const Operand *next = next_above(op, block, operand->address);
  u64 reach = least(cell_start(block, far), next ? next->address : UINT64_MAX) - operand->address;
  return reach > operand->size ? reach : 0;
}

static bool find_before(Op *op, Block *block) {
  Pool *pool = block->pool;
  bool surveys = op->kind == OP_LAUNCH &&
                 (channel->thorough || extents_are_unknown(op) || pool->always_watched == pool->count);
  size_t fresh = SIZE_MAX, count = 0;
  FOR_EACH_IN(operand, op, block) {
    count++;
    if (operand->watch) continue;
    fresh = least(fresh, operand - ITEMS(op->operands, Operand));
    operand->watch = allocate_zeroed(sizeof(Watch));
    *operand->watch = (Watch){.cells = cells_to_watch(op, operand), .surveys = surveys};
  }
  bool all = surveys || pool->measured < pool->count || pool->written_unseen;
  bool measured = measure(op, BEFORE, block, all, NULL);
  if (!measured || op->kind != OP_LAUNCH) return measured;
  FOR_EACH_IN(operand, op, block) {
    if ((size_t)(operand - ITEMS(op->operands, Operand)) < fresh) continue;
    if (keeps_values()) {
      u64 shadowed = cut_for_values(op, operand);
      if (!shadowed) continue;
      global_unlock();
      operand->watch->shadow = shadow_take_to_host(op, operand, shadowed, &op->shadows_size);
      global_lock();
      continue;
    }
    operand->size = expected_size(op, operand);
    if (!operand->floats.format)
      operand->floats.format = FLOAT_32;  // Compilers such as XLA declare no types.
    u64 size = surveys ? end_of(&block->base) : cell_start(block, operand->watch->cells.stop);
    size = least(size - operand->address, SHADOW_BYTES / most(count, 2));
    global_unlock();
    operand->watch->shadow = shadow_take(op, operand, size, &op->shadows_size);
    global_lock();
  }
  return true;
}

// How many of the changes lie below that operand's pointer, or with NULL how many there are.
static size_t count_changes_below(const Buffer *changes, const Operand *operand) {
  if (!operand) return COUNT(*changes, Change);
  return count_below(changes, sizeof(Change), operand->watch->cells.first + changed(operand->watch->lead));
}

// Whether the run can have the bytes that the op found in these cells, without much that nothing has touched.
static bool can_store(const Pool *pool, size_t first, size_t stop, const Buffer *changes) {
  size_t at = count_below(changes, sizeof(Change), first), untouched = 0;
  for (size_t i = first; i < stop && keeps_values(); i++) {
    const Change *change = at < COUNT(*changes, Change) ? ITEMS(*changes, Change) + at : NULL;
    if (!change || change->cell != i)
      untouched += !pool->cells[i].touched && !contents_has_chunk(pool->cells[i].digest);
    else if (at++, !contents_has_chunk(change->before))
      return false;
  }
  return untouched <= UNTOUCHED_BYTES / CHUNK_BYTES;
}

static void grow_to_cell(Operand *operand, size_t stop, const Buffer *changes) {
  const Pool *pool = operand->block->pool;
  size_t first = operand->watch->cells.first;
  Watch *watch = operand->watch = reallocate(operand->watch, sizeof(Watch) + (stop - first) * sizeof(Digest));
  for (size_t i = first; i < stop; i++) watch->chunks_before[i - first] = pool->cells[i].digest;
  FOR_EACH (Change, change, *changes)
    if (change->cell >= first && change->cell < stop)
      watch->chunks_before[change->cell - first] = change->before;
  watch->chunks_before[0] = watch->head[BEFORE];
  watch->redo = REDO_FROM_CELLS;
  operand->size = cell_start(operand->block, stop) - operand->address;
  operand->known[BEFORE] = false;
}

// With values, the operands that ended together still do.
static bool grow_over(Op *op, Operand *operand, size_t stop, const Buffer *changes) {
  Block *block = operand->block;
  u64 end = operand->address + operand->size;
  if (!is_aligned(operand) || !can_store(block->pool, cell_after(block, end - 1, 1), stop, changes))
    return false;
  FOR_EACH_IN(other, op, block) {
    bool follows = keeps_values() && is_aligned(other) && other->address + other->size == end;
    if (other == operand || follows) grow_to_cell(other, stop, changes);
  }
  return true;
}

static void resize_within_shadow(Operand *operand, u64 size) {
  Watch *watch = operand->watch;
  watch->shadow.size = operand->size = size;
  watch->shadow.floats = operand->floats;
  watch->redo = REDO_FROM_SHADOW;
  operand->known[BEFORE] = false;
}

static void cut_to_written(const Op *op, Operand *operand, u64 written) {
  u64 size = extent_of_same_launch(op, operand) ? most(written, operand->size) : written;
  if (size != operand->size && size <= operand->watch->shadow.size) resize_within_shadow(operand, size);
}

// A change belongs to the nearest pointer below it. Returns how many bytes from there reach over them all.
static u64 take_in_writes(Op *op, Operand *operand, const Buffer *changes) {
  Block *block = operand->block;
  const Watch *watch = operand->watch;
  const Operand *next = next_above(op, block, operand->address);
  const Change *all = ITEMS(*changes, Change);
  size_t count = count_changes_below(changes, next);
  if (!count || all[count - 1].cell < watch->cells.first + !changed(watch->head)) return 0;
  size_t last = all[count - 1].cell;
  u64 written = least(cell_start(block, last + 1), next ? next->address : UINT64_MAX) - operand->address;
  if (written <= watch->shadow.size && !watch->shadow.block) {
    if (written > operand->size) resize_within_shadow(operand, written);
  } else if (written <= watch->shadow.size) {
    u64 start = most(cell_start(block, last), operand->address) - operand->address;
    u64 unit = most(4, float_bytes(operand->floats.format));  // A number's last bytes may stay as they were.
    global_unlock();
    u64 end = shadow_end_of_changes(op, operand, &watch->shadow, start, written);
    global_lock();
    if ((written = least((end + unit - 1) / unit * unit, written))) cut_to_written(op, operand, written);
  } else if (written > operand->size && !grow_over(op, operand, last + 1, changes)) {
    size_t shown = count_below(changes, sizeof(Change), cell_at(block, operand->address + operand->size));
    cells_report(op, block, all + shown, count - shown);
  }
  return written;
}

static bool went_on(const Op *op, const Block *block, const Buffer *changes) {
  FOR_EACH_IN(operand, op, block) {
    size_t stop = operand->watch->cells.stop, at = count_below(changes, sizeof(Change), stop - 1);
    bool is_edge = stop < block->pool->count && block->pool->cells[stop].epoch != op->epoch;
    if (is_edge && at < COUNT(*changes, Change) && ITEMS(*changes, Change)[at].cell == stop - 1) return true;
  }
  return false;
}

static int by_cell(const void *left, const void *right) {
  const Change *a = left, *b = right;
  return (a->cell > b->cell) - (a->cell < b->cell);
}

static void explain_changes(Op *op, Block *block, Buffer *changes) {
  qsort(changes->bytes, COUNT(*changes, Change), sizeof(Change), by_cell);
  cells_report(op, block, ITEMS(*changes, Change), count_changes_below(changes, next_above(op, block, 0)));
  FOR_EACH_IN(operand, op, block) {
    u64 written = take_in_writes(op, operand, changes);
    if (!written) continue;
    extents_note_write(op, operand, written);
    pool_note_array(block->pool, operand->address, keeps_values() ? written : operand->size);
  }
}

static bool find_after(Op *op, Block *block, bool surveys) {
  Buffer changes = {0};
  bool all = surveys || (op->kind == OP_LAUNCH && cells_trust(op, block->pool));
  bool measured = measure(op, AFTER, block, all, &changes);
  if (measured && op->kind == OP_LAUNCH && went_on(op, block, &changes))
    measured = measure(op, AFTER, block, true, &changes);
  if (measured && changes.size && op->kind == OP_LAUNCH) explain_changes(op, block, &changes);
  FOR_EACH_IN(operand, op, block) operand->watch->verified = measured;
  buffer_free(&changes);
  return measured;
}

// A pool's first launch measures it. Until then a copy has nothing to keep up to date.
static bool can_watch(const Op *op, const Operand *operand) {
  return pool_is_watched(operand->block) && operand->block->base.facts.device == op->device && op->context &&
         (op->kind == OP_LAUNCH || operand->block->pool->measured) &&
         (operand->wanted[BEFORE] || operand->wanted[AFTER]);
}

bool bounds_find(Op *op, Moment moment) {
  if (!pools_were_watched()) return true;
  bool measured = true, surveyed = false;
  global_lock();
  FOR_EACH (Operand, operand, op->operands) {
    if (measured && moment == BEFORE && !operand->watch && can_watch(op, operand))
      measured = find_before(op, operand->block);
    if (!measured || moment == BEFORE || !operand->watch || operand->watch->verified) continue;
    surveyed |= operand->watch->surveys;
    measured = find_after(op, operand->block, operand->watch->surveys);
  }
  if (measured && surveyed) extents_note_survey(op);
  global_unlock();
  return measured;
}

bool bounds_known_chunks(const Operand *operand, Moment moment, Digest *chunks) {
  if (!operand->watch || operand->role != ROLE_REACHED) return false;
  const Block *block = operand->block;
  global_lock();
  size_t first = operand->watch->cells.first, stop = cell_after(block, operand->address, operand->size);
  bool known = is_aligned(operand) && cell_start(block, stop) == operand->address + operand->size;
  for (size_t i = first; known && i < stop; i++)
    chunks[i - first] = i == first ? operand->watch->head[moment] : block->pool->cells[i].digest;
  global_unlock();
  return known;
}

Operand *bounds_shadow_to_read(Operand *operand) {
  return operand->watch && operand->watch->redo == REDO_FROM_SHADOW ? &operand->watch->shadow : NULL;
}

// The chunks that did not change were stored for the moment after, so this must wait for that.
void bounds_conclude(Op *op) {
  if (!pools_were_watched()) return;
  global_lock();
  FOR_EACH (Operand, operand, op->operands) {
    Watch *watch = operand->watch;
    if (!watch || !watch->redo || !operand->known[AFTER]) continue;
    bool from_cells = watch->redo == REDO_FROM_CELLS;
    operand->digest[BEFORE] = from_cells ? contents_join(op, watch->chunks_before, chunk_count(operand->size))
                                         : watch->shadow.digest[BEFORE];
    operand->known[BEFORE] = from_cells || watch->shadow.known[BEFORE];
    watch->redo = REDO_NOT;
  }
  global_unlock();
}

void bounds_note_replacement(Op *op, Operand *operand, Moment moment, u64 offset, u64 size) {
  if (!operand->watch) return;
  Block *block = operand->block;
  Buffer ranges = {0}, stretches = {0};
  u64 start = operand->address + offset;
  Cells cells = {cell_at(block, start), cell_after(block, start, size)};
  FOR_EACH_IN(other, op, block) {
    Operand *shadow = &other->watch->shadow;
    if (moment == BEFORE && !shadow->block && other->address < start + size)
      shadow_update_on_host(op, other, shadow, start - least(start, other->address),
                            start + size - other->address);
  }
  global_lock();
  for (size_t i = cells.first; i < cells.stop; i++) block->pool->cells[i].epoch = 0;
  *APPEND(ranges, Cells) = cells;
  FOR_EACH_IN(other, op, block) {
    if (moment == BEFORE) measure_first_cell(other, BEFORE, &stretches);
  }
  if (!cells_measure(op, moment, block, &ranges, &stretches, NULL)) op->gaps |= GAP_UNREADABLE;
  global_unlock();
}

bool bounds_were_verified(const Operand *operand) { return operand->watch && operand->watch->verified; }
