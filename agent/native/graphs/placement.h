// Divides a graph's nodes into branches: chains that can each run in one stream.
#pragma once

#include "graphs/nodes.h"

typedef struct {
  Progress of_branch[MAX_BRANCHES];  // What is sure to have finished once that branch's last node has.
  unsigned events;
} BranchPlan;

void progress_join(Progress *progress, const Progress *other);
// Places the last of the nodes so that it runs after `ahead`, which then includes it.
void placement_choose(BranchPlan *plan, Buffer *nodes, Progress *ahead);
