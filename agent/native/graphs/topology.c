#include "graphs/topology.h"

#include "base/heap.h"
#include "base/map.h"
#include "runtime/guard.h"

enum { EDGE_DATA_BYTES = 8 };  // The size of a CUgraphEdgeData, which CUDA wants room for.

bool list_nodes(Runtime *runtime, u64 graph, Buffer *handles) {
  size_t count = 0;
  if (ASK(runtime, GRAPH_NODES, graph, 0, AT(count))) return false;
  if (count && ASK(runtime, GRAPH_NODES, graph, (u64)buffer_extend(handles, count * sizeof(u64)), AT(count)))
    handles->size = 0;
  return COUNT(*handles, u64) == count;
}

NodeType type_of_node(Runtime *runtime, u64 node) {
  int number = -1;
  return ASK(runtime, NODE_TYPE, node, AT(number)) ? NODE_IS_OTHER
                                                   : runtime->platform->node_type(runtime, number);
}

u64 child_of(Runtime *runtime, u64 node) {
  u64 child = 0;
  if (type_of_node(runtime, node) == NODE_IS_CHILD) ASK(runtime, NODE_CHILD, node, AT(child));
  return child;
}

static int by_origin(const void *left, const void *right) {
  return (word_at(left) > word_at(right)) - (word_at(left) < word_at(right));
}

void sort_edges(Buffer *edges) {
  if (edges->size) qsort(edges->bytes, COUNT(*edges, GraphEdge), sizeof(GraphEdge), by_origin);
}

static bool read_edges(Runtime *runtime, u64 graph, Buffer *edges, bool remove) {
  size_t count = 0;
  if (runtime->platform->list_edges(runtime, graph, NULL, NULL, NULL, &count)) return false;
  u64 *ends = allocate_zeroed(count * (2 * sizeof *ends + EDGE_DATA_BYTES));
  bool listed = !count || runtime->platform->list_edges(runtime, graph, ends, ends + count, ends + 2 * count,
                                                        &count) == 0;
  for (size_t i = 0; listed && i < count; i++)
    *APPEND(*edges, GraphEdge) = (GraphEdge){ends[i], ends[count + i]};
  if (listed && remove && count)
    listed =
        runtime->platform->remove_edges(runtime, graph, ends, ends + count, ends + 2 * count, count) == 0;
  free(ends);
  sort_edges(edges);
  return listed;
}

bool list_edges(Runtime *runtime, u64 graph, Buffer *edges) {
  return read_edges(runtime, graph, edges, false);
}
bool take_edges(Runtime *runtime, u64 graph, Buffer *edges) {
  return read_edges(runtime, graph, edges, true);
}

const GraphEdge *edge_from(const Buffer *edges, u64 handle, size_t which) {
  size_t index = count_below(edges, sizeof(GraphEdge), handle) + which;
  const GraphEdge *edge = index < COUNT(*edges, GraphEdge) ? &ITEMS(*edges, GraphEdge)[index] : NULL;
  return edge && edge->from == handle ? edge : NULL;
}

// Keeps the runtime's order where it can, which is the order in which a stream capture made the nodes.
bool sort_by_dependencies(const Buffer *edges, Buffer *handles) {
  Buffer sorted = {0};
  Map waiting_for = {0};
  bool progress = true;
  FOR_EACH (GraphEdge, edge, *edges) map_put(&waiting_for, edge->to, map_get(&waiting_for, edge->to) + 1);
  while (progress && sorted.size < handles->size) {
    progress = false;
    FOR_EACH (u64, handle, *handles) {
      if (!*handle || map_get(&waiting_for, *handle)) continue;
      const GraphEdge *edge;
      for (size_t i = 0; (edge = edge_from(edges, *handle, i)); i++)
        map_put(&waiting_for, edge->to, map_get(&waiting_for, edge->to) - 1);
      *APPEND(sorted, u64) = *handle;
      *handle = 0;
      progress = true;
    }
  }
  map_clear(&waiting_for, NULL);
  buffer_free(handles);
  *handles = sorted;
  return progress;
}
