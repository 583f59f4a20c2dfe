// The tensors that PyTorch's allocator carves out of blocks. Needs the lock.
#pragma once

#include "memory/memory.h"

// A graph's replay does not ask the allocator, so each node keeps these to bring its tensors back.
typedef struct {
  u64 address, size, identity;
  u64 id, generation;  // If ops had used the tensor before the capture, the node takes over their data.
  bool of_graph;
} TensorBounds;

void tensors_add(u64 address, u64 size, bool during_capture);
void tensors_free(u64 address);
TensorBounds tensors_capture(Allocation *tensor);
void tensors_revive(const TensorBounds *bounds);
Allocation *tensors_first_in(u64 address, u64 size);
void tensors_remove(u64 address, u64 size);
