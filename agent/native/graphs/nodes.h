// Our copy of a graph's node. It outlives the graph, which a program may destroy once it is instantiated.
#pragma once

#include "code/kernels.h"
#include "ops/call.h"

// For each branch, the number of one of its nodes, or 0. It stands for that node and all before it there.
typedef struct {
  unsigned node[MAX_BRANCHES];
} Progress;

typedef struct {
  unsigned branch;
  unsigned event;    // The number of the event that marks the node's end. 0 if no other branch waits for it.
  Progress awaited;  // What it must wait for in other branches.
  bool crowded;      // For lack of branches, it follows a node that the graph does not put before it.
} Placement;

typedef struct {
  void (*function)(void *);
  void *data;
} HostFunction;

typedef struct {
  u64 handle, owner;  // The owner is the outermost child graph's node, or the node itself.
  u64 read_from;      // Its handle in the graph that it was last read or updated from.
  u64 context;        // 0 where it is not known.
  NodeType type;
  bool disabled, decoded;
  bool needs_graph;  // It would not do the same if it ran alone.
  Placement placement;
  Fields field;
  Kernel *kernel;
  Buffer args;
  Buffer tensors;  // Of TensorBounds.
  u64 stack;       // This and the next two are as in its note.
  Scope scope;
  Buffer views;
  NodeAttributes attributes;
  HostFunction host;
  char *pinned_source;  // See pageable.c.
  u64 pinned_size;
} Node;

// Nodes are numbered from 1.
static inline Placement *placement_of(const Buffer *nodes, unsigned number) {
  return &ITEMS(*nodes, Node)[number - 1].placement;
}

// Not with the lock. These have a kernel node's code read, so that reading the node need not wait for that.
void prepare_node(Runtime *runtime, u64 handle);
void prepare_kernel_node(Runtime *runtime, const Fields *node);

// These three need the lock.
void read_node(Runtime *runtime, Node *node);         // From its handle and type.
void read_kernel_node(Runtime *runtime, Node *node);  // From its fields.
// HIP vouches for the address of a graph's allocation from instantiation on, but the memory is there only
// from the node that allocates it to the one that frees it. So its block is buried at all other times.
void node_track_memory(Runtime *runtime, const Node *node, bool launching);

// Whether a plain call in that stream would do just what the node does.
bool node_can_run_alone(Runtime *runtime, const Node *node, u64 stream);
void free_nodes(Buffer *nodes);
