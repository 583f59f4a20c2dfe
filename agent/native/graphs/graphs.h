// Graphs and stream capture.
#pragma once

#include "graphs/branches.h"
#include "runtime/hooks.h"
#include "runtime/runtime.h"

// Whether the call only adds to a graph. It marks a call that runs but must not be looked at.
bool stream_is_capturing(Call *call);
bool any_capture_is_open(void);
u64 graphs_capture(Call *call, OpKind kind);
void graphs_reset(void);  // Needs the lock.

// What the runtime will not tell about a node later.
typedef struct {
  bool has_copy, needs_graph;
  u64 context;  // In which it was captured, or 0.
  Fields copy;
  Buffer tensors;
} NodeNote;

// These need the lock.
const NodeNote *note_of(u64 node);
void notes_reset(void);

typedef struct {
  void (*function)(void *);
  void *data;
} HostFunction;

typedef struct {
  u64 handle, owner;  // The owner is the outermost child graph's node, or the node itself.
  u64 context;        // 0 where it is not known.
  NodeType type;
  bool disabled, decoded;
  bool needs_graph;  // It would not do the same if it ran alone.
  Placement placement;
  Fields field;
  Kernel *kernel;
  Buffer args, tensors;
  NodeAttributes attributes;
  HostFunction host;
} Node;

bool list_nodes(Runtime *runtime, u64 graph, Buffer *handles);
NodeType type_of_node(Runtime *runtime, u64 node);
// Gives the graph's nodes in an order in which they can run, with child graphs spelt out.
bool read_graph(Runtime *runtime, u64 graph, Buffer *nodes);
void read_kernel_node(Runtime *runtime, Node *node);  // From its fields.
bool node_can_run_alone(Runtime *runtime, const Node *node, u64 stream);
// HIP vouches for a graph's allocation all along, but it is there only from its node to its free.
void node_track_memory(Runtime *runtime, const Node *node, bool launching);
void free_nodes(Buffer *nodes);
