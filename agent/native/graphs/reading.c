#include "graphs/reading.h"

#include "base/heap.h"
#include "base/map.h"
#include "graphs/nodes.h"
#include "graphs/placement.h"
#include "graphs/topology.h"
#include "runtime/guard.h"

typedef struct {
  Runtime *runtime;
  Buffer *nodes;
  BranchPlan plan;
} Reading;

// These two call each other for child graphs. Each is given in `progress` what must come before its nodes,
// and adds those nodes to it.
static bool add_graph(Reading *reading, u64 graph, u64 owner, Progress *progress);

static bool add_node(Reading *reading, u64 handle, u64 owner, Progress *progress) {
  NodeType type = type_of_node(reading->runtime, handle);
  u64 child = 0;
  if (type == NODE_IS_CHILD)
    return ASK(reading->runtime, NODE_CHILD, handle, AT(child)) == 0 &&
           add_graph(reading, child, owner, progress);
  if (type == NODE_IS_EMPTY) return true;
  Node *node = APPEND(*reading->nodes, Node);
  *node = (Node){.handle = handle, .owner = owner, .read_from = handle, .type = type};
  read_node(reading->runtime, node);
  placement_choose(&reading->plan, reading->nodes, progress);
  return true;
}

static bool add_graph(Reading *reading, u64 graph, u64 owner, Progress *progress) {
  Buffer handles = {0}, edges = {0};
  Map ahead_of = {0};
  bool read = list_nodes(reading->runtime, graph, &handles) && list_edges(reading->runtime, graph, &edges) &&
              sort_by_dependencies(&edges, &handles);
  FOR_EACH (u64, handle, handles) map_put(&ahead_of, *handle, (u64)duplicate(progress, sizeof *progress));
  FOR_EACH (u64, handle, handles) {
    Progress *own = (Progress *)map_get(&ahead_of, *handle), *next;
    read = read && add_node(reading, *handle, owner ? owner : *handle, own);
    const GraphEdge *edge;
    for (size_t i = 0; (edge = edge_from(&edges, *handle, i)); i++)
      if ((next = (Progress *)map_get(&ahead_of, edge->to))) progress_join(next, own);
    progress_join(progress, own);
  }
  map_clear(&ahead_of, free);
  buffer_free(&handles);
  buffer_free(&edges);
  return read;
}

void prepare_graph(Runtime *runtime, u64 graph) {
  if (!runtime->platform->on_hsa) return;
  Buffer handles = {0};
  list_nodes(runtime, graph, &handles);
  FOR_EACH (u64, handle, handles) {
    NodeType type = type_of_node(runtime, *handle);
    if (type == NODE_IS_KERNEL) prepare_node(runtime, *handle);
    if (type == NODE_IS_CHILD) prepare_graph(runtime, child_of(runtime, *handle));
  }
  buffer_free(&handles);
}

bool read_graph(Runtime *runtime, u64 graph, Buffer *nodes) {
  return add_graph(&(Reading){.runtime = runtime, .nodes = nodes}, graph, 0, &(Progress){0});
}
