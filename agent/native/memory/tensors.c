#include "memory/tensors.h"

#include "memory/address_map.h"
#include "memory/pointers.h"
#include "wire/session.h"

static AddressMap tensors;
static u64 last_identity;

Allocation *tensors_first_in(u64 address, u64 size) { return address_map_first_in(&tensors, address, size); }
void tensors_remove(u64 address, u64 size) { address_map_replace(&tensors, address, size, NULL); }

static Allocation *next_below(const Allocation *tensor, u64 end) {
  return end_of(tensor) < end ? tensors_first_in(end_of(tensor), end - end_of(tensor)) : NULL;
}

static Allocation *put(u64 address, u64 size, u64 identity) {
  Allocation *tensor =
      allocation_create(&(MemoryFacts){.address = address, .size = size, .kind = MEMORY_TENSOR}, false);
  tensor->identity = identity;
  address_map_replace(&tensors, address, size, tensor);
  return tensor;
}

static void extend(Allocation *tensor, u64 end) {
  if (end == end_of(tensor)) return;
  tensors_remove(end_of(tensor), end - end_of(tensor));
  tensor->facts.size = end - tensor->facts.address;
  if (tensor->id) send_allocation(tensor);
}

// A graph may reuse the place of its input, which the program refills with no word from the allocator.
// So an input in a graph's pool is never cut up: it takes in what overlaps it.
static bool merge_with_graph_inputs(const TensorBounds *bounds) {
  u64 start = bounds->address, end = start + bounds->size;
  Allocation *lowest = NULL;
  for (Allocation *tensor = tensors_first_in(start, bounds->size); tensor; tensor = next_below(tensor, end)) {
    if (!tensor->feeds_graph) continue;
    if (!lowest) lowest = tensor;
    end = most(end, end_of(tensor));
  }
  if (lowest && lowest->facts.address <= start)
    extend(lowest, end);
  else if (lowest)
    put(start, end - start, bounds->identity)->feeds_graph = true;
  return lowest != NULL;
}

static void place(const TensorBounds *bounds, bool of_graph) {
  Allocation *block = memory_first_block_in(bounds->address, 1);
  if (!block && !session_attached) return;  // A CPU tensor.
  if (block) {
    block->has_tensors = true;
    block->is_graph_pool |= bounds->of_graph;
    if (block->is_graph_pool && merge_with_graph_inputs(bounds)) return;
    pointers_forget(block, bounds->address, bounds->size);
  }
  Allocation *tensor = put(bounds->address, bounds->size, bounds->identity);
  tensor->of_graph = of_graph;
  tensor->id = bounds->generation == session_generation ? bounds->id : 0;
}

void tensors_add(u64 address, u64 size, bool during_capture) {
  place(&(TensorBounds){address, size, ++last_identity, .of_graph = during_capture}, during_capture);
}

void tensors_free(u64 address) {
  // It keeps its bounds until the place is reused: a temporary can be freed before its last launch.
  Allocation *tensor = tensors_first_in(address, 1);
  if (tensor && !tensor->feeds_graph) tensor->freed = true;
}

TensorBounds tensors_capture(Allocation *tensor) {
  tensor->feeds_graph |= !tensor->of_graph && !tensor->freed;
  return (TensorBounds){.address = tensor->facts.address,
                        .size = tensor->facts.size,
                        .identity = tensor->identity,
                        .id = tensor->id,
                        .generation = session_generation,
                        .of_graph = tensor->of_graph};
}

static bool is_used_outside_graphs(u64 address, u64 size) {
  for (Allocation *tensor = tensors_first_in(address, size); tensor;
       tensor = next_below(tensor, address + size))
    if (!tensor->freed && !tensor->of_graph) return true;
  return false;
}

void tensors_revive(const TensorBounds *bounds) {
  Allocation *tensor = tensors_first_in(bounds->address, 1);
  if (tensor && tensor->identity == bounds->identity) {
    tensor->of_graph |= tensor->freed;
    tensor->freed = false;
  } else if (bounds->of_graph || !is_used_outside_graphs(bounds->address, bounds->size)) {
    // Otherwise it was only a stray word in padding that led the node there.
    place(bounds, true);
  }
}
