// A copy of each instantiated graph, kept in step with the program's updates. Where an update is not
// understood the copy is dropped, and that graph's launches are undecoded calls from then on. Needs the lock.
#pragma once

#include "graphs/branches.h"
#include "graphs/twins.h"
#include "ops/call.h"

typedef struct {
  u64 id, launches;
  int users;                  // The map of handles, and each launch that is under way.
  pthread_mutex_t launching;  // Held while a launch queues its work, and guards the twin.
  Twin *twin;                 // Or NULL. It lasts longer than this copy.
  LaunchMark last_launch;
  Buffer nodes;
} Executable;

void executable_add(Runtime *runtime, u64 handle, u64 graph);
void executable_forget(u64 handle);
Executable *executable_retain(u64 handle);  // NULL if there is no copy.
void executable_release(void *executable);
void executables_reset(void);
bool any_executable_exists(void);  // After a reset, one does while it is being launched.

// Applies to the copy what the call did to the executable. False if it cannot.
typedef bool Update(const Call *call, Executable *executable);
bool update_from_graph(const Call *call, Executable *executable);
bool update_node(const Call *call, Executable *executable);
bool update_enabled(const Call *call, Executable *executable);
void executable_update(const Call *call, int status, Update *apply);  // After the call.
