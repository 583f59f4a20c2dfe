// What the actions that make and destroy memory share.
#pragma once

#include "capture/op.h"

// These need the lock, and let go of it while they wait. `own_reads` are not waited for.
void wait_for_readers(Block *block, int own_reads);
void retire_block(Block *block, int own_reads);  // Forgets one that is about to go.

Operand *add_subject(Op *op, Block *block, u64 address, u64 size);  // Needs the lock.
void fill_fresh(Op *op, const MemoryFacts *facts, u64 address, u64 size);
