// Where the tensors are. tensors.c adds them, and blocks.c takes them away with their block. Needs the lock.
#pragma once

#include "memory/allocation.h"

Tensor *tensor_map_first_in(u64 address, u64 size);
Tensor *tensor_map_put(u64 address, u64 size, u64 identity, TensorState state);  // In place of any overlap.
void tensor_map_grow(Tensor *tensor, u64 size);
void tensor_map_remove(u64 address, u64 size);
