// Follows the tensors that PyTorch's allocator carves out of blocks, so that a pointer reaches one tensor and
// not the rest of a huge block. Needs the lock.
#pragma once

#include "memory/allocation.h"

void tensors_add(u64 address, u64 size, bool during_capture);
void tensors_free(u64 address);

// A graph launch does not ask the allocator, so each node keeps these to bring its tensors back.
typedef struct {
  u64 address, size, identity;
  u64 id,
      generation;  // If ops used the tensor before the stream capture, it comes back as the same allocation.
  bool of_graph;   // It was made during a stream capture, or brought back by a graph launch.
} TensorBounds;

TensorBounds tensors_capture(Tensor *tensor);  // For an operand of a node that is being captured.
void tensors_revive(const TensorBounds *bounds);
