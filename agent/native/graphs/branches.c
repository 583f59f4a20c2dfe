#include "graphs/branches.h"

#include "base/heap.h"
#include "base/lock.h"
#include "capture/sightings.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"

// Our streams and events for the graphs that one thread launches in one stream. A set is reused but never
// destroyed, since destroying a stream can wait for the GPU.
typedef struct StreamSet {
  Runtime *runtime;
  u64 context, stream;
  pthread_t thread;
  bool in_use;  // Until that stream is destroyed, or the next session begins.
  Buffer streams, events;
  bool launching;  // From the fork to the join.
} StreamSet;

static Buffer stream_sets;  // Of pointers.
// Their graphs are gone. Destroying the events instead would need the runtime, which a reset may not call.
static Buffer spare_marks;
static u64 lifetime = 1;  // Rises when our streams and events are lost.

static StreamSet *stream_set_for(const Call *launch) {
  int device = 0;
  u64 context = launch->runtime->platform->context(launch->runtime, launch->field.stream, &device);
  global_lock();
  StreamSet *found = NULL;
  for (size_t i = 0; i < COUNT(stream_sets, StreamSet *); i++) {
    StreamSet *set = ITEMS(stream_sets, StreamSet *)[i];
    if (set->runtime != launch->runtime || set->context != context) continue;
    bool own = set->stream == launch->field.stream && pthread_equal(set->thread, pthread_self());
    if (set->in_use ? own : !found) found = set;
  }
  if (!found) *APPEND(stream_sets, StreamSet *) = found = allocate_zeroed(sizeof *found);
  *found = (StreamSet){launch->runtime, context, launch->field.stream, pthread_self(), true, found->streams,
                       found->events,   true};
  global_unlock();
  return found;
}

static int create_event(Runtime *runtime, u64 *event) {
  return ASK(runtime, EVENT_CREATE, (u64)event, EVENT_WITHOUT_TIMING);
}

static bool stock(Runtime *runtime, Buffer *handles, size_t count, int (*create)(Runtime *, u64 *)) {
  for (u64 handle = 0; COUNT(*handles, u64) < count; *APPEND(*handles, u64) = handle)
    if (create(runtime, &handle)) return false;
  return true;
}

static void await(const Branches *branches, unsigned branch, unsigned event) {
  RUN(branches->runtime, EVENT_WAIT, branches->streams[branch], branches->events[event], 0);
  global_lock();
  sightings_note_wait();
  global_unlock();
}

static void signal_from(const Branches *branches, unsigned branch, unsigned event) {
  RUN(branches->runtime, EVENT_RECORD, branches->events[event], branches->streams[branch]);
}

bool branches_fork(Branches *branches, const Call *launch, const Buffer *nodes) {
  *branches = (Branches){launch->runtime, nodes, 1, {launch->field.stream}, NULL, NULL};
  unsigned last_event = 0;
  FOR_EACH (Node, node, *nodes) {
    branches->count = most(branches->count, node->placement.branch + 1);
    last_event = most(last_event, node->placement.event);
  }
  if (branches->count == 1) return true;
  StreamSet *set = branches->set = stream_set_for(launch);
  if (!stock(launch->runtime, &set->streams, branches->count - 1, runtime_create_stream) ||
      !stock(launch->runtime, &set->events, last_event + 1, create_event)) {
    STORE(set->launching, false);
    return false;
  }
  memcpy(branches->streams + 1, set->streams.bytes, (branches->count - 1) * sizeof(u64));
  branches->events = ITEMS(set->events, u64);
  signal_from(branches, 0, 0);
  for (unsigned branch = 1; branch < branches->count; branch++) await(branches, branch, 0);
  return true;
}

u64 branches_enter(const Branches *branches, const Placement *placement) {
  for (unsigned other = 0; other < branches->count; other++)
    if (placement->awaited.node[other])
      await(branches, placement->branch,
            placement_of(branches->nodes, placement->awaited.node[other])->event);
  return branches->streams[placement->branch];
}

void branches_leave(const Branches *branches, const Placement *placement) {
  if (placement->event) signal_from(branches, placement->branch, placement->event);
}

void branches_join(const Branches *branches) {
  for (unsigned branch = 1; branch < branches->count; branch++) {
    signal_from(branches, branch, 0);
    await(branches, 0, 0);
  }
  if (branches->set) STORE(branches->set->launching, false);
}

void branches_await_mark(const LaunchMark *mark, const Call *launch) {
  if (mark->lifetime == LOAD(lifetime))
    RUN(launch->runtime, EVENT_WAIT, launch->field.stream, mark->event, 0);
}

static bool take_spare(LaunchMark *wanted) {
  global_lock();
  for (size_t i = COUNT(spare_marks, LaunchMark); !wanted->event && i--;) {
    const LaunchMark *spare = &ITEMS(spare_marks, LaunchMark)[i];
    if (spare->runtime != wanted->runtime || spare->context != wanted->context) continue;
    wanted->event = spare->event;
    buffer_splice(&spare_marks, i * sizeof *spare, sizeof *spare, NULL, 0);
  }
  global_unlock();
  return wanted->event;
}

void branches_set_mark(LaunchMark *mark, const Call *launch) {
  Runtime *runtime = launch->runtime;
  if (mark->lifetime != LOAD(lifetime)) {
    int device = 0;
    LaunchMark fresh = {runtime, runtime->platform->context(runtime, launch->field.stream, &device), 0,
                        LOAD(lifetime)};
    if (!take_spare(&fresh) && create_event(runtime, &fresh.event)) return;
    *mark = fresh;
  }
  RUN(runtime, EVENT_RECORD, mark->event, launch->field.stream);
}

void branches_release_mark(const LaunchMark *mark) {
  if (mark->lifetime == lifetime) *APPEND(spare_marks, LaunchMark) = *mark;
}

// The program may have destroyed its streams while nothing was recorded.
void branches_reset(void) {
  FOR_EACH (StreamSet *, set, stream_sets)
    if (!LOAD((*set)->launching)) (*set)->in_use = false;
}

void branches_forget_stream(u64 stream) {
  for (size_t i = 0; i < COUNT(stream_sets, StreamSet *); i++)
    if (ITEMS(stream_sets, StreamSet *)[i]->stream == stream)
      ITEMS(stream_sets, StreamSet *)[i]->in_use = false;
}

void branches_forget(void) {
  buffer_free(&stream_sets);
  buffer_free(&spare_marks);
  STORE(lifetime, lifetime + 1);
}
