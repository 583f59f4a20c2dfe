// Asks the runtime for a graph's nodes and edges.
#pragma once

#include "runtime/runtime.h"

typedef struct {
  u64 from, to;
} GraphEdge;

// These three return false if the runtime does not say.
bool list_nodes(Runtime *runtime, u64 graph, Buffer *handles);
bool list_edges(Runtime *runtime, u64 graph, Buffer *edges);  // Sorted by `from`.
bool take_edges(Runtime *runtime, u64 graph, Buffer *edges);  // The same, and removes them from the graph.
void sort_edges(Buffer *edges);

NodeType type_of_node(Runtime *runtime, u64 node);
u64 child_of(Runtime *runtime, u64 node);  // 0 unless the node holds a child graph.
const GraphEdge *edge_from(const Buffer *edges, u64 handle, size_t which);  // NULL past the node's last edge.

// Puts the nodes into an order in which they can run. False if there is none.
bool sort_by_dependencies(const Buffer *edges, Buffer *handles);
