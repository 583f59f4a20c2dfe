// An op's life, from the moment its call is entered until it is sent or held.
#pragma once

#include "capture/op.h"
#include "code/kernels.h"
#include "ops/call.h"

// These go around the real call, and are not called with the lock. The first gives NULL if nothing is to be
// recorded, and the second takes that too.
Op *op_begin(const Call *call, OpKind kind);
void op_end(Op *op, int status);
bool op_leave_out(Op *op);  // Whether the real call is not to be made. The op then says so. It takes NULL.

// A graph that makes its own digests must know them all before it is launched. So its ops have these two in
// place of `op_end`. The first is given the regions to digest after the node. The second follows the launch
// and needs the lock. The caller sends the op as in flight between the two. It takes the launch's status, and
// whether the digests are on their way.
void op_end_ahead(Op *op, Buffer *gathered);
void op_confirm(Op *op, int status, bool digested);

// Only finds the operands, for a call that does not run now. The caller frees it. Needs the lock.
Op *op_describe(const Call *call, OpKind kind);

// Whether the selection includes the launch that many after the latest. NULL passes for any kernel.
bool ops_would_select(const Kernel *kernel, u64 launches_ahead);

u64 ops_latest_of_thread(void);  // The number of this thread's latest op.
