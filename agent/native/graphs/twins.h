// The twin of an instantiated graph is a second instance that also has digest nodes. It is launched in place
// of the program's, which stays as it was, and it gets the same updates. Not with the lock, unless it says
// so.
#pragma once

#include "graphs/weaving.h"
#include "ops/call.h"

typedef struct {
  Runtime *runtime;
  u64 context, flags;  // With which the program instantiated its graph.
  Clone first;         // Of that graph, by whose nodes the program names the instance's.
  Clone latest;        // Of the graph that it was last updated from, if there is one.
  u64 exec;            // 0 until it is first needed, as are the next two.
  Workspace *workspace;
  Jobs *jobs;
  bool launched;
  bool spoilt;  // It could not be made, or no longer matches the program's.
} Twin;

static inline const Clone *twin_clone(const Twin *twin) {
  return twin->latest.graph ? &twin->latest : &twin->first;
}

// After the program has instantiated a graph as `handle`. NULL if it can have no twin.
Twin *twin_create(const Call *call, u64 handle);
// A twin holds the graph's user objects, whose release the program may wait for. So it goes with the
// program's instance, also between recordings, and at no other time.
void twin_destroy(u64 handle);
// Needs the lock. A handle comes back once its context is destroyed, which took the twin's instance too.
void twin_abandon(u64 handle);
void twins_forget(void);  // In a forked child.

// Whether it can be launched in that stream. This instantiates it if need be.
bool twin_is_ready(Twin *twin, u64 stream);
void twin_update(Twin *twin, const Call *call);  // Repeats an update that has succeeded.
