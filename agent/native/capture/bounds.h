// Finds where the operands of a waited op end in a pool, and sees to it that no write beyond them is lost.
// Not with the lock, unless it says so.
#pragma once

#include "capture/op.h"

// Before the op, it cuts short the operands that it has not seen yet. After it, they take in what was
// written. False if the pool could not be measured, which gives the op a gap.
bool bounds_find(Op *op, Moment moment);
// If the operand's chunks are cells of its pool, gives their digests.
bool bounds_known_chunks(const Operand *operand, Moment moment, Digest *chunks);
// An operand whose end has moved needs its BEFORE digest again. This is NULL, or what to read for that.
Operand *bounds_shadow_to_read(Operand *operand);
void bounds_conclude(Op *op);  // Once the moment after is captured.

void bounds_note_replacement(Op *op, Operand *operand, Moment moment, u64 offset, u64 size);  // By the agent.
bool bounds_were_verified(
    const Operand *operand);  // Whether its cells are up to date. The lock does not matter.
