// Where GPU memory holds pointers, as in a pointer table. A kernel reaches their targets too. They are noted
// whenever the bytes pass through the host. Needs the lock.
#pragma once

#include "memory/allocation.h"

typedef struct {
  u64 place, target;
} Pointer;

// `bytes` are what the block now holds at `address`. Returns whether any word of them points into a block.
bool pointers_note(Runtime *runtime, Block *block, u64 address, const char *bytes, u64 size);
void pointers_copy(Block *to, u64 address, const Block *from, u64 source, u64 size);
void pointers_forget(Block *block, u64 address, u64 size);
const Pointer *pointers_within(const Block *block, u64 address, u64 size, size_t *count);
