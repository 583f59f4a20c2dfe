// Reads a graph's nodes into copies that outlive it. Needs the lock.
#include "base/heap.h"
#include "base/map.h"
#include "code/kernels.h"
#include "graphs/branches.h"
#include "graphs/graphs.h"
#include "memory/blocks.h"
#include "runtime/hooks.h"

enum { MAX_ROWS_RUN_ALONE = 4096, EDGE_DATA_BYTES = 8 };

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

typedef struct {
  u64 from, to;
} Edge;

static int by_origin(const void *left, const void *right) {
  return (word_at(left) > word_at(right)) - (word_at(left) < word_at(right));
}

static bool list_edges(Runtime *runtime, u64 graph, Buffer *edges) {
  size_t count = 0;
  if (runtime->platform->list_edges(runtime, graph, NULL, NULL, NULL, &count)) return false;
  u64 *ends = allocate_zeroed(count * (2 * sizeof *ends + EDGE_DATA_BYTES));
  bool listed = !count || runtime->platform->list_edges(runtime, graph, ends, ends + count, ends + 2 * count,
                                                        &count) == 0;
  for (size_t i = 0; listed && i < count; i++) *APPEND(*edges, Edge) = (Edge){ends[i], ends[count + i]};
  free(ends);
  if (edges->size) qsort(edges->bytes, count, sizeof(Edge), by_origin);
  return listed;
}

// NULL past the node's last edge.
static const Edge *edge_from(const Buffer *edges, u64 handle, size_t which) {
  size_t index = count_below(edges, sizeof(Edge), handle) + which;
  const Edge *edge = index < COUNT(*edges, Edge) ? &ITEMS(*edges, Edge)[index] : NULL;
  return edge && edge->from == handle ? edge : NULL;
}

// Keeps the runtime's order where it can, which is the order in which a capture made the nodes.
static bool sort_by_dependencies(const Buffer *edges, Buffer *handles) {
  Buffer sorted = {0};
  Map waiting_for = {0};
  bool progress = true;
  FOR_EACH (Edge, edge, *edges) map_put(&waiting_for, edge->to, map_get(&waiting_for, edge->to) + 1);
  while (progress && sorted.size < handles->size) {
    progress = false;
    FOR_EACH (u64, handle, *handles) {
      if (!*handle || map_get(&waiting_for, *handle)) continue;
      const Edge *edge;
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

static bool read_fields(Runtime *runtime, Node *node, Service service, const char *layout_name) {
  u64 structure[64] = {0};
  const Hook *layout = layout_named(runtime, layout_name);
  if (!layout || ASK(runtime, service, node->handle, (u64)structure)) return false;
  decode_structure(layout, structure, &node->field);
  return true;
}

void read_kernel_node(Runtime *runtime, Node *node) {
  int device = runtime_current_device(runtime);
  runtime_describe_device(runtime, device);
  if (!node->field.function) node->field.function = node->field.handle;
  Call call = {.field = node->field, .runtime = runtime};
  node->kernel = kernel_of(&call, device);
  node->args.size = 0;
  node->decoded = kernel_pack_arguments(node->kernel, &call, &node->args);
  node->field.params = node->field.extra = 0;
  node->field.size = node->args.size;
}

bool node_can_run_alone(Runtime *runtime, const Node *node, u64 stream) {
  u64 rows = node->field.height * node->field.depth;  // 0 unless it is a copy or a memset.
  if (rows > 1 && node->field.element > 1 && runtime->platform->odd_2d_memset_nodes) return false;
  if (!node->decoded || node->needs_graph || rows > MAX_ROWS_RUN_ALONE) return false;
  Fields launch = {.stream = stream, .function = node->field.function, .shared = node->field.shared};
  return !node->kernel || runtime->platform->may_launch(runtime, &launch, node->kernel->facts.by_handle);
}

static void read_memory_node(Runtime *runtime, Node *node) {
  enum { ALLOCATES = 10, FREES = 11 };
  int number = 0;
  ASK(runtime, NODE_TYPE, node->handle, AT(number));
  if (number == ALLOCATES) read_fields(runtime, node, NODE_ALLOCATE, "allocate_node");
  if (number == FREES) read_fields(runtime, node, NODE_FREE, "free_node");
}

void node_track_memory(Runtime *runtime, const Node *node, bool launching) {
  u64 address = node->field.address, size = node->field.size;  // A free has no size.
  if (node->type != NODE_IS_INERT || !address) return;
  if (size) {
    MemoryFacts facts = {address, size, 0, address, MEMORY_POOLED, runtime_current_device(runtime)};
    blocks_add(&facts, true)->buried = !launching;
  } else if (launching && block_at(NULL, address)) {
    block_bury(block_at(NULL, address));
  }
}

static void read_node(Runtime *runtime, Node *node) {
  const NodeNote *note = note_of(node->handle);
  if (note) buffer_add(&node->tensors, note->tensors.bytes, note->tensors.size);
  if (node->type == NODE_IS_KERNEL && read_fields(runtime, node, NODE_KERNEL, "kernel_node")) {
    read_kernel_node(runtime, node);
    node->needs_graph = !runtime->platform->node_attributes(runtime, node->handle, &node->attributes);
  } else if (node->type == NODE_IS_COPY) {
    node->decoded = read_fields(runtime, node, NODE_COPY, "copy_node");
    if (!node->decoded && note && (node->decoded = note->has_copy)) node->field = note->copy;
  } else if (node->type == NODE_IS_MEMSET) {
    node->decoded = read_fields(runtime, node, NODE_MEMSET, "memset_node");
  } else if (node->type == NODE_IS_HOST) {
    node->decoded = ASK(runtime, NODE_HOST, node->handle, AT(node->host)) == 0;
  } else if (node->type == NODE_IS_INERT) {
    read_memory_node(runtime, node);
  }
  node->needs_graph |= note && note->needs_graph;
  node->context = note && note->context ? note->context : node->field.context;
}

typedef struct {
  Runtime *runtime;
  Buffer *nodes;
  BranchPlan plan;
} Reading;

// Both take what comes before their nodes in `progress`, and add those nodes to it.
static bool add_graph(Reading *reading, u64 graph, u64 owner, Progress *progress);

static bool add_node(Reading *reading, u64 handle, u64 owner, Progress *progress) {
  NodeType type = type_of_node(reading->runtime, handle);
  u64 child = 0;
  if (type == NODE_IS_CHILD)
    return ASK(reading->runtime, NODE_CHILD, handle, AT(child)) == 0 &&
           add_graph(reading, child, owner, progress);
  if (type == NODE_IS_EMPTY) return true;
  Node *node = APPEND(*reading->nodes, Node);
  *node = (Node){.handle = handle, .owner = owner, .type = type};
  read_node(reading->runtime, node);
  branches_place(&reading->plan, reading->nodes, progress);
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
    const Edge *edge;
    for (size_t i = 0; (edge = edge_from(&edges, *handle, i)); i++)
      if ((next = (Progress *)map_get(&ahead_of, edge->to))) progress_join(next, own);
    progress_join(progress, own);
  }
  map_clear(&ahead_of, free);
  buffer_free(&handles);
  buffer_free(&edges);
  return read;
}

bool read_graph(Runtime *runtime, u64 graph, Buffer *nodes) {
  return add_graph(&(Reading){.runtime = runtime, .nodes = nodes}, graph, 0, &(Progress){0});
}

void free_nodes(Buffer *nodes) {
  FOR_EACH (Node, node, *nodes) {
    buffer_free(&node->args);
    buffer_free(&node->tensors);
  }
  buffer_free(nodes);
}
