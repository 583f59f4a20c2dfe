#include "graphs/executables.h"

#include "base/heap.h"
#include "base/map.h"
#include "graphs/nodes.h"
#include "graphs/reading.h"

static Map executables;
static u64 last_id, existing;

void executable_release(void *value) {
  Executable *executable = value;
  if (!executable || --executable->users) return;
  free_nodes(&executable->nodes);
  branches_release_mark(&executable->last_launch);
  free(executable);
  existing--;
}

bool any_executable_exists(void) { return existing; }

static Executable *find(u64 handle) { return (Executable *)map_get(&executables, handle); }
static void drop(u64 handle) { executable_release((void *)map_put(&executables, handle, 0)); }

void executables_reset(void) {
  map_clear(&executables, executable_release);
  last_id = 0;
}

void executable_add(Runtime *runtime, u64 handle, u64 graph) {
  Executable *executable = allocate_zeroed(sizeof *executable);
  *executable = (Executable){.id = ++last_id, .users = 1, .launching = PTHREAD_MUTEX_INITIALIZER};
  existing++;
  executable_release((void *)map_put(&executables, handle, (u64)executable));
  bool read = read_graph(runtime, graph, &executable->nodes);
  FOR_EACH (Node, node, executable->nodes) node_track_memory(runtime, node, false);
  if (!read) drop(handle);
}

void executable_forget(u64 handle) { drop(handle); }

Executable *executable_retain(u64 handle) {
  Executable *executable = find(handle);
  if (executable) executable->users++;
  return executable;
}

void executable_update(const Call *call, int status, Update *apply) {
  Executable *executable = find(call->field.exec);
  // A failed update may have been applied in part. And another thread's launch may be reading the nodes.
  if (executable && (status || executable->users > 1 || !apply(call, executable))) drop(call->field.exec);
}

// Updated nodes keep the handles by which the program names them.
bool update_from_graph(const Call *call, Executable *executable) {
  u64 owner = call->field.node;
  Buffer fresh = {0};
  bool matched = read_graph(call->runtime, call->field.graph, &fresh);
  size_t next = 0;
  FOR_EACH (Node, node, executable->nodes) {
    if (owner && node->owner != owner) continue;
    matched = matched && next < COUNT(fresh, Node) && ITEMS(fresh, Node)[next].type == node->type;
    if (!matched) break;
    Node old = *node;
    *node = ITEMS(fresh, Node)[next];
    ITEMS(fresh, Node)[next++] = old;
    node->handle = old.handle;
    node->owner = old.owner;
    node->disabled = old.disabled;
    if (owner) node->placement = old.placement;  // A child graph alone does not know its place.
  }
  matched = matched && next == COUNT(fresh, Node);
  free_nodes(&fresh);
  return matched;
}

static Node *node_named(const Call *call, const Executable *executable) {
  FOR_EACH (Node, node, executable->nodes)
    if (node->handle == call->field.node) return node;
  return NULL;
}

bool update_node(const Call *call, Executable *executable) {
  Node *node = node_named(call, executable);
  if (!node || node->type > NODE_IS_MEMSET) return false;
  node->field = call->field;
  node->decoded = true;
  node->tensors.size = node->views.size = 0;
  node->scope.built_in = false;  // Its pointers are no longer those that its operator gave.
  if (node->type == NODE_IS_KERNEL) read_kernel_node(call->runtime, node);
  return true;
}

bool update_enabled(const Call *call, Executable *executable) {
  Node *node = node_named(call, executable);
  if (node) node->disabled = !call->field.value;
  return node;
}
