#include "memory/blocks.h"

#include "base/heap.h"
#include "memory/address_map.h"
#include "memory/pools.h"
#include "memory/seams.h"
#include "memory/tensor_map.h"

typedef struct {
  u64 address, size;
} Range;

static AddressMap blocks;
static Buffer own;  // Of Range.
// Addresses that the runtime did not know, by hash, so that it is not asked at every launch. Each holds only
// until the next allocation, which begins another era.
static u64 not_gpu[2048][4], era;

Block *blocks_first_in(u64 address, u64 size) {
  return as_block(address_map_first_in(&blocks, address, size));
}

void blocks_bounds(u64 *lowest, u64 *highest) {
  size_t count = COUNT(blocks, Mapped);
  *lowest = count ? ENTRY(blocks, 0)->facts.address : 0;
  *highest = count ? end_of(ENTRY(blocks, count - 1)) : 0;
}

Block *blocks_add(const MemoryFacts *facts, bool older_than_recording) {
  Block *block = block_create(facts, older_than_recording);
  address_map_replace(&blocks, facts->address, facts->size, &block->base);
  if (!older_than_recording) era++;
  return block;
}

void block_set_name(Block *block, const char *name) {
  if (!name || block->name) return;
  block->name = duplicate_text(name);
  allocation_changed(&block->base);
}

Block *blocks_add_symbol(u64 address, u64 size, int device, const char *name, u64 module) {
  Block *symbol = blocks_first_in(address, 1);
  if (!symbol || !symbol_in(symbol) || symbol->base.facts.address != address ||
      symbol->base.facts.size != size)
    symbol = blocks_add(&(MemoryFacts){address, size, 0, address, MEMORY_SYMBOL, device}, true);
  if (module) symbol_in(symbol)->module = module;
  block_set_name(symbol, name);
  return symbol;
}

Block *blocks_symbol_of(u64 module) {
  for (size_t i = 0; i < COUNT(blocks, Mapped); i++) {
    Symbol *symbol = symbol_in(as_block(ENTRY(blocks, i)));
    if (symbol && symbol->module == module) return &symbol->block;
  }
  return NULL;
}

void block_remove(Block *block) {
  if (block->base.removed) return;
  tensor_map_remove(block->base.facts.address, block->base.facts.size);
  address_map_replace(&blocks, block->base.facts.address, block->base.facts.size, NULL);
}

void block_bury(Block *block) {
  block->buried = true;
  tensor_map_remove(block->base.facts.address, block->base.facts.size);
}

void block_grow(Block *block, u64 size) {
  address_map_grow(&blocks, &block->base, size);
  pool_note_resize(block);
}

// Its row keeps the old size, which the operands of earlier ops may span.
void block_shrink(Block *block, u64 size) {
  tensor_map_remove(block->base.facts.address + size, block->base.facts.size - size);
  block->base.facts.size = size;
  pool_note_resize(block);
}

// The range that the runtime gives may span symbols that are known one by one. They must not be replaced.
static void clip_to_free_space(MemoryFacts *facts, u64 address) {
  size_t next = address_map_first_ending_after(&blocks, address);
  u64 start = most(facts->address, next ? end_of(ENTRY(blocks, next - 1)) : 0);
  u64 end = facts->address + facts->size;
  if (next < COUNT(blocks, Mapped)) end = least(end, ENTRY(blocks, next)->facts.address);
  if (facts->host_address) facts->host_address += start - facts->address;
  if (facts->device_address) facts->device_address += start - facts->address;
  facts->address = start;
  facts->size = end - start;
}

void blocks_exclude_own(const void *start, u64 size) {
  if (start) *APPEND(own, Range) = (Range){(u64)start, size};
}

void blocks_forget_own(void) { buffer_free(&own); }

static bool is_own(u64 address) {
  FOR_EACH (Range, range, own)
    if (address - range->address < range->size) return true;
  return false;
}

Block *block_at(Runtime *runtime, u64 address) {
  Block *block = blocks_first_in(address, 1);
  if (block || !runtime || !address) return block && block->buried ? NULL : block;
  u64 mark = hash_step(hash_step(0, era), address), *marks = not_gpu[mark % LENGTH(not_gpu)];
  for (size_t i = 0; i < LENGTH(*not_gpu); i++)
    if (marks[i] == mark) return NULL;
  if (is_own(address)) return NULL;
  MemoryFacts facts = {0};
  if (!runtime->platform->describe_memory(runtime, address, &facts)) {
    memmove(marks + 1, marks, sizeof *not_gpu - sizeof mark);
    marks[0] = mark;
    return NULL;
  }
  clip_to_free_space(&facts, address);
  return blocks_add(&facts, true);
}

void blocks_remove_if(Runtime *runtime, bool (*is_gone)(Runtime *, Block *)) {
  for (size_t i = COUNT(blocks, Mapped); i--;)
    if (is_gone(runtime, as_block(ENTRY(blocks, i)))) block_remove(as_block(ENTRY(blocks, i)));
}

bool block_is_unconfirmed(Runtime *runtime, Block *block) {
  return !runtime->platform->describe_memory(runtime, block->base.facts.address, &(MemoryFacts){0});
}

void blocks_reset(void) {
  tensor_map_remove(0, UINT64_MAX);
  address_map_replace(&blocks, 0, UINT64_MAX, NULL);
  seams_forget();
  era++;
  allocation_ids_reset();
}
