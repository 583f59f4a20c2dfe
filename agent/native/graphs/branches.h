// Gives each branch of a graph a stream. In a single one, kernels that wait for each other would hang, and a
// missing edge would never show.
#pragma once

#include "ops/ops.h"
#include "runtime/hooks.h"

enum { MAX_BRANCHES = 16 };  // Any more share a stream. The first is the one that the graph is launched in.

// For each branch, the number of one of its nodes, or 0.
typedef struct {
  unsigned node[MAX_BRANCHES];
} Progress;

struct Placement {
  unsigned branch;
  unsigned event;  // Which one marks its end. 0 if no other branch waits for it.
  Progress awaited;
};

typedef struct {
  Progress of_branch[MAX_BRANCHES];  // What has finished once its last node has.
  unsigned events;
} BranchPlan;

void progress_join(Progress *progress, const Progress *other);
// Places the last of the nodes after `ahead`, which then includes it.
void branches_place(BranchPlan *plan, Buffer *nodes, Progress *ahead);
void branches_describe(Op *op, const Placement *placement);

// One replay's streams.
typedef struct {
  Runtime *runtime;
  const Buffer *nodes;
  unsigned count;
  u64 streams[MAX_BRANCHES];
  const u64 *events;
} Branches;

// None of these is called with the lock.
bool branches_fork(Branches *branches, const Call *launch, const Buffer *nodes);  // False if it cannot.
u64 branches_enter(const Branches *branches, const Placement *placement);         // Returns the stream.
void branches_leave(const Branches *branches, const Placement *placement);
void branches_join(const Branches *branches);

// These need it.
void branches_forget_stream(u64 stream);
void branches_forget(void);
