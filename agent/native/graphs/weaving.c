#include "graphs/weaving.h"

#include "graphs/topology.h"
#include "runtime/guard.h"

static bool match_nodes(Runtime *runtime, u64 original, u64 graph, Map *nodes) {
  Buffer handles = {0};
  bool matched = graph && graph != original && list_nodes(runtime, original, &handles);
  FOR_EACH (u64, handle, handles) {
    u64 node = 0, child = child_of(runtime, *handle);
    matched = matched && ASK(runtime, NODE_IN_CLONE, AT(node), *handle, graph) == 0 &&
              (!child || match_nodes(runtime, child, child_of(runtime, node), nodes));
    map_put(nodes, *handle, node);
  }
  buffer_free(&handles);
  return matched;
}

bool clone_graph(Runtime *runtime, u64 graph, Clone *clone) {
  return ASK(runtime, GRAPH_CLONE, AT(clone->graph), graph) == 0 &&
         match_nodes(runtime, graph, clone->graph, &clone->nodes);
}

void clone_destroy(Runtime *runtime, Clone *clone) {
  if (clone->graph) ASK(runtime, GRAPH_DESTROY, clone->graph);
  map_clear(&clone->nodes, NULL);
  map_clear(&clone->jobs, NULL);
  *clone = (Clone){0};
}

static bool jobs_of(const Clone *clone, u64 node, unsigned numbers[2]) {
  u64 both = map_get(&clone->jobs, node);
  numbers[BEFORE] = both >> 32;
  numbers[AFTER] = both;
  return both;  // The job after a node is never the first.
}

bool clone_jobs_of(const Clone *clone, u64 node, unsigned numbers[2]) {
  return jobs_of(clone, map_get(&clone->nodes, node), numbers);
}

typedef struct {
  Runtime *runtime;
  Clone *clone;
  u64 kernel;
  Jobs *jobs;
} Weaving;

// One graph, without its children.
typedef struct {
  u64 graph;
  Buffer edges, reversed;  // As the graph had them.
  Map ends;                // For each node, the digest node after it.
  u64 entry;               // The node before all others, if the graph has several roots.
  Buffer parents;          // Of the node that comes next.
} Level;

// Adds it after the level's parents, and makes it their only one.
static bool add_digest_node(const Weaving *weaving, Level *level, unsigned *job) {
  StoredJob argument;
  if (!jobs_describe(weaving->jobs, *job = weaving->clone->job_count++, &argument)) return false;
  OwnNode own = {weaving->kernel, argument.grid, DIGEST_THREADS, (void *[]){&argument}};
  u64 node = 0;
  if (weaving->runtime->platform->add_node(weaving->runtime, level->graph, &level->parents, &own, &node))
    return false;
  level->parents.size = 0;
  *APPEND(level->parents, u64) = node;
  return true;
}

// A kernel's only parent is a digest node, which began after all earlier work had ended and writes nothing of
// the program's. So the kernel need wait only until that has read.
static bool add_edge(Runtime *runtime, u64 graph, u64 parent, u64 node) {
  const Platform *platform = runtime->platform;
  if (platform->add_early_edge && type_of_node(runtime, node) == NODE_IS_KERNEL &&
      platform->add_early_edge(runtime, graph, parent, node))
    return true;
  return ASK(runtime, ADD_EDGES, graph, AT(parent), AT(node), 1) == 0;
}

static bool follow_parents(const Weaving *weaving, Level *level, u64 node) {
  FOR_EACH (u64, parent, level->parents)
    if (!add_edge(weaving->runtime, level->graph, *parent, node)) return false;
  level->parents.size = 0;
  *APPEND(level->parents, u64) = node;
  return true;
}

static bool weave_graph(const Weaving *weaving, u64 graph);

static bool weave_node(const Weaving *weaving, Level *level, u64 node) {
  const GraphEdge *edge;
  level->parents.size = 0;
  for (size_t i = 0; (edge = edge_from(&level->reversed, node, i)); i++)
    *APPEND(level->parents, u64) = map_get(&level->ends, edge->to) ?: edge->to;
  bool has_one_parent = COUNT(level->parents, u64) == 1;
  if (!level->parents.size && level->entry) *APPEND(level->parents, u64) = level->entry;
  NodeType type = type_of_node(weaving->runtime, node);
  if (type == NODE_IS_CHILD && !weave_graph(weaving, child_of(weaving->runtime, node))) return false;
  if (type == NODE_IS_CHILD || type == NODE_IS_EMPTY) return follow_parents(weaving, level, node);
  unsigned earlier[2] = {0}, after;
  u64 parent = has_one_parent ? edge_from(&level->reversed, node, 0)->to : 0;
  bool shares = parent && !edge_from(&level->edges, parent, 1) && jobs_of(weaving->clone, parent, earlier);
  unsigned before = earlier[AFTER];
  if ((!shares && !add_digest_node(weaving, level, &before)) || !follow_parents(weaving, level, node) ||
      !add_digest_node(weaving, level, &after))
    return false;
  map_put(&level->ends, node, ITEMS(level->parents, u64)[0]);
  map_put(&weaving->clone->jobs, node, (u64)before << 32 | after);
  return true;
}

// HIP 7.2 lets further roots start before the stream's earlier work has ended, and so before their jobs have
// come. One idle node at each end keeps all digest nodes within the launch.
static bool add_entry(const Weaving *weaving, Level *level, const Buffer *handles) {
  unsigned roots = 0, job;
  FOR_EACH (u64, handle, *handles) roots += !edge_from(&level->reversed, *handle, 0);
  if (roots <= 1) return true;
  if (!add_digest_node(weaving, level, &job)) return false;
  level->entry = ITEMS(level->parents, u64)[0];
  return true;
}

static bool add_exit(const Weaving *weaving, Level *level, const Buffer *handles) {
  unsigned job;
  level->parents.size = 0;
  FOR_EACH (u64, handle, *handles)
    if (!edge_from(&level->edges, *handle, 0))
      *APPEND(level->parents, u64) = map_get(&level->ends, *handle) ?: *handle;
  return COUNT(level->parents, u64) <= 1 || add_digest_node(weaving, level, &job);
}

// The old edges go, though they would do no harm to the order: the runtimes launch a plain chain faster.
static bool weave_graph(const Weaving *weaving, u64 graph) {
  Buffer handles = {0};
  Level level = {.graph = graph};
  bool woven = list_nodes(weaving->runtime, graph, &handles) &&
               take_edges(weaving->runtime, graph, &level.edges) &&
               sort_by_dependencies(&level.edges, &handles);
  FOR_EACH (GraphEdge, edge, level.edges)
    *APPEND(level.reversed, GraphEdge) = (GraphEdge){edge->to, edge->from};
  sort_edges(&level.reversed);
  woven = woven && add_entry(weaving, &level, &handles);
  FOR_EACH (u64, handle, handles) woven = woven && weave_node(weaving, &level, *handle);
  woven = woven && add_exit(weaving, &level, &handles);
  Buffer *buffers[] = {&handles, &level.edges, &level.reversed, &level.parents};
  for (size_t i = 0; i < LENGTH(buffers); i++) buffer_free(buffers[i]);
  map_clear(&level.ends, NULL);
  return woven;
}

bool clone_add_digests(Runtime *runtime, Clone *clone, u64 kernel, Jobs *jobs) {
  return weave_graph(&(Weaving){runtime, clone, kernel, jobs}, clone->graph);
}
