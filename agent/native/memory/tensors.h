// Follows the tensors that PyTorch's allocator carves out of blocks, so that a pointer reaches one tensor and
// not the rest of a huge block. Needs the lock.
#pragma once

#include "memory/allocation.h"

void tensors_add(u64 address, u64 size, bool during_capture);
void tensors_free(u64 address);
// The allocator rounds sizes up, and the rest is garbage. This cuts that off if no op has used the tensor
// yet, and returns whether none has.
bool tensors_trim(u64 address, u64 size);
// Adds a tensor that was made before the recording, unless it is known. `block` may be NULL.
void tensors_adopt(const Block *block, u64 address, u64 size);
void tensors_mark_scratch(Tensor *tensor);
void tensors_reset(void);

// A graph launch does not ask the allocator, so each node keeps these to bring its tensors back.
typedef struct {
  u64 address, size, identity;
  u64 id,
      generation;   // If ops used the tensor before the stream capture, it comes back as the same allocation.
  bool of_graph;    // It was made during a stream capture, or brought back by a graph launch.
  Storage storage;  // That of the node's operand. Its size is 0 if there is none.
} TensorBounds;

TensorBounds tensors_capture(Tensor *tensor,
                             u64 address);  // For an operand of a node that is being captured.
void tensors_revive(const TensorBounds *bounds);
