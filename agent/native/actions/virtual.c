#include "actions/virtual.h"

#include "actions/actions.h"
#include "actions/allocating.h"
#include "base/lock.h"
#include "base/map.h"
#include "capture/cells.h"
#include "capture/sweeping.h"
#include "memory/blind_spots.h"
#include "memory/blocks.h"
#include "memory/seams.h"
#include "ops/ops.h"

// A mapping is fresh, and may be filled, only if it is the first of a handle that this process made. Any
// other may hold data.
static Map unmapped_handles, fresh_mapping_sizes;
// A plain load from a multicast address is undefined, so those mappings are never read.
static Map multicast_handles, multicast_mappings;

void virtual_reset(void) {
  map_clear(&multicast_handles, NULL);
  map_clear(&multicast_mappings, NULL);
  map_clear(&unmapped_handles, NULL);
  map_clear(&fresh_mapping_sizes, NULL);
}

// Part of a block, with what the runtime would not tell about it.
typedef struct {
  MemoryFacts facts;
  bool shared, buried;
} Part;

static Part part_of(const Block *block, u64 start, u64 end) {
  Part part = {block->base.facts, block->shared, block->buried};
  part.facts.address = part.facts.device_address = start;
  part.facts.size = end - start;
  return part;
}

static void add_part(const Part *part) {
  Block *block = blocks_add(&part->facts, true);
  block->shared = part->shared;
  block->buried = part->buried;
}

// The range may cover several blocks, or only part of one. What lies past it becomes a block of its own.
static void release_range(Op *op, u64 address, u64 size, Buffer *released) {
  sweeping_do(address, size);
  for (Block *block; (block = blocks_first_in(address, size));) {
    MemoryFacts facts = block->base.facts;
    u64 end = end_of(&block->base), stop = least(end, address + size);
    *APPEND(*released, Part) = part_of(block, most(facts.address, address), stop);
    Part tail = part_of(block, stop, end);
    if (facts.address < address) {
      block_shrink(block, address - facts.address);
      allocation_retain(&block->base);
      wait_for_readers(block, 1);
      allocation_release(&block->base);
    } else {
      if (op) add_subject(op, block, facts.address, least(facts.size, address + size - facts.address));
      retire_block(block, op ? USERS_PER_OPERAND : 0);
    }
    if (tail.facts.size) add_part(&tail);
  }
}

// If the call fails, the memory is still there.
static u64 call_or_restore(Call *call, Buffer *released) {
  u64 result = call_real(call);
  if ((int)result) {
    global_lock();
    FOR_EACH (Part, part, *released) add_part(part);
    global_unlock();
  }
  buffer_free(released);
  return result;
}

static u64 note_success(Call *call, void (*note)(const Fields *)) {
  u64 result = call_real(call);
  global_lock();
  if ((int)result == 0) note(&call->field);
  global_unlock();
  return result;
}

static void note_reservation(const Fields *f) { seams_add(word_at((const void *)f->out), true); }

static void note_handle(const Fields *f) { map_put(&unmapped_handles, word_at((const void *)f->out), 1); }

static void note_multicast(const Fields *f) {
  map_put(&multicast_handles, f->value, 1);
  blind_spot_report(BLIND_MULTICAST, NULL);
}

static void note_mapping(const Fields *f) {
  map_put(&multicast_mappings, f->address, map_put(&multicast_handles, f->value, 0));
  seams_add(f->address, false);
  map_put(&fresh_mapping_sizes, f->address, map_put(&unmapped_handles, f->value, 0) ? f->size : 0);
}

u64 on_reserve(Call *call) { return note_success(call, note_reservation); }
u64 on_create_physical(Call *call) { return note_success(call, note_handle); }
u64 on_multicast(Call *call) { return note_success(call, note_multicast); }
u64 on_map(Call *call) { return note_success(call, note_mapping); }

u64 on_unmap(Call *call) {
  cells_settle_within(call->field.address, call->field.size);
  Op *op = op_begin(call, OP_FREE);
  Buffer released = {0};
  global_lock();
  release_range(op, call->field.address, call->field.size, &released);
  global_unlock();
  u64 result = call_or_restore(call, &released);
  op_end(op, (int)result);
  return result;
}

static bool take_fresh(u64 address, u64 size) {
  u64 end = address + size;
  for (u64 part; address < end && (part = map_put(&fresh_mapping_sizes, address, 0));) address += part;
  return address >= end;
}

// Returns whether the memory is fresh.
static bool add_granted(Op *op, const MemoryFacts *facts) {
  bool multicast = map_get(&multicast_mappings, facts->address);
  bool fresh = take_fresh(facts->address, facts->size) && !multicast;
  Block *block = block_at(NULL, facts->address - 1);
  if (fresh && block && block->base.facts.kind == MEMORY_VIRTUAL &&
      block->base.facts.device == facts->device && !seam_starts_reservation(facts->address)) {
    block_grow(block, block->base.facts.size + facts->size);
  } else {
    block = blocks_add(facts, !fresh);
    block->base.born = op->number - 1;
    block->shared = !fresh;
    block->buried = multicast;
  }
  add_subject(op, block, facts->address, facts->size);
  op_add_detail(op, "size", facts->size);
  return fresh;
}

// hipMemAccessDesc and CUmemAccessDesc.
typedef struct {
  int location_type, device;
  unsigned flags;  // 0 takes access away.
} AccessChange;

// The types above this one are the host's. HIP 6 also takes type 0, which is invalid, for a device.
enum { LOCATION_IS_DEVICE = 1, ANY_DEVICE = -1 };

// The first entry that grants or revokes that device's access. An entry may also be about the host.
static const AccessChange *find_change(const Fields *f, bool grants, int device) {
  const AccessChange *changes = (const AccessChange *)f->list;
  for (u64 i = 0; changes && i < f->count; i++)
    if (changes[i].location_type <= LOCATION_IS_DEVICE && (changes[i].flags != 0) == grants &&
        (device == ANY_DEVICE || device == changes[i].device))
      return &changes[i];
  return NULL;
}

// Mapped memory cannot be read until a device is granted access, so that is when it counts as allocated.
u64 on_grant_access(Call *call) {
  const Fields *f = &call->field;
  u64 address = f->address, size = f->size;
  const AccessChange *grant = find_change(f, true, ANY_DEVICE);
  if (!grant && !find_change(f, false, ANY_DEVICE)) return call_real(call);
  cells_settle_within(address - 1, size + 1);  // The block below may grow.
  Op *op = op_begin(call, grant ? OP_ALLOCATE : OP_FREE);
  Buffer released = {0};
  global_lock();
  const Block *known = block_at(NULL, address);
  if (known && find_change(f, false, known->base.facts.device)) {
    release_range(op, address, size, &released);
    known = NULL;
  }
  // The range may start with memory that was granted before.
  u64 known_size = known ? least(size, end_of(&known->base) - address) : 0;
  global_unlock();
  address += known_size;
  size -= known_size;
  u64 result = call_or_restore(call, &released);
  if (op && (int)result == 0 && grant && size) {
    int device = (find_change(f, true, op->device) ?: grant)->device;
    MemoryFacts facts = {address, size, 0, address, MEMORY_VIRTUAL, device};
    global_lock();
    bool fresh = add_granted(op, &facts);
    global_unlock();
    if (fresh) fill_fresh(op, &facts, address, size);
  }
  op_end(op, (int)result);
  return result;
}
