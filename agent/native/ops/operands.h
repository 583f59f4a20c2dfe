// Finds the memory that an op can reach. Needs the lock.
#pragma once

#include "capture/op.h"
#include "memory/reach.h"
#include "ops/call.h"

enum { MAX_POINTER_DEPTH = 4, MAX_OPERANDS = 4096 };  // Past these, the op gets GAP_POINTER_LIMIT.

// The operand retains its memory until the op is freed. The pointer is valid until the next one is added.
Operand *operands_add(Op *op, const char *path, Role role, u64 address, const Reach *reach);
void operands_of_launch(Op *op, const Call *call);  // From its arguments, and its kernel's variables.
// Adds the targets of the pointers that are known to lie in the operands from `first` to before `stop`.
void operands_follow_pointers(Op *op, size_t first, size_t stop);
// Notes the pointers that a copy carries, where its bytes are not otherwise looked at.
void operands_note_copied_pointers(const Op *op);
