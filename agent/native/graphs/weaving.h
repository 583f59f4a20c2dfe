// Clones a graph, and puts a digest node before and after each of the clone's nodes. Where one node is all
// that follows another, and follows nothing else, one digest node between them serves both. Not with the
// lock.
#pragma once

#include "base/map.h"
#include "graphs/jobs.h"

typedef struct {
  u64 graph;
  Map nodes;  // By the handle of each node in the original, child graphs included, its handle in `graph`.
  Map jobs;   // By the handle in `graph`. See `clone_jobs_of`.
  unsigned job_count;
} Clone;

// Whatever these return, the clone must be destroyed.
bool clone_graph(Runtime *runtime, u64 graph, Clone *clone);
bool clone_add_digests(Runtime *runtime, Clone *clone, u64 kernel, Jobs *jobs);
void clone_destroy(Runtime *runtime, Clone *clone);

// The numbers of the jobs around a node of the original, by Moment. False if it has none.
bool clone_jobs_of(const Clone *clone, u64 node, unsigned numbers[2]);
