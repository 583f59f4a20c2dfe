// The kinds of memory that an op can reach. Needs the lock.
//
//   Allocation       what has a row in the run's table of allocations
//     Block          what the runtime gave out
//       Symbol       a variable of the program's device code
//     Tensor         what a framework carved out of a block
//
// Each struct starts with its parent, and `facts.kind` tells which one an Allocation is.
#pragma once

#include "memory/pool.h"
#include "memory/storages.h"
#include "runtime/runtime.h"

// A region as an op last saw it. See capture/sightings.c.
typedef struct {
  u64 address, size, epoch;
  Digest digest;
} Sighting;

enum { USERS_PER_OPERAND = 2 };  // An operand retains its block and its allocation, which may be the same.

typedef struct {
  MemoryFacts facts;
  u64 id;                     // 0 until its row has been sent.
  u64 born;                   // How many ops came before it.
  int users;                  // Mostly operands of ops that may still read it.
  bool removed;               // From its address map. Its last user frees it.
  bool start_given;           // A launch has had a pointer to its first byte.
  bool scratch;               // An operator made it for its own use.
  bool older_than_recording;  // Or at least, its allocation was not seen.
  u64 serial;                 // See storages.h.
  Buffer storages;
  FloatFormat format;              // With which an op last used it.
  FloatFormat start_format;        // With which an op last used a pointer to its first byte.
  u64 sketched;                    // Names a part that was sketched, and not written since. See slots.c.
  u64 sparse_writes, sparse_lane;  // How many launches in a row wrote a small part of it. See trust.c.
  u64 lane, last_op;               // Of the latest queued op that could write it.
  u64 last_op_elsewhere;           // The latest in any other lane.
  Sighting sightings[4];
} Allocation;

#define SEVERAL_STREAMS UINT64_MAX

typedef struct {
  Allocation base;
  char *name;        // Of a symbol or a __managed__ variable. Otherwise NULL.
  u64 registration;  // Of the fat binary that has that variable. 0 if that is not known.
  enum { HOLDS_NO_TENSORS, HOLDS_TENSORS, HOLDS_GRAPH_POOL } holds;
  bool shared;  // Another process can write it, or it is a symbol that the host can write.
  // Look-ups pass it over, as when it was freed. It keeps its place because the runtime would still vouch for
  // the address if asked, and it would then come back as a new block.
  bool buried;
  bool off_limits;   // A free stopped waiting for its users, so they must not read it any more.
  bool used_by_mpi;  // A network card may write it at any time.
  Pool *pool;        // NULL for most.
  // For pointers.c.
  Buffer pointers;        // Of Pointer, sorted by place.
  bool pointers_dropped;  // It holds more than were kept.
  // For capture/waiting.c.
  u64 last_stream;   // That of its users, or SEVERAL_STREAMS.
  u64 stuck_stamp;   // Names the stuck stream that last used it.
  u64 unwatched_in;  // The round in which an op outside the selection last could write it.
} Block;

typedef struct {
  Block block;
  u64 module;  // Whose unloading destroys it. 0 if that is not known.
} Symbol;

typedef enum {
  TENSOR_LIVE,
  TENSOR_FREED,        // It keeps its bounds until its place is reused.
  TENSOR_GRAPH_INPUT,  // Made outside a stream capture and used in one. It never counts as freed.
  TENSOR_GRAPH_LIVE,   // Made during a stream capture, or brought back by a graph launch.
  TENSOR_GRAPH_FREED,
} TensorState;

typedef struct {
  Allocation base;
  TensorState state;
  u64 identity;  // It keeps this when a graph launch brings it back.
} Tensor;

// These give NULL for NULL. The caller knows the kind, from the address map that held it.
static inline Block *as_block(Allocation *allocation) { return (Block *)allocation; }
static inline Tensor *as_tensor(Allocation *allocation) { return (Tensor *)allocation; }

// NULL if it is another kind of block.
static inline Symbol *symbol_in(Block *block) {
  return block->base.facts.kind == MEMORY_SYMBOL ? (Symbol *)block : NULL;
}

static inline u64 end_of(const Allocation *allocation) {
  return allocation->facts.address + allocation->facts.size;
}

static inline bool tensor_is_freed(const Tensor *tensor) {
  return tensor->state == TENSOR_FREED || tensor->state == TENSOR_GRAPH_FREED;
}

// Whether only this process's ops can write it. NULL stands for ordinary host memory.
static inline bool block_is_private(const Block *block) {
  return block && !block->base.facts.host_address && !block->shared;
}

// Whether it may be read some time after an op. One that came unseen, as from OpenGL, may go unseen.
static inline bool block_goes_seen(const Block *block) {
  MemoryKind kind = block->base.facts.kind;
  return kind == MEMORY_VIRTUAL || (kind != MEMORY_SYMBOL && !block->base.older_than_recording);
}

// A plain load from such an address is undefined, so it is the one kind of mapping that is kept buried.
static inline bool block_is_multicast(const Block *block) {
  return block && block->buried && block->base.facts.kind == MEMORY_VIRTUAL;
}

// Whether the host can read it with no side effect. Reading managed memory would move its pages.
static inline bool block_is_on_host(const Block *block) {
  return block->base.facts.host_address && block->base.facts.kind != MEMORY_MANAGED;
}

// Neither is in an address map yet.
Block *block_create(const MemoryFacts *facts, bool older_than_recording);
Tensor *tensor_create(u64 address, u64 size, u64 identity, TensorState state);

static inline void allocation_retain(Allocation *allocation) { allocation->users++; }
void allocation_release(Allocation *allocation);

u64 allocation_id(Allocation *allocation);        // The first call gives it one, and sends its row.
void allocation_changed(Allocation *allocation);  // Sends its row again, if it has one.
void allocation_ids_reset(void);
