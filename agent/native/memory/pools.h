// What is known of each chunk of a pool: a block so large that reading all of it for each op would cost more
// than the op. capture/bounds.c says how that is used. Needs the lock.
#pragma once

#include "memory/allocation.h"

// Whether only this process's ops write the block, and nothing says how the program divides it up.
bool block_may_be_pool(const Block *block);
Pool *pool_of(Block *block);  // Makes one if need be.
void pool_note_resize(Block *block);
void pool_set_state(Pool *pool, PoolState state);
bool pool_is_watched(const Block *block);
// For these two the lock does not matter. The first also counts pools that were freed.
bool pools_any_watched(void);
bool pools_were_watched(void);  // Ever.
void pools_reset(void);

size_t cell_at(const Block *block, u64 address);
size_t cell_after(const Block *block, u64 address, u64 size);  // The first that those bytes do not reach.
u64 cell_start(const Block *block, size_t cell);               // For `count`, the block's end.
void pool_touch(Pool *pool, size_t first, size_t stop);

// The arrays in a pool are what copies and launches were last seen to write.
void pool_note_array(Pool *pool, u64 address, u64 size);
u64 pool_rest_of_array(const Pool *pool, u64 address);  // In bytes. 0 outside any.
