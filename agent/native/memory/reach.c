#include "memory/reach.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory/blocks.h"
#include "memory/seams.h"
#include "memory/tensor_map.h"
#include "wire/channel.h"

// Programs unmap memory that is still registered, and stale pointers to it lie about in padding. Reading it
// would crash. msync changes nothing here, but fails if a page is not mapped.
static bool is_unmapped(const Block *block) {
  if (block->base.facts.kind != MEMORY_REGISTERED || channel->capture == CAPTURE_CALLS) return false;
  u64 start = block->base.facts.host_address, lead = start % getpagesize();
  return msync((void *)(start - lead), lead + block->base.facts.size, MS_ASYNC) && errno == ENOMEM;
}

bool reach_of(Runtime *runtime, u64 address, Reach *reach) {
  Block *block = block_at(runtime, address);
  if (block && is_unmapped(block)) block_bury(block);
  if (!block || block->buried) return false;
  u64 end = end_of(&block->base);
  Tensor *tensor = tensor_map_first_in(address, end - address);
  if (tensor && tensor->base.facts.address <= address) {
    tensor->base.facts.device = block->base.facts.device;
    *reach =
        (Reach){block, &tensor->base, least(end, end_of(&tensor->base)) - address, tensor_is_freed(tensor)};
  } else {
    // In an older block, the gap may hold a tensor that was made before the recording.
    bool between_tensors = block->holds != HOLDS_NO_TENSORS && !block->base.older_than_recording;
    *reach =
        (Reach){block, &block->base, (tensor ? tensor->base.facts.address : end) - address, between_tensors};
  }
  return true;
}

bool reach_is_cut_short(u64 address, const Reach *reach) {
  u64 end = end_of(&reach->block->base);
  if (reach->block->base.facts.kind != MEMORY_VIRTUAL || address + reach->size != end) return false;
  if (reach->allocation != &reach->block->base) return end_of(reach->allocation) > end;
  const Block *next = blocks_first_in(end, 1);
  return next && next->base.facts.kind == MEMORY_VIRTUAL && !seam_starts_reservation(end);
}
