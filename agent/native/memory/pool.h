// What the agent knows of a pool. pools.c keeps it.
#pragma once

#include "runtime/runtime.h"

// One chunk of the block. An operand that ends where a cell does has the cells for its chunks, but for its
// first.
typedef struct {
  Digest digest;
  u64 op;           // It had that digest after this op.
  u64 epoch : 63;   // And in this epoch; see capture/sightings.c. 0 if the digest is unknown.
  u64 touched : 1;  // Something has written it, or may be about to.
} Cell;

typedef struct {
  size_t first, stop;
} Cells;

typedef enum {
  POOL_UNUSED,  // No launch has had it.
  POOL_LIKELY,  // Each launch was small beside it. Ops on it are watched: waited for, and its cells measured.
  POOL_DIVIDED,  // One of those had a pointer into its middle, so they stay watched.
  POOL_WHOLE,    // A large launch came first, so it is taken for one array.
} PoolState;

typedef struct {
  PoolState state;
  u64 small_launches, last_small;  // Since the last large one, and how many launches came before the latest.
  size_t measured;                 // How many cells it had at the last sweep. 0 before the first.
  bool written_unseen;    // Since they were all measured, an op has run that did not keep them up to date.
  size_t mark;            // No cell from this one on is touched.
  size_t always_watched;  // Each launch measures the cells below this one, since some have changed unseen.
  u64 last_trusted;   // The latest launch after which only some cells were measured. 0 once all have been.
  u64 trusted_count;  // How many of those there were.
  Runtime *runtime;   // With `context`, where it was last measured.
  u64 context;
  Buffer arrays;
  size_t count, room;
  Cell *cells;  // They move when virtual memory grows.
} Pool;
