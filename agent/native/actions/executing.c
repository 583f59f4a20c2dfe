// The actions for instantiated graphs.
#include "actions/actions.h"
#include "base/lock.h"
#include "graphs/capturing.h"
#include "graphs/executables.h"
#include "graphs/launch.h"
#include "graphs/nodes.h"
#include "graphs/reading.h"
#include "graphs/twins.h"
#include "ops/postponed.h"
#include "wire/channel.h"

enum { FOR_DEVICE_LAUNCH = 4 };  // A flag of CUDA's, with which kernels may launch the graph.

// Only a kernel in a real graph can launch another graph. So from then on, graphs run whole and are marked.
static bool kernels_launch_graphs;

// A graph that must run whole is not even cloned: it may own memory.
static bool wants_twin(const Executable *executable) {
  FOR_EACH (Node, node, executable->nodes)
    if (!node->decoded || node->needs_graph) return false;
  return channel->capture == CAPTURE_DIGESTS && !channel->steered && !kernels_launch_graphs;
}

u64 on_instantiate(Call *call) {
  u64 result = call_real(call);
  if ((int)result) return result;
  u64 handle = word_at((const void *)call->field.out);
  prepare_graph(call->runtime, call->field.graph);
  global_lock();
  kernels_launch_graphs |= (call->field.launch_flags & FOR_DEVICE_LAUNCH) != 0;
  twin_abandon(handle);
  executable_add(call->runtime, handle, call->field.graph);
  Executable *executable = executable_retain(handle);
  bool wanted = executable && wants_twin(executable);
  global_unlock();
  if (wanted) executable->twin = twin_create(call, handle);
  global_lock();
  executable_release(executable);
  global_unlock();
  return result;
}

u64 on_forget_exec(Call *call) {
  global_lock();
  executable_forget(call->field.exec);
  global_unlock();
  return call_real(call);
}

u64 on_destroy_exec(Call *call) {
  global_lock();
  executable_forget(call->field.exec);
  global_unlock();
  twin_destroy(call->field.exec);
  return call_real(call);
}

u64 on_launch_graph(Call *call) {
  postponed_flush();
  if (work_is_captured(call)) return on_undecoded(call);  // HIP runs it all the same.
  global_lock();
  if (kernels_launch_graphs) call->gaps |= GAP_WHOLE_GRAPH;
  Executable *executable = executable_retain(call->field.exec);
  if (executable)
    call->place = (GraphPlace){executable->id, ++executable->launches, .launched_in = call->field.stream};
  global_unlock();
  if (!executable) return on_undecoded(call);
  u64 result = graph_launch(call, executable);
  global_lock();
  executable_release(executable);
  global_unlock();
  return result;
}

static u64 update(Call *call, Update *apply) {
  u64 result = call_real(call);
  if ((int)result == 0 && call->field.graph) prepare_graph(call->runtime, call->field.graph);
  if ((int)result == 0 && call->field.handle) prepare_kernel_node(call->runtime, &call->field);
  global_lock();
  executable_update(call, (int)result, apply);
  Executable *executable = executable_retain(call->field.exec);
  // No launch is under way, or the copy would have been dropped. None may begin until the twin matches it.
  bool locked = executable && pthread_mutex_trylock(&executable->launching) == 0;
  global_unlock();
  if (locked && executable->twin) twin_update(executable->twin, call);
  if (locked) pthread_mutex_unlock(&executable->launching);
  global_lock();
  executable_release(executable);
  global_unlock();
  return result;
}

u64 on_update_exec(Call *call) { return update(call, update_from_graph); }
u64 on_set_exec_node(Call *call) { return update(call, update_node); }
u64 on_enable_node(Call *call) { return update(call, update_enabled); }
