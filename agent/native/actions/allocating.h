// What the actions that make and destroy memory share.
#pragma once

#include "capture/op.h"

// Memory must not go while another thread's op, or a queued digest, still reads it. These wait for that, up
// to the deadline. They need the lock, and let go of it meanwhile. `own_reads` is how many of the block's
// users are the caller's.
void wait_for_readers(Block *block, int own_reads);
void retire_block(Block *block, int own_reads);  // Removes it first.

Operand *add_subject(Op *op, Block *block, u64 address, u64 size);         // Needs the lock.
void fill_fresh(Op *op, const MemoryFacts *facts, u64 address, u64 size);  // For --fill. Not with the lock.
