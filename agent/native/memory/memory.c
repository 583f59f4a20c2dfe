#include "memory/memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/map.h"
#include "memory/address_map.h"
#include "memory/tensors.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/rows.h"

static AddressMap blocks;
static Buffer seams;  // Sorted addresses.
static Buffer own;    // Ranges.
static Map reservations;
static u64 last_id;
static u64 not_gpu[1024];  // Probes that failed, until the next allocation.

typedef struct {
  u64 address, size;
} Range;

void send_allocation(const Allocation *allocation) {
  static const char *const kinds[] = {MEMORY_NAMES};
  const MemoryFacts *facts = &allocation->facts;
  PACK_ROW(ALLOCATIONS, pack_int(&outbox, channel->process), pack_int(&outbox, allocation->id),
           pack_int(&outbox, facts->address), pack_int(&outbox, facts->size),
           pack_text(&outbox, kinds[facts->kind]), pack_int(&outbox, facts->device),
           pack_text(&outbox, allocation->name),
           pack_int_if(&outbox, !allocation->older_than_recording, allocation->born));
  rows_send(NULL, 0);
}

void memory_retain(Allocation *allocation) { allocation->users++; }

void memory_release(Allocation *allocation) {
  if (--allocation->users || !allocation->removed) return;
  buffer_free(&allocation->pointers);
  free(allocation->name);
  free(allocation);
}

bool memory_could_be_pointer(u64 word) { return word >> 32 && !(word >> 48); }

void memory_bounds(u64 *lowest, u64 *highest) {
  size_t count = COUNT(blocks, Allocation *);
  *lowest = count ? ENTRY(blocks, 0)->facts.address : 0;
  *highest = count ? end_of(ENTRY(blocks, count - 1)) : 0;
}

Allocation *memory_add(const MemoryFacts *facts, bool older_than_recording) {
  Allocation *block = allocation_create(facts, older_than_recording);
  address_map_replace(&blocks, facts->address, facts->size, block);
  if (!older_than_recording) memset(not_gpu, 0, sizeof not_gpu);
  return block;
}

void memory_name(Allocation *block, const char *name) {
  if (!name || block->name) return;
  block->name = duplicate_text(name);
  if (block->id) send_allocation(block);
}

Allocation *memory_add_symbol(u64 address, u64 size, int device, const char *name, u64 module) {
  Allocation *symbol = address_map_first_in(&blocks, address, 1);
  if (!symbol || symbol->facts.kind != MEMORY_SYMBOL || symbol->facts.address != address ||
      symbol->facts.size != size)
    symbol = memory_add(&(MemoryFacts){address, size, 0, address, MEMORY_SYMBOL, device}, true);
  if (module) symbol->module = module;
  memory_name(symbol, name);
  return symbol;
}

Allocation *memory_symbol_of(u64 module) {
  for (size_t i = 0; i < COUNT(blocks, Allocation *); i++)
    if (ENTRY(blocks, i)->module == module) return ENTRY(blocks, i);
  return NULL;
}

Allocation *memory_first_block_in(u64 address, u64 size) {
  return address_map_first_in(&blocks, address, size);
}

void memory_remove(Allocation *block) {
  if (block->removed) return;
  tensors_remove(block->facts.address, block->facts.size);
  address_map_replace(&blocks, block->facts.address, block->facts.size, NULL);
}

void memory_bury(Allocation *block) {
  block->buried = true;
  tensors_remove(block->facts.address, block->facts.size);
}

void memory_resize(Allocation *block, u64 size) {
  u64 old_size = block->facts.size;
  if (size < old_size) tensors_remove(block->facts.address + size, old_size - size);
  if (size > old_size) address_map_replace(&blocks, end_of(block), size - old_size, NULL);
  block->facts.size = size;
  if (block->id && size > old_size) send_allocation(block);
}

// The runtime's answer may span symbols that are known one by one.
static void clip_to_free_space(MemoryFacts *facts, u64 address) {
  size_t next = address_map_first_ending_after(&blocks, address);
  u64 start = most(facts->address, next ? end_of(ENTRY(blocks, next - 1)) : 0);
  u64 end = facts->address + facts->size;
  if (next < COUNT(blocks, Allocation *)) end = least(end, ENTRY(blocks, next)->facts.address);
  if (facts->host_address) facts->host_address += start - facts->address;
  if (facts->device_address) facts->device_address += start - facts->address;
  facts->address = start;
  facts->size = end - start;
}

