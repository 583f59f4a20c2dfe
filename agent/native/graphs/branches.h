// Gives each branch of a graph a stream. In a single one, kernels that wait for each other would hang, and a
// missing edge would never show.
#pragma once

#include "graphs/nodes.h"

// The streams of one graph launch. The first is the one that the graph was launched in.
typedef struct {
  Runtime *runtime;
  const Buffer *nodes;
  unsigned count;
  u64 streams[MAX_BRANCHES];
  const u64 *events;      // By `Placement.event`. The first serves for the fork and the join.
  struct StreamSet *set;  // That lends them. NULL if there is only one branch.
} Branches;

// An event that marks the end of a graph's last launch. All zeros before the first.
typedef struct {
  Runtime *runtime;
  u64 context, event;
  u64 lifetime;  // Tells whether the event has gone with its context.
} LaunchMark;

// None of these is called with the lock. Entering and leaving go around each node.
bool branches_fork(Branches *branches, const Call *launch, const Buffer *nodes);  // False if it cannot.
u64 branches_enter(const Branches *branches, const Placement *placement);         // Returns the stream.
void branches_leave(const Branches *branches, const Placement *placement);
void branches_join(const Branches *branches);
void branches_await_mark(const LaunchMark *mark, const Call *launch);
void branches_set_mark(LaunchMark *mark, const Call *launch);

// These need it.
void branches_release_mark(const LaunchMark *mark);  // Another graph may then get its event.
void branches_reset(void);                           // For a new session.
void branches_forget_stream(u64 stream);
void branches_forget(void);
