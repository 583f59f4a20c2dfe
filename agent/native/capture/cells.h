// Keeps the cells of a pool up to date, and reports what changed where no op was being watched.
#pragma once

#include "capture/measuring.h"
#include "memory/pools.h"

// A cell that the op itself has changed.
typedef struct {
  u64 cell;
  Digest before;
} Change;

// Measures the cells in `ranges` that may have changed, and in the same pass the `stretches`. It uses up
// both. Unless `changes` is NULL, it adds to them in order. The op must have the turn. Needs the lock, and
// lets go of it meanwhile.
bool cells_measure(Op *op, Moment moment, Block *block, Buffer *ranges, Buffer *stretches, Buffer *changes);

// For a launch that does not measure them all. Returns whether a sweep is due. Needs the lock.
bool cells_trust(const Op *op, Pool *pool);
// Measures them all, outside any op. Needs the lock, and lets go of it meanwhile.
void cells_sweep_aside(Block *block, Runtime *runtime, u64 context);

// Tells the recorder of changes that the op made, but that none of its operands shows. Needs the lock.
void cells_report(const Op *op, Block *block, const Change *changes, size_t count);

// Verifies what launches have taken on trust, if anything. For any thread, at any time, but not with the
// lock.
void cells_settle_within(u64 address, u64 size);  // For each pool that has any of those bytes.
void cells_settle_all(void);
