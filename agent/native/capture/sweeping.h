// Makes the sweeps that no later op will: before memory goes, and at the end. These need the lock, and let go
// of it meanwhile. A sweep that cannot be made in time leaves the process marked as unverified.
#pragma once

#include "capture/op.h"

// Waits for the ops that used the range, and then for its sweeps.
void sweeping_do(u64 address, u64 size);
void sweeping_do_before(const Op *op);  // The same for all that a waited op may write.
// For a free in the stream of all those ops. It waits for nothing: the op is held until its sweeps land.
void sweeping_queue(Op *op, u64 address, u64 size);
// Only on a thread of the agent's own, since it makes each device current in turn.
void sweeping_do_all(void);
