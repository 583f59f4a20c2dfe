// Finds the memory that an op can reach. Needs the lock.
#pragma once

#include "capture/op.h"
#include "memory/reach.h"
#include "ops/call.h"

enum { MAX_POINTER_DEPTH = 4, MAX_OPERANDS = 4096 };

void operands_of_launch(Op *op, const Call *call);
void operands_follow_pointers(Op *op, size_t first, size_t stop);
// For a copy whose bytes are not otherwise looked at.
void operands_note_copied_pointers(const Op *op);
Operand *operands_add(Op *op, const char *path, Role role, u64 address, const Reach *reach);
