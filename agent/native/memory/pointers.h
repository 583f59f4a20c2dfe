// Where GPU memory holds pointers, noted whenever its bytes pass through the host. Needs the lock.
#pragma once

#include "memory/memory.h"
#include "ops/ops.h"
#include "runtime/hooks.h"

typedef struct {
  u64 place, target;
} Pointer;

// Returns whether the bytes hold any pointer.
bool pointers_note(Runtime *runtime, Allocation *block, u64 address, const char *bytes, u64 size);
void pointers_copy(Allocation *to, u64 address, const Allocation *from, u64 source, u64 size);
void pointers_follow_copy(const Op *op);  // For a copy whose bytes are not otherwise looked at.
void pointers_forget(Allocation *block, u64 address, u64 size);
const Pointer *pointers_within(const Allocation *block, u64 address, u64 size, size_t *count);
