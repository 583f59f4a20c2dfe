// The blocks that the runtime has given the program, by address. Needs the lock.
#pragma once

#include "memory/allocation.h"

// NULL for a buried block too. Asks the runtime about an unknown address, unless `runtime` is NULL.
Block *block_at(Runtime *runtime, u64 address);
Block *blocks_first_in(u64 address, u64 size);  // Buried or not.
Block *blocks_symbol_of(u64 module);            // Any one of that module's. `module` is not 0.
void blocks_bounds(u64 *lowest, u64 *highest);

Block *blocks_add(const MemoryFacts *facts, bool older_than_recording);  // In place of any overlap.
Block *blocks_add_symbol(u64 address, u64 size, int device, const char *name, u64 module);  // Or finds it.
void block_set_name(Block *block, const char *name);  // The first name stays.
void block_grow(Block *block, u64 size);
// These three take away the tensors of the memory that goes.
void block_shrink(Block *block, u64 size);
void block_bury(Block *block);
void block_remove(Block *block);

// The addresses of the agent's own buffers stay on the program's stack, and turn up in the padding of its
// structures. They must not become operands.
void blocks_exclude_own(const void *start, u64 size);
void blocks_forget_own(void);

void blocks_remove_if(Runtime *runtime, bool (*is_gone)(Runtime *, Block *));
bool block_is_unconfirmed(Runtime *runtime, Block *block);  // The runtime no longer knows it.
void blocks_reset(void);                                    // For a new session: ids start again too.