void memory_add_own(const void *start, u64 size) {
  if (start) *APPEND(own, Range) = (Range){(u64)start, size};
}

void memory_forget_own(void) { buffer_free(&own); }

static bool is_own(u64 address) {
  FOR_EACH (Range, range, own)
    if (address - range->address < range->size) return true;
  return false;
}

Allocation *memory_block_at(Runtime *runtime, u64 address) {
  Allocation *block = address_map_first_in(&blocks, address, 1);
  if (block || !runtime || !address) return block && block->buried ? NULL : block;
  u64 *remembered = &not_gpu[hash_step(0, address) % LENGTH(not_gpu)];
  if (*remembered == address || is_own(address)) return NULL;
  MemoryFacts facts = {0};
  if (!runtime->platform->describe_memory(runtime, address, &facts)) {
    *remembered = address;
    return NULL;
  }
  clip_to_free_space(&facts, address);
  return memory_add(&facts, true);
}

// Programs release memory that is still registered, and stale pointers to it lie about in padding.
static bool is_unmapped(const Allocation *block) {
  if (block->facts.kind != MEMORY_REGISTERED || channel->capture == CAPTURE_CALLS) return false;
  u64 start = block->facts.host_address, lead = start % getpagesize();
  return msync((void *)(start - lead), lead + block->facts.size, MS_ASYNC) && errno == ENOMEM;
}

bool memory_reach(Runtime *runtime, u64 address, Reach *reach) {
  Allocation *block = memory_block_at(runtime, address);
  if (block && is_unmapped(block)) memory_bury(block);
  if (!block || block->buried) return false;
  u64 end = end_of(block);
  Allocation *tensor = tensors_first_in(address, end - address);
  if (tensor && tensor->facts.address <= address) {
    tensor->facts.device = block->facts.device;
    *reach = (Reach){block, tensor, least(end, end_of(tensor)) - address, tensor->freed};
  } else {
    bool between_tensors = block->has_tensors && !block->older_than_recording;
    *reach = (Reach){block, block, (tensor ? tensor->facts.address : end) - address, between_tensors};
  }
  return true;
}

static size_t first_seam_after(u64 address) { return count_below(&seams, sizeof address, address + 1); }

void memory_add_seam(u64 address, bool starts_reservation) {
  if (starts_reservation) map_put(&reservations, address, 1);
  size_t index = first_seam_after(address);
  if (!index || ITEMS(seams, u64)[index - 1] != address)
    buffer_splice(&seams, index * sizeof address, 0, &address, sizeof address);
}

bool memory_starts_reservation(u64 address) { return map_get(&reservations, address); }

u64 memory_next_seam(u64 address) {
  size_t index = first_seam_after(address);
  return index < COUNT(seams, u64) ? ITEMS(seams, u64)[index] : UINT64_MAX;
}

bool memory_runs_on(u64 address, const Reach *reach) {
  u64 end = end_of(reach->block);
  if (reach->block->facts.kind != MEMORY_VIRTUAL || address + reach->size != end) return false;
  if (reach->allocation != reach->block) return end_of(reach->allocation) > end;
  const Allocation *next = address_map_first_in(&blocks, end, 1);
  return next && next->facts.kind == MEMORY_VIRTUAL && !memory_starts_reservation(end);
}

u64 memory_id(Allocation *allocation) {
  if (!allocation->id) {
    allocation->id = ++last_id;
    send_allocation(allocation);
  }
  return allocation->id;
}

void memory_forget_unconfirmed(Runtime *runtime) {
  for (size_t i = COUNT(blocks, Allocation *); i--;) {
    MemoryFacts facts = {0};
    if (!runtime->platform->describe_memory(runtime, ENTRY(blocks, i)->facts.address, &facts))
      memory_remove(ENTRY(blocks, i));
  }
}

void memory_forget_all(void) {
  tensors_remove(0, UINT64_MAX);
  address_map_replace(&blocks, 0, UINT64_MAX, NULL);
  buffer_free(&seams);
  map_clear(&reservations, NULL);
  memset(not_gpu, 0, sizeof not_gpu);
}

void memory_reset(void) {
  memory_forget_all();
  last_id = 0;
}
