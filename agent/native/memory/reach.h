// The memory that a pointer reaches: from it to the end of its tensor, or else of its block. Needs the lock.
#pragma once

#include "memory/allocation.h"

typedef struct {
  Block *block;
  Allocation *allocation;  // The tensor, or else the block.
  u64 size;
  bool abandoned;  // The block holds tensors, and no live one is there.
} Reach;

// Below 4 GiB, ordinary integers would pass for pointers. Addresses have 48 bits at most.
static inline bool could_be_pointer(u64 word) { return word >> 32 && !(word >> 48); }

// False if it is no GPU memory. `runtime` is as for `block_at`.
bool reach_of(Runtime *runtime, u64 address, Reach *reach);
// Whether the memory runs on into virtual mappings that could not join its block, and so are not captured.
bool reach_is_cut_short(u64 address, const Reach *reach);
