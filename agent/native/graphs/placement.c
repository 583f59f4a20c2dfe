#include "graphs/placement.h"

void progress_join(Progress *progress, const Progress *other) {
  for (int i = 0; i < MAX_BRANCHES; i++) progress->node[i] = most(progress->node[i], other->node[i]);
}

// A branch that is empty, or whose last node must come before this one anyway, adds no false dependency. If
// there is none, the node shares the branch that has been quiet longest.
static unsigned choose_branch(const BranchPlan *plan, const Progress *ahead) {
  unsigned quietest = 0;
  for (unsigned branch = 0; branch < MAX_BRANCHES; branch++) {
    unsigned last = plan->of_branch[branch].node[branch];
    if (last == ahead->node[branch]) return branch;
    if (last < plan->of_branch[quietest].node[quietest]) quietest = branch;
  }
  return quietest;
}

void placement_choose(BranchPlan *plan, Buffer *nodes, Progress *ahead) {
  unsigned number = COUNT(*nodes, Node);
  Placement *placement = placement_of(nodes, number);
  Progress *known = &plan->of_branch[placement->branch = choose_branch(plan, ahead)];
  placement->crowded = known->node[placement->branch] != ahead->node[placement->branch];
  for (int other = 0; other < MAX_BRANCHES; other++) {
    if (ahead->node[other] <= known->node[other]) continue;
    Placement *awaited = placement_of(nodes, placement->awaited.node[other] = ahead->node[other]);
    if (!awaited->event) awaited->event = ++plan->events;
  }
  progress_join(known, ahead);
  known->node[placement->branch] = number;
  *ahead = *known;
}
