// The operands of copies and memsets. Needs the lock.
#pragma once

#include "capture/op.h"
#include "ops/call.h"

// A copy or memset, with its symbols, origins and pitches worked out.
typedef struct {
  u64 dst, src;
  Shape dst_shape, src_shape;
} Transfer;

// False if it cannot be decoded: an endpoint is an array, or a symbol that cannot be found.
bool transfer_of(Runtime *runtime, const Fields *f, OpKind kind, int device, Transfer *transfer);
void operands_of_transfer(Op *op, const Call *call);
