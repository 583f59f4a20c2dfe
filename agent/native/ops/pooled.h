// Decides which blocks count as pools, and keeps track of the ops that use one without being watched.
#pragma once

#include "capture/op.h"

// Once its operands are found. If it is to be waited for because of a pool, it takes the turn, and returns
// true. Needs the lock, and lets go of it meanwhile.
bool pooled_admit(Op *op, bool can_queue);
// After that, whether sweeps will show what the op writes anywhere in the block. Needs the lock.
bool pooled_is_swept(const Op *op, const Block *block);
// What an op writes unwatched must not pass for a write by the launches before it. Not with the lock.
void pooled_before_call(const Op *op);
void pooled_after_call(const Op *op);  // Needs the lock.
