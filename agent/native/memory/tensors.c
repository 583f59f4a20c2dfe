#include "memory/tensors.h"

#include "base/map.h"
#include "memory/blind_spots.h"
#include "memory/blocks.h"
#include "memory/pointers.h"
#include "memory/tensor_map.h"
#include "wire/session.h"

static u64 last_identity;
static Map scratch_of_graphs;  // By identity. That is known only after a node has kept the bounds.

static Tensor *next_below(const Tensor *tensor, u64 end) {
  return end_of(&tensor->base) < end ? tensor_map_first_in(end_of(&tensor->base), end - end_of(&tensor->base))
                                     : NULL;
}

// Under torch.compile a graph may reuse the place of its input, and the program refills that input before
// each launch with no word from the allocator. So an input in a graph's pool is never cut up: it takes in
// whatever overlaps it. Returns whether there was such an input.
static bool merge_with_graph_inputs(const TensorBounds *bounds) {
  u64 start = bounds->address, end = start + bounds->size;
  Tensor *lowest = NULL;
  for (Tensor *tensor = tensor_map_first_in(start, bounds->size); tensor; tensor = next_below(tensor, end)) {
    if (tensor->state != TENSOR_GRAPH_INPUT) continue;
    if (!lowest) lowest = tensor;
    end = most(end, end_of(&tensor->base));
  }
  if (lowest && lowest->base.facts.address <= start) {
    tensor_map_grow(lowest, end - lowest->base.facts.address);
  } else if (lowest) {
    // Rows count offsets from the input's start, so it needs a new allocation. Its birth says which it was.
    u64 born = lowest->base.born;
    tensor_map_put(start, end - start, bounds->identity, TENSOR_GRAPH_INPUT)->base.born = born;
  }
  return lowest != NULL;
}

static void place(const TensorBounds *bounds, TensorState state) {
  Block *block = blocks_first_in(bounds->address, 1);
  if (!block && !session_attached)
    return;  // A CPU tensor. After an attach, its block may just be unknown yet.
  if (block) {
    if (block->holds != HOLDS_GRAPH_POOL) block->holds = bounds->of_graph ? HOLDS_GRAPH_POOL : HOLDS_TENSORS;
    if (block->holds == HOLDS_GRAPH_POOL && merge_with_graph_inputs(bounds)) return;
    if (channel->fill) blind_spot_report(BLIND_UNFILLED, NULL);
    pointers_forget(block, bounds->address, bounds->size);
  }
  Tensor *tensor = tensor_map_put(bounds->address, bounds->size, bounds->identity, state);
  tensor->base.id = bounds->generation == session_generation ? bounds->id : 0;
  tensor->base.scratch = bounds->of_graph && map_get(&scratch_of_graphs, bounds->identity);
  if (bounds->storage.size) storage_put(&tensor->base.storages, &bounds->storage);
}

void tensors_add(u64 address, u64 size, bool during_capture) {
  place(&(TensorBounds){address, size, ++last_identity, .of_graph = during_capture},
        during_capture ? TENSOR_GRAPH_LIVE : TENSOR_LIVE);
}

void tensors_free(u64 address) {
  // It keeps its bounds until the place is reused: a temporary can be freed before its last launch.
  Tensor *tensor = tensor_map_first_in(address, 1);
  if (!tensor) return;
  if (tensor->state == TENSOR_LIVE) tensor->state = TENSOR_FREED;
  if (tensor->state == TENSOR_GRAPH_LIVE) tensor->state = TENSOR_GRAPH_FREED;
}

bool tensors_trim(u64 address, u64 size) {
  Tensor *tensor = tensor_map_first_in(address, 1);
  if (!tensor || tensor->base.facts.address != address || tensor->base.id || tensor->base.users ||
      tensor->base.older_than_recording ||
      (tensor->state != TENSOR_LIVE && tensor->state != TENSOR_GRAPH_LIVE))
    return false;
  tensor->base.facts.size = least(tensor->base.facts.size, size);
  return true;
}

void tensors_adopt(const Block *block, u64 address, u64 size) {
  if (!block_is_private(block) || !block->base.older_than_recording || tensor_map_first_in(address, size))
    return;
  tensor_map_put(address, size, ++last_identity, TENSOR_LIVE)->base.older_than_recording = true;
}

void tensors_mark_scratch(Tensor *tensor) {
  tensor->base.scratch = true;
  allocation_changed(&tensor->base);
  if (tensor->state == TENSOR_GRAPH_LIVE || tensor->state == TENSOR_GRAPH_FREED)
    map_put(&scratch_of_graphs, tensor->identity, 1);
}

void tensors_reset(void) { map_clear(&scratch_of_graphs, NULL); }

TensorBounds tensors_capture(Tensor *tensor, u64 address) {
  const Storage *storage = storage_at(&tensor->base.storages, address);
  if (tensor->state == TENSOR_LIVE) tensor->state = TENSOR_GRAPH_INPUT;
  return (TensorBounds){.address = tensor->base.facts.address,
                        .size = tensor->base.facts.size,
                        .identity = tensor->identity,
                        .id = tensor->base.id,
                        .generation = session_generation,
                        .of_graph = tensor->state == TENSOR_GRAPH_LIVE || tensor->state == TENSOR_GRAPH_FREED,
                        .storage = storage ? *storage : (Storage){0}};
}

static bool is_used_outside_graphs(u64 address, u64 size) {
  for (Tensor *tensor = tensor_map_first_in(address, size); tensor;
       tensor = next_below(tensor, address + size))
    if (tensor->state == TENSOR_LIVE || tensor->state == TENSOR_GRAPH_INPUT) return true;
  return false;
}

void tensors_revive(const TensorBounds *bounds) {
  Tensor *tensor = tensor_map_first_in(bounds->address, 1);
  if (tensor && tensor->identity == bounds->identity) {
    if (tensor_is_freed(tensor)) tensor->state = TENSOR_GRAPH_LIVE;
  } else if (bounds->of_graph || !is_used_outside_graphs(bounds->address, bounds->size)) {
    // Otherwise the place is left to its new owner: only a stale word in the padding of the node's arguments
    // can have led the node there.
    place(bounds, TENSOR_GRAPH_LIVE);
  }
}
