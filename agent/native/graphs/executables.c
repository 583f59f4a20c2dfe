// Keeps a copy of each instantiated graph, in step with the program's updates. Where an update is not
// understood the copy is dropped, and the graph then runs whole.
#include "actions/actions.h"
#include "base/heap.h"
#include "base/lock.h"
#include "base/map.h"
#include "graphs/graphs.h"
#include "graphs/launch.h"
#include "runtime/hooks.h"

static Map executables;
static u64 last_id;

static void release(void *value) {
  Executable *executable = value;
  if (!executable || --executable->users) return;
  free_nodes(&executable->nodes);
  free(executable);
}

static Executable *find(u64 handle) { return (Executable *)map_get(&executables, handle); }
static void drop(u64 handle) { release((void *)map_put(&executables, handle, 0)); }

void graphs_reset(void) {
  map_clear(&executables, release);
  notes_reset();
  last_id = 0;
}

u64 on_instantiate(Call *call) {
  u64 result = call_real(call);
  if ((int)result) return result;
  u64 handle = word_at((const void *)call->field.out);
  Executable *executable = allocate_zeroed(sizeof *executable);
  global_lock();
  *executable = (Executable){.id = ++last_id, .users = 1};
  release((void *)map_put(&executables, handle, (u64)executable));
  bool read = read_graph(call->runtime, call->field.graph, &executable->nodes);
  FOR_EACH (Node, node, executable->nodes) node_track_memory(call->runtime, node, false);
  if (!read) drop(handle);
  global_unlock();
  return result;
}

u64 on_forget_exec(Call *call) {
  global_lock();
  const Executable *executable = find(call->field.exec);
  if (executable && executable->last_launch_done && executable->users == 1)
    RUN(call->runtime, EVENT_DESTROY, executable->last_launch_done);
  drop(call->field.exec);
  global_unlock();
  return call_real(call);
}

u64 on_launch_graph(Call *call) {
  if (stream_is_capturing(call)) return on_undecoded(call);  // HIP runs it all the same.
  global_lock();
  Executable *executable = find(call->field.exec);
  if (executable) {
    executable->users++;
    call->place = (GraphPlace){executable->id, ++executable->launches, .launched_in = call->field.stream};
  }
  global_unlock();
  if (!executable) return on_undecoded(call);
  u64 result = graph_launch(call, executable);
  global_lock();
  release(executable);
  global_unlock();
  return result;
}

static u64 update(Call *call, bool (*apply)(const Call *, Executable *)) {
  u64 result = call_real(call);
  global_lock();
  Executable *executable = find(call->field.exec);
  // A failed update may have been applied in part.
  if (executable && ((int)result || executable->users > 1 || !apply(call, executable)))
    drop(call->field.exec);
  global_unlock();
  return result;
}

// Updated nodes keep the handles by which the program names them.
static bool take_over_graph(const Call *call, Executable *executable) {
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

static bool set_node(const Call *call, Executable *executable) {
  Node *node = node_named(call, executable);
  if (!node || node->type > NODE_IS_MEMSET) return false;
  node->field = call->field;
  node->decoded = true;
  node->tensors.size = 0;
  if (node->type == NODE_IS_KERNEL) read_kernel_node(call->runtime, node);
  return true;
}

static bool enable_node(const Call *call, Executable *executable) {
  Node *node = node_named(call, executable);
  if (node) node->disabled = !call->field.value;
  return node;
}

u64 on_update_exec(Call *call) { return update(call, take_over_graph); }
u64 on_set_exec_node(Call *call) { return update(call, set_node); }
u64 on_enable_node(Call *call) { return update(call, enable_node); }
