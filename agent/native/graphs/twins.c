#include "graphs/twins.h"

#include "base/heap.h"
#include "base/lock.h"
#include "capture/workspace.h"
#include "runtime/guard.h"

enum { USE_NODE_PRIORITY = 8 };  // Of the flags for an instance, the only one that bears on a twin.

static Map twins;  // By the handle of the program's instance.

Twin *twin_create(const Call *call, u64 handle) {
  Runtime *runtime = call->runtime;
  if (runtime->platform->extensible_graphs(runtime) == EXTENSIBLE_NONE) return NULL;
  int device = 0;
  Twin twin = {runtime, runtime->platform->context(runtime, 0, &device),
               .flags = call->field.launch_flags & USE_NODE_PRIORITY};
  if (!clone_graph(runtime, call->field.graph, &twin.first)) {
    clone_destroy(runtime, &twin.first);
    return NULL;
  }
  Twin *kept = duplicate(&twin, sizeof twin);
  global_lock();
  map_put(&twins, handle, (u64)kept);
  global_unlock();
  return kept;
}

void twin_destroy(u64 handle) {
  global_lock();
  Twin *twin = (Twin *)map_put(&twins, handle, 0);
  if (twin && twin->jobs) jobs_release(twin->jobs);
  global_unlock();
  if (!twin) return;
  if (twin->exec) ASK(twin->runtime, EXEC_DESTROY, twin->exec);
  clone_destroy(twin->runtime, &twin->first);
  clone_destroy(twin->runtime, &twin->latest);
  free(twin);
}

void twin_abandon(u64 handle) { map_put(&twins, handle, 0); }

void twins_forget(void) { map_clear(&twins, NULL); }

static bool add_digests(const Twin *twin, Clone *clone) {
  return clone_add_digests(twin->runtime, clone, twin->workspace->kernels[DIGEST_STORED], twin->jobs);
}

static bool instantiate(Twin *twin, Workspace *workspace) {
  twin->workspace = workspace;
  twin->jobs = jobs_create(workspace);
  return twin->jobs && add_digests(twin, &twin->first) &&
         ASK(twin->runtime, INSTANTIATE, AT(twin->exec), twin->first.graph, twin->flags) == 0;
}

bool twin_is_ready(Twin *twin, u64 stream) {
  Op probe = {.runtime = twin->runtime, .stream = stream};
  probe.context = twin->runtime->platform->context(twin->runtime, stream, &probe.device);
  if (twin->spoilt || probe.context != twin->context || !workspace_can_digest(&probe)) return false;
  // After a reset there is another workspace, and the digest nodes still name the old one's memory.
  twin->spoilt = twin->workspace ? twin->workspace != probe.workspace : !instantiate(twin, probe.workspace);
  return !twin->spoilt;
}

// Each such call takes the instance first. Then comes a node, or else a graph and places for a report.
static bool repeat(const Twin *twin, const Call *call, u64 subject) {
  u64 arguments[ARGUMENT_SLOTS], reports[2][8];
  memcpy(arguments, call->arguments, sizeof arguments);
  arguments[0] = twin->exec;
  arguments[1] = subject;
  for (int i = 0; i < 2 && !call->field.node; i++) arguments[2 + i] = (u64)reports[i];
  return subject && status_of(runtime_probe(twin->runtime, call->hook->real, arguments)) == 0;
}

static bool update_whole(Twin *twin, const Call *call) {
  Clone fresh = {0};
  bool updated = clone_graph(twin->runtime, call->field.graph, &fresh) && add_digests(twin, &fresh) &&
                 repeat(twin, call, fresh.graph);
  clone_destroy(twin->runtime, &twin->latest);
  twin->latest = fresh;
  return updated;
}

void twin_update(Twin *twin, const Call *call) {
  const Fields *f = &call->field;
  bool replaces_child = f->node && f->graph;
  twin->spoilt =
      replaces_child || !twin_is_ready(twin, 0) ||
      !(f->node ? repeat(twin, call, map_get(&twin->first.nodes, f->node)) : update_whole(twin, call));
}
