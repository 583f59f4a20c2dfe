// Finds the memory that an op can reach. Needs the lock.
#pragma once

#include "memory/reach.h"
#include "ops/ops.h"
#include "runtime/hooks.h"

enum { MAX_POINTER_DEPTH = 4, MAX_OPERANDS = 4096 };

void operands_of_launch(Op *op, const Call *call);
void operands_follow_pointers(Op *op, size_t first, size_t stop);
// For a copy whose bytes are not otherwise looked at.
void operands_note_copied_pointers(const Op *op);
Operand *operands_add(Op *op, const char *path, Role role, u64 address, const Reach *reach);

// A copy or memset, with its symbols, origins and pitches worked out.
typedef struct {
  u64 dst, src;
  Shape dst_shape, src_shape;
} Transfer;

bool transfer_of(const Call *call, OpKind kind, int device, Transfer *transfer);
void operands_of_transfer(Op *op, const Call *call);
