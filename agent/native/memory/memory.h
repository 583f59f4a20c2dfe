// What is known about the program's GPU memory. Everything here needs the session's lock.
#pragma once

#include "runtime/hooks.h"
#include "runtime/runtime.h"

// A region as an op last saw it.
typedef struct {
  u64 address, size, epoch;
  Digest digest;
} Sighting;

enum { USERS_PER_OPERAND = 2 };  // It retains its block and its allocation, which may be the same.
#define SEVERAL_STREAMS UINT64_MAX

// A block from the runtime, or a tensor that a framework carved out of one.
typedef struct {
  MemoryFacts facts;
  u64 id;    // 0 until the recording has mentioned it.
  u64 born;  // How many ops came before it.
  bool older_than_recording;
  char *name;
  u64 module;    // Of a symbol.
  int users;     // Ops that may still read it.
  bool removed;  // From the tables. Its last user frees it.
  bool gone;     // Its users were too slow, and must not read it any more.
  bool buried;   // Freed, but the runtime would still vouch for it if asked.
  bool shared;   // Another process can write it.
  bool has_tensors, is_graph_pool;
  bool freed;        // Of a tensor.
  bool of_graph;     // A tensor that a capture made, or that a replay brought back.
  bool feeds_graph;  // A tensor made outside a capture and used in one.
  u64 identity;      // A tensor keeps this when a graph's replay brings it back.
  u64 last_stream;   // That of its users.
  u64 stuck_stamp;   // Names the stuck stream that last used it.
  u64 unwatched_in;  // The round in which an op outside the selection last could write it.
  Sighting sightings[4];
  Buffer pointers;
  bool pointers_dropped;
} Allocation;

// The memory that a pointer reaches.
typedef struct {
  Allocation *block, *allocation;  // The same, unless it is a tensor.
  u64 size;
  bool abandoned;  // No live tensor is there.
} Reach;

static inline u64 end_of(const Allocation *allocation) {
  return allocation->facts.address + allocation->facts.size;
}

bool memory_could_be_pointer(u64 word);
void memory_bounds(u64 *lowest, u64 *highest);

// Asks the runtime about an unknown address, unless `runtime` is NULL.
Allocation *memory_block_at(Runtime *runtime, u64 address);
bool memory_reach(Runtime *runtime, u64 address, Reach *reach);

// Our buffers' addresses stay on the program's stack, and turn up in the padding of its structs.
void memory_add_own(const void *start, u64 size);
void memory_forget_own(void);

Allocation *memory_add(const MemoryFacts *facts, bool older_than_recording);
Allocation *memory_add_symbol(u64 address, u64 size, int device, const char *name, u64 module);
void memory_name(Allocation *block, const char *name);
void memory_remove(Allocation *block);
void memory_bury(Allocation *block);
Allocation *memory_symbol_of(u64 module);
Allocation *memory_first_block_in(u64 address, u64 size);
void memory_resize(Allocation *block, u64 size);

// Virtual memory: a run of fresh mappings is one block, but a copy must not cross a seam between them.
void memory_add_seam(u64 address, bool starts_reservation);
bool memory_starts_reservation(u64 address);
u64 memory_next_seam(u64 address);
bool memory_runs_on(u64 address, const Reach *reach);  // Into mappings that could not join its block.

void send_allocation(const Allocation *allocation);
u64 memory_id(Allocation *allocation);  // Sends its row first if need be.
void memory_retain(Allocation *allocation);
void memory_release(Allocation *allocation);
void memory_forget_unconfirmed(Runtime *runtime);  // The blocks that it no longer knows.
void memory_forget_all(void);
void memory_reset(void);
