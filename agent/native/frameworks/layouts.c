#include "frameworks/layouts.h"

#include "frameworks/types.h"
#include "memory/blocks.h"
#include "memory/tensor_map.h"
#include "memory/tensors.h"

Strided strided_from(const ObservedTensor *tensor) {
  Strided strided = {
      tensor->address, 0, tensor->storage, tensor->storage_size, {tensor->type, SHAPE_UNKNOWN, {0}, {0}}};
  u64 elements = 1, size = tensor_type(tensor->type)->size;
  for (int64_t axis = 0; axis < tensor->rank; axis++)
    elements += (tensor->shape[axis] - 1) * tensor->strides[axis];
  strided.span = size ? elements * size : tensor->storage + tensor->storage_size - tensor->address;
  if (!size) strided.layout.type = TYPE_UNKNOWN;
  if (!size || tensor->rank > MAX_RANK) return strided;
  strided.layout.rank = (int)tensor->rank;
  for (int axis = 0; axis < tensor->rank; axis++) {
    strided.layout.shape[axis] = tensor->shape[axis];
    strided.layout.strides[axis] = tensor->strides[axis];
  }
  return strided;
}

// NULL for a tensor that the GPU cannot reach.
static Allocation *allocation_at(u64 address) {
  Tensor *bounds = tensor_map_first_in(address, 1);
  Block *block = bounds ? NULL : block_at(NULL, address);
  return bounds ? &bounds->base : block ? &block->base : NULL;
}

Storage *layouts_storage_at(u64 address) {
  Allocation *allocation = allocation_at(address);
  return allocation ? storage_at(&allocation->storages, address) : NULL;
}

static bool saw_new_tensor;

bool layouts_see_new_tensors(void) { return saw_new_tensor; }

void layouts_note_new(const Strided *tensor) {
  saw_new_tensor = true;
  tensors_trim(tensor->storage, tensor->storage_size);
  Allocation *allocation = allocation_at(tensor->storage);
  if (!allocation) return;
  const Block *block = block_at(NULL, tensor->storage);
  bool others_may_write = block && !block_is_private(block);
  storage_put(&allocation->storages, &(Storage){tensor->storage, tensor->storage_size, tensor->layout,
                                                memory_next_serial(), others_may_write, 0});
}

void layouts_note_use(u64 address) {
  Storage *storage = layouts_storage_at(address);
  if (storage) storage->used = true;
}

bool layout_is_contiguous(const Layout *layout) {
  int64_t elements = 1;
  for (int axis = layout->rank - 1; axis >= 0; elements *= layout->shape[axis--])
    if (layout->shape[axis] > 1 && layout->strides[axis] != elements) return false;
  return layout->rank != SHAPE_UNKNOWN;
}

void layouts_note_view(const Strided *tensor, bool latest) {
  Allocation *allocation = allocation_at(tensor->storage);
  if (!allocation) return;
  bool whole = tensor->address == tensor->storage && tensor->span == tensor->storage_size;
  Storage *storage = storage_at(&allocation->storages, tensor->storage);
  bool is_known = storage && storage->address == tensor->storage && storage->size == tensor->storage_size;
  if (storage && !is_known && allocation->facts.kind == MEMORY_TENSOR &&
      tensor->storage + tensor->storage_size <= storage->address + storage->size) {
    // DLPack and from_blob wrap a part of a tensor in a storage of its own. The tensor keeps its bounds.
    if (tensor->layout.type != storage->layout.type) storage->layout = UNKNOWN_LAYOUT;
  } else if (!is_known) {
    // No hook saw it made: it was resized, or is older than the recording.
    bool unused = tensors_trim(tensor->storage, tensor->storage_size);
    Layout layout = whole ? tensor->layout : (Layout){.type = tensor->layout.type, .rank = SHAPE_UNKNOWN};
    u64 serial = allocation->facts.address == tensor->storage ? allocation->serial : 0;
    storage_put(&allocation->storages,
                &(Storage){tensor->storage, tensor->storage_size, layout, serial, !unused, 0});
  } else if (tensor->layout.type != storage->layout.type) {
    storage->layout = whole ? tensor->layout : UNKNOWN_LAYOUT;
  } else if (whole && latest) {
    storage->layout = tensor->layout;
  }
}
